"""Exporting a run as a Git branch. It is made from recorded files, so later edits are not in it."""

import os
import re
import tempfile
from pathlib import Path

from ..activities.git.repository import Repository
from ..activities.git.trees import Grafter
from ..activities.workspace.snapshots import Snapshots
from ..ontology.content import one_line
from ..ontology.errors import BadInput, Conflict
from ..ontology.projects import Exported, split_repository
from ..ontology.views import Run
from ..settings import Settings
from ..store.database import Store
from ..store.tables import Project
from .changes import ends_of_run

_REF = re.compile(r"\w[^\x00-\x20\x7f\ud800-\udfff]{0,199}")
_LONGEST_ACCOUNT = 4000


async def export(
    store: Store, settings: Settings, run_id: str, branch: str | None, onto: str | None, *, push: bool
) -> Exported:
    _, project = await store.runs.started(run_id)
    run, branch = await store.runs.get(run_id), branch or "longshift/" + re.sub(r"[^\w-]+", "-", run_id)
    if not run.finished_at:
        raise Conflict(f"Run {run_id} is {run.status}. Export it once it has ended.")
    if push and not project.github_repo:  # Never the checkout's `origin`, which an agent may have written.
        raise BadInput(f"Project {project.name!r} has no repository to push to. `longshift project set` gives it one.")
    checkout = _checkout_of(project) if project.host == settings.host_id else None
    if checkout and (writer := await store.runs.writer_of(project)):
        raise Conflict(f"Run {writer} is using this workspace. Export once it has ended.")
    if not (checkout or push):
        remedy = (
            "--push sends the branch to its repository" if project.github_repo else "`longshift diff` gives a patch"
        )
        raise BadInput(f"Project {project.name!r} has no Git checkout on this machine. {remedy}.")
    before, after = await ends_of_run(store, Snapshots(store, settings), run_id)

    with tempfile.TemporaryDirectory(prefix="longshift-export-") as scratch:
        if checkout:
            repository = await Repository.borrowed(checkout, Path(scratch))
        else:
            repository = await Repository.cloned(project.github_repo or "", Path(scratch))
        ref, parent = await _new_ref(repository, branch), await _parent(repository, onto)
        prefix = _place_in(checkout, Path(project.local_path), repository) if checkout else ""
        applied = await Grafter(repository, store.blobs, before, after, prefix).onto(parent)
        if not applied.files:
            raise BadInput(f"Run {run_id} changed nothing that is not ignored or in {onto or 'HEAD'} already.")
        commit = await _commit(repository, run, applied.tree, parent)
        if (taken := await repository.commit_at(ref)) is None:
            await repository.git("update-ref", "--no-deref", ref, commit, "")
        elif taken != commit:
            raise Conflict(f"The branch {branch} exists, with other commits. Choose another with --branch.")
        address = split_repository(project.github_repo or "")[0] if push else None
        if address:  # The empty lease makes sure that no branch there is moved.
            options = "--no-follow-tags", "--recurse-submodules=no", f"--force-with-lease={ref}:"
            await repository.git("push", *options, "--", address, f"{commit}:{ref}", reaching=address)
    return Exported(
        branch=branch,
        commit=commit,
        parent=parent,
        files=applied.files,
        ignored=applied.ignored,
        folder=checkout and str(checkout),
        pushed_to=address,
    )


def _checkout_of(project: Project) -> Path | None:
    """A user's own folder may be part of a larger checkout."""
    folder = Path(project.local_path)
    around = () if project.managed else folder.parents
    return next((one for one in (folder, *around) if os.path.lexists(one / ".git")), None)


def _place_in(checkout: Path, workspace: Path, repository: Repository) -> str:
    """Also brings along the .gitignore files above the workspace, which no run has recorded."""
    place = workspace.relative_to(checkout)
    for folder in place.parents:
        if (rules := checkout / folder / ".gitignore").is_file() and not rules.is_symlink():
            (repository.tree / folder).mkdir(parents=True, exist_ok=True)
            (repository.tree / folder / rules.name).write_bytes(rules.read_bytes())
    return "".join(f"{part}/" for part in place.parts)


async def _new_ref(repository: Repository, branch: str) -> str:
    ref = f"refs/heads/{branch}"
    is_plain = _REF.fullmatch(branch) and branch != "HEAD"
    if not is_plain or await repository.git("check-ref-format", "--normalize", ref, fine=(0, 1)) != f"{ref}\n".encode():
        raise BadInput(f"{branch!r} is not a name that Git allows for a branch.")
    if await repository.git("symbolic-ref", "--quiet", "HEAD", fine=(0, 1)) == f"{ref}\n".encode():
        raise BadInput(f"{branch} is the current branch, which an export never changes. Choose another with --branch.")
    kin = await repository.git("for-each-ref", "--format=%(refname:lstrip=2)", f"refs/heads/{branch.split('/')[0]}")
    for other in kin.decode(errors="replace").splitlines():
        if other.startswith(f"{branch}/") or branch.startswith(f"{other}/"):
            raise Conflict(f"Git allows no branch {branch} beside the branch {other}. Choose another with --branch.")
    return ref


async def _parent(repository: Repository, onto: str | None) -> str | None:
    """None in a repository that has no commit yet."""
    if onto is None:
        return await repository.commit_at("HEAD")
    if not (found := _REF.fullmatch(onto) and await repository.commit_at(onto)):
        raise BadInput(f"The repository has no branch, tag or commit {onto!r}.")
    return found


async def _commit(repository: Repository, run: Run, tree: str, parent: str | None) -> str:
    """Dated at the run's end, so that exporting again gives the same commit."""
    account = "".join(c for c in (run.result or "")[:_LONGEST_ACCOUNT] if c.isprintable() or c in "\n\t").strip()
    trailers = f"Longshift-Run: {run.id}\nLongshift-Status: {run.status}\n"
    message = "\n\n".join(filter(None, [one_line(run.title or run.id, 72), account, trailers]))
    moment = f"{int((run.finished_at or run.created_at).timestamp())} +0000"
    identity = {"NAME": "Longshift", "EMAIL": "longshift@localhost", "DATE": moment}
    variables = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    parents = ["-p", parent] if parent else []
    made = await repository.git("commit-tree", *parents, tree, given=message.encode(), variables=variables)
    return made.decode().strip()
