"""Quick Create: from a brief to a team that runs, and the notes on what it could not settle."""

import json
import threading
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longshift.activities.designing import design_team
from longshift.activities.models.endpoint import Endpoints
from longshift.composition.loading import load
from longshift.composition.quick_create.assembly import assemble
from longshift.composition.quick_create.design import Design, Question
from longshift.composition.quick_create.needs import NEEDS
from longshift.ontology.designs import Wish
from longshift.ontology.errors import BadInput, LongshiftError
from longshift.settings import Settings
from support.api import as_holder_of, finished, started
from support.designs import design
from support.homes import node, team
from support.model_server import Fail, Say, Stream, by_turn, in_turn, write

ROLES = ["builder", "tester", "writer", "editor", "reviewer", "web-designer", "researcher", "critic", "synthesiser"]
FILES = ["", "app.py", "tests/", "index.html", "about.html", "notes.md", "report.md", "pages/ >= 2"]
TOPOLOGIES = ["sequential", "hierarchical", "roundtable", "dynamic-parallel"]


def built(library, reply, brief="A job.", needs=()):
    wish = Wish(brief=brief, needs=list(needs))
    return assemble(Question(wish, library).read(json.loads(reply)), wish, library).template.team


def debts(made):
    return [(one.id, one.required_output or one.owes_requested_files) for one in made.nodes]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(ROLES), st.sampled_from(FILES)), min_size=1, max_size=8),
    st.sampled_from(TOPOLOGIES),
    st.sets(st.sampled_from(sorted(NEEDS))),
    st.text(max_size=80),
)
def test_any_design_gives_a_resolved_team_with_nothing_to_doubt(library, steps, topology, needs, name):
    chosen = Design.model_validate_json(design(*steps, topology=topology, name=name))
    made = assemble(chosen, Wish(brief="A job.", needs=sorted(needs)), library).template
    again = load(made.model_dump(mode="json"), library)
    assert (again.template, again.grants, again.warnings, made.team.generation_notes) == (made, [], [], None)


def test_code_settles_what_needs_no_judgement(library):
    muddled = design(("reviewer", "app.py"), ("builder", "app.py"), ("builder", "./lib.py"), topology="hierarchical")
    made = built(library, muddled, needs=["writing", "tests", "research", "questions"])
    assert debts(made) == [
        ("lead", False),
        ("researcher", ["notes/"]),
        ("builder", ["app.py", "lib.py"]),
        ("tester", ["tests/"]),
        ("writer", ["README.md"]),
        ("reviewer", ["reviewer-report.md"]),
    ]
    assert "ask_operator" in made.nodes[0].tools and made.nodes[4].cites_team_sources

    alone = built(library, design(("builder", ""), topology="roundtable"))
    assert (alone.topology, debts(alone)) == ("single", [("builder", True)])
    cited = built(library, design(("writer", "tides.pdf")), "A cited report on tides")
    assert debts(cited) == [("researcher", ["notes/"]), ("writer", ["tides.md"])]
    repair = built(library, design(("builder", "login.go"), ("writer", "docs/*.md")), "Fix the login, and its docs")
    assert debts(repair) == [("builder", True), ("writer", ["docs/"])]
    talk = built(library, design(("critic", ""), ("writer", ""), ("synthesiser", "decision.md"), topology="roundtable"))
    assert [(one.is_supervisor, one.required_output) for one in talk.nodes][1:] == [
        (False, None),
        (True, ["decision.md"]),
    ]


