"""From a path to template files that are known to load."""

from collections import Counter
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from ....activities.tools.catalog import load_library
from ....composition.jsonc import MAX_BYTES
from ....composition.library import Library
from ....composition.loading import load
from ....ontology.base import Public
from ....ontology.errors import BadInput, Conflict
from ....settings import Settings
from ...designing import require_new_file, write_template
from . import claude, crews
from .crew_files import crews_in
from .draft import Draft, slug


class ImportedTeam(Public):
    file: str
    source: str
    workspace: str | None
    template: dict[str, Any]
    not_carried_over: list[str]


def import_teams(path: Path, output: Path | None, settings: Settings) -> list[ImportedTeam]:
    """Writes all the files or none. One that is there must already hold what would be written."""
    library = load_library(settings)
    drafts = _drafts(path, settings, library)
    folder = Path() if output is None else output if output.is_dir() else None
    if len(drafts) > 1 and not folder:
        raise BadInput(f"{path} has {len(drafts)} crews, so --output must be a folder that exists.")
    counts, files = Counter[str](), dict[Path, Draft]()
    for draft in drafts:
        counts[name := slug(draft.name)] += 1
        stem = name if counts[name] == 1 else f"{name}.{counts[name]}"
        files[folder / f"{stem}.json" if folder else Path(output or "")] = draft
    new = [file for file, draft in files.items() if _is_to_be_written(file, draft, library)]
    for file in new:
        write_template(files[file].template, file)
    return [
        ImportedTeam(
            file=str(file),
            source=str(draft.source),
            workspace=draft.workspace and str(draft.workspace),
            template=draft.template,
            not_carried_over=draft.gaps,
        )
        for file, draft in files.items()
    ]


def _drafts(path: Path, settings: Settings, library: Library) -> list[Draft]:
    if not path.exists():
        raise BadInput(f"{path}: No such file or directory.")
    if path.is_file() and path.suffix.lower() == ".md":
        return [claude.draft_of(path, settings, library)]
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        path = path.absolute().parent
    if path.name == "config" and path.is_dir():
        path = path.absolute().parent
    agents = claude.claude_folder(path) if path.is_dir() else None
    is_named = agents is not None and agents.name == ".claude" and agents != path.absolute() / ".claude"
    drafts, refusals = list[Draft](), list[str]()
    for crew in () if is_named else crews_in(path):
        try:
            drafts.append(crews.draft_of(crew, settings))
        except BadInput as error:
            refusals.append(str(error))
    if drafts:
        for refusal in refusals:
            drafts[0].lacks(f"Another crew is left out. {refusal}")
        if agents:
            drafts[0].lacks(f"The agents and skills in {agents} are left out. Import that folder on its own.")
        return drafts
    if refusals:
        raise BadInput("\n".join(refusals))
    if agents:
        return [claude.draft_of(agents, settings, library)]
    raise BadInput(
        f"{path}: has no CrewAI crew (a Python file that calls Crew, or agents.yaml with tasks.yaml) "
        "and no .claude folder with agents or skills. To import transcripts, name their files, as in FOLDER/*.jsonl."
    )


def _is_to_be_written(file: Path, draft: Draft, library: Library) -> bool:
    load(draft.template, library, source=str(draft.source))
    if len(content := to_json(draft.template, indent=2) + b"\n") > MAX_BYTES:
        raise BadInput(f"{draft.source}: makes a template of over {MAX_BYTES:,} bytes. Import fewer agents at once.")
    if file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content:
        return False
    if file.exists():
        raise Conflict(f"{file} exists, and differs. Remove it, or name another file with --output.")
    require_new_file(file)
    return True
