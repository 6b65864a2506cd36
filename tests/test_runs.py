"""Whole runs: topologies, the gate, limits and control."""

import asyncio
import threading

from longshift.ontology.runs import Usage
from support.homes import Ended, eventually, node, team
from support.model_server import Say, call, shell, together, write


async def test_a_sequential_team_hands_its_work_on(run, model, workspace):
    model.on("writer", write("draft.md", "first\n"), call("reply", message="Drafted."))
    model.on("editor", call("read_file", path="draft.md"), write("final.md"), "Edited.")

    ended = await run(team(node("writer", owes=["draft.md"]), node("editor", owes=["final.md"])), "Write it.")

    assert (ended.status, ended.result, ended.error, ended.review_notes) == ("Completed", "Edited.", None, None)
    assert [(s.agent_id, s.status, s.absence) for s in ended.steps] == [
        ("writer", "Completed", "None"),
        ("editor", "Completed", "None"),
    ]
    assert (ended.current_step, ended.total_steps) == (2, 2)
    assert [(file.path, file.change) for file in ended.files] == [("draft.md", "added"), ("final.md", "added")]
    task = model.of("editor")[0].task
    assert "Write it." in task and "Drafted." in task and "draft.md" in task
    assert model.of("editor")[1].results == ["first"]


async def test_the_log_has_no_gaps_and_the_run_is_its_projection(run, model):
    model.on("worker", write("a.md"), together(call("list_files"), call("read_file", path="a.md")), "Done.")

    ended = await run(team())

    assert [item.seq for item in ended.logged] == list(range(1, len(ended.logged) + 1))
    assert (ended.logged[0].event.type, ended.logged[-1].event.type) == ("user.message", "session.status_terminated")
    total = sum((span.model_usage for span in ended.events("span.model_request_end")), Usage())
    assert dict(ended.usage) == dict(total) and (total.requests, total.output_tokens) == (3, 30)
    uses, results = (sorted(e.tool_use_id for e in ended.events(f"agent.tool_{kind}")) for kind in ("use", "result"))
    assert uses == results and len(set(uses)) == 3


async def test_each_prompt_repeats_the_last_byte_for_byte(run, model):
    model.on("worker", write("a.md"), call("read_file", path="a.md"), write("b.md"), "Done.")
    await run(team())
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert later.raw.startswith(earlier.raw.removesuffix(b"]}"))


async def test_a_claim_without_a_file_gets_a_fresh_attempt_that_names_the_file(run, model):
    model.on("worker", "Saved report.md.")
    model.on("worker again", write("report.md"), "Now it is saved.")

    ended = await run(team(node(owes=["report.md"])))

    assert [(s.status, s.absence) for s in ended.steps] == [("Failed", "NoToolCalls"), ("Completed", "None")]
    assert "report.md is missing" in model.requests[1].task and len(model.requests[1].messages) == 2
    assert (ended.status, ended.current_step) == ("Completed", 1)


async def test_a_file_that_never_comes_fails_the_run_and_stops_the_team(run, model):
    model.on("writer", call("reply", message="Saved report.md."))

    ended = await run(team(node("writer", owes=["report.md"]), node("editor"), step_rounds=2))

    assert ended.status == "Failed" and "report.md is missing" in ended.error and "step_rounds" in ended.error
    assert [s.absence for s in ended.steps] == ["NoToolCalls"] * 2


async def test_files_made_by_a_command_count(run, model):
    model.on("worker", shell("mkdir p; echo 1 > p/a; echo 2 > p/b"), "Done.")
    ended = await run(team(node(owes=["p/** >= 2"])))
    assert (ended.status, ended.review_notes) == ("Completed", None)
    assert [artifact.path for artifact in ended.events("artifact.written")] == ["p/a", "p/b"]


async def test_an_old_file_left_untouched_is_not_a_clean_success(run, model, workspace):
    (workspace / "report.md").write_text("old")
    model.on("worker", write("report.md", "old"), "Done.")
    ended = await run(team(node(owes=["report.md"])))
    assert ended.status == "Completed" and "changed none" in ended.review_notes


async def test_a_file_that_a_later_agent_removed_is_noted(run, model):
    model.on("writer", write("report.md"), "Done.")
    model.on("cleaner", shell("rm report.md"), "Tidy.")
    ended = await run(team(node("writer", owes=["report.md"]), node("cleaner")))
    assert ended.status == "Completed" and "report.md is missing" in ended.review_notes


async def test_the_files_that_a_request_names_are_owed(run, model):
    model.on("worker", write("index.html"), "Done.")
    model.on("worker again", write("style.css"), "Done.")
    ended = await run(team(node(owes_requested_files=True)), "Create index.html and style.css for a bakery.")
    assert [step.status for step in ended.steps] == ["Failed", "Completed"]