def test_a_saved_role_covers_a_need_even_in_a_large_library(library):
    painter = library.roles["writer"].model_copy(update={"tools": ["mcp__art__make_image"], "profiles": []})
    crowd = {f"extra-{n}": library.roles["writer"] for n in range(60)}
    roles = crowd | {"sommelier": library.roles["writer"], "painter": painter, "chief": library.roles["lead"]}
    large = replace(library, mcp_servers=["art"]).with_roles(roles)
    offered = Question(Wish(brief="Advice from a sommelier"), large).schema["properties"]["steps"]["items"]
    assert {"sommelier", "builder"} < {*offered["properties"]["role"]["enum"]} and "extra-0" not in str(offered)

    made = built(large, design(("web-designer", "index.html"), ("web-designer", "menu.html")), needs=["images"])
    assert dict(debts(made)) == {
        "web-designer": ["index.html links", "index.html shows images/", "menu.html"],
        "painter": ["images/"],
    }
    assert made.generation_notes is None
    led = json.loads(design(("builder", "a.py"), ("sommelier", "a.md"), topology="hierarchical")) | {"lead": "chief"}
    assert built(large, json.dumps(led), "A sommelier's app").nodes[0].role_id == "chief"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (design(("bilder", "app.py")), "Did you mean 'builder'?"),
        (design(("lead", "app.py")), "No role 'lead'"),
        (design(("builder", "/var/www/app.py")), "inside the workspace"),
        (design(("builder", "app.py, lib.py")), "not the name of one file"),
        (design(("builder", "main.py")), "asks for app.py"),
        (design(("builder", "app.py"), ("writer", "logo.png")), "writer cannot make logo.png"),
        (design(), "steps: List should have at least 1"),
    ],
    ids=range(7),
)
def test_a_bad_design_is_turned_down_with_its_reason(library, reply, reason):
    with pytest.raises(BadInput) as refusal:
        built(library, reply, "Write app.py, which reads data.csv")
    assert reason in str(refusal.value) and "data.csv" not in str(refusal.value)


@pytest.mark.parametrize(
    ("flawed", "mended", "note"),
    [
        ([node(owes=["song.mp3"])], [node(owes=["song.abc"])], "worker owes song.mp3, which no tool here makes."),
        (
            [node(owes=["index.html links pages/ >= 2"])],
            [node("first", owes=["pages/a.html"]), node(owes=["index.html links pages/ >= 2"])],
            "worker owes index.html links pages/ >= 2, but no role fills pages/.",
        ),
        (
            [node(owes=["sales.xlsx"], tools=["read_file", "write_file"])],
            [node(owes=["sales.xlsx"])],
            "worker owes sales.xlsx, but lacks the tool for it. Give it run_command.",
        ),
        (
            [node(owes_requested_files=True, tools=["read_file"])],
            [node(owes_requested_files=True)],
            "worker owes ./, but lacks the tool for it. Give it write_file.",
        ),
        (
            [node(role_id="builder")],
            [node(role_id="critic")],
            "No role covers the need 'review'. Add the role reviewer.",
        ),
    ],
    ids=range(5),
)
def test_each_kind_of_note_comes_and_goes_with_its_cause(library, flawed, mended, note):
    def notes(nodes, brief="A job."):
        written = team(*nodes, project_brief=brief, project_needs=["review"], generation_notes=["Stale."])
        return load(written, library).template.team.generation_notes

    [found] = notes(flawed)
    assert found.startswith(note) and notes(mended) is None and notes(flawed, brief=None) is None


@pytest.mark.parametrize(
    ("reply", "requests", "cause"),
    [
        (Say("I would hire a builder."), 3, "no usable design in 3 tries. The last one: It was not a JSON object"),
        (Fail(401, "bad key"), 1, "wants an API key"),
        (Fail(503, "busy", {"Retry-After": "0"}), 3, "answered 503: busy"),
        (Fail(429, "slow down", {"Retry-After": "900"}), 1, "answered 429"),
        (Stream([threading.Event()]), 1, "no design in 1 s"),
    ],
    ids=range(5),
)
async def test_a_model_that_gives_no_design_fails_clearly_and_soon(library, model, tmp_path, reply, requests, cause):
    model.always("designer", reply)
    wait = 1 if isinstance(reply, Stream) else 60
    own = Settings(home=tmp_path, slots={"default": {"base_url": model.url, "model": "m"}}, quick_create_seconds=wait)
    with pytest.raises(LongshiftError, match=cause):
        await design_team(Wish(brief="A job."), library, own, Endpoints(own), print)
    assert len(model.requests) <= requests if wait == 1 else len(model.requests) == requests


