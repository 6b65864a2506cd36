"""Cutting stills and narration into a film."""
