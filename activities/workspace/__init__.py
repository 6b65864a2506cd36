"""A workspace on this host: safe access to its files, its snapshots, and who may use it."""
