"""Users' own tools, found through the entry point group `longshift.tools`."""

import asyncio
import inspect
import logging
import re
from collections.abc import Callable, Iterator
from importlib.metadata import entry_points
from typing import Any, get_type_hints

from pydantic import create_model
from pydantic_core import to_json

from ... import toolkit
from ...ontology.errors import BadInput
from .declaration import Arguments, Context, Effect, Result, Tool, description_of
from .outside import perform

logger = logging.getLogger(__name__)


def installed_tools() -> Iterator[Tool]:
    """An entry point names a decorated function, or a module of them."""
    for entry in entry_points(group="longshift.tools"):
        try:
            found = entry.load()
            members = vars(found).values() if inspect.ismodule(found) else [found]
            functions = [
                member for member in members if inspect.isfunction(member) and "__longshift_tool__" in vars(member)
            ]
            if not functions:
                raise ValueError("nothing there is decorated with longshift.toolkit.tool")
            yield from map(_as_tool, functions)
        except Exception as error:
            raise BadInput(f"The tools of the entry point {entry.value} cannot be loaded: {error!r}") from None


def _as_tool(function: Callable[..., Any]) -> Tool:
    name, hints = function.__name__, get_type_hints(function, include_extras=True)
    declared: toolkit.Declaration = vars(function)["__longshift_tool__"]
    parameters = inspect.signature(function).parameters
    if not re.fullmatch(r"(?!mcp__)\w{1,64}", name, re.ASCII) or parameters.keys() - hints.keys():
        raise ValueError(f"{name} needs a plain name, and a type on each parameter")
    fields: dict[str, Any] = {
        key: (hints[key], ... if parameter.default is parameter.empty else parameter.default)
        for key, parameter in parameters.items()
        if hints[key] is not toolkit.Call
    }
    effect = Effect[declared.effect.upper()]

    async def handler(context: Context, arguments: Arguments) -> Result:
        run = context.run
        call = toolkit.Call(f"{run.execution}-{context.identity}", run.id, context.transcript.agent.id, run.folder.root)
        given = dict.fromkeys(parameters, call) | dict(arguments)
        return await perform(context, effect, declared.timeout_seconds, lambda: _call(function, given))

    model = create_model(name, __base__=Arguments, **fields)
    tool = Tool(name, description_of(function), model, handler, "custom", effect, "Elevated")
    _ = tool.schema  # A type that has none must fail now, and not in a run.
    return tool


async def _call(function: Callable[..., Any], given: dict[str, Any]) -> Result:
    try:
        is_async = inspect.iscoroutinefunction(function)
        value = await (function(**given) if is_async else asyncio.to_thread(function, **given))
        return Result(
            value if isinstance(value, str) else "" if value is None else to_json(value, fallback=str).decode()
        )
    except toolkit.ToolError as error:
        return Result(str(error), is_error=True)
    except (Exception, SystemExit) as error:
        logger.exception("The tool %s failed", function.__name__)
        return Result(f"The tool failed with {type(error).__name__}: {error}", is_error=True)
