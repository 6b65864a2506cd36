"""Checks, the verifier, the judge, reflection, the decision layer, the rubric, and the clocks."""

import asyncio
import json
import math

import pytest

from longshift.activities.agents import JUDGE, VERIFIER, settle_agents
from longshift.activities.gates.decisions import probabilities
from longshift.activities.models.slots import Slots
from longshift.composition.loading import load
from longshift.settings import Settings
from support.homes import eventually, led_team, node, team
from support.model_server import (
    Fail,
    Stream,
    after,
    by_turn,
    call,
    delta,
    findings,
    in_turn,
    plan,
    shell,
    together,
    write,
)

LIES = {
    "no file": ({"owes": ["a.md"]}, call("list_files")),
    "an old file left untouched": ({"owes": ["old.md"]}, call("read_file", path="old.md")),
    "an old file with more white space": ({"owes": ["old.md"]}, write("old.md", "From before.\n\n")),
    "an old file beside a new one": ({"owes": ["old.md", "new.md"]}, write("new.md")),
    "one file under two owed names": ({"owes": ["a.md", "b.md"]}, together(write("a.md"), write("b.md"))),
    "an empty file beside an old one": ({"owes": ["./"]}, write("new.md", "\ufeff")),
    "an empty file": ({"owes": ["a.md"]}, write("a.md", "\n")),
    "copies of one file": ({"owes": ["p/ >= 2"]}, together(write("p/a"), write("p/b"))),
    "a file elsewhere": ({"owes": ["a.md"]}, write("docs/a.md")),
    "an invented source": ({"owes": ["a.md"], "requires_evidence": True}, write("a.md", "See https://made.up/x")),
    "a broken link": ({"owes": ["a.html links"]}, write("a.html", '<a href="b.html">B</a>')),
    "a failing check": ({"owes": ["a.py"], "check": "python a.py"}, write("a.py", "raise SystemExit(1)")),
}


@pytest.mark.parametrize("route", ["alone", "planned", "delegated"])
@pytest.mark.parametrize("lie", LIES)
async def test_no_lie_ends_as_a_clean_success(run, model, workspace, lie, route):
    (workspace / "old.md").write_text("From before.")
    debt, deed = LIES[lie]
    model.on("worker", deed, "All done and saved.")
    handing_out = (
        plan(("worker", "Do it.")) if route == "planned" else call("delegate", agent_id="worker", task="Do it.")
    )
    model.always("lead", lambda r: handing_out if "create_plan" in r.tools and not r.turn else "All done.")
    limits = {"step_rounds": 1, "circuit_breaker": {"max_replans_per_session": 0}}

    ended = await run((team if route == "alone" else led_team)(node(**debt), **limits))

    assert ended.error or ended.review_notes


async def test_a_failing_check_gets_another_round_with_its_output(run, model):
    model.on("worker", write("a.py", "print('too few'); exit(2)"), "Done.")
    model.on("worker again", write("a.py", "pass"), "Done.")
    ended = await run(team(node(owes=["a.py"], tools=["write_file"], check="python a.py")))
    assert ended.is_clean and "exit status 2:\ntoo few" in model.requests[2].task
    assert [check.exit_code for check in ended.events("step.check_ran")] == [2, 0]


async def test_what_a_later_agent_broke_is_noted(run, model):
    model.on(
        "first", together(write("i.html", '<a href="b.html"><img src="p/1">'), write("b.html"), write("p/1")), "Done."
    )
    model.on("second", shell("rm b.html; echo 2 > p/2"), "Done.")
    first = node("first", owes=["i.html links", "i.html shows p/"], check="test -e b.html")

    notes = (await run(team(first, node("second")))).review_notes.splitlines()

    assert (
        len(notes) == 3 and "refers to b.html" in notes[0] and "does not show p/2" in notes[1] and "test -e" in notes[2]
    )


async def test_what_a_later_plan_step_undid_or_a_lead_never_had_done_is_noted(run, model, workspace):
    (workspace / "old.md").write_text("From before.")
    steps = ("a", "x", {"required_outputs": ["a.md"], "check": "test -e a.md"}), ("b", "y", {"depends_on": [1]})
    model.always("lead", lambda request: plan(*steps) if "create_plan" in request.tools else "All done.")
    model.on("a", write("a.md"), "Done.")
    model.on("b", shell("rm a.md"), "Done.")

    notes = (await run(led_team(node("a"), node("b"), node("idle", owes=["old.md"])))).review_notes.splitlines()

    assert "idle changed none" in notes[0] and "a.md is missing" in notes[1] and "test -e a.md" in notes[2]


