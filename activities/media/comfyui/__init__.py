"""Rendering through ComfyUI's HTTP API."""
