"""Every effect: model requests, tools, sandboxes, gates, and what they write to the store."""
