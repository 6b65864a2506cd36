"""Runs that are conversations."""
