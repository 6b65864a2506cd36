"""The HTTP API, its streams, and the Studio's door."""
