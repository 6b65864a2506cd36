"""From a run's pinned team to the spec of each of its sandboxes."""

import hashlib
from pathlib import Path

from ...composition.containers import DEFAULT_IMAGE, SKILLS, ResourceLimits, port_number
from ...composition.fields import bytes_in
from ...ontology import events as ev
from ...ontology.files import MOUNT
from ..services import PinnedRun, Services
from ..workspace.snapshots import GIT
from . import mounts
from .protocol import Limits, Mount, SandboxError, SandboxSpec
from .stations import Station


def run_owner(execution: str) -> str:
    """A sandbox's folder starts with the name of its owner, which says when it may be cleared away."""
    return f"run-{execution[-12:]}"


def project_owner(project_id: int | None) -> str:
    return f"project-{project_id}"


def owner_of(run: PinnedRun) -> str:
    return project_owner(run.project.id) if run.team.persistent_container else run_owner(run.execution)


def snapshot_folder(home: Path, snapshot_id: str) -> Path:
    return home / "snapshots" / snapshot_id


def stations_in_use(run: PinnedRun) -> list[Station]:
    """Those that run commands or checks."""
    checkers = {node.id for node in run.team.nodes if node.check}
    checkers |= {step.agent_id for step in run.team.plan_steps or () if step.check}
    working = checkers | {name for name, agent in run.agents.items() if agent.may_call("run_command")}
    return [station for station in run.stations.values() if working.intersection(station.agents)]


def stations_to_start(run: PinnedRun) -> list[Station]:
    """The first gets the fixed ports."""
    return stations_in_use(run) or list(run.stations.values())[:1]


def port_labels(station: Station) -> dict[int, str]:
    given = dict.fromkeys(station.team.container_ports or (), "") | (station.team.exposed_ports or {})
    return {port_number(port) or 0: label for port, label in given.items()}


def require_enough(backend: str, station: Station) -> None:
    usual, block = ResourceLimits(), "container_settings.resources" if station.own.resources else "default_resources"
    needs = ["base_image"] * (station.image != DEFAULT_IMAGE)
    needs += [f"{block}.cpu_limit"] * (float(station.resources.cpu_limit) != float(usual.cpu_limit))
    needs += [f"{block}.cpu_shares"] * (station.resources.cpu_shares != usual.cpu_shares)
    if needs and backend != "docker":
        raise SandboxError(
            f"The team sets {' and '.join(needs)}, which only Docker can give, and this run got {backend}. "
            "Start Docker, or remove that from the template."
        )


def limits_of(station: Station) -> Limits:
    resources = station.resources
    return Limits(
        float(resources.cpu_limit),
        resources.cpu_shares,
        bytes_in(resources.memory_limit),
        resources.process_limit,
        bytes_in(resources.disk_quota),
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]


async def spec_of(
    services: Services, run: PinnedRun, station: Station, start: ev.SandboxStarted, owner: str
) -> SandboxSpec:
    settings, resources = services.settings, station.resources
    protected = sorted(path for path, entry in (await services.files_at(run, "workspace")).items() if entry == GIT)
    origin = start.origin if start.origin and start.origin.base_image == station.image else None
    mounts.require_allowed(run.team, settings, run.folder.root)
    beyond = mounts.beyond_workspace(station, settings)
    workspace = mounts.of_workspace(run.folder.root, station, protected)

    # A kept sandbox is used again only while all that it was made with is the same.
    makeup = (start.backend, station.image, resources.model_dump(), station.own.model_dump(), station.init_commands)
    makeup += (port_labels(station), station.vaults, origin and (origin.id, origin.restored_at.timestamp()))
    seen = [
        (str(m.source), m.target, m.read_only) for m in (*workspace, *beyond) if not m.target.startswith(f"{SKILLS}/")
    ]
    name = f"{owner}-{_digest(run.template.id, station.name)}-{_digest(makeup, sorted(seen))}"
    folder = settings.folder("sandboxes") / name

    is_first = station is stations_to_start(run)[0]
    taken = {mount.target for mount in beyond}
    if not station.own.share_workspace:
        shared = f"{MOUNT}/{mounts.shared_folder(run.team)}"
        workspace = [Mount(folder / "workspace", MOUNT), *(mount for mount in workspace if mount.target == shared)]
    return SandboxSpec(
        folder=folder,
        image=station.image,
        limits=limits_of(station),
        mounts=(*(mount for mount in workspace if mount.target not in taken), *beyond),
        working_directory=station.own.working_directory,
        environment=station.own.environment_variables,
        ports={port: (port_number(label) or 0) * is_first for port, label in port_labels(station).items()},
        installs=bool(station.init_commands),
        snapshot=snapshot_folder(settings.home, origin.id) if origin else None,
    )
