"""Every way in: the command line, the Python client, and the local stack that they start."""
