"""The rows of the benchmark. Each gets a new stack."""
