"""Commands about the local stack."""

from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from . import upkeep
from .options import Json

if TYPE_CHECKING:
    from ..stack.stack import Stack


def _stack() -> "Stack":
    from ...settings import Settings
    from ..stack.stack import Stack
    from .output import report

    return Stack(Settings.load(), report)


def _stack_despite_its_config() -> "Stack":
    """The home knows what is running, so a mistake in config.toml need not keep anything up."""
    from ...ontology.errors import BadInput
    from ...settings import Settings
    from ..stack.stack import Stack
    from .output import report

    try:
        return _stack()
    except BadInput as mistake:
        try:
            settings = Settings()
        except ValueError:  # The environment is at fault.
            raise mistake from None
        report(f"Mend this before `longshift up`. {mistake}")
        return Stack(settings, report)


def status(*, json: Json = False) -> None:
    """Show which parts of the stack are running, and where."""
    from .output import line, out, print_json

    found = _stack().status()
    if json:
        print_json(found)
        return
    pids = {name: [pid] if pid else [] for name, pid in found.server_pids.items()} | {"worker": found.worker_pids}
    pids["api"] = [found.api_pid] if found.api_pid else []
    for name, running in pids.items():
        out.print(line(f"{name:13}", (f"running ({', '.join(map(str, running))})", "green") if running else "stopped"))
    places = {
        "API": found.api_url,
        "Temporal": found.temporal_address,
        "Temporal UI": found.temporal_ui_url,
        "Local model": found.local_model,
        "Home": found.home,
    }
    for name, place in places.items():
        if place:
            out.print(line((f"{name:13}", "dim"), place))


async def up(*, model: str | None = None, json: Json = False) -> None:
    """Start the stack, or any part of it that has died. Open runs go on.

    Parameters
    ----------
    model
        Also serve a local model: local, or local:REPO.
    """
    from ...activities.models.slots import local_repo
    from ...activities.tools.catalog import load_library
    from ...ontology.errors import BadInput

    stack, repo = _stack(), local_repo(model)
    if model and not repo:
        raise BadInput("`up --model` takes local or local:REPO. For any other model, set LONGSHIFT_MODEL.")
    load_library(stack.settings)
    await stack.up(local_models=[repo] if repo else [])
    status(json=json)


async def down(*, json: Json = False) -> None:
    """Stop the stack. Nothing is lost: open runs go on after `up`."""
    from .output import print_json

    stack = _stack_despite_its_config()
    await stack.down()
    print_json(stack.status()) if json else print("Stopped.")


async def gpu(*, json: Json = False) -> None:
    """Show the GPUs, what is resident on them, and who holds or awaits a lease."""
    from ..gpus import hosts_with_units
    from .output import line, out, print_json, print_table, report
    from .session import connected

    async with connected() as client:
        hosts = await hosts_with_units(client)
    if hosts and not client.stack.status().running:
        report("The stack is not all running, so leases and the queue are not shown. `longshift up` starts it.")
    if json:
        return print_json(hosts)
    if not hosts:
        print(f"No slot, model or service has vram_gb in config.toml. This host is {client.settings.host_id}.")
    for host in hosts:
        used = ", ".join(f"{gpu.name} {gpu.used_gb:g} of {gpu.vram_gb:g} GB" for gpu in host.gpus)
        out.print(line((f"Host {host.host}", "bold"), f"  {used}"))
        units = [[one.name, one.gpu, f"{one.vram_gb:g}", one.state, (one.trouble or "", "red")] for one in host.units]
        print_table(["UNIT", "GPU", "GB", "STATE", ""], units)
        if leases := [[one.holder, ", ".join(one.units), one.waiting_for or "Held"] for one in host.leases]:
            print_table(["LEASE", "UNITS", ""], leases)
    return None


async def doctor(*, json: Json = False) -> int:
    """Check this machine, and name the fix for whatever is missing."""
    from ..doctor import examine
    from .output import line, out, print_json

    checks = await examine(_stack())
    if json:
        print_json(checks)
    else:
        marks = {"ok": ("✓", "green"), "note": ("!", "yellow"), "problem": ("✗", "red")}
        for check in checks:
            out.print(line(marks[check.level], f" {check.name:10} {check.finding}"))
    return int(any(check.level == "problem" for check in checks))


def worker(*, no_stack: Annotated[bool, Parameter(show=False)] = False) -> None:
    """Run a worker in the foreground. SIGTERM lets the work under way finish; Ctrl-C stops at once."""
    import logging

    import uvloop

    from ...activities.tools.catalog import load_library
    from ..worker_process import work

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("longshift").setLevel(logging.INFO)
    stack = _stack()
    load_library(stack.settings)
    uvloop.run(work(stack, start_servers=not no_stack))


async def health(*, alive: bool = False, json: Json = False) -> int:
    """Say whether this home's worker can work, for Docker and Kubernetes. Exits with 1 if not.

    Parameters
    ----------
    alive
        Fail only for what a restart can mend: a worker that is gone or stuck.
    """
    from pydantic_core import to_json

    from ...settings import Settings
    from ..health import problems_of

    problems = await problems_of(Settings.load(), only_alive=alive)
    print(
        to_json({"healthy": not problems, "problems": problems}).decode() if json else "\n".join(problems) or "Healthy."
    )
    return int(bool(problems))


def service(action: Literal["install", "uninstall"], /, *, json: Json = False) -> None:
    """Have the stack start when you log in, or no longer."""
    from ..stack import login_service
    from .output import print_json

    file = (login_service.install if action == "install" else login_service.uninstall)(_stack().settings)
    done = f"Wrote {file}. It reads its settings from config.toml." if action == "install" else "Removed."
    print_json({"file": file}) if json else print(done)


COMMANDS = (up, down, status, gpu, doctor, worker, health, service, *upkeep.COMMANDS)
