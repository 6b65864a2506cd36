"""Tools that keep notes beyond one conversation. A change is filed under its call, so a retry finds it."""

from collections.abc import Awaitable, Callable

from ...ontology.errors import BadInput
from ...ontology.memory import AGENT, PERSON, Days, Entry, MemoryType, Note, Relevance, Revision, fingerprint, in_days
from ...store.log import RunIsOver
from ...store.memory.entries import revise
from ...store.memory.ledger import Author, Ledger
from ..memory.offers import as_line, candidates, ranked
from ..models.narration import clipped
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool

_MOST_RECALLED = 20
_LARGEST_ID = 2**31 - 1


class Remember(Arguments):
    content: Note
    """One fact, in words that make sense on their own."""
    memory_type: MemoryType = "long_term"
    """long_term is for later runs too. working ends with this run."""
    shared: bool = True
    """false keeps it from the other agents."""
    relevance: Relevance = 1
    expires_in_days: Days | None = None


class ReviseMemory(Arguments):
    id: int
    content: Note | None = None
    relevance: Relevance | None = None
    expires_in_days: Days | None = None


class ForgetMemory(Arguments):
    id: int


class Recall(Arguments):
    query: str


async def _once(context: Context, change: Callable[[Ledger, Author], Awaitable[Entry]]) -> Entry:
    run, store = context.run, context.services.store
    by = Author(AGENT + context.agent.id, run.id, f"{run.execution}/{context.identity}")
    if (await store.runs.status(run.id)).is_final:
        raise RunIsOver(f"Run {run.id} has ended.")
    try:
        async with store.memory.ledger(run.project) as ledger:
            return await ledger.caused_by(by.cause) or await change(ledger, by)
    except BadInput as error:
        raise Refused(str(error)) from None


async def _changeable(context: Context, ledger: Ledger, memory_id: int) -> Entry:
    """What is not this agent's to see looks like what does not exist."""
    run, unknown = context.run, Refused(f"You have no memory {memory_id}. recall shows their ids.")
    try:
        entry = await ledger.newest(min(max(memory_id, 0), _LARGEST_ID))
    except BadInput:
        raise unknown from None
    is_seen = (entry.kind, entry.state, entry.project_id) == ("memory", "active", run.project.id)
    # A recording's ids are those of another database.
    is_meant = run.replies is None or entry.source_run == run.id
    if not (is_seen and is_meant and entry.agent_id in (None, context.agent.id)):
        raise unknown
    if entry.actor.startswith(PERSON):
        raise Refused(f"A person wrote memory {memory_id}, and only a person can change it. Say so in your reply.")
    return entry


@tool(Remember, group=None, quick=True)
async def remember(context: Context, arguments: Remember) -> Result:
    """Keep a fact, decision or preference that later work in this project will need. Never keep a secret."""
    project, agent_id = context.run.project, None if arguments.shared else context.agent.id
    fields = {
        "content": arguments.content,
        "fingerprint": (mark := fingerprint(arguments.content)),
        "memory_type": arguments.memory_type,
        "relevance_score": arguments.relevance,
        "expires_at": arguments.expires_in_days and in_days(arguments.expires_in_days),
    }

    async def change(ledger: Ledger, by: Author) -> Entry:
        twin = await ledger.twin(project, "memory", agent_id, mark)
        is_current = twin and twin.state == "active" and not twin.has_expired
        is_same = twin and fingerprint(twin.content) == mark
        if twin and twin.actor.startswith(PERSON):
            if not (is_current and is_same):
                raise Refused("A person has corrected or removed that memory, so it is not kept again.")
            return twin
        if not (twin and is_current and is_same):
            return await ledger.create(project, "memory", by, agent_id=agent_id, **fields)
        lasting = {"memory_type": "long_term"} if twin.memory_type == "long_term" else {}
        return await ledger.change(twin, "confirmed", by, times_seen=twin.times_seen + 1, **fields | lasting)

    return Result(f"Remembered as {(await _once(context, change)).id}.")


@tool(ReviseMemory, group=None, quick=True)
async def revise_memory(context: Context, arguments: ReviseMemory) -> Result:
    """Correct a memory, by its id."""
    expiry = {"expires_at": in_days(arguments.expires_in_days)} if arguments.expires_in_days else {}
    revision = Revision.model_validate({"content": arguments.content, "relevance_score": arguments.relevance} | expiry)
    if not revision.changes():
        raise Refused("Give content, relevance or expires_in_days.")

    async def change(ledger: Ledger, by: Author) -> Entry:
        return await revise(ledger, await _changeable(context, ledger, arguments.id), revision, by)

    return Result(f"Revised {(await _once(context, change)).id}.")


@tool(ForgetMemory, group=None, quick=True)
async def forget_memory(context: Context, arguments: ForgetMemory) -> Result:
    """Drop a memory that is wrong or no longer of use, by its id."""

    async def change(ledger: Ledger, by: Author) -> Entry:
        return await ledger.change(await _changeable(context, ledger, arguments.id), "forgotten", by, state="forgotten")

    return Result(f"Forgot {(await _once(context, change)).id}.")


@tool(Recall, group=None, effect=Effect.READ_ONLY, quick=True)
async def recall(context: Context, arguments: Recall) -> Result:
    """Search this project's memories by their words. Your task shows only the most relevant."""
    found = await candidates(context.services, context.run, context.agent.id, arguments.query)
    memories = ranked([one for one in found if one.kind == "memory"])
    matching = [one for one in memories if one.shared_terms]
    heading = [] if matching else ["No memory has those words." + " These are the foremost:" * bool(memories)]
    lines = [*heading, *map(as_line, (matching or memories)[:_MOST_RECALLED])]
    return Result(clipped("\n".join(lines), context.max_bytes))


MEMORY_TOOLS = (remember, revise_memory, forget_memory, recall)
