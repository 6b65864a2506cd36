"""Reaching the web on an agent's behalf."""
