"""Bringing in what other runtimes made: transcripts become runs, and crews and agent folders become templates."""
