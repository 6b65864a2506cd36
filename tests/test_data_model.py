"""The data model, read in SQL as its users read it."""

import json
import re
import secrets
from pathlib import Path

import asyncpg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.ontology import events as ev
from longshift.ontology.content import as_blocks
from longshift.store.log import Position
from longshift.store.tables import BuildRun
from support.api import api_of, everything, finished, question_of, started
from support.homes import led_team, node, team, until
from support.model_server import Say, by_turn, call, findings, plan, shell, together, write

# The specification's columns. Where it lists none, an entity needs only its rows.
ENTITIES = {
    "prompts": "",
    "roles": "id name description role_type category state is_technical prompt_template specializations"
    " technology_stack prerequisites prompt_id project_id agent_type is_supervisor deployment_config"
    " deployment_status provenance",
    "projects": "id name description local_path workspace_tier github_repo github_config docker_config"
    " team_composition mass_topology gemini_config knowledge_config status created_at updated_at",
    "idempotency_records": "",
    "SystemSettings": "Key Value Description Group",
    "interaction_logs": "id project_id role_id session_id agent_name interaction_type content input_tokens"
    " output_tokens build_run_id build_step_id timestamp",
    "team_config_versions": "",
    "container_command_logs": "id container_id container_name project_id command arguments std_out std_err exit_code"
    " agent_name execution_time_ms working_directory timestamp",
    "container_snapshots": "deleted_at",
    "conversation_messages": "id project_id session_id role message_type content metadata agent_id sequence_number"
    " created_at",
    "conversation_sessions": "id session_id project_id title topology agent_count message_count created_at"
    " last_message_at is_archived",
    "agent_memories": "id project_id agent_id memory_type content source_session_id relevance_score token_count"
    " created_at updated_at expires_at",
    "session_summaries": "id project_id session_id summary key_decisions token_count created_at",
    "agent_lessons": "project_id",
    "project_plans": "id project_id session_id goal status created_at updated_at",
    "plan_steps": "id plan_id step_number description assigned_agent_id status depends_on result started_at"
    " completed_at required_tools required_outputs claimed_by claimed_at priority",
    "port_allocations": "",
    "build_runs": "review_notes current_step total_steps source_agent",
    "build_steps": "status verification_status absence plan_step_number",
    "webhook_targets": "",
    "webhook_deliveries": "",
    "ToolSecurityAuditEntries": "Id Timestamp ProjectId TeamName AgentId AgentName ToolName SecurityLevel ArgsJson"
    " ResultSummary ResultFull ApprovedBy Allowed ExecutionTimeMs",
    "knowledge_seed_jobs": "",
    "session_events": "id project_id seq event_type build_run_id build_step_id at payload",
    "decision_logs": "id primitive question_hash question options_count input_excerpt chosen_value probability"
    " calibrated backend model_id slot latency_ms project_id build_run_id build_step_id agent_name round outcome"
    " action created_at",
    "finishing_gates": "id project_id source_run_guid status phase1_run_guid phase1_started_at brief_written_at"
    " answered_at phase2_run_guid phase2_done_at note",
}
PAGE = (Path(__file__).parents[1] / "docs/data-model.md").read_text()
ODD = "a\x00b \\u0000 \\\x00 😀"
AS_READ = ODD.replace("\x00", "\ufffd")


async def connect(client):
    connection = await asyncpg.connect(client.stack.database_url)
    for kind in ("json", "jsonb"):
        await connection.set_type_codec(kind, encoder=json.dumps, decoder=json.loads, schema="pg_catalog")
    return connection


def picked(rows, names):
    return [tuple(row[name] for name in names.split()) for row in rows]


def work_in_every_way(home, api, model):
    """A planned run with a retry, an approval and a refusal; a run that fails; a finishing pass."""
    prompt = api.post("/api/prompts", json={"name": "Verse", "content": "You are a poet."}).json()
    role = {"name": "Poet", "role": "Bard", "kind": "content", "description": "Rhymes.", "model_slot": "coding"}
    role |= {"system_prompt": "", "tools": ["write_file"], "promptId": prompt["id"]}
    api.put("/api/roles/poet", json=role).raise_for_status()
    api.put("/api/settings", json={"stepRounds": 2}).raise_for_status()
    api.post("/api/webhooks", json={"url": model.url.replace("/v1", "/hook")}).raise_for_status()
    template = led_team(
        node("maker", tools=["write_file", "run_command", "remember"], restricted_tools=["run_command"]),
        node("bard", role_id="poet", temperature=0.1, description=ODD),
        persistent_container=True,
        container_ports=["8000"],
        verification={"enabled": True},
    )
    template |= {"directories": ["notes"], "knowledgeFolders": ["notes"]}
    api.put("/api/teams/crew", json={"template": template}).raise_for_status()

    steps = [("maker", "Make it.", {"required_outputs": ["a.md"], "priority": "High"})]
    model.always(
        "lead",
        lambda r: plan(*steps, ("bard", "Sing.", {"depends_on": [1]})) if "create_plan" in r.tools else "All done.",
    )
    model.on("maker", "I forgot.")
    calls = together(write("a.md", ODD), call("fly"), call("remember", content="It is blue."), shell("echo hi; exit 3"))
    usage = {"prompt_tokens": 1234, "completion_tokens": 56}
    model.on("maker again", Say(ODD, calls.calls, usage=usage), "Made.")
    model.on("poet", "Sung.")
    model.always("decider", '{"answer": "Y"}')
    model.always("finishing", by_turn(write("finishing/brief.md"), "Briefed."))
    model.always("worker", "No.")
    model.always("*", findings(*[True] * 9))

    body = {"template": "crew", "message": "Go.", "project": "shop"}
    run = api.post("/api/orchestrator/run", json=body, headers={"Idempotency-Key": "once"}).raise_for_status().json()
    home.cli("approve", question_of(api, run)["id"])
    run = finished(api, run)
    assert run["status"] == "Completed", run
    failed = finished(api, started(api, team(node(owes=["never.md"])), project="other"))
    home.cli("snapshot", "create", run["id"], "--name", "kept")
    home.cli("finish", "shop")
    until(lambda: all(one["finishedAt"] for one in everything(api, "/api/runs")))
    return run, failed


