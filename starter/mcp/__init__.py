"""Longshift as an MCP server, for the agent in an editor."""
