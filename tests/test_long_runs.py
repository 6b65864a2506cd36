"""Runs that are long or large keep a flat cost per turn."""

import itertools

from longshift.starter.histories import chain
from support.homes import node, team
from support.model_server import call, shell, write


async def histories(client, workflow_id):
    return [history async for history in chain(await client.temporal(), workflow_id)]


async def history_bytes(client, ended):
    chains = [await histories(client, name) for name in (ended.id, f"{ended.id}.1.1")]
    return [sum(event.ByteSize() for history in chain for event in history.events) for chain in chains]


async def test_a_thousand_turns_take_under_two_kilobytes_of_history_each(run, model, client, workspace):
    turns = itertools.count(1)
    model.always("worker", lambda _: write(f"f/{n}.txt", f"{n}\n" * 400) if (n := next(turns)) < 1000 else "Done.")
    model.always("summariser", "Wrote numbered files.")

    ended = await run(team(node(owes=["f/ >= 999"], max_turns=1000)))

    assert (ended.status, ended.review_notes) == ("Completed", None)
    assert len(model.of("worker")) == 1000 and max(len(request.raw) for request in model.requests) < 16384 * 4
    assert len(await histories(client, f"{ended.id}.1.1")) > 1
    assert sum(await history_bytes(client, ended)) / 1000 < 2000


async def test_a_large_context_does_not_reach_the_history(run, model, client):
    model.always("worker", lambda request: write(f"{request.turn}.md") if request.turn < 100 else "Done.")

    ended = await run(team(node(max_turns=200), config={"context_window": 1_000_000}), "word " * 160_000)

    assert ended.status == "Completed" and len(model.requests[-1].raw) > 800_000
    assert sum(await history_bytes(client, ended)) < 800_000 + 100 * 2000  # The request is the workflow's input.


async def test_huge_output_is_cut_and_the_rest_can_be_read(run, model, workspace):
    def read_the_middle(request):
        return call(
            "read_file", path=request.results[0].split("All of it is in ")[1].split("]")[0], offset=400_000, limit=1
        )

    model.on("worker", shell("echo x >> n.txt; seq 1 750000"), read_the_middle, "Done.")

    printed, middle = (await run(team())).results

    assert printed.startswith("1\n2\n") and "750000\nExit status 0." in printed and len(printed) < 17_000
    assert middle.startswith("400000\n")
    assert (workspace / "n.txt").read_text() == "x\n"


async def test_chores_go_through_the_server_only_in_a_large_workspace(run, model, client, workspace):
    model.always("worker", lambda request: "Done." if request.turn else write("a.md", str(len(model.requests))))

    async def regular_activities():
        ended = await run(team(node(owes=["a.md"])))
        assert ended.is_clean
        [history] = await histories(client, ended.id)
        names = [event.activity_task_scheduled_event_attributes.activity_type.name for event in history.events]
        return [name for name in names if name not in ("", "ModelTurn")]

    assert await regular_activities() == ["StartSandbox", "CloseRun"]
    for number in range(1001):
        (workspace / f"{number}.txt").touch()
    assert await regular_activities() == ["TakeWorkspace", "StartSandbox", "BeginAttempt", "CheckOutputs", "CloseRun"]
