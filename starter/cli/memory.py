"""Commands about what projects remember."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter, validators

from .access import valid
from .options import Json, Text

if TYPE_CHECKING:
    from ...ontology.memory import Entry
    from ...store.memory.entries import Memory
    from ...store.memory.ledger import Author

memory_app = App(name="memory", help="See and change the memories, summaries and lessons that later runs are offered.")

Id = Annotated[int, Parameter(validator=validators.Number(gte=1, lt=2**31))]
Kind = Literal["memory", "summary", "lesson"]
Lifetime = Annotated[str | None, Parameter(help="How long from now, such as 12h or 30d, or never.")]
Weight = Annotated[float | None, Parameter(help="From 0, which is never offered, to 1.")]
Agent = Annotated[str | None, Parameter(help="Offer it only to the agent with this id.")]
OfProject = Annotated[str | None, Parameter(help="All of this project's, even if it was deleted.")]
OfRun = Annotated[str | None, Parameter(help="All that came from the run with this whole id.")]


@asynccontextmanager
async def _opened() -> "AsyncIterator[tuple[Memory, Author]]":
    import getpass

    from ...ontology.memory import PERSON
    from ...store.memory.ledger import Author
    from .session import connected

    async with connected() as client:
        yield (await client.store()).memory, Author(PERSON + getpass.getuser())


def _fields(expires: str | None, **given: Any) -> dict[str, Any]:
    from datetime import UTC, datetime

    from ..retention import parse_age

    fields = {name: value for name, value in given.items() if value is not None}
    if expires is not None:
        fields["expires_at"] = None if expires == "never" else datetime.now(UTC) + parse_age(expires)
    return fields


def _standing(entry: "Entry") -> str:
    if entry.state != "active":
        return entry.state
    if entry.has_expired:
        return "expired"
    return f"until {entry.expires_at.astimezone():%Y-%m-%d}" if entry.expires_at else "kept"


def _project(entry: "Entry") -> str:
    return entry.project + " (deleted)" * (entry.project_id is None)


def _tell(done: str, entry: "Entry", json: bool) -> None:
    from .output import harmless, print_json

    print_json(entry) if json else print(harmless(f"{done} {entry.kind} {entry.id} in {_project(entry)}."))


async def _chosen(memory: "Memory", ids: tuple[int, ...], project: str | None, run: str | None) -> "list[Entry]":
    from ...ontology.errors import BadInput, NotFound
    from ...store.memory.entries import Filter

    if bool(ids) == bool(project or run):
        raise BadInput("Give ids, or else --project NAME or --run RUN.")
    if ids:
        return [await memory.get(entry_id) for entry_id in dict.fromkeys(ids)]
    if found := await memory.listed(Filter(project=project, run=run, shown="all")):
        return found
    raise NotFound("Nothing is remembered of that. `longshift memory list` shows what is.")


@memory_app.command(name="list")
async def list_entries(
    words: str | None = None,
    /,
    *,
    kind: Kind | None = None,
    project: str | None = None,
    agent: str | None = None,
    run: str | None = None,
    show: Literal["current", "past", "all"] = "current",
    orphaned: bool = False,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100_000))] = 50,
    json: Json = False,
) -> None:
    """List what is remembered, newest first.

    Parameters
    ----------
    words
        Only what holds this text.
    show
        What is past has expired, or was forgotten or erased.
    orphaned
        Only what deleted projects left.
    """
    from ...ontology.content import one_line
    from ...store.memory.entries import Filter
    from .output import print_json, print_table

    async with _opened() as (memory, _):
        found = await memory.listed(Filter(kind, project, agent, run, words, show, orphaned), limit)
    rows = [[str(e.id), e.kind, _project(e), e.agent_id or "all", _standing(e), one_line(e.content)] for e in found]
    print_json(found) if json else print_table(["ID", "KIND", "PROJECT", "FOR", "STATE", "TEXT"], rows)


@memory_app.command(name="show")
async def show_entry(id: Id, /, *, json: Json = False) -> None:
    """Show one in full, with every version and who made it."""
    from .output import line, out, print_json

    async with _opened() as (memory, _):
        entry, versions = await memory.get(id), await memory.versions(id)
    if json:
        print_json(versions)
        return
    sort = " ".join(filter(None, [entry.memory_type or entry.origin, entry.kind]))
    about = f" in {_project(entry)}, for {entry.agent_id or 'all agents'}: {_standing(entry)}"
    out.print(line((f"{sort} {entry.id}", "bold"), about, f", relevance {entry.relevance_score:g}"))
    for old in versions:
        by = old.actor + f" in run {old.actor_run}" * bool(old.actor_run)
        out.print(line((f"\nv{old.version} {old.action} by {by}, {old.updated_at.astimezone():%Y-%m-%d %H:%M}", "dim")))
        out.print(line("\n".join([old.content, *(f"- {decision}" for decision in old.key_decisions or ())])))


@memory_app.command(name="add")
async def add_entry(
    text: Text,
    /,
    *,
    project: str,
    kind: Literal["memory", "lesson"] = "memory",
    type: Literal["working", "long_term"] | None = None,
    agent: Agent = None,
    relevance: Weight = None,
    expires: Lifetime = None,
    json: Json = False,
) -> None:
    """Give a project a memory or a lesson. A text of - is read from standard input. A project that is new is made."""
    from ...ontology.memory import NewEntry
    from .session import begin_project, connected, text_or_input

    fields = _fields(expires, memory_type=type, agent_id=agent, relevance_score=relevance)
    new = valid(NewEntry, project=project, kind=kind, content=text_or_input(text), **fields)
    async with connected() as client:
        await begin_project(client, project)
    async with _opened() as (memory, by):
        _tell("Added", await memory.add(new, by), json)


@memory_app.command(name="edit")
async def edit_entry(
    id: Id,
    text: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    decision: list[str] | None = None,
    type: Literal["working", "long_term"] | None = None,
    agent: Agent = None,
    relevance: Weight = None,
    expires: Lifetime = None,
    json: Json = False,
) -> None:
    """Save a new version. An --agent of "" offers it to all.

    Parameters
    ----------
    text
        The new text, or - to read it from standard input.
    decision
        Replaces a summary's key decisions. Repeat it for several, or give "" for none.
    """
    from ...ontology.errors import BadInput
    from ...ontology.memory import Revision
    from .session import text_or_input

    content, decisions = text and text_or_input(text), decision and list(filter(None, decision))
    fields = _fields(expires, content=content, key_decisions=decisions, memory_type=type, relevance_score=relevance)
    if agent is not None:
        fields["agent_id"] = agent or None
    if not fields:
        raise BadInput("Give the new text, or an option to change. See `longshift memory edit --help`.")
    async with _opened() as (memory, by):
        _tell("Saved", await memory.revise(id, valid(Revision, **fields), by), json)


@memory_app.command(name="forget")
async def forget_entries(*ids: Id, project: OfProject = None, run: OfRun = None, json: Json = False) -> None:
    """Stop offering these. Their versions stay, and `restore` undoes it."""
    from .output import print_json

    async with _opened() as (memory, by):
        forgotten = [await memory.forget(entry.id, by) for entry in await _chosen(memory, ids, project, run)]
    print_json(forgotten) if json else print(f"Forgot {', '.join(str(entry.id) for entry in forgotten)}.")


@memory_app.command(name="restore")
async def restore_entry(id: Id, /, *, json: Json = False) -> None:
    """Offer again what was forgotten or has expired."""
    async with _opened() as (memory, by):
        _tell("Restored", await memory.restore(id, by), json)


@memory_app.command(name="erase")
async def erase_entries(*ids: Id, project: OfProject = None, run: OfRun = None, json: Json = False) -> None:
    """Blank the text of every version for good, and say where else it stands."""
    from .output import harmless, print_json

    async with _opened() as (memory, by):
        erased = [await memory.erase(entry.id, by) for entry in await _chosen(memory, ids, project, run)]
    if json:
        print_json(erased)
        return
    print(f"Erased {', '.join(str(one.id) for one in erased)}.")
    if copies := sorted({copy for one in erased for copy in one.copies} - {one.id for one in erased}):
        print(f"Copies still hold the text:\n  longshift memory erase {' '.join(map(str, copies))}")
    if runs := dict.fromkeys(run for one in erased for run in one.runs):
        print("The logs of these runs still hold the text:")
        print(harmless("\n".join(f"  longshift delete {run}" for run in runs)))


@memory_app.command(name="share")
async def share_entry(id: Id, /, *, to: str, move: bool = False, json: Json = False) -> None:
    """Give another project a copy.

    Parameters
    ----------
    to
        The project that gets it.
    move
        Forget the original.
    """
    async with _opened() as (memory, by):
        _tell("It is now", await memory.share(id, to, by, move=move), json)


@memory_app.command(name="rebuild")
async def rebuild_tables(*, json: Json = False) -> None:
    """Fill the tables of memories, summaries and lessons anew from their versions."""
    from .output import print_json, print_table

    async with _opened() as (memory, _):
        counts = await memory.rebuild()
    print_json(counts) if json else print_table(["TABLE", "ROWS"], ([name, str(n)] for name, n in counts.items()))


COMMANDS = (memory_app,)
