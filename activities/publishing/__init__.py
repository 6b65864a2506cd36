"""Serving what runs have made, each at an address of its own: deployments, and previews."""
