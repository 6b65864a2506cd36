"""Finding the crews of a CrewAI project, each with the settings that its Python and its YAML give."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ....ontology.content import one_line
from ....ontology.errors import BadInput
from .draft import files_under, read_text
from .python_names import Scope
from .python_source import Call, Computed, Function, Module, last_name

_CONFIGS = ("agents", "tasks")


@dataclass(eq=False)
class Part:
    """An agent or a task."""

    name: str
    fields: dict[str, Any]


@dataclass
class Crew:
    """Wherever a field names an agent or a task, it holds that `Part`."""

    name: str
    source: Path
    fields: dict[str, Any]
    gaps: list[str] = field(default_factory=list)


class _Entry(dict[str, Any]):
    """One agent or task of a YAML file, which knows its key."""

    key: str


def crews_in(path: Path) -> list[Crew]:
    crews: list[Crew] = []
    for file in [path] if path.is_file() else files_under(path, ".py"):
        if file == path or (not file.name.startswith("test_") and _mentions_a_crew(file)):
            try:
                crews += _crews_of(file)
            except RecursionError:
                raise BadInput(f"{file}: is nested too deeply.") from None
    if crews or path.is_file():
        return crews
    configs = (file.parent for file in files_under(path, ".yaml", ".yml") if file.stem.lower() == "tasks")
    return [_from_yaml_alone(folder) for folder in configs if _config_in(folder, "agents")]


def _mentions_a_crew(file: Path) -> bool:
    with file.open("rb") as opened:
        start = opened.read(1 << 20).replace(b"\0", b"")
    return b"crewai" in start and bool(re.search(rb"\bCrew\s*\(", start))


def _config_in(folder: Path, stem: str) -> Path | None:
    return next(
        (file for file in sorted(folder.glob("*")) if file.name.lower() in (f"{stem}.yaml", f"{stem}.yml")), None
    )


def _entries(file: Path) -> dict[str, _Entry]:
    try:
        written = yaml.safe_load(read_text(file)) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise BadInput(f"{file}:{mark.line + 1 if mark else 1}: is not YAML: {one_line(str(problem))}.") from None
    if not isinstance(written, dict):
        raise BadInput(f"{file}: must give each name its fields, as in `writer:` and then, indented, `role: ...`.")
    entries = {}
    for key, fields in written.items():
        if isinstance(fields, dict):
            entry = entries[str(key)] = _Entry({str(name).lower(): value for name, value in fields.items()})
            entry.key = str(key)
    return entries


def _from_yaml_alone(folder: Path) -> Crew:
    parts = {
        stem: {key: Part(key, dict(entry)) for key, entry in _entries(_config_in(folder, stem) or folder).items()}
        for stem in _CONFIGS
    }
    for task in parts["tasks"].values():
        if isinstance(agent := task.fields.get("agent"), str):
            task.fields["agent"] = parts["agents"].get(agent.strip(), agent)
        if isinstance(context := task.fields.get("context"), list):
            task.fields["context"] = [parts["tasks"].get(one, one) for one in context if isinstance(one, str)]
    place = folder.resolve().parent if folder.resolve().name == "config" else folder.resolve()
    gap = "No Python file here builds a Crew, so only the YAML was read, and the tasks run in its order."
    return Crew(place.name, folder, {stem: list(parts[stem].values()) for stem in _CONFIGS}, [gap])


def _crews_of(file: Path) -> Iterator[Crew]:
    module = Module(file)
    loose = file.resolve().parent.name if file.stem in ("crew", "main") else file.stem
    for statement in module.tree.body:
        if not any(map(_builds_a_crew, ast.walk(statement))):
            continue
        if isinstance(statement, ast.ClassDef):
            yield from _Reader(file, module, module.of_class(statement, module.scope)).crews(statement)
        else:
            scope = module.of_function(statement, module.scope) if isinstance(statement, Function) else module.scope
            reader = _Reader(file, module, module.scope)
            yield from (reader.crew(loose, call, scope) for call in filter(_builds_a_crew, ast.walk(statement)))


def _builds_a_crew(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node) == "Crew"


class _Reader:
    def __init__(self, file: Path, module: Module, home: Scope) -> None:
        self._file, self._module, self._home = file, module, home
        self._parts: dict[Call, Part] = {}

    def crews(self, definition: ast.ClassDef) -> Iterator[Crew]:
        methods = [one for one in definition.body if isinstance(one, Function)]

        def decorated(*marks: str) -> list[str]:
            return [method.name for method in methods if {*marks} & {*map(last_name, method.decorator_list)}]

        for stem in _CONFIGS:
            if config := self._config(stem):
                self._home.given[f"{stem}_config"] = _entries(config)
        for stem in _CONFIGS:
            if names := decorated(stem.removesuffix("s")):
                self._home.given[stem] = [self._module.named(name, self._home) for name in names]
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", definition.name)
        for method in methods:
            for call in filter(_builds_a_crew, ast.walk(method)):
                crew = self.crew(name, call, self._module.of_function(method, self._home))
                hooks = decorated("before_kickoff", "after_kickoff", "before_llm_call", "after_llm_call")
                hooks += decorated("before_tool_call", "after_tool_call")
                crew.gaps += [f"The hook {hook} is Python, and is not run." for hook in hooks]
                yield crew

    def crew(self, name: str, call: ast.AST, scope: Scope) -> Crew:
        keywords = self._module.value(call, scope).keywords
        return Crew(name, self._file, {key: self._linked(value) for key, value in keywords.items()})

    def _config(self, stem: str) -> Path | None:
        named = self._module.named(f"{stem}_config", self._home)
        if isinstance(named, str):
            return self._file.parent / named
        return _config_in(self._file.parent / "config", stem)

    def _linked(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._part(one) for one in value]
        return self._part(value)

    def _part(self, call: Any) -> Any:
        if not (isinstance(call, Call) and call.name in ("Agent", "Task")):
            return call
        if call not in self._parts:
            keywords, config = dict(call.keywords), call.keywords.get("config")
            entry = keywords.pop("config") if isinstance(config, _Entry) else None
            part = self._parts[call] = Part(entry.key if entry else call.label or call.name.lower(), {})
            written = {key: self._method_named(key, value) for key, value in (entry or {}).items()}
            written |= {key: value for key, value in keywords.items() if value is not None or key not in written}
            part.fields = {key: self._linked(value) for key, value in written.items()}
        return self._parts[call]

    def _method_named(self, key: str, value: Any) -> Any:
        """In the YAML, these fields name methods of the crew's class."""

        def meant(name: Any) -> Any:
            if not (isinstance(name, str) and name.strip() in self._home.names):
                return name
            found = self._module.named(name.strip(), self._home)
            return Computed(name) if isinstance(found, list) else found

        if key not in ("agent", "context", "tools", "llm"):
            return value
        return list(map(meant, value)) if isinstance(value, list) else meant(value)