async def test_a_named_file_that_nothing_accounts_for_is_noted(run, model):
    model.on("worker", write("a.py", "open('in.csv')"), "Done.")
    ended = await run(team(node(owes_requested_files=True)), "I want a.py, for in.csv. Oh, b.py as well.")
    assert ended.review_notes == "The request names b.py, which the workspace does not have."


async def test_a_requested_file_that_does_not_parse_is_noted(run, model):
    model.on("worker", write("a.json", "a = {}"), "Done.")
    ended = await run(team(node(owes_requested_files=True)), "Create a.json")
    assert "is not valid" in ended.results[0] and "a.json is not valid" in ended.review_notes


async def test_the_turn_limit_names_its_setting(run, model):
    model.always("worker", lambda request: write(f"{request.turn}.md"))
    ended = await run(team(node(max_turns=4)))
    assert ended.status == "Failed" and "max_turns" in ended.error and len(model.requests) == 4


async def test_a_reasoning_model_gets_more_turns(run, model):
    model.always("worker", lambda request: write(f"{request.turn}.md"))
    breaker = {"max_turns_per_agent": 2, "thinking_model_overrides": {"max_turns_per_agent": 5}}
    await run(team(circuit_breaker=breaker, config={"model": "qwen3:8b"}))
    assert len(model.requests) == 5


async def test_a_loop_is_broken_and_work_that_is_there_gets_a_note(run, model):
    model.always("worker", write("a.md"))
    ended = await run(team(node(owes=["a.md"])))
    assert ended.status == "Completed" and "infinite_loop_threshold" in ended.review_notes
    assert len(model.requests) == 3


async def test_polling_with_changing_results_is_no_loop(run, model):
    model.on("worker", *[shell("echo x >> n; wc -l n")] * 5, "Done.")
    assert (await run(team())).status == "Completed"


async def test_read_only_calls_run_together_and_writes_in_order(run, model, client):
    search = call("search_files", pattern="one")
    model.on("worker", together(write("a", "one"), search, search, search, write("a", "two"), search), "Done.")

    ended = await run(team())

    assert model.requests[1].results[1:] == ["a:1: one"] * 3 + ["Wrote a (3 bytes).", "[No matches.]"]
    history = await (await client.temporal()).get_workflow_handle(ended.id).fetch_history()
    scheduled = [e.activity_task_scheduled_event_attributes for e in history.events]
    tasks = [a.workflow_task_completed_event_id for a in scheduled if a.activity_type.name == "ToolCall"]
    assert tasks[0] == tasks[1] == tasks[2] != tasks[3]


async def test_pause_holds_the_next_request_until_resume(client, model, workspace):
    release = threading.Event()

    async def slow(request):
        await eventually(release.is_set)
        return write("a.md")

    model.on("worker", slow, "Done.")
    handle = await client.start(team(), "Go.", workspace=workspace)
    await eventually(lambda: model.requests)

    assert (await handle.pause()).status == "Paused"
    await asyncio.sleep(0.3)
    release.set()
    await asyncio.sleep(1)
    assert len(model.requests) == 1 and not (workspace / "a.md").exists()

    client.settings.openai_api_key = "test-key-2"
    await handle.resume()
    assert (await handle.wait()).status == "Completed"
    assert [r.headers["Authorization"] for r in model.requests] == ["Bearer test-key-1", "Bearer test-key-2"]


async def test_cancel_ends_commands_and_answers_every_call(client, model, workspace):
    ticking = shell("(while :; do echo x >> tick.txt; sleep 0.02; done) & sleep 600")
    model.on("worker", together(ticking, write("never.md")))
    handle = await client.start(team(), "Go.", workspace=workspace)
    await eventually((workspace / "tick.txt").exists)

    assert (await handle.cancel()).status == "Cancelled"

    size = (workspace / "tick.txt").stat().st_size
    await asyncio.sleep(0.3)
    assert (workspace / "tick.txt").stat().st_size == size and not (workspace / "never.md").exists()
    ended = await Ended.of(handle)
    assert ended.errors == [True, True] and [step.status for step in ended.steps] == ["Failed"]


async def test_a_run_can_be_cancelled_the_moment_it_starts(client, model, workspace):
    model.always("worker", shell("sleep 600"))
    handle = await client.start(team(), "Go.", workspace=workspace)
    assert (await handle.cancel()).status == "Cancelled"


async def test_a_terminated_run_is_closed_and_frees_its_workspace(client, model, workspace, run):
    model.on("stuck", shell("touch started; sleep 600"))
    model.on("worker", Say("Done."))
    stuck = await client.start(team(node("stuck")), "Go.", workspace=workspace)
    await eventually((workspace / "started").exists)

    await (await client.temporal()).get_workflow_handle(stuck.id).terminate()

    assert (await run(team())).status == "Completed"
    assert (await stuck.get()).status == "Cancelled"
