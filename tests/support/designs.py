"""What the scripted model answers to Quick Create."""

import json


def design(*steps, topology="sequential", name="A team"):
    """Each step is a role and its file."""
    listed = [{"file": file, "role": role} for role, file in steps]
    return json.dumps({"name": name, "steps": listed, "topology": topology})
