"""Backups: a zip file of a home's files, the database's rows and the local Temporal server's state."""
