"""Commands about knowledge."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from .access import valid
from .options import Detach, Json, Text

if TYPE_CHECKING:
    from ..client import Longshift
    from ..knowledge import Knowledge

knowledge_app = App(name="knowledge", help="Search, add to and share what a project's agents can look up.")
Project = Annotated[str | None, Parameter(help="By default, the one whose workspace is this folder.")]
Flag = Annotated[bool, Parameter(show_default=False)]


async def _opened(client: "Longshift", project: str | None) -> "Knowledge":
    from ..knowledge import Knowledge

    return await Knowledge.of(client, project)


async def _begun(client: "Longshift", project: str | None, workspace: Path | None = None) -> "Knowledge":
    from ...ontology.errors import BadInput
    from ..knowledge import Knowledge
    from .session import new_project_name

    if project is None:
        if workspace:
            raise BadInput("--workspace needs --project too.")
        return await Knowledge.of(client, None)
    return await Knowledge.begun(client, new_project_name(project), workspace)


@knowledge_app.command(name="search")
async def search(
    query: Text,
    /,
    *,
    project: Project = None,
    filter: list[str] | None = None,
    pack: list[str] | None = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=50))] = 5,
    json: Json = False,
) -> None:
    """Find passages by their meaning and their words.

    Parameters
    ----------
    filter
        Search only this collection, folder or glob. It may be repeated.
    pack
        Search this pack too. It may be repeated.
    """
    from ...ontology.knowledge import Search
    from .output import line, out, print_json, report
    from .session import connected

    asked = valid(Search, query=query, limit=limit, filters=filter or [], packs=pack or [])
    async with connected() as client:
        found = await (await _opened(client, project)).search(**dict(asked))
    if json:
        return print_json(found)
    for hit in found.hits:
        out.print(line((hit.citation, "bold"), "\n", hit.text, "\n"))
    for remark in (found.notice, not found.hits and "Nothing was found."):
        if remark:
            report(remark)
    return None


@knowledge_app.command(name="add")
async def add(
    *files: Path,
    title: str | None = None,
    text: Text | None = None,
    collection: str = "notes",
    project: Project = None,
    json: Json = False,
) -> None:
    """Add copies of files, or a note. A project that is new is made.

    Parameters
    ----------
    text
        The note, or - to read it from standard input. It needs --title.
    """
    from ...ontology.errors import BadInput
    from ...ontology.knowledge import NewNote, Placed
    from .output import harmless, print_json, report
    from .session import connected, text_or_input

    if (title, text).count(None) != (2 if files else 0):
        raise BadInput("Give either files, or --title and --text.")
    collection = valid(Placed, collection=collection).collection
    note = None if text is None else valid(NewNote, title=title, content=text_or_input(text), collection=collection)
    async with connected() as client:
        knowledge, author = await _begun(client, project), getpass.getuser()
        saved = [await knowledge.write(note, author)] if note else await knowledge.upload(files, collection, author)
    if json:
        return print_json(saved)
    for one in saved:
        print(harmless(f"Added {one.source.title} to {one.source.collection}, as source {one.source.id}."))
    return report(saved[-1].notice) if saved[-1].notice else None


@knowledge_app.command(name="list")
async def list_knowledge(collection: str | None = None, /, *, project: Project = None, json: Json = False) -> None:
    """List a project's collections, or the sources in one."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        knowledge = await _opened(client, project)
        if collection is None:
            found, headings = await knowledge.collections(), ["COLLECTION", "PASSAGES", "SHARED WITH"]
            rows = [
                [c.name, f"{c.passages:,}", "all" if c.shared_with_all else ", ".join(c.shared_with)] for c in found
            ]
        else:
            found, headings = await knowledge.sources(collection), ["SOURCE", "KIND", "PASSAGES", "CHANGED", "TITLE"]
            rows = [
                [
                    *(str(s.id), s.kind, f"{s.passages:,}", f"{s.updated_at.astimezone():%b %d %H:%M}"),
                    f"{s.title} ({s.problem})" if s.problem else s.title,
                ]
                for s in found
            ]
    print_json(found) if json else print_table(headings, rows)


@knowledge_app.command(name="forget")
async def forget(
    source: int | None = None, /, *, collection: str | None = None, project: Project = None, json: Json = False
) -> None:
    """Forget a source by its number, or a whole collection. A file comes back when its folder is seeded."""
    from ...ontology.errors import BadInput
    from .output import harmless, print_json
    from .session import connected

    if (source is None) == (collection is None):
        raise BadInput("Give either a source's number, or --collection.")
    async with connected() as client:
        knowledge = await _opened(client, project)
        await (knowledge.forget_source(source or 0) if collection is None else knowledge.forget_collection(collection))
    gone = source or collection
    print_json({"forgotten": gone}) if json else print(harmless(f"Forgot {gone}."))


