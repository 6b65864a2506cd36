"""What a Python file's expressions stand for, as far as that can be told without running any of it."""

import ast
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....composition.jsonc import MAX_BYTES
from ....ontology.content import one_line
from ....ontology.errors import BadInput
from .python_names import Files, Scope, bindings, parsed, statements

Function = ast.FunctionDef | ast.AsyncFunctionDef
_Site = tuple[ast.Call, Scope]  # A call, and where it stands.

_MOST_STEPS = 100_000  # Functions that each call the next twice would take for ever.


@dataclass(eq=False)
class Call:
    """A call of a class, or of something that the project does not define, such as `Agent(...)`."""

    name: str
    arguments: list[Any]
    keywords: dict[str, Any]
    label: str = ""  # The method or variable that holds it.
    members: Scope | None = None  # Where the class is the project's own.


@dataclass(frozen=True)
class Computed:
    """A value that only running the code would give."""

    code: str


def last_name(node: ast.AST) -> str:
    """`c` of `a.b.c` and of `a.b.c()`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


class Module:
    """A file, with what it imports from the project's others."""

    def __init__(self, file: Path) -> None:
        self.tree = parsed(file)
        self.scope = Scope(file, bindings(self.tree.body))
        self._files = Files(self.scope)
        self._values: dict[tuple[ast.AST, Scope], Any] = {}
        self._running: set[Function] = set()
        self._steps = 0

    def of_class(self, definition: ast.ClassDef, home: Scope, call: _Site | None = None) -> Scope:
        self._count(len(definition.body))
        members = Scope(home.file, bindings(definition.body), home, is_class=True)
        if isinstance(start := members.names.get("__init__"), Function):
            inside = self.of_function(start, members, call)
            for name, node in bindings(start.body, "self.").items():
                members.names[name], members.set_in[name] = node, inside
        return members

    def of_function(self, function: Function, home: Scope, call: _Site | None = None) -> Scope:
        """Without a call, the parameters are unknown."""
        listed, own = function.args, bindings(function.body)
        self._count(sum(1 for _ in statements(function.body)))
        names = {parameter.arg: parameter for parameter in (*listed.args, *listed.kwonlyargs)} | own
        scope = Scope(home.file, names, *((home.outer, home) if home.is_class else (home, home.owner)))
        if not call:
            return scope
        node, caller = call
        if any(isinstance(one, ast.Starred) for one in node.args) or not all(one.arg for one in node.keywords):
            scope.passed_as = dict.fromkeys(names, "")
            return scope
        order = [parameter.arg for parameter in (*listed.posonlyargs, *listed.args) if parameter.arg != "self"]
        passed = dict(zip(order, node.args, strict=False)) | {str(one.arg): one.value for one in node.keywords}
        for name, default in zip(reversed(order), reversed(listed.defaults), strict=False):
            if name not in passed and name not in own:
                scope.given[name] = self.value(default, home)
        for name in (name for name in passed if name not in own):
            scope.given[name] = self.value(passed[name], caller)
            scope.passed_as[name] = _placeholder(passed[name], caller)
        return scope

    def named(self, name: str, scope: Scope) -> Any:
        """A function of the same file stands for what it returns."""
        if not (found := self._files.defining(name, scope)):
            return Computed(name)
        own, home = found
        if own in home.given:
            return home.given[own]
        if isinstance(node := home.names[own], Function) and home.file != scope.file:
            return Computed(name)
        value = self.value(node, home.set_in.get(own, home))
        if isinstance(value, Call):
            value.label = value.label or name
        return Computed(name) if isinstance(value, Computed) else value

    def value(self, node: ast.AST, scope: Scope) -> Any:
        """Each expression is worked out once for each call, so that two mentions of an agent are the same object."""
        if (key := (node, scope)) not in self._values:
            self._values[key] = Computed("a value that refers to itself")
            value = self._values[key] = self._work_out(node, scope)
            self._count(1 + (len(value) // 200 if isinstance(value, str | list) else 0))
        return self._values[key]

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise BadInput(f"{self.scope.file}: takes over {_MOST_STEPS:,} steps to read.")

    def _members(self, node: ast.expr, scope: Scope) -> Scope | None:
        """Of `self`, of another object of the project's own classes, or of one of its modules."""
        if isinstance(node, ast.Name):
            if node.id == "self":
                return scope.owner
            if module := self._files.module(node.id, scope):
                return module
        return value.members if isinstance(value := self.value(node, scope), Call) else None

    def _returned(self, function: Function, inside: Scope) -> Any:
        returns = [one.value for one in statements(function.body) if isinstance(one, ast.Return) and one.value]
        if len(returns) != 1 or function in self._running:
            return Computed(f"{function.name}(...)")
        self._running.add(function)
        value = self.value(returns[0], inside)
        self._running.remove(function)
        return value

    def _work_out(self, node: ast.AST, scope: Scope) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.named(node.id, scope)
            case ast.Attribute() if members := self._members(node.value, scope):
                return self.named(node.attr, members)
            case ast.List() | ast.Tuple():
                parts = [self.value(item, scope) for item in node.elts]
                return _joined(
                    [p if isinstance(i, ast.Starred) else [p] for i, p in zip(node.elts, parts, strict=True)]
                )
            case ast.Starred():
                return self.value(node.value, scope)
            case ast.BinOp(op=ast.Add()):
                left, right = self.value(node.left, scope), self.value(node.right, scope)
                if isinstance(left, list) or isinstance(right, list):
                    return _joined([left, right])
                if isinstance(left, str) and isinstance(right, str) and len(left) + len(right) <= MAX_BYTES:
                    return left + right
            case ast.JoinedStr():
                if (text := self._formatted(node, scope)) is not None:
                    return text
            case ast.Subscript():
                table, key = self.value(node.value, scope), self.value(node.slice, scope)
                if isinstance(table, Mapping) and isinstance(key, str):
                    return table.get(key, Computed(f"{ast.unparse(node)}, which the YAML file lacks"))
            case ast.Call():
                return self._called(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self._returned(node, self.of_function(node, scope))
        return Computed(one_line(ast.unparse(node), 60))

    def _called(self, node: ast.Call, scope: Scope) -> Any:
        name = last_name(node)
        place = self._members(node.func.value, scope) if isinstance(node.func, ast.Attribute) else scope
        own, home = (place and self._files.defining(name, place)) or (name, None)
        definition = home.names.get(own) if home else None
        if home and isinstance(definition, Function):
            if not (node.args or node.keywords):  # As in a CrewBase class, each such call gives the same object.
                return self.named(own, home)
            return self._returned(definition, self.of_function(definition, home, (node, scope)))
        arguments = [self.value(argument, scope) for argument in node.args]
        if name in ("dedent", "cleandoc") and arguments and isinstance(arguments[0], str):
            return textwrap.dedent(arguments[0])
        keywords = {one.arg or f"**{last_name(one.value)}": self.value(one.value, scope) for one in node.keywords}
        if home and isinstance(definition, ast.ClassDef):
            return Call(name, arguments, keywords, members=self.of_class(definition, home, (node, scope)))
        return Call(name, arguments, keywords)

    def _formatted(self, node: ast.JoinedStr, scope: Scope) -> str | None:
        """A variable whose value is not in the project becomes a placeholder."""
        text = ""
        for part in node.values:
            inner = part.value if isinstance(part, ast.FormattedValue) else part
            if isinstance(value := self.value(inner, scope), str | int | float):
                text += str(value)
            elif name := _placeholder(inner, scope):
                text += f"{{{name}}}"
            else:
                return None
            if len(text) > MAX_BYTES:
                return None
        return text


def _placeholder(node: ast.AST, scope: Scope) -> str:
    if isinstance(node, ast.Name):
        return scope.passed_as.get(node.id, node.id)
    return node.attr if isinstance(node, ast.Attribute) else ""


def _joined(parts: list[Any]) -> list[Any] | Computed:
    lists = [part if isinstance(part, list) else [part] for part in parts]
    return [item for one in lists for item in one] if sum(map(len, lists)) <= 1000 else Computed("a very long list")
