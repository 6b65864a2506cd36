"""Turning text into speech."""
