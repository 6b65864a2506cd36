"""Quick Create and role sync, as the command line and the API both do them."""

from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from ..activities.models.slots import local_repo
from ..activities.programs import Report
from ..activities.tools.catalog import load_library
from ..composition import jsonc
from ..composition.library import Library
from ..composition.loading import load, parse, shipped_ids
from ..composition.quick_create.design import Question
from ..composition.role_sync import sync_roles
from ..ontology.designs import Designed, Synced, Wish
from ..ontology.errors import BadInput, Conflict, problems_in
from ..ontology.saved import Slug
from ..settings import LOCAL_SLOT, Settings
from ..store.database import Store
from ..store.teams import no_team
from .client import Longshift

_TIME_TO_REACH_A_WORKER = 30


def wish_of(brief: str, needs: list[str], model: str | None) -> Wish:
    try:
        return Wish(brief=brief, needs=needs, model=model)
    except ValidationError as error:
        raise BadInput("; ".join(problems_in(error))) from None


async def library_and_settings(client: Longshift) -> tuple[Library, Settings]:
    """With what operators have saved. A home that has no database is not given one for this."""
    library = load_library(client.settings)
    if not client.stack.has_database:
        return library, client.settings
    saved = await (await client.store()).library.read()
    return library.with_roles(saved.roles), saved.defaults.over(client.settings)


async def design_here(client: Longshift, wish: Wish, report: Report) -> Designed:
    """With this process's endpoint and key, as the runs that it starts. Without either, with a remote worker's."""
    from ..activities.arbiter.registry import need_for
    from ..activities.designing import design_team, designers_place
    from ..activities.models.endpoint import Endpoints

    library, settings = await library_and_settings(client)
    if not settings.local_worker and (not settings.default_slot or local_repo(wish.model or settings.model)):
        return await design_on_a_worker(client, wish.model_copy(update={"model": wish.model or settings.model}))
    Question(wish, library)  # Refuses a bad wish before a model is fetched for it.
    slot, model = designers_place(wish, library, settings)
    if need_for(settings, models=[(slot, model)]):  # Only a workflow can hold a lease.
        report(f"Asking {model} for a design, once it is resident")
        return await design_on_a_worker(client, wish.model_copy(update={"model": model}))
    if slot == LOCAL_SLOT:
        await client.stack.up(local_models=[model], worker=False)
    report(f"Asking {model} for a design")
    return await design_team(wish, library, settings, Endpoints(settings), report)


async def design_on_a_worker(client: Longshift, wish: Wish) -> Designed:
    from .errands import ask_a_worker

    library, settings = await library_and_settings(client)
    Question(wish, library)
    if settings.local_worker and (repo := local_repo(wish.model or settings.model)):
        if not client.stack.ollama.has(repo):
            raise BadInput(f"The model {repo} is not here yet. Fetch it with `longshift up --model local:{repo}`.")
        await client.stack.up(local_models=[repo])
    patience = timedelta(seconds=settings.quick_create_seconds + _TIME_TO_REACH_A_WORKER)
    silence = "No worker finished the design. See that one is running, and try again."
    return await ask_a_worker(await client.temporal(), "DesignTeam", wish, Designed, patience=patience, silence=silence)


def require_own_id(team_id: str) -> None:
    try:
        TypeAdapter(Slug).validate_python(team_id)
    except ValidationError:
        raise BadInput(f"{team_id!r} is no id. Use up to 64 small letters, digits, dashes and underscores.") from None
    if team_id in (*shipped_ids(), "check"):
        raise Conflict(f"The id {team_id!r} is Longshift's own. Choose another.")


async def require_free_id(store: Store, team_id: str) -> None:
    """Before the model is asked, so that no design is paid for and then refused."""
    require_own_id(team_id)
    if await store.teams.newest(team_id):
        raise Conflict(f"Team {team_id!r} exists. Choose another id.")


async def save_design(store: Store, designed: Designed, team_id: str, author: str) -> Designed:
    template = designed.template | {"id": team_id}
    saved = await store.teams.save(team_id, None, template, author, f"Quick Create, with {designed.model}")
    return designed.model_copy(update={"template": template, "version": saved.version})


async def sync_team(
    store: Store,
    library: Library,
    team_id: str,
    *,
    author: str | None,
    take: Collection[str] = (),
    base_version: int | None = None,
) -> Synced:
    """Adds a version if anything changes. Without an author it is a dry run."""
    if team_id in shipped_ids():
        raise BadInput(f"{team_id} is a shipped template, which always takes its roles as they are.")
    if not (saved := await store.teams.newest(team_id)):
        raise no_team(team_id)
    if base_version not in (None, saved.version):
        raise Conflict(f"Team {team_id!r} has changed since version {base_version}. Load it again.")
    written, synced = _synced(saved.template, library, team_id, take)
    if not (author and written):
        return synced.model_copy(update={"version": saved.version})
    note = "Role sync: " + ", ".join(change.key for change in synced.changes if not change.kept)
    template = load(written, library).template.model_dump(mode="json")
    saved = await store.teams.save(team_id, saved.version, template, author, note)
    return synced.model_copy(update={"version": saved.version, "written": True})


def sync_file(file: Path, library: Library, *, to: Path | None, take: Collection[str] = ()) -> Synced:
    """Fields that the file leaves out stay out. Without a place to write to it is a dry run."""
    written, synced = _synced(jsonc.read(file), library, str(file), take)
    if not (to and written):
        return synced
    if to.exists() and to.samefile(file) and jsonc.has_comments(file):
        raise BadInput(f"{file} has comments, which writing it would lose. Give --output, or edit it by --dry-run.")
    write_template(written, to)
    return synced.model_copy(update={"written": True})


def is_a_file(name: str) -> bool:
    """Rather than a team's id."""
    return bool({".", "/"} & set(name)) or Path(name).is_file()


def require_new_file(file: Path) -> None:
    if file.exists():
        raise Conflict(f"{file} exists. Choose another name, or remove it.")
    if not file.parent.is_dir():
        raise BadInput(f"There is no folder {file.parent}.")


def write_template(template: dict[str, Any], file: Path) -> None:
    """Whole or not at all. A link stays a link, and a file keeps its permissions."""
    file = file.resolve()
    draft = file.with_name(f".{file.name}.new")
    draft.write_bytes(to_json(template, indent=2) + b"\n")
    if file.exists():
        draft.chmod(file.stat().st_mode)
    draft.replace(file)


def _synced(written: Any, library: Library, source: str, take: Collection[str]) -> tuple[dict[str, Any] | None, Synced]:
    """The template after the sync, if that changes it, and the changes."""
    template, _ = parse(written, source)
    changes = sync_roles(template.team, library, take)
    after = template.model_dump(mode="json", exclude_unset=True)
    load(after, library, source=source)
    return None if all(change.kept for change in changes) else after, Synced(id=source, changes=changes)
