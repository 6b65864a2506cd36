"""What a Python file's expressions stand for, as far as that can be told without running any of it."""

import ast
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....composition.jsonc import MAX_BYTES
from ....ontology.content import one_line
from ....ontology.errors import BadInput

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(eq=False)
class Call:
    """A call of something that the file does not define, such as `Agent(...)`."""

    name: str
    arguments: list[Any]
    keywords: dict[str, Any]
    label: str = ""  # The method or variable that holds it.


@dataclass(frozen=True)
class Computed:
    """A value that only running the code would give."""

    code: str


@dataclass(frozen=True)
class Scope:
    """What each name was last given."""

    names: dict[str, ast.AST] = field(default_factory=dict)
    outer: "Scope | None" = None
    owner: "Scope | None" = None  # The class that `self` stands for.
    given: dict[str, Any] = field(default_factory=dict)


def last_name(node: ast.AST) -> str:
    """`c` of `a.b.c` and of `a.b.c()`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.With | ast.Try):
            yield from _statements([*statement.body, *getattr(statement, "orelse", ())])


def _bindings(body: list[ast.stmt], prefix: str = "") -> dict[str, ast.AST]:
    """A name that is given twice or changed in place is bound to its statement, and so counts as computed."""
    found: dict[str, ast.AST] = {}
    for statement in _statements(body):
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if not prefix:
                found[statement.name] = statement
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                if (name := ast.unparse(target)).startswith(prefix):
                    name = name.removeprefix(prefix)
                    found[name] = statement if name in found else value
            case (
                ast.AugAssign(target=target)
                | ast.Expr(value=ast.Call(func=ast.Attribute(value=target, attr="append" | "extend" | "remove")))
            ) if (name := ast.unparse(target).removeprefix(prefix)) in found:
                found[name] = statement
    return found


class Module:
    def __init__(self, file: Path, text: str) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(text)
        except SyntaxError as error:
            raise BadInput(f"{file}:{error.lineno or 1}: is not Python: {error.msg}.") from None
        except (ValueError, MemoryError) as error:
            raise BadInput(f"{file}: is not Python: {error}.") from None
        self.scope = Scope(_bindings(self.tree.body))
        self._values: dict[ast.AST, Any] = {}
        self._scopes: dict[ast.AST, Scope] = {}

    def of_class(self, definition: ast.ClassDef) -> Scope:
        members = Scope(_bindings(definition.body), self.scope)
        if isinstance(start := members.names.get("__init__"), Function):
            inside = self.of_function(start, members)
            for name, node in _bindings(start.body, "self.").items():
                members.names[name], self._scopes[node] = node, inside
        return members

    def of_function(self, function: Function, home: Scope) -> Scope:
        parameters = {parameter.arg: parameter for parameter in function.args.args}
        return Scope(parameters | _bindings(function.body), self.scope, home)

    def named(self, name: str, scope: Scope) -> Any:
        """A function stands for what it returns."""
        if name in scope.given:
            return scope.given[name]
        if name not in scope.names:
            return self.named(name, scope.outer) if scope.outer else Computed(name)
        value = self.value(node := scope.names[name], self._scopes.get(node, scope))
        if isinstance(value, Call):
            value.label = value.label or name
        return Computed(name) if isinstance(value, Computed) else value

    def value(self, node: ast.AST, scope: Scope) -> Any:
        """Each expression is worked out once, so that two mentions of an agent are the same object."""
        if node not in self._values:
            self._values[node] = Computed("a value that refers to itself")
            self._values[node] = self._work_out(node, scope)
        return self._values[node]

    def _work_out(self, node: ast.AST, scope: Scope) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.named(node.id, scope)
            case ast.Attribute(value=ast.Name(id="self")) if scope.owner:
                return self.named(node.attr, scope.owner)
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
                returns = [one.value for one in _statements(node.body) if isinstance(one, ast.Return) and one.value]
                if len(returns) == 1:
                    return self.value(returns[0], self.of_function(node, scope))
                return Computed(node.name)
        return Computed(one_line(ast.unparse(node), 60))

    def _called(self, node: ast.Call, scope: Scope) -> Any:
        name, is_method = last_name(node), ast.unparse(node.func).startswith("self.")
        home = scope.owner if is_method else self.scope if isinstance(node.func, ast.Name) else None
        if home and isinstance(home.names.get(name), Function):
            # What a function returns is worked out once, so it may not depend on the call.
            return Computed(f"{name}(...)") if node.args or node.keywords else self.named(name, home)
        arguments = [self.value(argument, scope) for argument in node.args]
        if name in ("dedent", "cleandoc") and arguments and isinstance(arguments[0], str):
            return textwrap.dedent(arguments[0])
        keywords = {one.arg or f"**{last_name(one.value)}": self.value(one.value, scope) for one in node.keywords}
        return Call(name, arguments, keywords)

    def _formatted(self, node: ast.JoinedStr, scope: Scope) -> str | None:
        """A variable whose value is not in the file becomes a placeholder."""
        text = ""
        for part in node.values:
            inner = part.value if isinstance(part, ast.FormattedValue) else part
            if isinstance(value := self.value(inner, scope), str | int | float):
                text += str(value)
            elif isinstance(inner, ast.Name | ast.Attribute):
                text += f"{{{last_name(inner)}}}"
            else:
                return None
            if len(text) > MAX_BYTES:
                return None
        return text


def _joined(parts: list[Any]) -> list[Any] | Computed:
    lists = [part if isinstance(part, list) else [part] for part in parts]
    return [item for one in lists for item in one] if sum(map(len, lists)) <= 1000 else Computed("a very long list")
