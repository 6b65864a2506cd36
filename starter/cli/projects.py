"""Commands about projects and their repositories."""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from .options import Json, RunId

if TYPE_CHECKING:
    from ...ontology.saved import ProjectView

project_app = App(name="project", help="Make projects, and set their tier and Git repository.")

Repo = Annotated[str | None, Parameter(help="A Git URL, a folder or GitHub's OWNER/NAME, with an optional #BRANCH.")]
Tier = Annotated[str | None, Parameter(help="Scratch, Staging or Production.")]
Team = Annotated[str | None, Parameter(help="A saved team or a shipped template, for the runs that name none.")]


def _given(**options: str | None) -> dict[str, Any]:
    return {name: value or None for name, value in options.items() if value is not None}


def _print(projects: "list[ProjectView]") -> None:
    from .output import print_table

    rows = ([p.name, p.workspace_tier, p.team or "", p.github_repo or "", p.workspace or ""] for p in projects)
    print_table(["PROJECT", "TIER", "TEAM", "REPOSITORY", "WORKSPACE"], rows)


@project_app.command(name="list")
async def list_projects(*, json: Json = False) -> None:
    """List the projects, oldest first."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        found = await (await client.projects()).listed()
    print_json(found) if json else _print(found)


@project_app.command(name="create")
async def create_project(
    name: str,
    /,
    *,
    repo: Repo = None,
    tier: Tier = None,
    team: Team = None,
    description: str | None = None,
    json: Json = False,
) -> None:
    """Make a project. Its first run, with --project NAME, clones its repository."""
    from .output import print_json
    from .session import connected

    fields = _given(github_repo=repo, workspace_tier=tier, team=team, description=description)
    async with connected() as client:
        made = await (await client.projects()).create(name, **fields)
    print_json(made) if json else _print([made])


@project_app.command(name="set")
async def change_project(
    name: str,
    /,
    *,
    repo: Repo = None,
    tier: Tier = None,
    team: Team = None,
    description: str | None = None,
    json: Json = False,
) -> None:
    """Change a project. An empty value clears an option other than --tier. A used workspace is not cloned anew."""
    from .output import print_json
    from .session import connected

    fields = _given(github_repo=repo, workspace_tier=tier, team=team, description=description)
    async with connected() as client:
        changed = await (await client.projects()).change(name, **fields)
    print_json(changed) if json else _print([changed])


async def export(
    run: RunId, /, *, branch: str | None = None, onto: str | None = None, push: bool = False, json: Json = False
) -> None:
    """Commit a run's changes to a new Git branch. Your files, index and current branch stay as they are.

    Parameters
    ----------
    branch
        Its name. By default longshift/RUN.
    onto
        The branch, tag or commit to start from. By default HEAD.
    push
        Also push it to the project's repository.
    """
    from .output import harmless, print_json
    from .session import connected

    async with connected() as client:
        made = await (await client.run(run)).export(branch, onto=onto, push=push)
    if json:
        return print_json(made)
    lines = [
        f"Committed {made.files:,} file{'s' * (made.files != 1)} to {made.branch} as {made.commit[:12]}.",
        made.ignored and f"Left out {made.ignored:,} that Git ignores.",
        made.folder and f"The branch is in {made.folder}.",
        made.pushed_to and f"Pushed to {made.pushed_to}.",
    ]
    return print(harmless("\n".join(line for line in lines if line)))


COMMANDS = (project_app, export)
