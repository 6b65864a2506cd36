"""The host's side of the arbiter: what is registered, and the processes behind it."""
