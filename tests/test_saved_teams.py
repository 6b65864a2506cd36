"""Teams, roles, prompts and settings that operators save, and the runs that use them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.composition.designer import settle_edit
from longshift.composition.library import ModelChoice
from longshift.composition.loading import load, read_shipped, shipped_ids
from longshift.composition.resolver import resolve, usable_tools
from support.api import everything, finished, started
from support.homes import node, team
from support.model_server import write

CHOSEN = ["read_file", "write_file", "edit_file", "run_command", "web_search", "ask_operator"]


@given(st.sampled_from(shipped_ids()), st.lists(st.sets(st.sampled_from(CHOSEN)), min_size=1, max_size=3))
def test_no_later_resolution_undoes_an_edit(library, name, edits):
    policy = dict.fromkeys(library.model_policy, ModelChoice(model_id="the-role's"))
    library = type(library)(**vars(library) | {"model_policy": policy})
    saved = load(read_shipped(name), library).template.team
    for tools in edits:
        edited = saved.model_copy(deep=True)
        edited.nodes[-1].tools, edited.nodes[-1].model_id = sorted(tools), None
        saved = settle_edit(saved, edited, library).team

        as_run = resolve(saved, library).team.nodes[-1]
        assert {*usable_tools(as_run, library)} - {"reply", "spawn_subagents", "delegate"} == tools
        assert as_run.model_id is None


def test_a_team_is_edited_saved_in_versions_and_run_from_anywhere(api, served_home, model):
    model.always("*", lambda request: "Done." if request.turn else write("out.txt"))
    template = api.get("/api/templates/solo").json()["template"]
    template["team"]["nodes"][0] |= {"tools": ["write_file"], "required_output": ["out.txt"]}

    first = api.put("/api/teams/lean", json={"template": template, "basedOn": "solo"}).json()
    first["template"]["description"] = "Second."
    edit = {"template": first["template"], "baseVersion": 1, "note": "Words."}
    assert [api.put("/api/teams/lean", json=edit).status_code for _ in range(2)] == [200, 409]
    assert api.put("/api/teams/lean", json={"template": template}).status_code == 409
    assert api.put("/api/teams/solo", json={"template": template}).status_code == 409

    versions = everything(api, "/api/teams/lean/versions", limit=1)
    assert [(one["version"], one["note"], one["author"]) for one in versions] == [
        (2, "Words.", "owner"),
        (1, None, "owner"),
    ]
    cards = {card["id"]: card for card in everything(api, "/api/templates", limit=3)}
    assert (cards["lean"]["description"], cards["lean"]["saved"], cards["solo"]["saved"]) == ("Second.", True, False)
    assert (
        finished(api, started(api, "lean"))["template"] == served_home.json("run", "lean", "Go.")["template"] == "lean"
    )
    assert {tuple(request.tools) for request in model.requests} == {("write_file", "reply")}
    assert "'lean'?" in served_home.cli("template", "check", "leen", status=2).stderr
    assert api.delete("/api/teams/lean").status_code == 204 and api.get("/api/teams/lean").status_code == 404


def test_a_check_names_each_problem_by_its_path(api):
    checked = api.post("/api/teams/check", json={"template": team(node(tools=["teleport"]), node())}).json()
    assert [problem.split(":")[0] for problem in checked["problems"]] == ["team.nodes[0].tools[0]", "team.nodes[1].id"]
    assert checked["template"] is None


def test_a_saved_role_with_a_saved_prompt_serves_a_template(api, served_home, model, template_file):
    model.on("poet", "A poem.")
    prompt = api.post("/api/prompts", json={"name": "Verse", "content": "You are a bore."}).json()
    role = {"name": "Poet", "promptId": prompt["id"], "tools": ["read_file"]}
    assert "no tool 'fly'" in api.put("/api/roles/poet", json=role | {"tools": ["fly"]}).json()["detail"]
    assert api.put("/api/roles/builder", json=role).status_code == 409
    assert api.put("/api/roles/poet", json=role).json()["saved"]
    api.put(f"/api/prompts/{prompt['id']}", json={"name": "Verse", "content": "You are a poet."})
    poets = team({"id": "one", "role_id": "poet"})

    assert served_home.json("run", template_file(poets), "Go.")["result"] == "A poem."

    api.put("/api/teams/poets", json={"template": poets})
    in_order = [f"/api/prompts/{prompt['id']}", "/api/roles/poet", "/api/teams/poets"]
    assert [api.delete(path).status_code for path in in_order + in_order[1::-1]] == [409, 409, 204, 204, 204]


@pytest.fixture
def defaults(api):
    yield lambda **values: api.put("/api/settings", json=values).raise_for_status()
    api.put("/api/settings", json={})


def test_saved_settings_apply_to_teams_that_do_not_say_otherwise(api, model, defaults):
    model.on("worker", "Nothing.")
    defaults(model="other", stepRounds=1)
    idle = node(owes=["a.txt"], tools=["write_file"])

    runs = [finished(api, started(api, team(idle, **more))) for more in ({}, {"step_rounds": 2})]

    assert [len(run["steps"]) for run in runs] == [1, 2]
    assert (
        {request.body["model"] for request in model.requests}
        == {"other"}
        == {api.get("/api/me").json()["defaultModel"]}
    )
