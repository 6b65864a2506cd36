"""The local stack: Temporal, Postgres, a worker and a model server, fetched and run for one home."""
