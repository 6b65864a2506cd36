"""Steps: what each owes, what its agent is told, and how its attempts are recorded."""
