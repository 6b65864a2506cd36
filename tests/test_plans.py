"""Plans: making them, scheduling them, and what happens when a step fails."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.ontology.obligations import parse_all
from longshift.ontology.plans import Outline, owed_by_step, startable
from longshift.settings import Slot
from support.homes import Ended, led_team, node, team
from support.model_server import Fail, after, by_turn, call, plan, shell, write


def leading(*first, replan=("Try again.",), last="All done."):
    """A lead's replies while planning, replanning and summing up."""

    def reply(request):
        if "create_plan" in request.tools:
            return by_turn(*first)
        return by_turn(*replan) if "update_plan" in request.tools else last

    return reply


def writes_what_it_is_told(request):
    return write(request.task.split()[1], request.task[:40]) if request.turn == 0 else f"Did: {request.task.split()[1]}"


def progress(ended):
    return [(step.plan_step_number, step.status) for step in ended.attempts("plan_step")]


async def test_a_plan_runs_and_its_lead_sums_it_up(run, model, home):
    steps = ("a", "Write one.md", {"required_outputs": ["one.md"]}), (" B ", "Write two.md", {"depends_on": [1]})
    model.always("lead", leading(plan(*steps)))
    model.always("a", writes_what_it_is_told)
    model.always("b", by_turn(call("read_plan"), write("two.md"), "Did: two.md"))

    ended = await run(
        led_team(node("a"), node("b", tools=["read_plan", "write_file"], owes=["two.md"])), "The request."
    )

    assert ended.is_clean and ended.result == "All done." and (ended.current_step, ended.total_steps) == (2, 2)
    assert [step.kind for step in ended.steps] == ["lead", "plan_step", "plan_step", "synthesis"]
    assert [(s.status, s.claimed_by, s.result) for s in ended.plan.steps] == [
        ("completed", "a", "Did: one.md"),
        ("completed", "b", "Did: two.md"),
    ]
    assert "- a:" in model.requests[0].task and "Did: two.md" in model.requests[-1].task
    assert "The request." in model.of("b")[0].task and "Did: one.md" in model.of("b")[0].task
    assert (
        "1. [completed] a" in model.of("b")[1].results[0] and "2. [running] b, after 1" in model.of("b")[1].results[0]
    )
    assert "└ ✓ 2 b" in home.cli("show", ended.id).stdout and "└ ○ 2 b" in home.cli("watch", ended.id).stderr


async def test_a_step_does_not_wait_for_a_slow_sibling(run, model):
    c_has_ended = []

    async def slow(request):
        while not c_has_ended:
            await asyncio.sleep(0.05)
        return after(1, "B.")

    model.always("lead", leading(plan(("a", "A"), ("b", "B"), ("c", "C", {"depends_on": [1]}))))
    model.on("a", "A.")
    model.on("b", slow)
    model.on("c", lambda request: c_has_ended.append(True) or "C.")

    ended = await run(led_team(node("a"), node("b"), node("c")))

    assert [s.agent_id for s in sorted(ended.attempts("plan_step"), key=lambda s: s.finished_at)] == ["a", "c", "b"]


async def test_priority_orders_the_steps_of_a_full_slot(client, model, workspace):
    client.settings.slots["default"] = Slot(base_url=model.url, concurrency=1)
    model.always("lead", leading(plan(("a", "1", {"priority": "low"}), ("a", "2"), ("a", "3", {"priority": 0}))))
    model.always("a", "Done.")

    steps = (await Ended.of(await client.start(led_team(node("a")), "Go.", workspace=workspace))).attempts("plan_step")

    assert [step.plan_step_number for step in steps] == [3, 2, 1]
    assert steps[0].finished_at <= steps[1].started_at and steps[1].finished_at <= steps[2].started_at


async def test_a_plan_of_two_hundred_steps(run, model, client):
    steps = [
        ("a", f"Write f{n}.md", {"depends_on": [n - 4] * (n > 4) if n <= 120 else [n - 1, 120]}) for n in range(1, 201)
    ]
    model.always("lead", leading(plan(*steps)))
    model.always("a", writes_what_it_is_told)

    ended = await run(led_team(node("a", owes=["./ >= 200"], tools=["write_file"])))

    assert ended.is_clean and len(ended.files) == 200 and len(model.of("a")) == 400
    history = await (await client.temporal()).get_workflow_handle(ended.id).fetch_history()
    assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([("a", "x", {"depends_on": [2]}), ("a", "y", {"depends_on": [1]})], "cycle"),
        ([("a", "x", {"depends_on": [1]})], "cycle"),
        ([("a", "x", {"depends_on": [7]})], "step 7, which does not exist"),
        ([("nobody", "x")], "unknown agent 'nobody'. The agents are: a"),
        ([], "no steps"),
        ([("a", "x", {"required_tools": ["web_search"]})], "needs web_search, which a does not hold"),
        ([("a", "x", {"required_outputs": ["/etc/x"]})], "inside the workspace"),
        ([("a", "x", {"check": "id"})], "may not run commands"),
    ],
)
async def test_an_unsound_plan_goes_back_to_its_planner(run, model, steps, reason):
    model.always("lead", leading(plan(*steps), plan(("a", "x"))))
    model.on("a", "Done.")
    ended = await run(led_team(node("a", tools=[])))
    assert ended.is_clean and reason in ended.results[0] and len(ended.events("plan.created")) == 1


