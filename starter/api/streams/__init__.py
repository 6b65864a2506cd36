"""A run as server-sent events: its log as it is, and as AG-UI."""
