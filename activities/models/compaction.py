"""Summarising the older part of a conversation."""

from ...ontology import events as ev
from ...ontology.content import one_line
from ..tools.declaration import label
from .budget import BYTES_PER_TOKEN, Budget
from .endpoint import Endpoint
from .failures import Overflow
from .narration import clipped, narrate
from .replies import Reply
from .wire import Prompt

_SYSTEM = (
    "You summarise an agent's work so that it can go on without the full record. Be brief and exact: keep names, "
    "paths, numbers and error messages. Write under these headings: Done, Learned, Problems, Next."
)
_MOST_FILES_NAMED = 40


async def summarise(endpoint: Endpoint, budget: Budget, instructions: str) -> tuple[ev.ContextCompacted, Reply | None]:
    transcript = budget.transcript
    older, kept = budget.split()
    room = budget.window * BYTES_PER_TOKEN // 2
    passages = narrate(older, limit=max(200, room // len(older)))
    record = [
        f"# The task\n\n{clipped(transcript.task, room // 8)}",
        *([f"# The summary so far\n\n{transcript.summary}"] if transcript.summary else []),
        "# What happened since\n\n" + clipped("\n\n".join(passages), room * 3 // 4),
        f"Write the new summary. {instructions}".strip(),
    ]
    cap = min(transcript.agent.max_tokens, budget.window // 8)
    try:
        reply = await endpoint.ask(Prompt(_SYSTEM, "\n\n".join(record), cap))
    except Overflow:
        reply = None

    # Without a usable summary, a bare list of what was done is still better than nothing.
    calls = [label(call.name, call.input) for exchange in older for call in exchange.calls]
    summary = (reply and reply.text.strip()) or f"{transcript.summary}\nCalls made: {'; '.join(calls)}".strip()
    parts = [clipped(summary, cap * BYTES_PER_TOKEN)]
    read = [path for path in transcript.seen if path not in transcript.written]
    for heading, paths in (("Files you wrote", list(transcript.written)), ("Files you read", read)):
        if paths:
            latest = one_line(", ".join(paths[-_MOST_FILES_NAMED:]), cap)
            parts.append(f"{heading} ({len(paths)}): {latest}")
    first_kept = kept[0].seq if kept else older[-1].seq + 1
    return ev.ContextCompacted(summary="\n\n".join(parts), first_kept_seq=first_kept), reply
