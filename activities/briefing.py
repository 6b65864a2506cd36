"""The task that an agent is given at the start of an attempt."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..composition.schema import TeamNode
from ..ontology import events as ev
from ..ontology.files import Manifest
from ..ontology.outputs import Obligation
from ..ontology.requested_files import requested_files
from .models.narration import clipped

_MOST_FILES_NAMED = 30


@dataclass(frozen=True)
class Handover:
    """What an earlier step left."""

    agent: str
    result: str
    files: list[str]


def owed_by(node: TeamNode, request: str, before_run: Manifest) -> list[Obligation]:
    entries = list(node.required_output or ())
    if node.owes_requested_files:
        entries += requested_files(request, before_run) or ([] if entries else ["./"])
    return list(dict.fromkeys(map(Obligation.parse, entries)))


def briefing(
    request: str,
    agent: ev.Agent,
    handovers: Sequence[Handover],
    owed: Sequence[Obligation],
    *,
    offline: bool,
    last_failure: str | None,
) -> str:
    parts = [f"The team was asked: {request.strip()}" if handovers else request.strip()]
    for handover in handovers:
        files = ", ".join(handover.files[:_MOST_FILES_NAMED]) + ", …" * (len(handover.files) > _MOST_FILES_NAMED)
        # Together the reports get a quarter of the window, at about four characters a token.
        report = clipped(handover.result, agent.context_window // len(handovers))
        parts.append(
            f"{handover.agent} worked on this before you, {f'changed {files}, ' * bool(files)}and said: {report}"
        )
    if owed:
        parts.append(f"You must deliver: {'; '.join(obligation.in_words() for obligation in owed)}.")
    if offline and "run_command" in agent.tools:
        parts.append("Commands have no network.")
    if last_failure:
        parts.append(f"An earlier attempt was not accepted: {last_failure} Its files are still in the workspace.")
    return "\n\n".join(parts)
