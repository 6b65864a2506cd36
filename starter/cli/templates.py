"""Commands about templates. Only a saved team or role needs any part of the stack."""

from cyclopts import App

from .options import Json

app = App(name="template", help="List, check and describe templates.")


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
def schema(*, json: Json = True) -> None:
    """Print the JSON Schema of a template, for editors and validators."""
    from ...composition.schema import ProjectTemplate
    from .output import print_json

    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema"} | ProjectTemplate.model_json_schema())


COMMANDS = (app,)
