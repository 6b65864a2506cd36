"""The half of `import` that makes templates."""

import shlex
from pathlib import Path

from ...composition.inputs import example_message
from ...settings import Settings
from ..importing.teams.writing import import_teams
from .output import line, out, print_json, report


def import_and_show(path: Path, output: Path | None, json: bool) -> None:
    """With several crews, the JSON is a list."""
    teams = import_teams(path, output, Settings.load())
    if json:
        print_json(teams[0] if len(teams) == 1 else teams)
        return
    for imported in teams:
        team = imported.template["team"]
        counts = {"agent": len(team["nodes"]), "step": len(team.get("plan_steps", ()))}
        size = ", ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count)
        out.print(line((imported.file, "bold"), f": {size}, from {imported.source}"))
        if imported.not_carried_over:
            out.print(line(("Not carried over:", "yellow")))
        for gap in imported.not_carried_over:
            out.print(line(f"  {gap}"))
        words = ["longshift", "run", imported.file, example_message(team.get("inputs", [])) or "MESSAGE"]
        words += ["--workspace", imported.workspace] if imported.workspace else []
        report(f"To run it: {shlex.join(words)}")
