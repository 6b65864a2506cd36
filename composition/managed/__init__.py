"""The Managed Agents protocol's definitions, and the team that they come to."""