def test_a_team_from_the_command_line_runs_with_its_brief(home, model, tmp_path, workspace):
    brief, file = "Write app.py, which counts in cubits.", tmp_path / "team.json"
    model.always("designer", in_turn(design(("builder", "main.py")), f"```json\n{design(('builder', 'app.py'))}\n```"))
    model.on("careful", write("app.py", "print(1)\n"), "Done.")
    model.on("reviewer", write("reviewer-report.md"), "Fine.")

    made = home.json("template", "create", "-", "--need", "review", "-o", file, "--save", "cubits", input=brief)

    first, second = model.of("designer")
    assert first.body["response_format"]["json_schema"]["schema"]["required"] == ["name", "steps", "topology"]
    assert made["rejections"] == ["The request asks for app.py. Give it to a role."] and made["version"] == 1
    assert made["rejections"][0] in second.task and json.loads(file.read_text()) == made["template"]
    assert not made["notes"]
    assert "exists" in home.cli("template", "create", "Again.", "-o", file, status=2).stderr

    assert home.json("run", "cubits", "Go.", "--workspace", workspace)["status"] == "Completed"
    assert (workspace / "project-config.md").read_text() == f"{brief}\n"
    assert all(brief in request.task for request in model.requests) and len(model.of("designer")) == 2


async def test_the_brief_does_not_pass_for_the_work(run, model):
    model.always("worker", "Nothing.")
    ended = await run(team(node(owes_requested_files=True), project_brief="A job.", step_rounds=1))
    assert ended.status == "Failed"


def test_a_worker_designs_for_the_api_with_saved_roles(api, model):
    bard = {"name": "Bard", "description": "Writes sagas.", "systemPrompt": "You are a bard.", "tools": ["write_file"]}
    api.put("/api/roles/bard", json=bard).raise_for_status()
    model.always("designer", lambda request: design(("bard", "saga.md")) if "saga" in request.task else "No.")
    model.always("bard", by_turn(write("saga.md"), write("project-config.md", "Mine."), "Sung."))

    def create(caller=api, **wish):
        return caller.post("/api/quick-create", json={"brief": "A saga."} | wish)

    made = create(save="sagas", model="other").json()
    assert "- bard: Writes sagas." in model.requests[0].system and model.requests[0].body["model"] == "other"
    assert made["template"] == api.get("/api/teams/sagas").json()["template"]
    for _ in range(2):
        finished(api, started(api, "sagas", project="sagas"))
    assert "notes say:\nA saga." in model.of("bard")[0].task and "notes say:\nMine." in model.of("bard")[-1].task

    wrong = [{"save": "sagas"}, {"save": "solo"}, {"needs": ["magic"]}, {"brief": " "}]
    assert [create(**wish).status_code for wish in wrong] == [409, 409, 400, 422]
    token = api.post("/api/tokens", json={"name": "sagas", "projects": ["sagas"]}).json()["token"]
    with as_holder_of(token, api.base_url) as scoped:
        assert create(scoped).status_code == scoped.post("/api/teams/sagas/sync", json={}).status_code == 403
    assert len(model.of("designer")) == 1
    refused = create(brief="Anything.")
    assert refused.status_code == 424 and "no usable design" in refused.json()["detail"]
    for path in ("teams/sagas", "roles/bard", "tokens/sagas"):
        api.delete(f"/api/{path}").raise_for_status()


def test_the_illustrator_comes_only_when_asked_for_and_before_the_page(library):
    assert "illustrator" not in Question(Wish(brief="A site with pictures"), library).rules
    made = built(library, design(("writer", "menu.md"), ("web-designer", "index.html")), needs=["images"])
    assert [node.id for node in made.nodes] == ["writer", "illustrator", "web-designer"]
    assert dict(debts(made))["illustrator"] == ["images/"] and made.generation_notes is None
