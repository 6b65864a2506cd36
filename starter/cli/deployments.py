"""Commands that publish what a run made."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from .access import valid
from .options import Json, RunId

if TYPE_CHECKING:
    from ...ontology.deployments import Deployment, LogLine
    from ..deployments import Deployer

deployment_app = App(name="deployment", help="Look after published sites and apps.")
Count = Annotated[int, Parameter(validator=validators.Number(gte=1, lt=2**31))]

_COLOURS = {"live": "green", "failed": "red", "stopped": "dim"}
_LINES_AFTER_A_FAILURE = 20


@asynccontextmanager
async def _deployer() -> AsyncIterator["Deployer"]:
    from ..deployments import Deployer
    from .session import connected

    async with connected() as client:
        yield Deployer(client, await client.store())


def _status(deployment: "Deployment") -> tuple[str, str]:
    return deployment.status, _COLOURS.get(deployment.status, "yellow")


def _log_line(entry: "LogLine") -> list[str | tuple[str, str]]:
    return [(f"{entry.at.astimezone():%b %d %H:%M:%S} v{entry.version or '-'} {entry.source:<10}", "dim"), entry.text]


def _headline(deployment: "Deployment") -> list[str | tuple[str, str]]:
    where = f" at {deployment.url}, version {deployment.version}" * (deployment.status not in ("failed", "starting"))
    return [f"{deployment.name} is ", _status(deployment), where * bool(deployment.version)]


async def _conclude(deployer: "Deployer", deployment: "Deployment", json: bool) -> int:
    from .output import line, out, print_json, progress

    if deployment.error:
        for entry in await deployer.logs(deployment.name, _LINES_AFTER_A_FAILURE, source="app"):
            if any(version.error and version.number == entry.version for version in deployment.versions):
                progress.print(line(*_log_line(entry)))
        progress.print(line((deployment.error, "red")))
    if deployment.pending:
        progress.print(f"Host {deployment.host} has not done that yet. It will once its worker runs.")
    print_json(deployment) if json else out.print(line(*_headline(deployment)))
    return int(bool(deployment.error or deployment.pending))


async def publish(
    run: RunId,
    /,
    *,
    name: str,
    path: str = ".",
    after_step: int | None = None,
    command: str | None = None,
    port: int | None = None,
    start_seconds: int = 60,
    json: Json = False,
) -> int:
    """Serve a run's files as a site, or start them as an app, at a local URL.

    Parameters
    ----------
    name
        The deployment. One that exists gets a new version, at the same URL.
    path
        The folder of the workspace to publish.
    after_step
        Take the files as they were after this step.
    command
        Starts the app's server, in a sandbox.
    port
        The port that the server listens on there.
    start_seconds
        How long the server may take to answer.
    """
    from ...ontology.deployments import Publication
    from .output import report

    app = {"command": command, "port": port, "start_seconds": start_seconds}
    wish = valid(Publication, run=run, name=name, path=path, after_step=after_step, **app)
    async with _deployer() as deployer:
        deployment = await deployer.publish(wish)
        if left_out := deployment.versions[0].left_out:
            report(f"Left out, since they have the names of secrets: {', '.join(left_out)}")
        return await _conclude(deployer, deployment, json)


@deployment_app.command(name="list")
async def list_deployments(*, json: Json = False) -> None:
    """List the deployments."""
    from .output import print_json, print_table

    async with _deployer() as deployer:
        found = await deployer.listed()
    rows = [[d.name, _status(d), str(d.version or ""), str(d.restarts), d.url or ""] for d in found]
    print_json(found) if json else print_table(["DEPLOYMENT", "STATUS", "VERSION", "RESTARTS", "URL"], rows)


@deployment_app.command(name="show")
async def show_deployment(name: str, /, *, json: Json = False) -> None:
    """Show a deployment and its versions."""
    from ...ontology.content import one_line
    from .output import line, out, print_json, print_table

    async with _deployer() as deployer:
        found = await deployer.get(name)
    if json:
        return print_json(found)
    out.print(
        line(*_headline(found)),
        *(line((t, "yellow")) for t in dict.fromkeys((found.detail, found.error)) if t),
        "",
        sep="\n",
    )
    rows = [
        [
            f"{v.number}{' *' * (v.number == found.version)}",
            *(f"{v.created_at.astimezone():%b %d %H:%M}", v.run, v.path, str(v.files)),
            (v.error, "red") if v.error else one_line(v.command or "static files", 80),
        ]
        for v in found.versions
    ]
    return print_table(["VERSION", "PUBLISHED", "RUN", "PATH", "FILES", "SERVES"], rows)


@deployment_app.command(name="logs")
async def show_logs(
    name: str,
    /,
    *,
    limit: Count = 100,
    source: Literal["app", "request", "longshift"] | None = None,
    follow: bool = False,
    json: Json = False,
) -> None:
    """Show the app's output, the requests, and what Longshift did.

    Parameters
    ----------
    follow
        Go on until Ctrl-C. With --json, each line is a JSON value.
    """
    import asyncio

    from ...store.deployments import LOG_LINES_KEPT
    from .output import line, out, print_json

    async with _deployer() as deployer:
        entries, last = await deployer.logs(name, limit, 0, source), 0
        if json and not follow:
            return print_json(entries)
        while True:
            for entry in entries:
                out.print(entry.model_dump_json() if json else line(*_log_line(entry)))
                last = entry.number
            if not follow:
                return None
            await asyncio.sleep(0.5)
            entries = await deployer.logs(name, LOG_LINES_KEPT, last, source)


@deployment_app.command(name="rollback")
async def roll_back(name: str, /, *, to: Count | None = None, json: Json = False) -> int:
    """Go back to the version that was live before.

    Parameters
    ----------
    to
        Any other version, earlier or later.
    """
    async with _deployer() as deployer:
        return await _conclude(deployer, await deployer.roll_back(name, to), json)


@deployment_app.command(name="stop")
async def stop_deployment(name: str, /, *, json: Json = False) -> int:
    """Stop serving. Its URL, versions and data are kept."""
    async with _deployer() as deployer:
        return await _conclude(deployer, await deployer.stop(name), json)


@deployment_app.command(name="start")
async def start_deployment(name: str, /, *, json: Json = False) -> int:
    """Serve a stopped deployment again."""
    async with _deployer() as deployer:
        return await _conclude(deployer, await deployer.start(name), json)


@deployment_app.command(name="remove")
async def remove_deployment(name: str, /, *, json: Json = False) -> None:
    """Tear a deployment down, with its URL, versions, logs and data."""
    from .output import print_json

    async with _deployer() as deployer:
        await deployer.remove(name)
    print_json({"removed": name}) if json else print(f"Removed {name}.")


COMMANDS = (publish, deployment_app)
