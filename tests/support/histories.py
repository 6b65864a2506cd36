"""The histories that are committed, so that a change which would strand open runs fails a test."""

import os
import re
from pathlib import Path

HISTORIES = Path(__file__).parents[1] / "histories"


def export_histories(home, workflow_id, scratch, name):
    """Replays a workflow and its children from Temporal, then from the files that were exported."""
    folder = (HISTORIES if os.environ.get("RECORD_HISTORIES") else scratch) / name
    count = len(home.json("replay", workflow_id, "--export", folder))
    for file in folder.iterdir():
        file.write_text(re.sub(r'"(identity|stackTrace)":"(\\.|[^"\\])*"', r'"\1":""', file.read_text()))
    assert count and len(home.json("replay", folder)) >= count
