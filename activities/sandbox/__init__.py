"""Where commands run: one small protocol, with Docker and bubblewrap behind it."""