async def test_serial_steps_keep_their_extra_dependencies(run, model):
    model.always("lead", leading(plan(("a", "x"), ("a", "y"), ("a", "z", {"depends_on": [1]}))))
    model.always("a", "Done.")
    ended = await run(led_team(node("a"), plan_serial_steps=True))
    assert [step.depends_on for step in ended.plan.steps] == [[], [1], [1, 2]]


@pytest.mark.parametrize("lends", [True, False])
async def test_a_declared_plan_is_the_plan(run, model, lends):
    lent = plan(("b", "Lent words", {"required_outputs": ["other.md"]}), ("b", "Extra"), ("ghost", "Boo"))
    model.always("lead", leading(lent if lends else "No thoughts."))
    model.on("a", write("a.md"), "Done.")
    model.on("b", write("b.md"), "Done.")
    declared = [{"agent_id": "a", "description": "First"}, {"agent_id": "b", "description": "Second"}]

    ended = await run(led_team(node("a", owes=["a.md"]), node("b", owes=["b.md"]), plan_steps=declared))

    assert ended.is_clean and [started.owed for started in ended.events("subagent.started")][1:3] == [
        ["a.md"],
        ["b.md"],
    ]
    assert [(s.assigned_agent_id, s.description, s.depends_on) for s in ended.plan.steps] == [
        ("a", "First", []),
        ("b", "Second\nLent words" if lends else "Second", [1]),
    ]


async def test_a_declared_plan_needs_no_supervisor(run, model):
    model.always("worker", writes_what_it_is_told)
    declared = [{"agent_id": "worker", "description": f"Write {name}"} for name in ("a.md", "b.md")]
    ended = await run(team(node(owes=["a.md", "b.md"]), topology="hierarchical", plan_steps=declared))
    assert ended.is_clean and ended.result == "Did: b.md" and progress(ended) == [(1, "Completed"), (2, "Completed")]


@pytest.mark.parametrize(
    ("declared", "description", "enforce", "only_step", "owed"),
    [
        (["a.md"], "Write the report", False, True, ["a.md"]),
        (["report.md"], "", False, True, ["report.md"]),
        (["report.md"], "", True, False, ["report.md", "img/ >= 2", "price-list.csv"]),
        (["report.md", "x.md"], "", True, True, ["report.md", "x.md"]),
        ([], "Write the report", True, False, ["report.md", "img/ >= 2", "price-list.csv"]),
        ([], "Write the Reports", False, False, ["report.md"]),
        ([], "List each price, for the report, in price-list.csv", False, False, ["price-list.csv"]),
        ([], "Fill img/", False, False, ["img/ >= 2"]),
        ([], "Think", False, False, []),
        ([], "Think", False, True, ["report.md", "img/ >= 2", "price-list.csv"]),
    ],
)
def test_what_a_step_owes(declared, description, enforce, only_step, owed):
    of_node = parse_all(["report.md", "img/ >= 2", "price-list.csv"])
    assert owed_by_step(parse_all(declared), of_node, description, enforce=enforce, only_step=only_step) == parse_all(
        owed
    )


async def test_a_step_that_owes_less_than_its_node_is_logged_and_noted(run, model):
    model.always("lead", leading(plan(("a", "Write a.md", {"required_outputs": ["a.md"]}))))
    model.always("a", writes_what_it_is_told)
    ended = await run(led_team(node("a", owes=["a.md", "b.md"])))
    assert "does not owe b.md" in ended.events("session.notice")[0].text and "b.md is missing" in ended.review_notes


