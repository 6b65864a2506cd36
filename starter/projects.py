"""Making, listing and changing projects."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, ValidationError

from ..activities.saved import read_template
from ..composition.loading import parse
from ..ontology.errors import BadInput, NotFound, problems_in
from ..ontology.projects import STAGING, Tier, checked_repository, split_repository
from ..ontology.runs import usable_project_name
from ..ontology.saved import ProjectView, Prose, Sent, Slug
from ..store.database import Store

_COLUMNS = {"team": "team_id"}
_MOST_LISTED = 100_000


class ProjectChange(Sent):
    description: Prose | None = None
    team: Slug | None = None
    """A saved team or a shipped template, for the runs that name none."""
    workspace_tier: Tier = STAGING
    """For a new project, its team's `defaultTier` by default."""
    github_repo: str | None = None
    """Any Git URL, with an optional #BRANCH. The first run clones it."""


class NewProject(ProjectChange):
    name: Annotated[str, AfterValidator(usable_project_name)]


Wish = TypeVar("Wish", bound=ProjectChange)


def _parsed(shape: type[Wish], fields: dict[str, Any]) -> Wish:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise BadInput("; ".join(problems_in(error))) from None


def _folder_at(path: str) -> str | None:
    with suppress(OSError, RuntimeError):  # Too long, or in the home of an unknown user.
        if path and (folder := Path(path).expanduser()).is_dir():
            return str(folder.resolve())
    return None


class Projects:
    """Only the home's owner may name a folder of this machine as a repository."""

    def __init__(self, store: Store, *, is_owner: bool) -> None:
        self._store, self._is_owner = store, is_owner

    async def listed(self) -> list[ProjectView]:
        return await self._store.projects.listed(None, 0, _MOST_LISTED)

    async def get(self, name: str) -> ProjectView:
        if not (found := name.isprintable() and await self._store.projects.listed([name], 0, 1)):
            raise NotFound(f"No project {name!r}. `longshift project list` shows them.")
        return found[0]

    async def create(self, name: str, **fields: Any) -> ProjectView:
        """The fields are those of `ProjectChange`. It gets its workspace from its first run."""
        wish = _parsed(NewProject, fields | {"name": name})
        columns = await self._columns(wish)
        if wish.team:
            columns.setdefault("workspace_tier", parse(await read_template(self._store, wish.team))[0].default_tier)
        return await self._store.projects.add(wish.name, **columns)

    async def change(self, name: str, **fields: Any) -> ProjectView:
        """Only what is given changes. None clears a field."""
        columns = await self._columns(_parsed(ProjectChange, fields))
        return await self._store.projects.change((await self.get(name)).id, **columns)

    async def _columns(self, wish: ProjectChange) -> dict[str, Any]:
        if wish.team:
            await read_template(self._store, wish.team)
        given = {_COLUMNS.get(name, name): getattr(wish, name) for name in wish.model_fields_set - {"name"}}
        return given | ({} if wish.github_repo is None else {"github_repo": self._repository(wish.github_repo)})

    def _repository(self, written: str) -> str:
        address, branch = split_repository(written)
        if folder := self._is_owner and _folder_at(address.removeprefix("file://")):
            if not any(Path(folder, mark).exists() for mark in (".git", "HEAD")):
                raise BadInput(f"{folder} is not the top folder of a Git repository.")
            written = "#".join(filter(None, [folder, branch]))
        try:
            return checked_repository(written, is_folder=bool(folder))
        except ValueError as error:
            hint = " There is no such folder either." * (self._is_owner and ":" not in address)
            raise BadInput(f"The repository {error}.{hint}") from None
