"""Telling other systems what happens in runs."""
