"""Postgres and blobs: tables, the event log, and what is projected from it."""
