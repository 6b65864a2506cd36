"""What the engine itself costs, beside its peers. Run `python -m bench.engine --help` from the repository root."""
