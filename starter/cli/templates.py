"""Commands about templates. Only a saved team or role needs any part of the stack."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from .options import Json, Text

if TYPE_CHECKING:
    from ...ontology.designs import Synced

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]

app = App(name="template", help="List, create, check and sync templates.")


@app.command(name="list")
def list_shipped(*, json: Json = False) -> None:
    """List the shipped templates."""
    from ...composition.loading import parse, read_shipped, shipped_ids
    from .output import print_json, print_table

    templates = [parse(read_shipped(name))[0] for name in shipped_ids()]
    if json:
        print_json([t.model_dump(include={"id", "name", "description", "icon", "category"}) for t in templates])
    else:
        print_table(["ID", "CATEGORY", "WHAT IT DOES"], [[t.id, t.category, t.description] for t in templates])


@app.command
async def check(template: str, /, *, json: Json = False) -> None:
    """Check a template, and show the team that it resolves to.

    Parameters
    ----------
    template
        A file, or the id of a shipped template or a saved team.
    """
    from ...activities.sandbox.mounts import require_allowed
    from ..launch import load_named
    from .output import line, out, print_json, progress
    from .session import connected

    async with connected() as client:
        _, loaded, _ = await load_named(client, template)
    require_allowed(loaded.template.team, client.settings)
    for warning in loaded.warnings:
        progress.print(line((f"Warning: {warning}", "yellow")))
    for note in loaded.template.team.generation_notes or ():
        progress.print(line((f"Note: {note}", "yellow")))
    if json:
        print_json(loaded.template)
        return
    team = loaded.template.team
    reasons = {(grant.node, grant.tool): grant.reason for grant in loaded.grants}
    name = loaded.template.name or team.name or template
    out.print(line((name, "bold"), f" {team.version} is valid: a {team.topology} team."))
    for node in team.nodes:
        owed = [*(node.required_output or ()), *["the requested files"] * node.owes_requested_files]
        out.print(line((node.id, "bold cyan"), f"  owes {', '.join(owed) or 'no files'}"))
        for tool in node.tools:
            out.print(line(f"  {tool:16}", (reasons.get((node.id, tool), "listed"), "dim")))


@app.command
async def create(
    brief: Text,
    /,
    *,
    need: list[str] | None = None,
    model: str | None = None,
    output: Output = None,
    save: str | None = None,
    json: Json = False,
) -> None:
    """Have a model design a team for a request, from the role library.

    Without --output or --save, the template goes to standard output.

    Parameters
    ----------
    brief
        What the team is for. With -, it is read from standard input.
    need
        What it must be able to do: research, code, tests, writing, review, questions, knowledge, images or audio.
        May be repeated.
    model
        The model that designs it: a name, local, or local:REPO.
    output
        A new file to write the template to.
    save
        An id to save the team under.
    """
    import getpass
    import shlex

    from ...ontology.errors import LongshiftError
    from ..designing import design_here, require_free_id, require_new_file, save_design, wish_of, write_template
    from .output import line, print_json, progress, report
    from .session import connected, text_or_input

    wish = wish_of(text_or_input(brief), [name for names in need or () for name in names.split(",")], model)
    if output:
        require_new_file(output)
    async with connected() as client:
        if save is not None:
            await require_free_id(await client.store(), save)
        designed = await design_here(client, wish, report)
        try:
            if save:
                designed = await save_design(await client.store(), designed, save, getpass.getuser())
            if output:
                require_new_file(output)
                write_template(designed.template, output)
        except (LongshiftError, OSError):
            print_json(designed if json else designed.template)  # It has been paid for.
            raise
    if json or not (output or save):
        print_json(designed if json else designed.template)
    team = designed.template["team"]
    progress.print(line((team["name"], "bold"), f": a {team['topology']} team."))
    for node in team["nodes"]:
        owed = ", ".join(node["required_output"] or ["the requested files"] * ("owes_requested_files" in node))
        progress.print(line("  ", (node["id"], "bold cyan"), f"  owes {owed or 'no files'}"))
    for remark in [*(f"Warning: {one}" for one in designed.warnings), *(f"Note: {one}" for one in designed.notes)]:
        progress.print(line((remark, "yellow")))
    if name := save or (output and shlex.quote(str(output))):
        report(f"To run it: longshift run {name} MESSAGE")


@app.command
async def sync(
    *templates: str,
    dry_run: Annotated[bool, Parameter(show_default=False)] = False,
    take: list[str] | None = None,
    output: Output = None,
    json: Json = False,
) -> int:
    """Bring teams up to date with the role library. What you have edited is kept.

    Parameters
    ----------
    templates
        Ids of saved teams, or files. Without any, every saved team.
    dry_run
        Only show what would change.
    take
        An edit that gives way to its role, as AGENT.FIELD. May be repeated.
    output
        A new file to write to, instead of the file that is synced.
    """
    import getpass

    from ...ontology.designs import Synced
    from ...ontology.errors import BadInput
    from ..designing import is_a_file, library_and_settings, require_new_file, sync_file, sync_team
    from .output import print_json, report
    from .session import connected

    if take and len(templates) != 1:
        raise BadInput("--take needs exactly one team or file.")
    if output:
        if len(templates) != 1 or not is_a_file(templates[0]):
            raise BadInput("--output needs exactly one file to sync.")
        require_new_file(output)

    async def synced(name: str) -> Synced:
        try:
            if templates and is_a_file(name):
                return sync_file(Path(name), library, to=None if dry_run else output or Path(name), take=take or ())
            author = None if dry_run else getpass.getuser()
            return await sync_team(await client.store(), library, name, author=author, take=take or ())
        except BadInput as error:
            if len(templates) == 1:
                raise
            return Synced(id=name, changes=[], problem=str(error))

    async with connected() as client:
        library, _ = await library_and_settings(client)
        names = templates or (sorted(await (await client.store()).teams.ids()) if client.stack.has_database else ())
        results = [await synced(name) for name in names]
    if json:
        print_json(results)
    elif not results:
        report("No team is saved.")
    else:
        for result in results:
            _print_sync(result)
    return int(any(result.problem for result in results))


def _print_sync(synced: "Synced") -> None:
    from difflib import unified_diff

    from .output import line, out

    def lines(value: object) -> list[str]:
        return value if isinstance(value, list) else [] if value is None else str(value).splitlines()

    if synced.written:
        outcome = f"is now at version {synced.version}." if synced.version else "is synced."
    elif synced.problem:
        outcome = f"is left as it is. {synced.problem}"
    elif all(change.kept for change in synced.changes):
        outcome = "is unchanged." if synced.changes else "is up to date."
    else:
        outcome = "would change:"
    out.print(line((synced.id, "bold"), f" {outcome}"))
    for change in synced.changes:
        kept = f"  is kept, as it may be your edit. For the role's: --take {change.key}" * change.kept
        out.print(line("  ", (change.key, "bold cyan"), (kept, "yellow")))
        for text in list(unified_diff(lines(change.before), lines(change.after), n=0))[2:]:
            if style := {"-": "red", "+": "green"}.get(text[0]):
                out.print(line((f"    {text[0]} {text[1:]}", "dim" if change.kept else style)))


@app.command
def schema(*, json: Json = True) -> None:
    """Print the JSON Schema of a template, for editors and validators."""
    from ...composition.schema import ProjectTemplate
    from .output import print_json

    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema"} | ProjectTemplate.model_json_schema())


COMMANDS = (app,)
