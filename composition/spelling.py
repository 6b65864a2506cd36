"""The casing boundary: keys are read as they were meant, and a near miss is never dropped in silence."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args

from ..ontology.errors import json_path
from .fields import Block, fold
from .schema import ProjectTemplate, TeamConfig

Location = tuple[str | int, ...]

MAX_DEPTH = 32
MAX_UNKNOWN_KEYS = 100

# Ignoring one of these because it sits at the wrong level would open a sandbox or switch a gate off.
_GUARDS = {
    "networkpolicy": "team.network_policy",
    "alloweddomains": "team.allowed_domains",
    "defaultresources": "team.default_resources",
    "circuitbreaker": "team.circuit_breaker",
    "requiredoutput": "team.nodes[].required_output",
    "excludetools": "team.nodes[].exclude_tools",
    "requiresevidence": "team.nodes[].requires_evidence",
    "containersettings": "team.nodes[].container_settings",
    "isolatenetwork": "team.nodes[].container_settings.network",
    "sharedworkspace": "team.shared_workspace",
    "readonlyagents": "team.shared_workspace",
    "hooks": "team.hooks",
    "mcpservers": "team.nodes[].mcp_servers, by name. The servers themselves are declared in config.toml",
    "budget": "team.budget",
    "restrictedtools": "team.restricted_tools",
    "check": "team.nodes[].check",
    "verification": "team.verification",
    "nodes": "team.nodes",
}
_IGNORED = ("$schema", "iscore")


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _block_in(annotation: Any) -> type[Block] | None:
    if isinstance(annotation, type) and issubclass(annotation, Block):
        return annotation
    return next(filter(None, map(_block_in, get_args(annotation))), None)


@cache
def _keys(block: type[Block]) -> dict[str, tuple[str, type[Block] | None]]:
    """Each folded key, with its proper spelling and the block that its value holds."""
    keys = {
        fold(info.alias or name): (info.alias or name, _block_in(info.annotation))
        for name, info in block.model_fields.items()
    }
    return keys | {fold(other): keys[fold(name)] for other, name in block.other_spellings.items()}


def is_too_deep(value: Any, depth: int = 0) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > MAX_DEPTH or any(is_too_deep(child, depth + 1) for child in children)


def respell(value: Any, block: type[Block], findings: Findings, at: Location = ()) -> Any:
    """`value` with every known key in its proper spelling."""
    if isinstance(value, list):
        return [respell(item, block, findings, (*at, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value

    result: dict[str, Any] = {}
    written_as: dict[str, str] = {}
    for key, item in value.items():
        if fold(key) not in _keys(block):
            _report_unknown(key, block, findings, at)
            result[key] = item
            continue
        proper, inner = _keys(block)[fold(key)]
        item = respell(item, inner, findings, (*at, proper)) if inner else item
        if result.setdefault(proper, item) != item:
            findings.errors.append(
                f"{json_path((*at, proper))}: {written_as[proper]!r} and {key!r} differ. Keep one of them."
            )
        written_as.setdefault(proper, key)
    return result


def _report_unknown(key: str, block: type[Block], findings: Findings, at: Location) -> None:
    path, folded = json_path((*at, key)), fold(key)
    if folded in _IGNORED or len(findings.errors) > MAX_UNKNOWN_KEYS:
        return
    if folded in map(fold, block.retired_keys):
        findings.warnings.append(f"{path}: is retired and limits nothing. Remove it.")
    elif folded in _GUARDS:
        findings.errors.append(f"{path}: has no effect here. Move it to {_GUARDS[folded]}.")
    elif block is ProjectTemplate and folded in _keys(TeamConfig):
        findings.errors.append(f"{path}: has no effect here. Move it to team.{_keys(TeamConfig)[folded][0]}.")
    elif block is TeamConfig and folded in _keys(ProjectTemplate):
        findings.errors.append(f"{path}: has no effect here. Move it to the top level, beside team.")
    elif close := get_close_matches(folded[:100], _keys(block), n=1, cutoff=0.8):
        findings.errors.append(f"{path}: unknown key. Did you mean {_keys(block)[close[0]][0]!r}?")
    elif len(findings.warnings) >= MAX_UNKNOWN_KEYS * 10:
        findings.errors.append(f"{path}: one of over {MAX_UNKNOWN_KEYS * 10} unknown keys. Remove them.")
    else:
        findings.warnings.append(f"{path}: unknown key, ignored.")