async def test_real_runs_fill_every_entity(own_home, model):
    home = own_home.using(model, LONGSHIFT_DECISION_MODE="shadow")
    with api_of(home) as api:
        run, failed = work_in_every_way(home, api, model)
        events, chat = (everything(api, f"/api/runs/{run['id']}/{part}") for part in ("events", "conversation"))
    async with home.client() as client:
        sql = await connect(client)

    tables = {name: await sql.fetch(f'SELECT * FROM "{name}"') for name in ENTITIES}
    assert len(tables) == 26 and [name for name, rows in tables.items() if not rows] == []
    for name, rows in tables.items():
        assert set(ENTITIES[name].split()) <= set(rows[0].keys()) and re.search(f'`"?{name}"?`', PAGE), name
        ids = [row[key] for row in rows for key in ("id", "Id") if key in rows[0].keys()]  # noqa: SIM118
        assert len(ids) == len(set(ids)), name
    for query in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL):
        assert await sql.fetch(query), query

    def of(name, key="session_id", which=run):
        return sorted((row for row in tables[name] if row[key] == which["id"]), key=lambda row: next(iter(row)))

    [shop] = (row for row in tables["projects"] if row["name"] == "shop")
    assert picked([shop], "status workspace_tier local_path") == [("active", "Staging", run["workspace"])]
    assert shop["docker_config"]["persistent_container"] and shop["knowledge_config"]["knowledge_folders"] == ["notes"]
    assert [one["id"] for one in shop["mass_topology"]["nodes"]] == list(shop["team_composition"])
    assert shop["updated_at"] > shop["created_at"]
    assert picked(tables["SystemSettings"], "Key Value Group") == [("step_rounds", "2", "General")]
    assert tables["SystemSettings"][0]["Description"].startswith("Attempts")

    roles = {row["name"]: row for row in tables["roles"] if row["project_id"] in (None, shop["id"])}
    assert picked(roles.values(), "name project_id is_supervisor provenance") == [
        ("poet", None, False, None),
        ("lead", shop["id"], True, None),
        ("maker", shop["id"], False, None),
        ("bard", shop["id"], False, "poet"),
    ]
    assert roles["poet"]["prompt_template"] == roles["bard"]["prompt_template"] == "You are a poet."
    assert roles["bard"]["description"] == AS_READ and roles["poet"]["prompt_id"] == tables["prompts"][0]["id"]
    assert picked([roles["bard"]["deployment_config"]], "modelId temperature") == [("scripted", 0.1)]

    stream = of("session_events", "build_run_id")
    assert [row["payload"] for row in stream][: len(events)] == json.loads(json.dumps(events), object_hook=_as_read)
    numbers = [(row["project_id"], row["seq"]) for row in tables["session_events"]]
    assert len(set(numbers)) == len(numbers)

    said = of("conversation_messages")
    assert picked(said[:1], "role message_type content project_id") == [("user", "message", "Go.", shop["id"])]
    [reply] = (row for row in said if row["content"] == AS_READ)
    assert reply["role"] == "maker" and reply["metadata"].items() >= {"inputTokens": 1234, "stepNumber": 1}.items()
    assert {"path": "a.md", "content": AS_READ} in [row["metadata"].get("arguments") for row in said]
    kinds = {(row["message_type"], row["metadata"].get("kind")) for row in said}
    assert kinds >= {("tool_rejected", "held"), ("tool_output", None), ("thought", "plan"), ("thought", "verdict")}
    assert [one["content"] for one in chat] == [row["content"] for row in said if row["message_type"] != "thought"]
    assert picked(of("conversation_messages", which=failed)[-1:], "role content") == [("orchestrator", failed["error"])]
    assert picked(of("conversation_sessions"), "title topology agent_count message_count last_message_at") == [
        ("Go.", "hierarchical", 3, len(said), said[-1]["created_at"])
    ]

    spent = of("interaction_logs")
    assert sum(row["input_tokens"] for row in spent) == run["usage"]["inputTokens"]
    assert {row["interaction_type"] for row in spent} == {"user", "assistant", "tool", "error"}
    assert (roles["maker"]["id"], "maker", AS_READ, 56) in picked(spent, "role_id agent_name content output_tokens")

    [made] = of("project_plans")
    steps = sorted(
        (row for row in tables["plan_steps"] if row["plan_id"] == made["id"]), key=lambda r: r["step_number"]
    )
    assert picked([made], "goal status project_id") == [("The goal.", "completed", shop["id"])]
    assert picked(steps, "claimed_by status depends_on required_outputs priority result") == [
        ("maker", "completed", [], ["a.md"], 0, "Made."),
        ("bard", "completed", [1], None, 1, "Sung."),
    ]
    assert steps[0]["started_at"] < steps[0]["claimed_at"] < steps[0]["completed_at"] < steps[1]["started_at"]

    audit = [row for row in of("ToolSecurityAuditEntries", "BuildRunId") if row["AgentId"] == "maker"]
    assert picked(audit, "ToolName Allowed") == [("write_file", 1), ("fly", 0), ("remember", 1), ("run_command", 1)]
    assert audit[3]["ApprovedBy"] and audit[3]["SecurityLevel"] == "Restricted" and "hi" in audit[3]["ResultFull"]
    assert json.loads(audit[0]["ArgsJson"])["content"] == AS_READ and audit[0]["ResultFull"] is None
    commands = of("container_command_logs", "build_run_id")
    assert picked(commands, "command exit_code agent_name") == [("echo hi; exit 3", 3, "maker")]
    assert picked(of("port_allocations", "build_run_id"), "container_port project_id") == [(8000, shop["id"])]
    assert picked(of("decision_logs", "build_run_id"), "agent_name round primitive chosen_value outcome action") == [
        ("maker", 2, "noul", "yes", "ok", "shadow"),
        ("bard", 1, "noul", "yes", "ok", "shadow"),
    ]
    assert picked(tables["finishing_gates"], "source_run_guid status") == [(run["id"], "AwaitingAnswer")]
    await sql.close()


