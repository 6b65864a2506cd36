"""Memories, summaries and lessons: a log of versions, and the three tables that follow from it."""
