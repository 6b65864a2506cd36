"""Starting a run's sandboxes, letting them sleep, ending them, and reaping those whose owner died or moved."""

from collections.abc import Collection
from pathlib import Path

import psutil

from ...ontology import events as ev
from ...ontology.errors import LongshiftError
from ...settings import Settings
from ..brevity import may_take_time
from ..services import PinnedRun, Services
from .backends import best_backend, remove_sandbox, suspend
from .incidents import log_incidents
from .jobs import forbid_new_jobs
from .protocol import SandboxError
from .specs import owner_of, require_enough, stations_in_use, stations_to_start
from .stations import Station
from .warden.disk import BASELINE
from .workbench import Workbench, jobs_prefix

_relay_has_worked: set[str] = set()


def folders_of(settings: Settings, owner: str) -> list[Path]:
    return list(settings.folder("sandboxes").glob(f"{owner}-*"))


def _network_in_words(station: Station) -> str:
    rules = station.rules([])
    if station.team.network_policy == "SetupOnly":
        return "the network for init only"
    return "no network" if rules.is_closed else "a limited network" if rules.allowlists else "the network"


def has_sandbox(run: PinnedRun, settings: Settings) -> bool:
    return bool(run.sandbox_choice or settings.sandbox or stations_in_use(run) or run.team.container_init_commands)


async def start_sandboxes(services: Services, run: PinnedRun) -> None:
    if not has_sandbox(run, services.settings) or await services.log.at(run.at("sandbox")):
        return
    may_take_time("start the sandbox")
    chosen = run.sandbox_choice or services.settings.sandbox
    backend, origin = chosen or await best_backend(), await services.store.container_snapshots.restored_in(run.project)
    if origin and origin.backend != backend:
        raise SandboxError(
            f"The project starts from snapshot {origin.id}, which needs {origin.backend}, and this run got {backend}. "
            f"Set LONGSHIFT_SANDBOX, or `longshift snapshot delete {origin.id}`."
        )
    start, benches, trouble = ev.SandboxStarted(backend=backend, network=True, description="", origin=origin), [], None
    for station in stations_to_start(run):
        require_enough(backend, station)
        benches.append(await Workbench.of(services, run, station.name, start))
    for bench in benches:
        trouble = await _start(bench, backend) or trouble

    first, snapshot = benches[0], origin and any(bench.sandbox.spec.snapshot for bench in benches)
    network = f"no network ({trouble})" if trouble else _network_in_words(first.station)
    parts = [
        first.sandbox.description,
        *[f"from snapshot {origin and origin.id} with no init"] * bool(snapshot),
        network,
    ]
    parts += [f"one of {len(benches)}"] * (len(benches) > 1)
    has_network = not (trouble or all(bench.station.rules([]).is_closed for bench in benches))
    started = start.model_copy(update={"network": has_network, "description": ", ".join(parts)})
    await services.log.append(run.at("sandbox"), started)


async def _start(bench: Workbench, backend: str) -> str | None:
    """Gives the reason that it has no network, if it can do without."""
    station, kin = bench.station, bench.folder.name.rpartition("-")[0]
    for outdated in set(bench.folder.parent.glob(f"{kin}-*")) - {bench.folder}:
        await remove_sandbox(outdated)
    life = await bench.wake()
    bench.forget_earlier_lives()
    # Bubblewrap holds nothing between commands, so its warden can wait for the first, which many runs never make.
    if backend == "bubblewrap" and backend in _relay_has_worked and not bench.sandbox.spec.ports:
        return None
    if not (trouble := (await bench.instruct(life))[0].no_network):
        _relay_has_worked.add(backend)
    elif (
        any(station.rules([], for_init=True).allowlists)
        or any(station.rules([]).allowlists)
        or (station.vaults or bench.sandbox.spec.ports or station.team.network_policy == "SetupOnly")
    ):
        raise SandboxError(f"The team needs a network, and the sandbox cannot have one: {trouble}")
    return trouble


async def run_init_command(services: Services, run: PinnedRun, index: int) -> None:
    for station in stations_to_start(run):
        bench = await Workbench.of(services, run, station.name)
        try:
            await bench.init(index)
        except LongshiftError:
            await remove_sandbox(bench.folder)  # Or a later run would find it half set up.
            raise


async def let_sleep(services: Services, run: PinnedRun) -> None:
    """One with published ports stays awake: the question may be about what it serves."""
    if not (run.team.container_ports or run.team.exposed_ports):
        for folder in folders_of(services.settings, owner_of(run)):
            await suspend(folder)


async def put_away(services: Services, run: PinnedRun, folder: Path) -> None:
    """A kept sandbox, until its next use."""
    await suspend(folder)
    await log_incidents(services, run, folder)
    (folder / BASELINE).unlink(missing_ok=True)


async def end_sandboxes(services: Services, run: PinnedRun) -> None:
    (services.settings.folder("runs", run.execution) / "closed").touch()
    if not await services.log.at(run.at("workspace")):  # It never had its turn, so the project's are another run's.
        return
    for folder in folders_of(services.settings, owner_of(run)):
        may_take_time("stop the sandbox")
        forbid_new_jobs(folder / "outputs", jobs_prefix(run))
        await put_away(services, run, folder)
        if not run.team.persistent_container:
            await remove_sandbox(folder)


async def reap(folders: Collection[Path], owners: Collection[str]) -> None:
    """The folders must have been listed before the owners, or a new one's would be taken for a dead one's."""
    for folder in folders:
        kind, name, *_ = [*folder.name.split("-"), ""]
        is_orphan = kind in ("run", "project") and f"{kind}-{name}" not in owners
        if is_orphan or (kind == "exec" and not psutil.pid_exists(int(name))):
            await remove_sandbox(folder)
