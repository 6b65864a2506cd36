"""Exporting a run's model replies, and reading such a file back."""

import json
import re
from pathlib import Path

from pydantic import ValidationError

from ..ontology import events as ev
from ..ontology.content import as_blocks, text_of
from ..ontology.errors import BadInput, problems_in
from ..ontology.recordings import Recording
from ..ontology.runs import RunOptions, Usage
from ..store.database import Store
from ..store.log import Position, by_position, first, only

DEMO = Path(__file__).with_name("demo.json")

_LARGEST_FILE = 100 * 2**20
_FROM_A_MODEL = (ev.ModelRequestEnd, ev.ContextLimited, ev.ContextCompacted, ev.Assessed, ev.DecisionMade)


async def record(store: Store, run_id: str) -> Recording:
    await store.runs.refuse_imported(run_id, "team that could play it again")
    row, _ = await store.runs.row(run_id) or (None, None)
    if not (row and row.template and row.finished_at):
        raise BadInput(f"Run {run_id} has not run to an end, so there is nothing whole to record.")
    replies: dict[str, list[ev.Event]] = {}
    models: dict[str, None] = {}
    async for batch in by_position(store.log.read(run_id)):
        events, position = [item.event for item in batch], batch[0].position
        if batch[0].thread_id and first(events, ev.Interrupted):  # That request's position was used up.
            replies[position] = [ev.SystemMessage(content=as_blocks("The operator interrupted."))]
        if not any(isinstance(event, _FROM_A_MODEL) for event in events):
            continue
        if (request := re.fullmatch(r"(.*/r)(\d+)", position)) and first(events, ev.ContextCompacted):
            replies.setdefault(f"{request[1]}{int(request[2]) - 1}", [])
        replies[position] = [_without_cost(event, models) for event in events]
    return Recording(
        format="longshift-recording-1",
        models=list(models),
        template=row.template,
        message=text_of(only(await store.log.at(Position(run_id, None, "request")), ev.UserMessage).content),
        outcome=RunOptions.model_validate(row.options).outcome,
        replies=replies,
    )


def _without_cost(event: ev.Event, models: dict[str, None]) -> ev.Event:
    if not isinstance(event, ev.ModelRequestEnd):
        return event
    models.setdefault(event.model)
    return event.model_copy(update={"model_usage": Usage(), "duration_ms": 0, "provider_state": {}})


def read_recording(path: str | Path) -> Recording:
    try:
        if Path(path).stat().st_size > _LARGEST_FILE:
            raise BadInput(f"{path}: is over {_LARGEST_FILE >> 20} MB.")
        return Recording.model_validate_json(read_text(Path(path)))
    except ValidationError as error:
        raise BadInput(f"{path}: is not a recording from `longshift record`. {problems_in(error)[0]}") from None
    except (OSError, UnicodeError) as error:
        raise BadInput(f"{path}: {getattr(error, 'strerror', error)}.") from None


def read_text(path: Path) -> str:
    """PowerShell redirects to UTF-16, and some editors add a byte-order mark."""
    return (data := path.read_bytes()).decode(json.detect_encoding(data))
