"""A CrewAI crew as a team with a declared plan."""

import json
from typing import Any

from ....composition.inputs import PLACEHOLDER
from ....composition.jsonc import MAX_BYTES
from ....ontology.content import one_line
from ....ontology.errors import BadInput
from ....ontology.obligations import Obligation
from ....ontology.plans import MAX_PLAN_STEPS
from ....settings import Settings
from .crew_files import Crew, Part
from .draft import Draft, slug
from .python_source import Call, Computed

_STAND_INS = {
    "web_search": "SerperDev BraveSearch BraveWebSearch BraveNewsSearch EXASearch TavilySearch LinkupSearch "
    "SerplyWebSearch SerplyNewsSearch SerpApiGoogleSearch FirecrawlSearch BrightDataSearch ParallelSearch "
    "DuckDuckGoSearchRun DuckDuckGoSearchResults TavilySearchResults",
    "web_fetch": "ScrapeWebsite ScrapeElementFromWebsite SerperScrapeWebsite FirecrawlScrapeWebsite WebsiteSearch "
    "JinaScrapeWebsite ScrapflyScrapeWebsite SeleniumScraping SerplyWebpageToMarkdown TavilyExtractor URLRead",
    "read_file": "FileRead TXTSearch CSVSearch JSONSearch MDXSearch XMLSearch DirectorySearch",
    "search_files": "TXTSearch CSVSearch JSONSearch MDXSearch XMLSearch DirectorySearch",
    "list_files": "DirectoryRead DirectorySearch",
    "write_file": "FileWriter",
    "run_command": "CodeInterpreter E2BExec E2BPython DaytonaExec DaytonaPython",
}
_CREWAI_TURNS = 25
_NO_EFFECT_ON_THE_WORK = {"verbose", "name", "cache", "tracing", "share_crew", "respect_context_window"}
_INSTEAD = {
    "async_execution": "The task runs in its turn.",
    "guardrail": "A step's `check` can take its place.",
    "guardrails": "A step's `check` can take its place.",
    "knowledge_sources": "List the folders in `knowledgeFolders`, and give the agent the profile `knowledge`.",
    "memory": "Runs with the same --project share a memory.",
}
_MANAGER = {
    "role": "Manager",
    "goal": "Have each task done by the agent that suits it best, and check what comes back.",
}


def draft_of(crew: Crew, settings: Settings) -> Draft:
    return _Conversion(crew, Draft(crew.name, crew.source, settings)).convert()


def _named(value: Any) -> str:
    match value:
        case Call() | Part():
            return value.name
        case Computed():
            return value.code
    return one_line(value, 60) if isinstance(value, str) else f"a {type(value).__name__}"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * bool(value)