@knowledge_app.command(name="seed")
async def seed(
    *folders: str, project: Project = None, workspace: Path | None = None, detach: Detach = False, json: Json = False
) -> int:
    """Index folders of the workspace, by default those that were seeded before. Only changed files are redone.

    Parameters
    ----------
    workspace
        The folder of a project that has had no run yet. The project is made if it is new.
    """
    from ...ontology.knowledge import NewSeed
    from .output import harmless, line, print_json, progress, report
    from .session import connected

    asked = valid(NewSeed, folders=folders)
    async with connected() as client:
        knowledge = await (_begun(client, project, workspace) if workspace else _opened(client, project))
        job = await knowledge.seed(asked.folders)
        if detach:
            print_json(job) if json else print(job.id)
            return 0
        with progress.status("Waiting for a worker.") as status:
            async for job in knowledge.watch(job.id):  # noqa: B020
                status.update(line(str(job)))
    for problem in job.problems:
        report(problem)
    print_json(job) if json else print(harmless(job.error or str(job)))
    return int(job.status != "completed")


@knowledge_app.command(name="jobs")
async def list_jobs(*, stop: str | None = None, project: Project = None, json: Json = False) -> None:
    """List a project's seed jobs, newest first.

    Parameters
    ----------
    stop
        Stop this job first. What it has done is kept.
    """
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        knowledge = await _opened(client, project)
        if stop:
            await knowledge.stop(stop)
        found = await knowledge.jobs()
    rows = [[j.id, f"{j.created_at.astimezone():%b %d %H:%M}", j.status, j.error or str(j)] for j in found]
    print_json(found) if json else print_table(["JOB", "STARTED", "STATUS", "PROGRESS"], rows)


@knowledge_app.command(name="share")
async def share(
    collection: str,
    /,
    *readers: str,
    all: Flag = False,
    stop: Flag = False,
    project: Project = None,
    json: Json = False,
) -> None:
    """Let other projects search a collection. They cannot change it.

    Parameters
    ----------
    readers
        Projects that may search it, besides those that already may.
    all
        Every project, now and later.
    stop
        Take it back from these projects or, with none named, from everyone.
    """
    from ...ontology.errors import BadInput
    from .output import harmless, print_json
    from .session import connected

    if not (readers or all or stop):
        raise BadInput("Name the projects that may search it, or give --all or --stop.")
    async with connected() as client:
        knowledge = await _opened(client, project)
        had = await knowledge.collection(collection)
        names, with_all = [*had.shared_with, *readers], all or had.shared_with_all
        if stop and readers and had.shared_with_all and not all:
            raise BadInput(
                f"{had.name} is shared with every project, so {', '.join(readers)} would still read it. "
                "Add --all to end that, and then share it with those that may."
            )
        if stop:
            names = [name for name in had.shared_with if readers and name not in readers]
            with_all = False
        now = await knowledge.share(had.id, names, with_all=with_all)
    who = "every project" if now.shared_with_all else ", ".join(now.shared_with) or "no other project"
    print_json(now) if json else print(harmless(f"{now.name} is shared with {who}."))


@knowledge_app.command(name="packs")
def list_packs(*, json: Json = False) -> None:
    """List the knowledge packs, shipped and your own."""
    from ...settings import Settings
    from ..knowledge import library_packs
    from .output import print_json, print_table

    packs = {name: pack.manifest for name, pack in sorted(library_packs(Settings.load()).items())}
    print_json(packs) if json else print_table(["PACK", "ABOUT"], [[n, p.description] for n, p in packs.items()])


@knowledge_app.command(name="reindex")
async def reindex_all(*, json: Json = False) -> None:
    """After a restore or a change of embedding model: embed what is missing, then drop the old model's vectors."""
    from ..knowledge import reindex
    from .output import print_json, progress
    from .session import connected

    done = 0
    async with connected() as client:
        with progress.status("Looking for passages without a vector.") as status:
            async for done, total in reindex(client):
                status.update(f"Embedded {done:,} of {total:,} passages.")
    print_json({"embedded": done}) if json else print(f"Embedded {done:,} passages. None is missing.")


COMMANDS = (knowledge_app,)
