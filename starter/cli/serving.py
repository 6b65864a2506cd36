"""Commands about the HTTP API, its tokens, and the Studio."""

from typing import Annotated

from cyclopts import App, Parameter, validators

from .access import Several, listed, valid
from .options import Json

_WARM_UP_AFTER_SECONDS = 60

token_app = App(name="token", help="Make and revoke tokens for the HTTP API.")


def serve(
    *, host: str = "127.0.0.1", port: int | None = None, inherited: Annotated[int | None, Parameter(show=False)] = None
) -> None:
    """Serve the HTTP API and the Studio in the foreground. `up` already does so in the background.

    Parameters
    ----------
    host
        The address to listen on. Beyond loopback, set public_url and put TLS in front.
    port
        Without it, this takes the place and the port of the background server.
    """
    import select
    import signal
    import socket

    listener = None if inherited is None else socket.socket(fileno=inherited)
    if listener:  # The imports can wait until someone calls, or until the stack's first run is under way.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        select.select([listener], [], [], _WARM_UP_AFTER_SECONDS)

    import uvloop

    from ..api.server import serve_api
    from .output import report

    if listener:  # Until then it holds no connection, and restarts nothing.
        select.select([listener], [], [])
    uvloop.run(serve_api(listener, host, port, report))


async def open(*, show: Annotated[bool, Parameter(name="--print")] = False, json: Json = False) -> None:
    """Open the Studio in a browser, signed in.

    Parameters
    ----------
    show
        Only print the link. It works once, within five minutes.
    """
    import getpass
    import webbrowser

    from .output import print_json
    from .session import connected

    async with connected() as client:
        if client.settings.local_worker or not client.settings.public_url:
            await client.stack.api_up()
        url = f"{client.stack.api_url}/#code={await (await client.store()).tokens.issue_code(getpass.getuser())}"
    if json:
        print_json({"url": url})
    elif show or not webbrowser.open(url):
        print(url)
    else:
        print(f"Opened {client.stack.api_url}")


@token_app.command
async def create(
    name: str,
    /,
    *,
    read_only: bool = False,
    project: Several = None,
    days: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=36500))] = None,
    json: Json = False,
) -> None:
    """Print a new token. It cannot be shown again.

    Parameters
    ----------
    read_only
        It can change nothing.
    project
        It sees and runs only these projects.
    days
        How long it lasts. Without this, until it is revoked.
    """
    from datetime import UTC, datetime, timedelta

    from ...ontology.saved import Token
    from .output import print_json
    from .session import connected

    ends = days and datetime.now(UTC) + timedelta(days=days)
    token = valid(Token, name=name, read_only=read_only, projects=project and listed(project), expires_at=ends)
    async with connected() as client:
        secret = await (await client.store()).tokens.issue(token)
    print_json(token.model_dump() | {"token": secret}) if json else print(secret)


@token_app.command(name="list")
async def list_tokens(*, json: Json = False) -> None:
    """List the tokens, and the browsers that are signed in."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        tokens = await (await client.store()).tokens.listed()
    rows = [
        [
            t.name,
            "read" if t.read_only else "read, write",
            f"{t.expires_at:%Y-%m-%d}" if t.expires_at else "never",
            ", ".join(t.projects or ["all"]),
        ]
        for t in tokens
    ]
    print_json(tokens) if json else print_table(["NAME", "MAY", "EXPIRES", "PROJECTS"], rows)


@token_app.command
async def revoke(name: str, /, *, json: Json = False) -> None:
    """End a token at once."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        await (await client.store()).tokens.revoke(name)
    print_json({"revoked": name}) if json else print("Revoked.")


async def mcp(*, root: list[str] | None = None, allow_approvals: bool = False) -> None:
    """Serve MCP on standard input and output, so that an editor's agent can start and operate runs.

    Parameters
    ----------
    root
        A folder under which the agent may name workspaces and template files. May be repeated. Without it, the
        current folder, unless that holds your home folder.
    allow_approvals
        Let the agent approve restricted calls, tool requests and budgets, which are otherwise left to you.
    """
    from ..mcp.server import serve_on_stdio

    await serve_on_stdio(root or [], allow_approvals)


COMMANDS = (open, serve, mcp, token_app)
