"""The tool that shows the operator a site or an app while it is being built."""

import asyncio
import posixpath
import stat
import time
from itertools import islice

from pydantic import Field

from ...ontology import events as ev
from ...ontology.deployments import Port
from ...ontology.files import printable
from ...ontology.pages import is_hidden, some_of
from ...ontology.secret_names import is_secret
from ...store.previews import PreviewRow
from ..sandbox.workbench import Workbench
from ..workspace.folder import Folder, Refused, in_git
from .declaration import Arguments, Context, Effect, Result, tool

_PATIENCE_SECONDS = 30
_MOST_TOLD = 10
_MOST_LOOKED_AT = 10_000


class Preview(Arguments):
    path: str = "."
    """The folder of static files."""
    port: Port | None = None
    """Instead, the port of a server that you started in the background."""
    page: str = Field(default="/", pattern=r"^[^\x00-\x1f]{1,500}$")
    """The page to check."""


@tool(Preview, group="workspace", effect=Effect.REPEATABLE)
async def preview(context: Context, arguments: Preview) -> Result:
    """Show the operator a live site or web app, and check one page for missing files and server errors.

    Errors in the operator's browser reach you later.
    """
    from ..publishing.probing import problems_of

    run, port = context.run, arguments.port
    folder = await _sandbox_with_door(context, port) if port else _static_folder(context, arguments.path)
    wish = PreviewRow(run_id=run.id, agent_id=context.agent.id, folder=folder, sandbox_port=port)
    row = await _once_served(context, await context.services.store.previews.wish(wish))
    opened = ev.DeploymentChanged(type="deployment.preview_opened", deployment_id=row.id, url=row.url)
    await context.services.log.append(run.at(f"{row.id}/{row.port}"), opened)

    page = "/" + arguments.page.lstrip("/")
    problems = await problems_of(row.port or 0, page, is_static=not port)
    told = problems[:_MOST_TOLD] + [f"And {len(problems) - _MOST_TOLD} more."] * (len(problems) > _MOST_TOLD)
    verdict = "\n".join(told) or f"{page} loads, with all that it refers to. Its scripts were not run."
    if not port and (left_out := await asyncio.to_thread(_secrets_in, run.folder, folder)):
        verdict += f"\nLeft out, since they have the names of secrets: {some_of(left_out)}"
    return Result(f"The operator can see it at {row.url}\n{verdict}", is_error=bool(problems))


def _static_folder(context: Context, written: str) -> str:
    workspace = context.run.folder
    status = workspace.stat(folder := workspace.locate(written))
    if not (status and stat.S_ISDIR(status.st_mode)) or in_git(folder):
        raise Refused(f"{written!r} is not a folder that can be shown. Give the one that holds index.html.")
    return folder


def _secrets_in(workspace: Folder, folder: str) -> list[str]:
    def is_served(path: str) -> bool:
        return not (is_hidden(name := posixpath.basename(path)) or is_secret(name))

    paths = (path for path, _ in islice(workspace.walk(folder, enter=is_served), _MOST_LOOKED_AT))
    return [printable(path) for path in paths if is_secret(name := posixpath.basename(path)) and not is_hidden(name)]


async def _sandbox_with_door(context: Context, port: int) -> str:
    if not context.agent.may_call("run_command"):
        raise Refused("You cannot run commands, so no server of yours has a port. Give a path instead.")
    bench = await Workbench.of(context.services, context.run, context.agent.sandbox)
    status, _ = await bench.instruct(await bench.wake(), doors=(port,))
    if status.no_network:
        raise Refused(f"The sandbox has no network, so its ports cannot be shown: {status.no_network}")
    return bench.folder.name


async def _once_served(context: Context, wish: PreviewRow) -> PreviewRow:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for row in await context.services.store.previews.of_run(wish.run_id):
            if row.id == wish.id and row.granted >= wish.wishes:
                return row
        await asyncio.sleep(0.05)
    raise Refused("The preview could not be served. Go on without it.")
