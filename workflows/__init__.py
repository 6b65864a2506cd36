"""Deterministic control. Workflows decide what happens next; activities do it."""
