"""Imported transcripts as runs: stored once, read as any other, and continued by a team."""

import asyncio
import json
from collections import Counter
from datetime import timedelta
from pathlib import Path

import asyncpg
import pytest

from longshift.ontology.errors import BadInput, Conflict
from longshift.starter.retention import prune
from support.api import everything, finished
from support.homes import Ended, node, team
from support.model_server import write
from support.streams import frames, official_client
from support.transcripts import Claude, Pi, use, with_subagents

SAMPLES = Path(__file__).parents[2] / "shared/samples/transcripts"


def counted(path):
    """Messages to the model, replies, calls, and tokens in and out, with none of the importer's code."""
    entries = [entry for entry in map(json.loads, path.read_text().splitlines()) if "message" in entry]
    asked = [e for e in entries if e["message"]["role"] == "user" and "toolUseResult" not in e]
    lines = [e["message"] for e in entries if e["message"]["role"] == "assistant"]
    usages = list({line.get("id", n): line["usage"] for n, line in enumerate(lines)}.values())
    ins = ("input", "cacheRead", "cacheWrite", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return (
        sum(not entry.get("isCompactSummary") for entry in asked),
        len(usages),
        sum(block["type"] in ("toolCall", "tool_use") for line in lines for block in line["content"]),
        *(sum(usage.get(key, 0) for usage in usages for key in keys) for keys in (ins, ("output", "output_tokens"))),
    )


async def imported(client, path):
    return await Ended.of(await client.run((await client.import_transcript(path)).id))


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the recorded transcripts")
async def test_recorded_transcripts_agree_with_an_independent_count(client):
    paths = list(SAMPLES.glob("*.jsonl"))
    assert paths
    for path in paths:
        run = await imported(client, path)
        types = Counter(item.event.type for item in run.logged)
        assert counted(path) == (
            types["user.message"] + types["system.message"],
            types["span.model_request_end"],
            types["agent.tool_use"],
            run.usage.input_tokens,
            run.usage.output_tokens,
        )
        assert run.is_clean and run.usage.cost_usd > 0


async def test_a_session_is_stored_once_and_replaced_only_by_more_of_itself(client, tmp_path):
    pi, path = Pi(), tmp_path / "session.jsonl"
    pi.user("Nothing\0 here")
    pi.reply("One\0.")
    pi.reply("Two.")
    path.write_bytes(bytes(pi)[:-30])
    reports = await asyncio.gather(*(client.import_transcript(path) for _ in range(4)))
    assert sorted(report.outcome for report in reports) == ["imported", "unchanged", "unchanged", "unchanged"]
    assert [bad.line for bad in reports[0].unreadable] == [4]
    before = await imported(client, path)
    assert [item.seq for item in before.logged] == list(range(1, before.last_seq + 1))

    # The import is cut off halfway through removing the earlier one.
    other = await asyncpg.connect(client.stack.database_url)
    await other.execute(f"BEGIN; SELECT FROM build_steps WHERE run_id = '{before.id}' FOR UPDATE")
    growing = asyncio.create_task(client.import_transcript(pi.save(path)))
    blocked = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    while not await other.fetch(blocked):
        await asyncio.sleep(0.01)
    await other.close()
    await asyncio.gather(growing, return_exceptions=True)
    untouched = await Ended.of(before.handle)
    assert (untouched.run, untouched.logged) == (before.run, before.logged)

    grown = await client.import_transcript(path)
    assert (grown.id, grown.outcome, grown.usage.requests) == (before.id, "updated", 2)
    (tmp_path / "copy.jsonl").write_bytes(b"\xef\xbb\xbf" + bytes(pi).replace(b"\n", b"\r\n"))
    assert (await client.import_transcript(tmp_path / "copy.jsonl")).outcome == "unchanged"
    pi.entries.pop()
    with pytest.raises(Conflict, match="holds entries that this copy lacks"):
        await client.import_transcript(pi.save(path))
    await before.handle.delete()
    assert (await client.import_transcript(path)).outcome == "imported"


def test_an_imported_run_is_read_as_any_other_and_sets_nothing_off(served_home, api, model, tmp_path):
    home, (main, path) = served_home, with_subagents(tmp_path)
    hook = api.post("/api/webhooks", json={"url": f"{model.url}/hook"}).raise_for_status().json()
    main.user("A change of mind.", after=main.entries[0]["uuid"])
    main.reply(use("deep", nested=json.loads("[" * 190 + "]" * 190)), "\x1b[31mred")
    path.write_bytes(bytes(main) + b"{oops\n")
    said = home.cli("import", path).stdout
    assert "7 replies, 4 tool calls" in said and f"{path.name}, line 10, is unreadable" in said
    run = home.json("import", path)["id"]
    assert everything(api, f"/api/webhooks/{hook['id']}/deliveries") == []
    api.delete(f"/api/webhooks/{hook['id']}").raise_for_status()

    shown, address = api.get(f"/api/runs/{run}").json(), f"/api/runs/{run}"
    assert (shown["imported"]["format"], shown["temporalUrl"], shown["status"]) == ("claude", None, "Completed")
    assert "imported from" in home.cli("show", run).stdout and "\x1b" not in "".join(home.cli("watch", run).stderr)
    assert len(home.json("events", run)) == len(everything(api, f"{address}/events")) == shown["lastSeq"]
    assert len(home.json("audit", run)) == 4
    assert sum(share["costUsd"] for share in everything(api, f"{address}/usage")) == pytest.approx(
        shown["usage"]["costUsd"]
    )
    [client] = official_client(list(frames(api, f"{address}/stream")))
    assert [m["content"] for m in client["messages"] if m["role"] == "user"] == ["Look into it.", "A change of mind."]

    for command, *more in (["fork", "--after-step", 1], ["diff"], ["restore"], ["record"], ["exec", "ls"], ["cancel"]):
        assert "is an imported transcript" in home.cli(command, run, *more, status=2).stderr
    model.always("*", "Going on.")
    later = finished(api, api.post(f"{address}/follow-up", json={"message": "And now?"}).raise_for_status().json())
    assert (later["result"], later["lineage"]["run"]) == ("Going on.", run)
    assert api.delete(address).status_code == 204 and api.get(address).status_code == 404


async def test_many_files_are_imported_at_once_and_age_from_then(home, client, tmp_path):
    with_subagents(tmp_path)
    (tmp_path / "agent-stranger.jsonl").write_text("{}")
    pi = Pi()
    pi.user("Hello.")
    pi.save(tmp_path / "pi.jsonl")
    shown = home.cli("import", *sorted(tmp_path.glob("*.jsonl")), "--json", status=1)
    reports = json.loads(shown.stdout)
    assert sorted(report["counts"]["subagents"] for report in reports) == [0, 3]
    assert "holds no conversation" in " ".join(shown.stderr.split())

    ids = {report["id"] for report in reports}
    for age, due in ((timedelta(hours=1), set()), (timedelta(0), ids)):
        assert ids & {run.id for run in (await prune(client, age, dry_run=True)).runs} == due


def talk(request):
    return [(message["role"], message["content"]) for message in request.messages[1:]]


async def test_a_team_goes_on_from_the_active_branch_after_the_newest_compaction(client, model, workspace, tmp_path):
    pi = Pi()
    pi.user("summarised")
    pi.reply("summarised too")
    kept = pi.user("kept")
    pi.reply("Calling.", calls=["answered", "lost"])
    pi.result("answered", "a result")
    fork = pi.add("compaction", summary="THE SUMMARY", firstKeptEntryId=kept)
    pi.user("abandoned")
    pi.user("active", after=fork)
    pi.reply(stopReason="error", errorMessage="Overloaded")
    pi.reply("The last word.")
    source = await imported(client, pi.save(tmp_path / "session.jsonl"))

    model.always("worker", lambda request: "Written." if request.results else write("out.txt"))
    worker = team(node(owes=["out.txt"]))
    later = await Ended.of(await source.handle.follow_up("Write it.", template=worker, workspace=workspace))
    *earlier, (role, task) = talk(model.requests[0])
    assert earlier == [
        ("user", "# The conversation so far\n\nTHE SUMMARY\n\nkept"),
        ("assistant", "Calling."),
        ("tool", "a result"),
        ("tool", "The transcript holds no result for this call."),
        ("user", "active"),
        ("assistant", "The last word."),
    ]
    assert role == "user" and "Write it." in task
    assert later.is_clean and later.usage.requests == 2 and (workspace / "out.txt").exists()

    await source.handle.delete()
    assert (await Ended.of(await later.handle.follow_up("Again."))).status == "Completed"
    assert talk(model.requests[2])[:-2] == talk(model.requests[1])
    with pytest.raises(BadInput, match="takes no other"):
        await later.handle.follow_up("Elsewhere.", workspace=tmp_path)


async def test_a_conversation_too_long_for_the_model_is_compacted_first(client, model, tmp_path):
    claude = Claude()
    claude.user("The first request. " * 2000)
    for n in range(300):
        claude.reply(use(f"t{n}", "write_file" if n % 2 else "mcp server.tool"))
        claude.result(f"t{n}", f"result {n} " * 100)
    source = await imported(client, claude.save(tmp_path / "session.jsonl"))
    model.always("summariser", "IN SHORT")
    model.always("worker", "Done.")
    later = await source.handle.follow_up("Go on.", template=team(), overrides={"contextWindow": 8192})
    assert (await later.wait()).result == "Done."
    summarising, working = model.requests
    assert "The first request." in summarising.task and "replies are left out" in summarising.task
    assert (
        working.task.endswith("IN SHORT") and "result 299" in talk(working)[-2][1] and "Go on." in talk(working)[-1][1]
    )
    assert max(len(summarising.raw), len(working.raw)) < 8192 * 4


async def test_any_run_can_pass_its_conversation_on(run, model):
    model.always("worker", lambda request: "Written." if request.turn else write("a.txt"))
    first = await run(team(), "Write a file.")
    await (await first.handle.follow_up("Why?", with_conversation=True)).wait()
    *earlier, (_, task) = talk(model.requests[-1])
    assert earlier == [*talk(model.requests[1]), ("assistant", "Written.")] and "Why?" in task
