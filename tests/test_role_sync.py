"""Role sync follows the library, and loses no edit."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longshift.composition.designer import settle_edit
from longshift.composition.library import ModelChoice
from longshift.composition.loading import parse
from longshift.composition.resolver import resolve, usable_tools
from longshift.composition.role_sync import sync_roles
from longshift.composition.schema import TeamConfig
from longshift.ontology.errors import BadInput
from longshift.starter.designing import sync_file
from support.api import everything
from support.homes import team

TOOLS = st.sets(st.sampled_from(["read_file", "run_command", "web_search", "ask_operator"]), min_size=1)


def with_poet(library, **fields):
    return library.with_roles({"poet": library.roles["critic"].model_copy(update={"profiles": [], **fields})})


def saved_team(library, **edits):
    first = settle_edit(TeamConfig(), parse(team({"id": "one", "role_id": "poet"}))[0].team, library).team
    edited = first.model_copy(update={"nodes": [first.nodes[0].model_copy(update=edits)]})
    return settle_edit(first, edited, library).team


def outline(changes):
    return {change.field: "kept" if change.kept else change.after for change in changes}


def test_copies_follow_the_role_and_edits_stay_until_taken(library):
    saved = saved_team(with_poet(library), name="Mine", system_prompt="My words.")
    later = with_poet(library, description="New.", system_prompt="New words.", requires_evidence=True)
    later = replace(later, model_policy={"reviewing": ModelChoice(model_id="big", instance="gpu")})

    assert outline(sync_roles(saved, later)) == {
        "description": "New.",
        "system_prompt": "kept",
        "requires_evidence": True,
        "model": "big on slot gpu",
    }
    [one] = saved.nodes
    assert (one.name, one.system_prompt, one.description, one.model_id) == ("Mine", "My words.", "New.", "big")
    assert outline(sync_roles(saved, later)) == {"system_prompt": "kept"}
    with pytest.raises(BadInput, match=r"Did you mean 'one\.system_prompt'"):
        sync_roles(saved, later, ["one.prompt"])
    assert outline(sync_roles(saved, later, ["one.system_prompt"])) == {"system_prompt": "New words."}
    assert sync_roles(saved, later) == []


def test_servers_that_were_opened_up_count_as_an_edit(library):
    def narrowed(*servers):
        return with_poet(library, tools=["read_file", "run_command"], mcp_servers=list(servers))

    saved = saved_team(narrowed("workspace"), mcp_servers=["workspace", "shell"])
    assert outline(sync_roles(saved, narrowed("shell"))) == {"mcp_servers": "kept"}


@settings(max_examples=60)
@given(TOOLS, TOOLS, st.lists(TOOLS, min_size=1, max_size=3))
def test_tools_follow_the_role_except_those_that_were_added_or_removed(library, first, chosen, later):
    saved = saved_team(with_poet(library, tools=sorted(first)), tools=sorted(chosen))
    for tools in later:
        now = with_poet(library, tools=sorted(tools))
        sync_roles(saved, now)
        held = {*usable_tools(resolve(saved, now).team.nodes[0], now)} - {"reply"}
        assert held == (tools | (chosen - first)) - (first - chosen)
        assert sync_roles(saved, now) == []


def test_a_file_keeps_what_it_wrote_and_what_it_left_out(library, tmp_path):
    file, copy = tmp_path / "team.json", tmp_path / "copy.json"
    written = team({"id": "one", "role_id": "writer", "name": "Mine", "tools": ["read_file"], "x": 1})
    file.write_text(text := f"// Ours.\n{json.dumps(written)}")

    assert outline(sync_file(file, library, to=file).changes) == {"name": "kept", "tools": "kept"}
    with pytest.raises(BadInput, match="has comments"):
        sync_file(file, library, to=file, take=["one.name"])
    assert sync_file(file, library, to=copy, take=["one.name"]).written and file.read_text() == text

    [one] = json.loads(copy.read_text())["team"]["nodes"]
    assert one.pop("from_role") and one == written["team"]["nodes"][0] | {"name": "Writer"}
    assert outline(sync_file(copy, library, to=None).changes) == {"tools": "kept"}


def test_a_saved_team_is_synced_as_a_new_version(api, served_home):
    def set_role(**fields):
        api.put("/api/roles/scribe", json={"name": "Scribe", "tools": ["read_file"]} | fields).raise_for_status()

    set_role(systemPrompt="Old words.")
    api.put("/api/teams/scribes", json={"template": team({"id": "one", "role_id": "scribe"}, {"id": "two"})})
    set_role(systemPrompt="New words.")

    shown = served_home.cli("template", "sync", "scribes", "--dry-run").stdout
    assert shown == "scribes would change:\n  one.system_prompt\n    - Old words.\n    + New words.\n"
    assert api.post("/api/teams/scribes/sync", json={"baseVersion": 2}).status_code == 409
    assert {one["id"]: one["version"] for one in served_home.json("template", "sync")}["scribes"] == 2
    assert api.post("/api/teams/scribes/sync", json={}).json()["written"] is False

    set_role(tools=["create_plan"])
    assert "only a supervisor" in api.post("/api/teams/scribes/sync", json={}).json()["detail"]
    newest, _ = everything(api, "/api/teams/scribes/versions")
    assert newest["note"] == "Role sync: one.system_prompt"
    assert newest["template"]["team"]["nodes"][0]["system_prompt"] == "New words."
    for path in ("teams/scribes", "roles/scribe"):
        api.delete(f"/api/{path}").raise_for_status()
