"""CrewAI projects and .claude folders become templates, and a team's inputs are filled in."""

import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.composition import front_matter
from longshift.composition.inputs import values_of, with_inputs
from longshift.composition.loading import load
from longshift.ontology.errors import BadInput
from longshift.settings import Settings
from longshift.starter.importing.teams import python_source
from longshift.starter.importing.teams.writing import import_teams
from support.homes import node, team
from support.model_server import by_turn, call, write

CREW = {
    "src/almanac/config/agents.yaml": """
scout:
  role: >
    scout for {crop}
  goal: Find out how {crop} grows.
  backstory: You have walked many fields.
  llm: openai/scripted
scribe:
  role: scribe
  goal: Write plainly.
  backstory: You keep the almanac.
  max_iter: 7
idler:
  role: idler
""",
    "src/almanac/config/tasks.yaml": """
publish:
  description: Write the page on {crop} for {current_year}.
  expected_output: One page.
  context: [survey]
  agent: scribe
survey:
  description: Survey {crop} in {region}.
  expected_output: Three facts.
outline:
  description: Outline the page.
  expected_output: Headings.
  agent: scribe
""",
    "src/almanac/crew.py": """
from crewai import Agent, Crew, Process, Task
from crewai.project import CrewBase, agent, before_kickoff, crew, task

raise SystemExit("This file must never be run.")
search = SerperDevTool()

@CrewBase
class AlmanacCrew:
    @before_kickoff
    def tidy(self, inputs):
        return inputs

    @agent
    def field_scout(self):
        return Agent(config=self.agents_config["scout"], tools=[search] + [SoilProbe()], verbose=True)

    @agent
    def scribe(self):
        return Agent(config=self.agents_config["scribe"])

    @agent
    def idler(self):
        return Agent(config=self.agents_config["idler"])

    @task
    def survey(self):
        return Task(config=self.tasks_config["survey"], agent=self.field_scout(), async_execution=True)

    @task
    def outline(self):
        return Task(config=self.tasks_config["outline"])

    @task
    def publish(self):
        return Task(config=self.tasks_config["publish"], output_file="pages/{crop}.md")

    @crew
    def crew(self):
        return Crew(agents=self.agents, tasks=self.tasks, process=Process.sequential)
""",
}
SCRIPT = """
from crewai import Agent, Crew, LLM, Process, Task

llm = LLM(model="ollama/qwen3", temperature=0, api_key="sk-private")
cook = Agent(role="cook", goal="Cook.", backstory="Quick.", llm=llm, tools=[FileReadTool(file_path="a.txt")])
soup = Task(description=f"Make soup for {guests}.", expected_output="Soup.")
Crew(agents=[cook], tasks=[soup], process=Process.hierarchical, manager_llm="scripted").kickoff()
"""
SPLIT = {
    "main.py": """
from crewai import Crew
from people import People
from farm.jobs import *
import settings

people, ours, theirs = People(settings.STYLE), input(), input()
scout = people.scout()
Crew(agents=[scout], tasks=[survey(scout, ours), survey(agent=scout, field=theirs, depth="deep")])
""",
    "settings.py": "STYLE = 'terse'",
    "people.py": """
from farm.jobs import probe

class People:
    def __init__(self, style):
        self.style = style

    def scout(self):
        return Agent(role="scout", goal=f"Be {self.style}.", tools=[probe])
""",
    "farm/jobs.py": """
from .words import tip as advice

def probe():
    return requests.get()

def survey(agent, field, depth="brief"):
    return Task(description=f"Make a {depth} survey of {field}. {advice()}", agent=agent)
""",
    "farm/words.py": "def tip(): return 'Take care.'",
}
DOUBLING = "".join(f"def f{n}(x): return [f{n + 1}(x), f{n + 1}(x)]\n" for n in range(40))
AGENTS = {
    ".claude/agents/README.md": "# Our agents",
    ".claude/agents/notes.md": "Nothing but notes.",
    ".claude/agents/review/checker.md": "---\nname: checker\ndescription: Use it like this: after a change\n"
    "tools:\n  - Read\n  - Bash(git diff:*, git log:*)\n  - mcp__tracker__find\nmodel: opus\nskills: tone\n---\n"
    "You are the checker.",
    ".claude/agents/fixer.md": "---\nname: fixer\ndescription: Fixes.\ndisallowedTools: Bash(rm:*)\nmaxTurns: 9\n"
    "model: inherit\nmemory: user\n---\nYou are the fixer.",
    ".claude/skills/tone/SKILL.md": "---\nname: tone\ndescription: Our tone: kind\n---\nBe kind.",
    ".claude/settings.json": '{"permissions": {"deny": ["WebSearch", "WebFetch(domain:example.org)"]}}',
}