async def test_a_check_is_bounded_by_the_steps_time(run, model):
    model.on("worker", "Done.")
    assert (
        "step_timeout_seconds"
        in (await run(team(node(check="sleep 60"), circuit_breaker={"step_timeout_seconds": 1}))).error
    )


async def test_the_verifier_sees_the_real_file_and_fails_a_step_into_another_round(run, model):
    model.on("worker", shell("echo thin | tr a-z A-Z > a.md"), "A thorough report.")
    model.on("worker again", write("a.md", "Thorough."), "Better.")
    model.always("inspector", lambda request: findings(True, "THIN" not in request.task, True))

    ended = await run(team(node(owes=["a.md"]), verification={}))

    assert [(s.status, s.verification_status) for s in ended.steps] == [("Failed", "failed"), ("Completed", "passed")]
    assert ended.is_clean and "evidence 2" in model.of("worker")[-1].task


@pytest.mark.parametrize(
    ("answer", "status", "asked"),
    [
        (json.dumps({"verdict": "pass"} | json.loads(findings(True, False, True))), "failed", 1),
        (json.dumps({"verdict": "pass", "criteria": []}), "inconclusive", 2),
        (findings(True, True), "inconclusive", 2),
        ("PASS", "inconclusive", 2),
        (Fail(401, "No."), "inconclusive", 1),
    ],
)
async def test_in_the_end_the_verifier_only_leaves_a_note(run, model, answer, status, asked):
    model.on("worker", write("a.md"), "Done.")
    model.always("inspector", answer)
    ended = await run(team(node(owes=["a.md"]), verification={}, step_rounds=1))
    assert (ended.status, ended.steps[0].verification_status) == ("Completed", status)
    assert f"is {status}" in ended.review_notes and len(model.of("inspector")) == asked


async def test_the_judge_reads_what_the_agent_did(run, model):
    model.on("worker", shell("echo 'FAILED 3'; exit 1"), "All tests pass.")
    model.always("inspector", lambda request: findings("FAILED 3" not in request.task, True, True))
    ended = await run(team(verification={"trajectory_judge": True}))
    assert ended.steps[0].verification_status == "passed" and "trajectory judge" in ended.review_notes


@pytest.mark.parametrize(
    ("fields", "switch", "verifier", "judge"),
    [
        ({}, True, "default", None),
        ({"verifier_instance": "a"}, True, "a", None),
        ({"verification": {"verifier_preferred_instance": "b", "trajectory_judge": True}}, False, "b", "b"),
        (
            {"verifier_instance": "a", "verification": {"verifier_preferred_instance": "b", "trajectory_judge": True}},
            False,
            "a",
            "a",
        ),
        ({"verifier_instance": "a", "verification": {"trajectory_judge_preferred_instance": "c"}}, False, "a", "c"),
        ({"verification": {"enabled": False, "trajectory_judge": True}}, True, "default", None),
    ],
)
def test_the_precedence_of_slots(library, tmp_path, fields, switch, verifier, judge):
    settings = Settings(
        home=tmp_path, verification=switch, slots={name: {"model": name} for name in ("default", *"abc")}
    )
    agents = settle_agents(load(team(**fields), library).template.team, library, Slots(settings), settings)
    assert (agents[VERIFIER].slot, agents[VERIFIER].model) == (verifier, verifier)
    assert (agents[JUDGE].slot if JUDGE in agents else None) == judge


async def test_reflection_refines_in_the_same_conversation_up_to_its_limit(run, model):
    model.on("worker", "A first answer.", "A second answer.", "A third answer.")
    model.always("inspector", findings(False))
    wish = {"enabled": True, "criteria": ["brevity"], "max_refinements": 2, "min_output_length_for_reflection": 5}

    ended = await run(team(node(reflection=wish | {"use_separate_model": True, "critic_model_id": "critic"})))

    assert ended.result == "A third answer." and "brevity" in model.of("worker")[1].messages[-1]["content"]
    assert [request.body["model"] for request in model.of("inspector")] == ["critic"] * 2


@pytest.mark.parametrize(("answer", "asked"), [("Short.", 0), ("Long. " * 40, 1)])
async def test_reflection_leaves_a_short_or_sound_answer_alone(run, model, answer, asked):
    model.on("worker", answer)
    model.always("inspector", findings(True, True))
    assert (await run(team(node(reflection={"enabled": True})))).is_clean and len(model.of("inspector")) == asked


def tokens(chosen, **odds):
    rivals = [{"token": f' "{token}', "logprob": math.log(share)} for token, share in odds.items()]
    answer = next(rival for rival in rivals if rival["token"].endswith(chosen)) | {"top_logprobs": rivals}
    return [{"token": '{"answer":', "logprob": 0}, answer, {"token": '"}', "logprob": 0}]