class _Conversion:
    """Each field is taken out of its part as it is used, so whatever remains was not carried over."""

    def __init__(self, crew: Crew, draft: Draft) -> None:
        self._crew, self._draft = Part("the crew", dict(crew.fields)), draft
        self._agents: dict[Part, dict[str, Any]] = {}
        self._nodes: dict[tuple[Part, frozenset[str]], dict[str, Any]] = {}
        self._ids: set[str] = set()
        self._room = MAX_BYTES
        for gap in crew.gaps:
            draft.lacks(gap)

    def convert(self) -> Draft:
        draft, tasks, agents = self._draft, self._parts(self._crew, "tasks"), self._parts(self._crew, "agents")
        if not 0 < len(tasks) <= MAX_PLAN_STEPS:
            found = f"1 to {MAX_PLAN_STEPS} tasks that can be read without running it, and has {len(tasks)}"
            raise BadInput("\n  ".join([f"{draft.source}: {draft.name} needs {found}.", *draft.gaps]))
        manager = self._manager()
        steps = [self._step(task, tasks[:index], manager) for index, task in enumerate(tasks)]
        if manager:
            self._node(manager)
        can_be_reached = any("delegate" in node["tools"] for node in self._nodes.values())
        for agent in (agent for agent in agents if agent not in self._agents):
            self._node(agent) if can_be_reached else draft.lacks("has no task, and is left out.", agent.name)
        nodes = list(self._nodes.values())
        if manager:
            self._node(manager)["is_supervisor"] = True
        self._report_rest(self._crew)
        inputs = list(dict.fromkeys(PLACEHOLDER.findall(json.dumps([steps, nodes]))))
        draft.team = {"topology": "hierarchical", **({"inputs": inputs} if inputs else {})}
        draft.team |= {"nodes": nodes, "plan_steps": steps}
        return draft

    def _manager(self) -> Part | None:
        process = _named(self._crew.fields.pop("process", "sequential"))
        if process.rpartition(".")[2] == "hierarchical":
            own, llm = self._parts(self._crew, "manager_agent"), self._crew.fields.pop("manager_llm", None)
            manager = own[0] if own else Part("manager", _MANAGER | {"llm": llm})
            manager.fields["allow_delegation"] = True
            return manager
        if process.rpartition(".")[2] != "sequential":
            self._draft.lacks(f"The process is computed ({process}), and is taken to be sequential.")
        return None

    def _step(self, task: Part, earlier: list[Part], manager: Part | None) -> dict[str, Any]:
        task, draft = Part(task.name, dict(task.fields)), self._draft  # A crew may list a task twice.
        if not (agent := next(iter(self._parts(task, "agent")), manager)):
            raise BadInput(" ".join([f"{draft.source}: the task {task.name} has no agent.", *draft.gaps]))
        if not (words := [self._text(task, "description")])[0]:
            why = f" Its config is {_named(task.fields['config'])}." if "config" in task.fields else ""
            raise BadInput(" ".join([f"{draft.source}: the task {task.name} has no description.{why}", *draft.gaps]))
        if expected := self._text(task, "expected_output"):
            words.append(f"Expected output: {expected}")
        if task.fields.pop("markdown", False) is True:
            words.append("Write it in Markdown.")
        for key in ("output_json", "output_pydantic"):
            if shape := task.fields.pop(key, None):
                words.append("Give it as one JSON object.")
                draft.lacks(f"JSON is asked for, but without the fields of {_named(shape)} or a check.", task.name)
        tools = self._tools(task) if task.fields.get("tools") else None  # A task's tools replace its agent's.
        more = []
        if task.fields.pop("human_input", False):
            words.append("Before you finish, show your answer with ask_operator, and act on the feedback.")
            more.append("ask_operator")
            draft.lacks("human_input: the agent is told to ask you, but nothing makes it.", task.name)
        if output := self._output_file(task):
            words.append(f"Save it as {output}, and give it in full in your final reply too.")
            more.append("write_file")
        step = {"agent_id": self._node(agent, tools, more)["id"], "description": "\n\n".join(words)}
        step["required_outputs"] = [output] * bool(output)
        if context := self._context(task, earlier):
            step["depends_on"] = context
        self._report_rest(task)
        return step

    def _context(self, task: Part, earlier: list[Part]) -> list[int]:
        """Without a `context`, CrewAI gives a task the results of all before it."""
        numbers = {part: number for number, part in enumerate(earlier, 1)}
        if "context" not in task.fields:
            return list(numbers.values())
        wanted = self._parts(task, "context")
        for part in (part for part in wanted if part not in numbers):
            self._draft.lacks(f"its context {part.name} is not an earlier task.", task.name)
        if earlier and earlier[-1] not in wanted:
            self._draft.lacks("is also told the result of the task before it, beyond its context.", task.name)
        return sorted({numbers[part] for part in wanted if part in numbers})

    def _output_file(self, task: Part) -> str | None:
        task.fields.pop("create_directory", None)
        match task.fields.get("output_file"):
            case Call(name="join", arguments=[_, *_, str(last)]):
                task.fields["output_file"] = last
                self._draft.lacks("the folder of its output_file is computed, so the workspace is used.", task.name)
        try:
            return (name := self._text(task, "output_file")) and str(Obligation.parse(name))
        except ValueError as error:
            self._draft.lacks(f"output_file {error}", task.name)
            return None

    def _node(self, agent: Part, tools: list[str] | None = None, more: list[str] | None = None) -> dict[str, Any]:
        """An agent becomes one node for each set of tools that its tasks give it."""
        if agent not in self._agents:
            self._agents[agent] = self._agent(Part(agent.name, dict(agent.fields)))
        base = self._agents[agent]
        kept = [tool for tool in base["tools"] if tools is None or tool == "delegate"]
        held = list(dict.fromkeys([*kept, *(tools or ()), *(more or ())]))
        if (key := (agent, frozenset(held))) not in self._nodes:
            name, number = slug(agent.name), 1
            while name in self._ids:
                name = f"{slug(agent.name)}-{(number := number + 1)}"
            self._ids.add(name)
            self._nodes[key] = {"id": name} | base | {"tools": held}
        return self._nodes[key]

    def _agent(self, agent: Part) -> dict[str, Any]:
        role, goal, backstory = (self._text(agent, key) for key in ("role", "goal", "backstory"))
        prompt = [f"You are the {role or agent.name}.", backstory, goal and f"Your goal: {goal}"]
        tools = self._tools(agent)
        for switch, tool in (("allow_delegation", "delegate"), ("allow_code_execution", "run_command")):
            if isinstance(agent.fields.get(switch), bool) and agent.fields.pop(switch):
                tools.append(tool)
        node = {"role": role, "description": goal, "system_prompt": "\n\n".join(filter(None, prompt)), "tools": tools}
        node |= {"max_turns": _CREWAI_TURNS} | self._numbers(agent, max_iter="max_turns", max_tokens="max_tokens")
        node |= self._model(agent)
        self._report_rest(agent)
        return node

    def _model(self, agent: Part) -> dict[str, Any]:
        if not (llm := agent.fields.pop("llm", None)):
            return {}
        model, provider, numbers = llm, "openai", {}
        if isinstance(llm, Call):
            options = Part(f"{agent.name}'s llm", dict(llm.keywords))
            first = llm.arguments[0] if llm.arguments and llm.name in ("LLM", "Ollama") else None
            model = options.fields.pop("model", None) or options.fields.pop("model_name", first) or llm
            provider = "openai" if llm.name == "LLM" else llm.name.replace("Chat", "").lower()
            numbers = self._numbers(options, temperature="temperature", max_tokens="max_tokens")
            self._report_rest(options)  # By name only: these hold keys.
        if not isinstance(model, str):
            self._draft.lacks("its model is computed, so it gets the run's.", agent.name)
            return numbers
        if provider == "openai" and "/" in model:
            provider, _, model = model.partition("/")
        return self._draft.model_on(provider.strip(), model.strip(), agent.name) | numbers

    def _tools(self, part: Part) -> list[str]:
        found: list[str] = []
        for tool in _listed(part.fields.pop("tools", None)):
            name = _named(tool)
            plain = name.removesuffix("Tool").lower()
            ours = [ours for ours, theirs in _STAND_INS.items() if plain in theirs.lower().split()]
            if not ours:
                self._draft.lacks(f"the tool {name} has no counterpart. Offer it as an MCP or own tool.", part.name)
            elif isinstance(tool, Call) and (tool.keywords or tool.arguments):
                dropped = ", ".join(tool.keywords) or "arguments"
                self._draft.lacks(f"{name} became {', '.join(ours)}, without its {dropped}.", part.name)
            found += ours
        return list(dict.fromkeys(found))

    def _parts(self, part: Part, key: str) -> list[Part]:
        values = _listed(part.fields.pop(key, None))
        for value in (value for value in values if not isinstance(value, Part)):
            self._draft.lacks(f"{_named(value)}, in its {key}, is no Agent or Task that can be read.", part.name)
        return [value for value in values if isinstance(value, Part)]

    def _text(self, part: Part, key: str) -> str:
        value = part.fields.pop(key, None) or ""
        if not isinstance(value, str | int | float):
            self._draft.lacks(f"its {key} is not plain text, but comes from {_named(value)}.", part.name)
            return ""
        self._room -= len(text := str(value).strip())
        if self._room < 0:
            raise BadInput(f"{self._draft.source}: its texts are over a template's limit of {MAX_BYTES:,} bytes.")
        return text

    def _numbers(self, part: Part, **ours: str) -> dict[str, Any]:
        given = [key for key in ours if type(part.fields.get(key)) in (int, float)]
        return {ours[key]: part.fields.pop(key) for key in given}

    def _report_rest(self, part: Part) -> None:
        for key, value in part.fields.items():
            if value and key not in _NO_EFFECT_ON_THE_WORK:
                self._draft.lacks(f"{key} is left out. {_INSTEAD.get(key, '')}".strip(), part.name)
