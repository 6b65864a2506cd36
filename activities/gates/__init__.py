"""Holding work to account: by its files, its sources and its check, then by reviewing models."""