def _as_read(fields):
    return {key: value.replace("\x00", "\ufffd") if isinstance(value, str) else value for key, value in fields.items()}


@pytest.fixture
async def sql(client):
    await client.store()
    connection = await connect(client)
    yield connection
    await connection.close()


async def test_any_text_can_be_read(sql):
    texts = []
    given(st.lists(st.sampled_from(["\x00", "\\", "u0000", "B", "U", "ud800", "\ud800", "\udfff", "😀", '"'])))(
        lambda pieces: texts.append("".join(pieces))
    )()
    for text in [*texts, "\x00\\\ud800" * 50_000]:
        whole = json.loads(json.dumps(text))  # Two halves that meet are one character.
        read = await sql.fetchval("SELECT readable($1) ->> 'text'", {"text": text})
        assert read == re.sub("[\x00\ud800-\udfff]", "\ufffd", whole)


async def test_a_later_plan_supersedes_and_an_update_does_not(client, sql):
    store, run = await client.store(), secrets.token_hex(8)
    await store.runs.add(BuildRun(id=run, title="", source_agent="test"))
    step = {"step_number": 1, "description": "Do.", "assigned_agent_id": "a"}

    def written(kind, goal, **more):
        return ev.PlanWritten(type=kind, iteration=1, plan={"goal": goal, "steps": [step | more]})

    begun = ev.StepStarted(agent_id="a", kind="plan_step", attempt=1, step_number=1, parent_thread_id=None)
    logged = [written("plan.created", "A"), begun, written("plan.updated", "B", dropped=True)]
    for number, event in enumerate([*logged, written("plan.created", "C")]):
        await store.log.append(Position(run, "1.1", f"p{number}"), event)
    rows = await sql.fetch(
        "SELECT goal, p.status, s.status, claimed_by FROM project_plans p JOIN plan_steps s ON plan_id = p.id"
        " WHERE p.session_id = $1 ORDER BY p.id",
        run,
    )
    await store.runs.delete(run)
    assert list(map(tuple, rows)) == [("B", "superseded", "skipped", "a"), ("C", "active", "pending", None)]


async def test_huge_text_is_read_whole_and_each_steer_has_its_speaker(client, sql):
    store, run, huge = await client.store(), secrets.token_hex(8), ODD * 100_000
    await store.runs.add(BuildRun(id=run, title="", source_agent="test"))
    steers = [ev.SteerQueued(steer_id=f"{by}1", text="", agent_id=None) for by in ("", "@", ev.FROM_A_TEAMMATE)]
    await store.log.append(Position(run, None, "all"), ev.UserMessage(content=as_blocks(huge)), *steers)
    said = await sql.fetch("SELECT * FROM conversation_messages WHERE session_id = $1 ORDER BY id", run)
    logged = await sql.fetchval("SELECT content FROM interaction_logs WHERE session_id = $1", run)
    await store.runs.delete(run)
    assert [row["role"] for row in said] == ["user", "user", "orchestrator", "agent"]
    assert {said[0]["content"], logged} == {AS_READ * 100_000}
