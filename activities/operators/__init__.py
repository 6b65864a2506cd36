"""Operators: their signals, the questions put to them, and the finishing pass."""
