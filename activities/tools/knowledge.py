"""The tools that keep and find a project's knowledge."""

import asyncio

from ...composition.packs import packs_of
from ...composition.schema import TeamConfig
from ...ontology.errors import BadInput
from ...ontology.knowledge import NOTES, Content, Found, NewNote, Query, Title
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool

_MOST_HITS = 5


class WriteKnowledge(Arguments):
    title: Title
    content: Content


class SearchKnowledge(Arguments):
    query: Query


def _written_to(team: TeamConfig) -> str:
    """The first target that names one collection of the project's own."""
    return next((name.strip().rstrip("/") for name in team.target_collections or () if not {*":*?"} & {*name}), NOTES)


@tool(WriteKnowledge, group="knowledge", effect=Effect.REPEATABLE)
async def write_knowledge(context: Context, arguments: WriteKnowledge) -> Result:
    """Save a fact or a decision for later runs of this project. Write it so that it stands alone."""
    from ..knowledge.indexing import Indexer  # Every command that checks a team imports the tools.

    services, run = context.services, context.run
    assert run.project.id
    note = NewNote(title=arguments.title, content=arguments.content, collection=_written_to(run.team) or NOTES)
    try:
        saved = await Indexer(services.store, services.settings).write_note(
            run.project.id, note, context.agent.id, run.id
        )
    except BadInput as error:
        raise Refused(str(error)) from None
    return Result(f'Saved "{saved.source.title}".' + (f"\n[{saved.notice}]" if saved.notice else ""))


@tool(SearchKnowledge, group="knowledge", effect=Effect.READ_ONLY)
async def search_knowledge(context: Context, arguments: SearchKnowledge) -> Result:
    """Search this project's documents and saved facts, with a question or an exact name."""
    from ..knowledge.retrieval import Reach, Retriever

    services, run, node = context.services, context.run, context.run.node(context.agent.id)
    assert run.project.id
    targets, patience = run.team.target_collections, asyncio.timeout(context.seconds_left)
    try:
        reach = Reach(
            run.project.id,
            collections=[*targets, _written_to(run.team)] if targets else (),
            packs=packs_of(run.team, services.library.packs),
            filters=list(filter(None, [node.knowledge_filter, *(node.knowledge_filters or ())])) if node else (),
        )
        async with patience:
            found = await Retriever(services.store, services.settings).search(reach, arguments.query, _MOST_HITS)
    except TimeoutError:
        if not patience.expired():
            raise
        raise Refused("The step's time ran out during the search.") from None
    except BadInput as error:
        raise Refused(str(error)) from None
    return Result(_told(found, context.max_bytes))


def _told(found: Found, room: int) -> str:
    """Whole passages, as many as fit. The best is cut if need be."""
    notice, parts = f"\n\n[{found.notice}]" if found.notice else "", list[str]()
    room = max(room - len(notice), 200)
    for number, hit in enumerate(found.hits, 1):
        part = f"[{number}] {hit.citation}\n{hit.text}".encode()
        if parts and len(part) > room:
            break
        parts.append(part[:room].decode(errors="ignore"))
        room -= len(part) + 2
    return ("\n\n".join(parts) or "[Nothing was found.]") + notice
