"""Quick Create: from a request and ticked needs to a team. Nothing here calls a model."""
