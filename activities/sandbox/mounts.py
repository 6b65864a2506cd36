"""What a sandbox sees of this machine. A template can name any path, so the operator's settings decide."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from ...composition.container_checks import own_containers
from ...composition.containers import ENGINE_SOURCE, SKILLS, VolumeMount
from ...composition.schema import TeamConfig
from ...ontology.errors import BadInput
from ...ontology.files import MOUNT
from ...settings import Settings
from ..workspace.folder import Folder
from .protocol import Mount
from .stations import Station

_PACKAGE = Path(__file__).resolve().parents[2]


def _of_the_team(team: TeamConfig, only_reads_shared: bool = False) -> Iterator[VolumeMount]:
    yield from team.mounted_paths or ()
    if (shared := team.shared_workspace) and shared.enabled and shared.host_path:
        yield VolumeMount(host_path=shared.host_path, container_path=shared.mount_path, read_only=only_reads_shared)


def _all(team: TeamConfig) -> list[VolumeMount]:
    return [*_of_the_team(team), *(mount for _, own in own_containers(team) for mount in own.private_mounts)]


def _allowed(wish: VolumeMount, settings: Settings) -> Mount:
    source = Path(wish.host_path).expanduser().resolve()
    roots = [*settings.allowed_writable_mounts, *settings.allowed_mounts * wish.read_only]
    if not any(map(source.is_relative_to, roots)):
        fix = (
            "allowed_mounts" if wish.read_only else "allowed_writable_mounts, or mount it readOnly under allowed_mounts"
        )
        raise BadInput(f"The template may not mount {source}. Add it to the setting {fix}.")
    for own in (settings.home, settings.cache):
        if own.is_relative_to(source) or source.is_relative_to(own):
            raise BadInput(f"The mount {source} overlaps Longshift's own folder {own}.")
    if not (source.is_dir() or source.is_file()):
        raise BadInput(f"The mount {source} is not a folder or a file on this machine.")
    return Mount(source, wish.container_path, wish.read_only)


def require_allowed(team: TeamConfig, settings: Settings, workspace: Path | None = None) -> None:
    mounts = [_allowed(wish, settings) for wish in _all(team)]
    # A command could swap such a path for a link to anywhere, or write through the one what the other protects.
    for outer in {mount.source for mount in mounts if not mount.read_only}.union(filter(None, [workspace])):
        for inner in {mount.source for mount in mounts}.union(filter(None, [workspace])):
            if outer in inner.parents:
                raise BadInput(f"{inner} lies in {outer}, which agents can write. Mount only one of them.")
    for mount in mounts:
        if mount.source == workspace and not mount.read_only:
            raise BadInput(f"{workspace} is the workspace, which is mounted already.")


def in_workspace(place: str) -> str | None:
    return str(PurePosixPath(place).relative_to(MOUNT)) if PurePosixPath(place).is_relative_to(MOUNT) else None


def shared_folder(team: TeamConfig) -> str | None:
    """The shared workspace, where it is a folder of the workspace itself."""
    shared = team.shared_workspace
    return in_workspace(shared.mount_path) if shared and shared.enabled and not shared.host_path else None


def mount_points(team: TeamConfig) -> list[str]:
    """The paths in the workspace that something is mounted on."""
    places = [in_workspace(mount.container_path) for mount in _all(team)]
    return list(filter(None, [*places, shared_folder(team)]))


def make_mount_points(team: TeamConfig, settings: Settings, workspace: Folder) -> None:
    """Left to the backend, one could belong to root, or be made wherever a link in the workspace leads."""
    require_allowed(team, settings, workspace.root)
    files = {in_workspace(wish.container_path) for wish in _all(team) if _allowed(wish, settings).source.is_file()}
    for path in mount_points(team):
        try:
            if path not in files:
                with workspace.directory(path, create=True):
                    continue
            if workspace.stat(path) is None:
                workspace.write(path, b"")
            workspace.open(path).close()
        except OSError as error:
            raise BadInput(f"Nothing can be mounted on {MOUNT}/{path}: {error.strerror}.") from None


def beyond_workspace(station: Station, settings: Settings) -> list[Mount]:
    wishes = [*_of_the_team(station.team, station.only_reads_shared), *station.own.private_mounts]
    mounts = [_allowed(wish, settings) for wish in wishes]
    if station.team.mount_aetherium_source:  # A checkout holds more than the source.
        parts = [*_PACKAGE.glob("*.py"), *(file.parent for file in _PACKAGE.glob("*/__init__.py"))]
        mounts += [Mount(part, f"{ENGINE_SOURCE}/{part.name}", read_only=True) for part in parts]
    skills = (skill for skill in (settings.home / "skills").glob("*") if skill.is_dir())
    return [*mounts, *(Mount(skill.resolve(), f"{SKILLS}/{skill.name}", read_only=True) for skill in skills)]


def of_workspace(root: Path, station: Station, protected: Iterable[str]) -> list[Mount]:
    """The folders above a mount point are mounted over themselves too, since then none can be swapped for a link."""
    shared, read_only, points = shared_folder(station.team), set(protected), mount_points(station.team)
    read_only |= {shared} if shared and station.only_reads_shared else set()
    above = {str(folder) for path in (*read_only, *points) for folder in PurePosixPath(path).parents}
    inner = sorted({*above, *read_only, *points} - {"."})
    is_protected = {path: any(map(PurePosixPath(path).is_relative_to, read_only)) for path in inner}
    return [Mount(root, MOUNT), *(Mount(root / path, f"{MOUNT}/{path}", is_protected[path]) for path in inner)]
