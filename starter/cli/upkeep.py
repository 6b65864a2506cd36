"""Commands that keep a home's data safe and small: backups and pruning."""

from pathlib import Path

from cyclopts import App

from .options import Json

backup = App(name="backup", help="Save a home in one file, or make a new home from one.")


def _runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"


@backup.command
async def create(file: Path, /, *, json: Json = False) -> None:
    """Save the database, Temporal's state, workspaces, keys and settings. Runs stand still for a moment."""
    from ...settings import Settings
    from ..backup.creating import create_backup
    from ..stack.stack import Stack
    from .output import harmless, print_json, report

    made = await create_backup(Stack(Settings.load(), report), file)
    if json:
        print_json(made)
        return
    print(
        harmless(
            f"Wrote {made.file}: {_runs(made.runs)}, {made.size / 1e6:.2f} MB. It holds your keys; keep it private."
        )
    )
    for gap in made.not_included:
        print(harmless(f"Not included: {gap}"))


@backup.command
async def restore(file: Path, /, *, temporal_restored: bool = False, json: Json = False) -> None:
    """Fill a new home from a backup. No open run goes on until you resume or answer it.

    Parameters
    ----------
    temporal_restored
        Your own Temporal cluster has been put back to the same moment, so open runs can be kept.
    """
    from ...settings import Settings
    from ..backup.restoring import restore_backup
    from .output import harmless, print_json, print_table, report

    done = await restore_backup(Settings.load(), file, report, temporal_restored=temporal_restored)
    if json:
        print_json(done)
        return
    print(harmless(f"Restored {_runs(done.runs)} into {done.home}, as of {done.as_of:%Y-%m-%d %H:%M:%S} UTC."))
    if done.open_runs:
        print("These were open. Whatever they did after that time is forgotten, and they may do it again:")
        print_table(["RUN", "NOW", "NEXT"], ([run.id, run.status, run.next] for run in done.open_runs))
    for note in done.notes:
        print(harmless(note))
    print("`longshift up` starts it.")


async def prune(*, older_than: str, dry_run: bool = False, json: Json = False) -> None:
    """Delete the runs that ended long ago. Your own folders and named projects' workspaces stay.

    A Scratch project goes with its last run. A Production project keeps its runs.

    Parameters
    ----------
    older_than
        Such as 30d, 12h or 8w.
    dry_run
        Only list what would go.
    """
    from .. import retention
    from .output import harmless, print_json, print_table
    from .session import connected

    age = retention.parse_age(older_than)
    async with connected() as client:
        pruned = await retention.prune(client, age, dry_run=dry_run)
    if json:
        print_json(pruned)
        return
    if pruned.runs:
        rows = ([run.id, f"{run.finished_at:%Y-%m-%d}", run.workspace or "kept"] for run in pruned.runs)
        print_table(["RUN", "ENDED", "WORKSPACE DELETED"], rows)
    for run, reason in pruned.skipped.items():
        print(harmless(f"Kept {run}: {reason}"))
    print(f"{'Would delete' if dry_run else 'Deleted'} {_runs(len(pruned.runs))}.")


COMMANDS = (backup, prune)