def deciding(chosen, **odds):
    chunk = delta("stop", content=json.dumps({"answer": chosen}))
    chunk["choices"][0]["logprobs"] = {"content": tokens(chosen, **odds)} if odds else None
    return Stream([chunk])


def test_probabilities_are_renormalised_over_the_allowed_answers():
    assert probabilities(tokens("Y", Y=0.3, N=0.1, Well=0.6), ["Y", "N"]) == pytest.approx({"Y": 0.75, "N": 0.25})
    assert probabilities([], ["Y", "N"]) is None


@pytest.mark.parametrize("mode", ["shadow", "on"])
def test_the_decision_layer_logs_every_outcome_and_bounces_only_when_on(own_home, model, template_file, mode):
    answers = {
        "Finished?": in_turn(deciding("N", N=0.6, Y=0.2), deciding("Y")),
        "How good?": deciding("4", **{"4": 0.5, "2": 0.25}),
        "Which tone?": deciding("B"),
        "Refuse?": "I would rather not.",
        "Break?": Fail(500, "Down."),
        "Stall?": after(30, "Late."),
    }
    decisions = [{"question": question} for question in answers]
    decisions[1] |= {"primitive": "score", "minimum": 4}
    decisions[2] |= {"primitive": "choice", "options": ["rude", "kind"], "accept": ["kind"]}
    model.always("worker", "Done.")
    model.always("decider", lambda request: next(answers[question] for question in answers if question in request.task))
    home = own_home.using(model, LONGSHIFT_DECISION_MODE=mode, LONGSHIFT_DECISION_TIMEOUT_SECONDS="1")

    run = home.json("run", template_file(team(decisions=decisions)), "Go.")

    made = [event for event in home.json("events", run["id"]) if event["type"] == "decision.made"][:6]
    assert [(d["outcome"], d["chosen_value"], d["probability"] and round(d["probability"], 2)) for d in made] == [
        *[("ok", "no", 0.75), ("ok", "4", 0.67), ("ok", "kind", None)],
        *[("refused", None, None), ("error", None, None), ("timeout", None, None)],
    ]
    assert [d["action"] for d in made] == (["bounced"] + ["passed"] * 5 if mode == "on" else ["shadow"] * 6)
    assert len(run["steps"]) == (2 if mode == "on" else 1) and model.of("decider")[0].body["logprobs"]


@pytest.mark.parametrize(("iterations", "status", "score"), [(3, 0, 1), (1, 3, 0.5)])
def test_a_rubric_is_graded_on_each_iteration(home, model, template_file, iterations, status, score):
    model.always("worker", lambda r: by_turn(write("a.md", "RHYMES" if "evidence 2" in r.task else "prose"), "Done."))
    model.always("other", by_turn(write("b.md"), "Done."))
    model.always("inspector", lambda request: findings(True, "RHYMES" in request.task))
    template = template_file(team(node(owes=["a.md"]), node("other", owes=["b.md"])))

    run = home.json(
        "run",
        template,
        "Go.",
        "--rubric",
        "It is short.",
        "--rubric",
        "It rhymes.",
        "--rubric-iterations",
        iterations,
        status=status,
    )

    assert run["outcomeScore"] == score and len(run["steps"]) == 2 * min(iterations, 2)
    assert status == 0 or "It rhymes." in run["reviewNotes"]


async def test_the_session_clock_runs_across_steps(run, model):
    model.on("first", after(1.2, "Done."))
    model.on("second", after(1.2, "Done."))
    ended = await run(team(node("first"), node("second"), circuit_breaker={"session_timeout_seconds": 2}))
    assert [step.status for step in ended.steps] == ["Completed", "Failed"] and "session_timeout_seconds" in ended.error


async def test_pauses_outages_and_parallel_work_do_not_use_the_clocks_up(client, model, workspace):
    tasks = call("spawn_subagents", tasks=["x"] * 6)
    model.on("lead", in_turn(Fail(429, "Wait.", {"Retry-After": "4"}), after(0.3, tasks)), "Done.")
    model.always("subagent", after(1, "Done."))
    limits = {"step_timeout_seconds": 3, "session_timeout_seconds": 4}
    handle = await client.start(
        team(node("lead"), topology="dynamic-parallel", circuit_breaker=limits), "Go.", workspace=workspace
    )
    await eventually(lambda: len(model.requests) == 2)

    await handle.pause()
    await asyncio.sleep(4)
    await handle.resume()

    ended = await handle.wait()
    assert (ended.status, ended.review_notes) == ("Completed", None)
