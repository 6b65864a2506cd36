"""Commands about vaults, roles and agent versions."""

import getpass
import sys
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import App, Parameter

from .options import Json

if TYPE_CHECKING:
    from pydantic import BaseModel

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
M = TypeVar("M", bound="BaseModel")

vault_app = App(name="vault", help="Keep credentials that are added to agents' requests, and that agents never see.")
role_app = App(name="role", help="Bind agents to allowed and denied tools, and to vaults.")
agent_app = App(name="agent", help="See the versions of agents that runs have pinned.")


def valid(shape: type[M], **fields: Any) -> M:
    from pydantic import ValidationError

    from ...ontology.errors import BadInput, problems_in

    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise BadInput("; ".join(problems_in(error))) from None


def listed(given: list[str] | None) -> list[str]:
    return [part.strip() for item in given or () for part in item.split(",") if part.strip()]


@vault_app.command(name="set")
async def set_credential(
    vault: str,
    name: str,
    /,
    *,
    host: Several = None,
    header: str = "Authorization: Bearer {secret}",
    env: str | None = None,
    json: Json = False,
) -> None:
    """Add or replace a credential. The secret is read from standard input, or asked for.

    Parameters
    ----------
    host
        Where it may go: api.example.org, *.example.org, or http://host:port. A bare host means HTTPS on 443.
    header
        The header that carries it. 'Authorization: Basic USER:{secret}' is encoded for you.
    env
        A variable to set to a placeholder in sandboxes, for programs that insist on one.
    """
    from ...ontology.access import CredentialEntry
    from .output import print_json
    from .session import connected, text_or_input

    field, _, template = (part.strip() for part in header.partition(":"))
    given = {"hosts": listed(host), "header": field, "template": template or "-", "variable": env}
    entry = valid(CredentialEntry, vault=vault, name=name, **given)
    secret = getpass.getpass("Secret: ") if sys.stdin.isatty() else text_or_input("-")
    async with connected() as client:
        await (await client.store()).access.set_credential(entry, secret.strip())
    use = f"for {', '.join(entry.hosts)}" if entry.hosts else "with no --host, so only an MCP server's env can use it"
    print_json(entry) if json else print(f"Saved {vault}/{name}, {use}.")


@vault_app.command(name="list")
async def list_credentials(*, json: Json = False) -> None:
    """List the credentials. No command shows a secret."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        found = await (await client.store()).access.entries()
    rows = [
        [f"{e.vault}/{e.name}", f"{e.header}: {e.template}", e.variable or "", ", ".join(e.hosts) or e.mcp_url or ""]
        for e in found
    ]
    print_json(found) if json else print_table(["CREDENTIAL", "HEADER", "VARIABLE", "HOSTS"], rows)


@vault_app.command(name="remove")
async def remove_credential(vault: str, name: str, /, *, json: Json = False) -> None:
    """Remove a credential. Open runs lose it at their next call."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        await (await client.store()).access.remove_credential(vault, name)
    print_json({"removed": f"{vault}/{name}"}) if json else print("Removed.")


@role_app.command(name="set")
async def set_role(
    name: str,
    /,
    *,
    agent: Annotated[list[str], Parameter(consume_multiple=True)],
    project: str | None = None,
    allow: Several = None,
    deny: Several = None,
    vault: Several = None,
    json: Json = False,
) -> None:
    """Add or replace a role. It binds the agents of runs that start from now on.

    Parameters
    ----------
    agent
        TEMPLATE/NODE, with @VERSION for one version. * matches anything.
    project
        Only in this project.
    allow
        The only tools that it may keep. * matches anything.
    deny
        Tools that it loses.
    vault
        Vaults whose credentials are added to its requests.
    """
    from ...activities.tools.catalog import load_library, require_tools
    from ...ontology.access import Role
    from ...ontology.errors import BadInput
    from .output import line, print_json, progress
    from .session import connected

    tools = {"allowed_tools": None if allow is None else listed(allow), "denied_tools": listed(deny)}
    role = valid(Role, name=name, agents=listed(agent), project=project, vaults=listed(vault), **tools)
    for pattern in (pattern for pattern in role.agents if not {"/", "*"} & set(pattern)):
        raise BadInput(f"--agent {pattern} would match nobody. Write TEMPLATE/{pattern}, or */{pattern}.")
    async with connected() as client:
        require_tools(load_library(client.settings), [*(role.allowed_tools or ()), *role.denied_tools], "The role")
        await (await client.store()).access.set_role(role)
        if project and not await (await client.store()).runs.project_named(project):
            progress.print(line((f"No project is called {project!r} yet. Letter case counts.", "yellow")))
    print_json(role) if json else print(f"Saved role {name}.")


@role_app.command(name="list")
async def list_roles(*, json: Json = False) -> None:
    """List the roles."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        found = await (await client.store()).access.roles()
    rows = [
        [
            *(role.name, ", ".join(role.agents), role.project or "any"),
            "any" if role.allowed_tools is None else ", ".join(role.allowed_tools),
            *(", ".join(role.denied_tools), ", ".join(role.vaults)),
        ]
        for role in found
    ]
    print_json(found) if json else print_table(["ROLE", "AGENTS", "PROJECT", "ALLOWED", "DENIED", "VAULTS"], rows)


@role_app.command(name="remove")
async def remove_role(name: str, /, *, json: Json = False) -> None:
    """Remove a role. Open runs keep what it gave them."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        await (await client.store()).access.remove_role(name)
    print_json({"removed": name}) if json else print("Removed.")


@agent_app.command(name="list")
async def list_agents(*, json: Json = False) -> None:
    """List every version of every agent that has run."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        found = await (await client.store()).access.agents()
    rows = [
        [f"{a.name}@{a.version}", f"{a.created_at.astimezone():%F %R}", ", ".join(a.definition["tools"])] for a in found
    ]
    print_json(found) if json else print_table(["AGENT", "FIRST RUN", "TOOLS"], rows)


@agent_app.command
async def show(agent: str, /, *, json: Json = True) -> None:
    """Print a version of an agent: TEMPLATE/NODE@VERSION, or without @VERSION the newest."""
    from ...ontology.errors import BadInput
    from .output import print_json
    from .session import connected

    name, _, version = agent.partition("@")
    async with connected() as client:
        found = await (await client.store()).access.agents(name) if name and name.isprintable() else []
    if not (found := [one for one in found if version in ("", str(one.version))]):
        raise BadInput(f"No agent {agent!r}. `longshift agent list` shows them.")
    print_json(found[-1])


COMMANDS = (vault_app, role_app, agent_app)
