"""The Managed Agents protocol, under /v1."""
