"""From a shipped id, a file or a JSON value to a template that is ready to run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json

from ..ontology.errors import BadInput, choices, problems_in
from ..ontology.runs import Overrides
from . import jsonc
from .checks import broken_references, doubts, reasons_not_to_run
from .library import Library
from .overrides import apply_overrides
from .quick_create.notes import generation_notes
from .resolver import Grant, Resolution, resolve
from .schema import ProjectTemplate, TeamConfig
from .spelling import MAX_DEPTH, Findings, is_too_deep, respell

SHIPPED = Path(__file__).with_name("templates")
_MOST_PROBLEMS_SHOWN = 20


class UnknownName(BadInput):
    """A template, or something in one, was not found. It may be among what operators have saved."""


@dataclass(frozen=True)
class Loaded:
    template: ProjectTemplate
    grants: list[Grant]
    warnings: list[str]


def shipped_ids() -> list[str]:
    return sorted(file.stem for file in SHIPPED.glob("*.json"))


def read_shipped(template_id: str, others: Iterable[str] = ()) -> Any:
    if template_id.lower() not in shipped_ids():
        raise UnknownName(f"No template {template_id!r}. {choices(template_id, [*shipped_ids(), *others])}")
    return jsonc.read(SHIPPED / f"{template_id.lower()}.json")


def read_named(name: str | Path) -> Any:
    """The JSON of a shipped template or of a file on this machine."""
    is_id = isinstance(name, str) and (name.lower() in shipped_ids() or not {".", "/"} & set(name))
    return read_shipped(str(name)) if is_id and not Path(name).is_file() else jsonc.read(Path(name))


def parse(written: Any, source: str = "template") -> tuple[ProjectTemplate, list[str]]:
    """A template as it was written, and the warnings about its keys."""
    if is_too_deep(written):
        raise BadInput(f"{source}: is nested more than {MAX_DEPTH} levels deep.")
    findings = Findings()
    respelled = respell(written, ProjectTemplate, findings)
    _refuse(source, findings.errors)
    try:
        to_json(respelled)
        return ProjectTemplate.model_validate(respelled), findings.warnings
    except PydanticSerializationError as error:
        raise BadInput(f"{source}: holds text that is not valid Unicode ({error}).") from None
    except ValidationError as error:
        raise BadInput(_report(source, problems_in(error))) from None


def load(
    written: Any,
    library: Library,
    overrides: Overrides | None = None,
    source: str = "template",
    resolver: Callable[[TeamConfig, Library], Resolution] = resolve,
) -> Loaded:
    """Parse and resolve a template, and refuse it unless the engine can do all that it asks."""
    template, warnings = parse(written, source)
    _refuse(source, broken_references(template.team, library), UnknownName)
    resolution = resolver(template.team, library)
    template.team = apply_overrides(resolution.team, overrides) if overrides else resolution.team
    _refuse(source, reasons_not_to_run(template, library))
    template.team.generation_notes = generation_notes(template.team, library)
    warnings.extend(doubts(template.team, library))
    if template.team.finishing_phase:  # No error, since a follow-up or a fork of a finishing run brings it along.
        warnings.append("team.finishing_phase: only the engine sets it, so it is dropped. `--finish` opens a pass.")
        template.team.finishing_phase = 0
    return Loaded(template, resolution.grants, [f"{source}: {warning}" for warning in warnings])


def _refuse(source: str, problems: Iterable[str], kind: type[BadInput] = BadInput) -> None:
    if found := list(islice(problems, _MOST_PROBLEMS_SHOWN)):
        raise kind(_report(source, found))


def _report(source: str, problems: list[str]) -> str:
    return "\n".join(f"{source}: {problem}" for problem in problems[:_MOST_PROBLEMS_SHOWN])
