"""The block of settings at the top of an agent's or a skill's Markdown file."""

import re
import textwrap
from typing import Any

from ..ontology.content import without_colours

_BLOCK = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", re.DOTALL)
_KEY = re.compile(r"""^["']?([\w-]++)["']?[ \t]*+:""", re.MULTILINE)


def _yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # Every value stays text.
    except (yaml.YAMLError, RecursionError, ValueError):
        return None


def split(text: str) -> tuple[dict[str, Any], str]:
    """The fields, under lower-case keys, and the body. Raises ValueError.

    Much real front matter is not YAML, mostly for a colon in a description. Then each field is read on its own.
    """
    if not (parts := _BLOCK.match(without_colours(text).lstrip())):
        raise ValueError("it must start with a block between two lines of ---")
    if not isinstance(fields := _yaml(parts[1]), dict):
        fields, pieces = {}, _KEY.split(textwrap.dedent(parts[1]))
        for key, rest in zip(pieces[1::2], pieces[2::2], strict=True):
            alone = _yaml(f"{key}: {rest}")
            fields[key] = alone[key] if isinstance(alone, dict) and key in alone else rest.strip()
    return {str(key).lower(): value for key, value in fields.items()}, parts[2].strip()
