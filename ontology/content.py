"""Content blocks: what a message is made of."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from .base import Frozen


class TextBlock(Frozen):
    type: Literal["text"] = "text"
    text: str


class ThinkingBlock(Frozen):
    type: Literal["thinking"] = "thinking"
    thinking: str


class ImageBlock(Frozen):
    type: Literal["image"] = "image"
    media_type: str
    data: str  # Base64. Any worker must be able to send it to a model.


class ToolUseBlock(Frozen):
    type: Literal["tool_use"] = "tool_use"
    id: str
    name: str
    input: dict[str, Any]


class ToolResultBlock(Frozen):
    type: Literal["tool_result"] = "tool_result"
    tool_use_id: str
    content: list["ContentBlock"]
    is_error: bool = False


ContentBlock = Annotated[
    TextBlock | ThinkingBlock | ImageBlock | ToolUseBlock | ToolResultBlock, Field(discriminator="type")
]


def as_blocks(text: str) -> list[ContentBlock]:
    return [TextBlock(text=text)]


def text_of(blocks: Iterable[ContentBlock]) -> str:
    return "".join(block.text for block in blocks if isinstance(block, TextBlock))


def one_line(text: str, width: int = 80) -> str:
    """The start of a text, fit for a label."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def without_colours(text: str) -> str:
    """For text that was copied from a terminal."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def title_of(text: str) -> str:
    return "".join(filter(str.isprintable, one_line(text, 120)))