async def test_a_failed_step_is_replanned_and_its_newest_attempt_decides(run, model):
    amend = call("update_plan", changes=[{"step": 1, "agent_id": "b", "description": "Write a.md"}])
    first = plan(("a", "Try", {"required_outputs": ["a.md"]}), ("b", "Write b.md", {"depends_on": [1]}))
    model.always("lead", leading(first, replan=(call("update_plan", changes=[{"step": 9}]), amend, "Amended.")))
    model.on("a", "Saved.")
    model.always("b", writes_what_it_is_told)

    ended = await run(led_team(node("a"), node("b"), step_rounds=2))

    assert ended.is_clean and progress(ended) == [(1, "Failed"), (1, "Failed"), (1, "Completed"), (2, "Completed")]
    assert "a.md is missing" in model.of("lead")[1].task and "a.md is missing" in model.of("b")[0].task
    assert [e.step_number for e in ended.events("step.started") if e.kind == "plan_step"] == [1, 1, 1, 2]


async def test_when_replans_run_out_the_rest_still_runs(run, model, workspace):
    steps = ("a", "Try", {"required_outputs": ["a.md"]}), ("b", "Write b.md", {"depends_on": [1]}), ("b", "Write c.md")
    model.always("lead", leading(plan(*steps)))
    model.on("a", "Saved.")
    model.always("b", writes_what_it_is_told)

    ended = await run(led_team(node("a"), node("b"), step_rounds=1, circuit_breaker={"max_replans_per_session": 1}))

    assert ended.status == "Failed" and [step.status for step in ended.plan.steps] == ["failed", "pending", "completed"]
    assert all(part in ended.error for part in ("Step 1 failed", "could not start: 2", "max_replans_per_session"))
    assert len(model.of("a")) == 2 and (workspace / "c.md").exists()


async def test_a_dropped_step_is_noted(run, model):
    drop = call(
        "update_plan", changes=[{"step": 1, "drop": True}], add_steps=[{"agent_id": "b", "description": "Write b.md"}]
    )
    model.always("lead", leading(plan(("a", "Try", {"required_outputs": ["a.md"]})), replan=(drop, "Dropped.")))
    model.on("a", "Saved.")
    model.always("b", writes_what_it_is_told)
    ended = await run(led_team(node("a"), node("b"), step_rounds=1))
    assert (ended.status, ended.review_notes, ended.total_steps) == ("Completed", "Plan step 1 was dropped: Try", 2)


@pytest.mark.parametrize("stall", [after(60, "Late."), shell("sleep 60")])
async def test_a_step_that_times_out_runs_again_and_is_told(run, model, stall):
    model.always("lead", leading(plan(("a", "Try"))))
    model.on("a", stall)
    model.on("a again", "Quick.")

    ended = await run(led_team(node("a"), circuit_breaker={"step_timeout_seconds": 2}))

    assert ended.is_clean and progress(ended) == [(1, "Failed"), (1, "Completed")]
    assert "timed out (circuit_breaker.step_timeout_seconds)" in model.of("a")[-1].task


async def test_a_fatal_error_in_one_step_stops_its_siblings(run, model):
    model.always("lead", leading(plan(("a", "x"), ("b", "y"))))
    model.on("a", shell("sleep 600"))
    model.on("b", after(1, Fail(401, "No.")))
    ended = await run(led_team(node("a"), node("b")))
    assert "refused the API key" in ended.error and sorted(progress(ended)) == [(1, "Failed"), (2, "Failed")]


async def test_planning_turns_follow_the_operators_effort_and_workers_the_teams(run, model):
    model.always("lead", leading(plan(("a", "x"))))
    model.on("a", "Done.")
    await run(led_team(node("a"), config={"reasoning_effort": "high"}))
    assert [request.body.get("reasoning_effort") for request in model.requests] == [None, "high", "high"]


@given(st.data())
def test_scheduling_respects_dependencies_and_capacity_and_leaves_nothing_idle(data):
    count = data.draw(st.integers(1, 12))
    steps = [
        Outline(
            number=number,
            agent=data.draw(st.sampled_from("abc")),
            after=data.draw(st.lists(st.integers(1, number - 1), max_size=3)) if number > 1 else [],
            priority=data.draw(st.integers(0, 2)),
            dropped=False,
        )
        for number in range(1, count + 1)
    ]
    slot_of, capacity, state = {"a": "x", "b": "x", "c": "y"}, {"x": data.draw(st.integers(1, 3)), "y": 1}, {}
    while True:
        state |= {step.number: "running" for step in startable(steps, state, slot_of, capacity)}
        running = [step for step in steps if state.get(step.number) == "running"]
        for step in steps:
            ready = all(state.get(other) == "completed" for other in step.after)
            load = sum(slot_of[other.agent] == slot_of[step.agent] for other in running)
            assert load <= capacity[slot_of[step.agent]]
            assert ready if step.number in state else not ready or load == capacity[slot_of[step.agent]]
        if not running:
            break
        state[data.draw(st.sampled_from(running)).number] = data.draw(st.sampled_from(["completed", "failed"]))
