"""Commands about webhooks."""

from typing import Annotated

from cyclopts import App, Parameter, validators

from .access import Several, listed, valid
from .options import Json

webhook_app = App(name="webhook", help="Have questions and the ends of runs sent to a chat or a program.")
_COLOURS = {"pending": "yellow", "delivered": "green", "failed": "red"}


@webhook_app.command(name="add")
async def add_webhook(
    url: str,
    /,
    *,
    event: Several = None,
    project: str | None = None,
    description: str | None = None,
    json: Json = False,
) -> None:
    """Add a receiver, and show its signing secret this once.

    Parameters
    ----------
    url
        Where to POST, or - to read that from standard input.
    event
        What to send. By default: question.asked, question.reminded, agent.notified, run.completed, run.failed and
        run.cancelled.
        There are also question.answered, plan.created and step.finished.
    project
        Send only what happens in this project.
    """
    from ...activities.webhooks.addresses import add_target
    from ...ontology.webhooks import NewTarget
    from .output import print_json
    from .session import connected, text_or_input

    chosen = {"events": listed(event)} if event else {}
    new = valid(NewTarget, url=text_or_input(url).strip(), project=project, description=description, **chosen)
    async with connected() as client:
        added = await add_target(await client.store(), new)
    print_json(added) if json else print(f"Added {added.id}. Its secret is not shown again:\n{added.secret}")


@webhook_app.command(name="list")
async def list_webhooks(*, json: Json = False) -> None:
    """List the receivers."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        found = await (await client.store()).webhooks.targets()
    rows = [[t.id, t.origin, t.project or "all", t.description or "", ", ".join(t.events)] for t in found]
    print_json(found) if json else print_table(["WEBHOOK", "TO", "PROJECT", "DESCRIPTION", "EVENTS"], rows)


@webhook_app.command(name="remove")
async def remove_webhook(webhook: str, /, *, json: Json = False) -> None:
    """Remove a receiver, and its deliveries."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        await (await client.store()).webhooks.remove(webhook)
    print_json({"removed": webhook}) if json else print(f"Removed {webhook}.")


@webhook_app.command(name="deliveries")
async def list_deliveries(
    webhook: str,
    /,
    *,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100_000))] = 20,
    json: Json = False,
) -> None:
    """Show what was sent to a receiver, newest first."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        found = await (await client.store()).webhooks.deliveries(webhook, limit)
    rows = [
        [
            *(d.id, f"{d.created_at.astimezone():%b %d %H:%M}", d.type, d.run_id or ""),
            *((d.status, _COLOURS[d.status]), str(len(d.attempts)), (d.attempts and d.attempts[-1].error) or ""),
        ]
        for d in found
    ]
    print_json(found) if json else print_table(["DELIVERY", "WHEN", "TYPE", "RUN", "STATUS", "TRIES", "ERROR"], rows)


@webhook_app.command(name="send")
async def send(webhook: str, delivery: str | None = None, /, *, json: Json = False) -> None:
    """Queue a test for a receiver, or one of its deliveries again."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        webhooks = (await client.store()).webhooks
        queued = await (webhooks.redeliver(webhook, delivery) if delivery else webhooks.ping(webhook))
        await client.stack.up()  # A worker sends it.
    print_json(queued) if json else print(f"Queued {queued.id}. See `longshift webhook deliveries {webhook}`.")


COMMANDS = (webhook_app,)
