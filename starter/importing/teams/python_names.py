"""Where the names of a Python project are defined, across its files."""

import ast
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ....ontology.errors import BadInput
from .draft import read_text


@dataclass(eq=False)
class Scope:
    """What each name was last given."""

    file: Path
    names: dict[str, ast.AST]
    outer: "Scope | None" = None
    owner: "Scope | None" = None  # The class that `self` stands for.
    is_class: bool = False
    given: dict[str, Any] = field(default_factory=dict)
    passed_as: dict[str, str] = field(default_factory=dict)  # The caller's name for each argument, if it has one.
    set_in: dict[str, "Scope"] = field(default_factory=dict)  # For the members that `__init__` sets.

    @cached_property
    def stars(self) -> list[ast.AST]:
        """Its `from ... import *`, the last first."""
        return [node for name, node in reversed(self.names.items()) if name.startswith("*")]


def parsed(file: Path) -> ast.Module:
    text = read_text(file)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        raise BadInput(f"{file}:{error.lineno or 1}: is not Python: {error.msg}.") from None
    except (ValueError, MemoryError) as error:
        raise BadInput(f"{file}: is not Python: {error}.") from None


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.With | ast.Try):
            yield from statements([*statement.body, *getattr(statement, "orelse", ())])


def bindings(body: list[ast.stmt], prefix: str = "") -> dict[str, ast.AST]:
    """A name that is given twice or changed in place is bound to its statement, and so counts as computed."""
    found: dict[str, ast.AST] = {}
    for statement in statements(body):
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if not prefix:
                found[statement.name] = statement
            case ast.Import() | ast.ImportFrom() if not prefix:
                found |= {_bound_by(alias, statement): statement for alias in statement.names}
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)) if len(names) == len(values):
                for name, value in zip(map(ast.unparse, names), values, strict=True):
                    if name.startswith(prefix):
                        found[name.removeprefix(prefix)] = statement if name.removeprefix(prefix) in found else value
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


def _bound_by(alias: ast.alias, statement: ast.stmt) -> str:
    return f"*{statement.lineno}" if alias.name == "*" else alias.asname or alias.name


class Files:
    """A file is read when a name that it defines is first needed."""

    def __init__(self, first: Scope) -> None:
        self._scopes: dict[Path, Scope | None] = {first.file.resolve(): first}

    def defining(self, name: str, scope: Scope, seen: set[Any] | None = None) -> tuple[str, Scope] | None:
        """What a name is called where it gets its value, and that scope."""
        if (name, scope) in (seen := set() if seen is None else seen):
            return None
        seen.add((name, scope))
        if name in scope.given or (name in scope.names and not isinstance(scope.names[name], ast.ImportFrom)):
            return name, scope
        for statement in [scope.names[name]] if name in scope.names else scope.stars:
            assert isinstance(statement, ast.ImportFrom)
            own = next((alias.name for alias in statement.names if alias.asname == name), name)
            other = self._imported(statement.module or "", statement.level, scope)
            if other and (found := self.defining(own, other, seen)):
                return found
        return self.defining(name, scope.outer, seen) if scope.outer and name not in scope.names else None

    def module(self, name: str, scope: Scope) -> Scope | None:
        """The one that `import NAME` gave."""
        if (found := self.defining(name, scope)) and isinstance(by := found[1].names.get(found[0]), ast.Import):
            return self._imported(next(one.name for one in by.names if _bound_by(one, by) == found[0]), 0, found[1])
        return None

    def _imported(self, module: str, level: int, scope: Scope) -> Scope | None:
        if (file := _file_of(module, level, scope.file)) and file not in self._scopes:
            self._scopes[file] = None
            with suppress(BadInput):  # What it would give is then reported as computed.
                self._scopes[file] = Scope(file, bindings(parsed(file).body))
        return self._scopes[file] if file else None


def _file_of(module: str, level: int, importer: Path) -> Path | None:
    """Only the project's own: beside the importer, or in a package that holds it."""
    parts, folders = module.split("."), list(importer.resolve().parents)
    packages = [folder.parent for folder in folders if folder.name == parts[0]]
    for root in folders[level - 1 : level] if level else [folders[0], *packages]:
        place = root.joinpath(*parts)
        for file in (place / "__init__.py", *[place.parent / f"{place.name}.py"] * bool(module)):
            if os.path.isfile(file):  # noqa: PTH113, as Path raises on some names.
                return file
    return None