def saved(folder, files, encode=str.encode):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encode(text))
    return folder


@pytest.fixture
def imported(tmp_path):
    def imported(files, encode=str.encode, **settings):
        project = saved(tmp_path / "farm", files, encode)
        [found] = import_teams(project, tmp_path / "team.json", Settings(home=tmp_path / "home", **settings))
        return found.template["team"], "\n".join(found.not_carried_over)

    return imported


def test_an_imported_crew_passes_the_check_and_runs(home, model, tmp_path, workspace):
    file = tmp_path / "team.json"
    shown = home.cli("import", saved(tmp_path / "farm", CREW), "-o", file)
    for gap in ("hook tidy", "scout: the tool SoilProbe", "survey: async_execution", "idler: has no task"):
        assert gap in shown.stdout
    assert "'crop: ...; region: ...'" in shown.stderr
    assert not home.cli("template", "check", file).stderr
    assert "gives no crop, region" in home.cli("run", file, "Go.", status=2).stderr

    def scribe(request):
        return by_turn(write("pages/rye.md"), "The page.")(request) if "write_file" in request.tools else "Headings."

    model.on("scout", "Rye likes cold.")
    model.on("scribe", scribe, scribe)
    run = home.json("run", file, "rye; region: Skåne", "--workspace", workspace)

    assert run["result"] == "The page." and (workspace / "pages/rye.md").exists()
    assert [step["agentId"] for step in run["steps"]] == ["scout", "scribe", "scribe-2"]
    survey, outline, publish, _ = model.requests
    assert "how rye grows" in survey.system and "Survey rye in Skåne.\n\nExpected output: Three facts." in survey.task
    assert set(survey.tools) == {"web_search", "reply"} and outline.tools == ["reply"]
    assert "Rye likes cold." in publish.task and f"rye for {datetime.now(UTC).year}" in publish.task


async def test_a_manager_hands_out_the_tasks_that_name_no_agent(imported, run, model):
    made, gaps = imported({"main.py": SCRIPT})
    cook = made["nodes"][1]
    assert (cook["model_id"], cook["temperature"], cook["tools"]) == ("qwen3", 0, ["read_file"])
    assert "[slots.ollama]" in gaps and "api_key" in gaps and "file_path" in gaps
    assert "sk-private" not in gaps + json.dumps(made)

    giving = call("delegate", agent_id="cook", task="Leek soup.")
    model.on("Manager", lambda request: "Served." if "has finished" in request.task else giving, "It is made.")
    model.on("cook", "Simmering.")
    ended = await run({"team": made}, "four")
    assert ended.is_clean and ended.result == "Served." and "Make soup for four." in model.requests[0].task


def test_a_crew_is_followed_through_the_projects_files_and_functions(imported):
    made, gaps = imported(SPLIT)
    assert [step["description"] for step in made["plan_steps"]] == [
        "Make a brief survey of {ours}. Take care.",
        "Make a deep survey of {theirs}. Take care.",
    ]
    [scout] = made["nodes"]
    assert (scout["id"], scout["description"], made["inputs"]) == ("scout", "Be terse.", ["ours", "theirs"])
    assert "the tool probe has no counterpart" in gaps


def test_colour_codes_are_no_part_of_an_agent(imported):
    agent = "\x1b[1m---\x1b[0m\nname: \x1b[32mchecker\x1b[0m\n\x1b[1mtools\x1b[0m: Read\n---\nCheck."
    [made] = imported({".claude/agents/a.md": agent})[0]["nodes"]
    assert (made["id"], made["tools"]) == ("checker", ["read_file"])


async def test_agents_keep_their_prompts_and_skills_and_gain_no_tool(imported, run, model, tmp_path):
    made, gaps = imported(AGENTS)
    for gap in ("notes.md", "Bash(git diff:*, git log:*)", "mcp__tracker", "[slots.opus]", "fixer: memory"):
        assert gap in gaps
    assert "README" not in gaps and made["restricted_tools"] == ["web_fetch"]

    model.on("lead", *(call("delegate", agent_id=name, task="Go.") for name in ("checker", "fixer")), "Done.")
    model.on("checker", "Fine.")
    model.on("fixer", call("load_skill", name="tone"), "Fixed.")
    assert (await run({"team": made}, workspace=tmp_path / "farm")).is_clean

    [checker], [fixer, loaded] = model.of("checker"), model.of("fixer")
    assert set(checker.tools) == {"read_file", "reply"} and "Be kind." in checker.system
    assert {"edit_file", "web_fetch"} <= set(fixer.tools) and not {"run_command", "web_search"} & set(fixer.tools)
    assert loaded.results[0].startswith("Be kind.") and "like this: after a change" in model.requests[0].task


@pytest.mark.parametrize(
    ("lines", "tools"),
    [
        ("tools: Read, Grep Glob", ["read_file", "search_files", "list_files"]),
        ('Tools: ["read", Edit] # Bash', ["read_file", "edit_file"]),
        ('"tools": Read', ["read_file"]),
        ("tools:", []),
        ("tools: []", []),
        ("tools: {Bash: false}", []),
        ("tools: Read, Write\npermissionMode: plan", ["read_file"]),
        ("allowed-tools: Read", ["read_file"]),
        ("tools: Read, Bash\ndisallowed_tools: [Bash]", ["read_file"]),
        ("tools: mcp__db, mcp__git\ndisallowedTools: mcp__db__drop", ["mcp__git__*"]),
    ],
)
@pytest.mark.parametrize("description", ["Plain.", "Not YAML: at all\nuser: 'hello"])
def test_the_ways_to_list_tools(imported, lines, tools, description):
    agent = f"---\ndescription: {description}\n{lines}\n---\nWork."
    made, _ = imported({".claude/agents/a.md": agent}, mcp_servers={"db": {"command": "x"}, "git": {"command": "x"}})
    assert made["nodes"][0]["tools"] == tools


@pytest.mark.parametrize("files", [CREW, AGENTS], ids=["crew", "agents"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_template(imported, files, encoding):
    assert imported(files) == imported(files, lambda text: text.replace("\n", "\r\n").encode(encoding))


def test_a_file_that_differs_is_never_overwritten(imported, tmp_path):
    (tmp_path / "team.json").write_text("mine")
    with pytest.raises(BadInput, match="exists, and differs"):
        imported(CREW)
    assert (tmp_path / "team.json").read_text() == "mine"


def test_each_crew_of_a_project_gets_a_file(tmp_path):
    project = saved(tmp_path / "farm", CREW | {"kitchen.py": SCRIPT})
    import_teams(project, tmp_path, Settings(home=tmp_path / "home"))
    assert sorted(file.name for file in tmp_path.glob("*.json")) == ["almanac-crew.json", "kitchen.json"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.txt": ""}, "has no CrewAI crew"),
        (CREW | {"src/almanac/config/tasks.yaml": "a:\n\tb: c"}, r"tasks.yaml:2: is not YAML"),
        (CREW | {"src/almanac/config/tasks.yaml": "other: {}"}, "which the YAML file lacks"),
        ({name: text for name, text in CREW.items() if name.endswith("yaml")}, "survey has no agent"),
        ({"crew.py": "import crewai\nCrew("}, "crew.py:2: is not Python"),
        ({"crew.py": "import crewai\nall = []\nall.append(Task())\nCrew(tasks=all)"}, "all, in its tasks"),
        ({"crew.py": "import crewai\ndef job(x): return job(x)\nCrew(tasks=[job(1)])"}, r"job\(...\), in"),
        ({"crew.py": "import crewai\nfrom a import *\nCrew(tasks=x)", "a.py": "from crew import x"}, "x, in its"),
        ({"crew.py": "import crewai\nfrom a import x\nCrew(tasks=x)", "a.py": "x = ("}, "x, in its"),
        ({"crew.py": f"import crewai\n{DOUBLING}Crew(tasks=f0(1))"}, "steps to read"),
        ({"crew.py": "import crewai\na = b\nb = a\nCrew(tasks=a)"}, "without running it"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(imported, files, cause, monkeypatch):
    monkeypatch.setattr(python_source, "_MOST_STEPS", 2000)
    with pytest.raises(BadInput, match=cause):
        imported(files)


@pytest.mark.parametrize(
    "message",
    ["a: x: 1; y; b: 2", "B = 2\r\nA: x: 1; y", '{"a": "x: 1; y", "b": 2}', "x: 1; y\nb: 2"],
)
def test_the_ways_to_give_inputs(message):
    assert values_of(["a", "b"], message) == {"a": "x: 1; y", "b": "2"}


def test_a_value_reaches_no_command_and_no_path_outside_the_workspace(library):
    written = load(team(node(owes=["{a}.md"], check="echo {a}", system_prompt="{a} {b}"), inputs=["a"]), library)
    [filled] = with_inputs(written.template.team, "{a}").nodes
    assert (filled.system_prompt, with_inputs(written.template.team, "x").nodes[0].check) == ("{a} {b}", "echo {a}")
    with pytest.raises(BadInput, match="inside the workspace"):
        with_inputs(written.template.team, "../x")


@given(st.text(" \n\t:;=-ab[]{}\"'#&*!|>"))
def test_any_front_matter_or_message_is_read_or_refused(text):
    assert front_matter.split(f"---\nx: y: z\n{text}\nlast: one\n---\nBody.")[1].endswith("Body.")
    with suppress(BadInput):
        assert values_of(["a", "b"], text).keys() == {"a", "b"}
