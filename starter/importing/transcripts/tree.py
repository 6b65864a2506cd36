"""What both formats come down to: a tree of entries, some of which say something."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ....ontology.content import ContentBlock, ImageBlock, TextBlock
from ....ontology.imports import Source
from ....ontology.runs import Usage
from .lines import Fields, File, Line, fields, moment, text


@dataclass(slots=True)
class Result:
    node: "Node"
    content: list[ContentBlock]
    is_error: bool
    subagent: str = ""


@dataclass(slots=True)
class Call:
    id: str
    name: str
    input: Fields
    at: datetime | None
    result: Result | None = None


@dataclass(slots=True)
class Reply:
    model: str
    usage: Usage
    finish_reason: str = ""
    thinking: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    error: str = ""
    is_logged: bool = False  # Several nodes may share a reply.


@dataclass(slots=True)
class Message:
    by: Literal["person", "runtime"]
    content: list[ContentBlock]


@dataclass(slots=True)
class Compaction:
    summary: str
    first_kept: "Node | None"


@dataclass(slots=True, eq=False)
class Node:
    line: Line
    at: datetime | None
    parent: "Node | None" = None
    said: Reply | Message | Compaction | None = None
    spent: Reply | None = None  # The request that wrote a summary.
    is_kept: bool = False  # Its line is logged as it is, since no other event says what it does.
    is_aside: bool = False  # A subagent's entry in its parent's file.


class Tree:
    """One file. A reader adds its lines in order, and then calls `close`."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.nodes: list[Node] = []
        self.by_id: dict[str, Node] = {}
        self.leaf: Node | None = None
        self.calls: list[Call] = []
        self._last: dict[bool, Node] = {}
        self._links: list[tuple[Node, str]] = []
        self._open: dict[str, list[Call]] = {}
        self._asker: dict[str, Reply] = {}
        self._early: list[tuple[str, Result]] = []

    def add(self, line: Line, id: str = "", parent: str | None = "", *, is_aside: bool = False) -> Node:
        """An entry without an id is outside the tree. A `parent` of None makes a root.

        Where the parent is missing, as after an unreadable line, the entry before stands in for it.
        """
        at = moment(line.entry.get("timestamp")) or (self.nodes[-1].at if self.nodes else None)
        self.nodes.append(node := Node(line, at, is_aside=is_aside))
        if id:
            if parent is not None:
                node.parent = self._last.get(is_aside)
                self._links.append((node, parent))
            self.by_id[id] = self._last[is_aside] = node
        return node

    def call(self, reply: Reply, call: Call) -> None:
        """Some servers give every reply's calls the same ids, so a result goes to the latest reply with its id."""
        reply.calls.append(call)
        self.calls.append(call)
        if self._asker.get(call.id) is not reply:
            self._asker[call.id], self._open[call.id] = reply, []
        self._open[call.id].append(call)

    def answer(self, call_id: str, result: Result) -> None:
        if waiting := self._open.get(call_id):
            waiting.pop(0).result = result
        else:
            self._early.append((call_id, result))

    def close(self) -> None:
        for node, parent in self._links:
            node.parent = self.by_id.get(parent, node.parent)
        for call_id, result in self._early:
            if waiting := self._open.get(call_id):
                waiting.pop(0).result = result
            else:
                result.node.is_kept = True

    def paths(self) -> Iterator[list[Node]]:
        """Each node once: first from the root to the active leaf, then each other branch from where it forks."""
        seen: set[Node] = set()
        for node in [self.leaf, *reversed(self.nodes)]:
            path = []
            while node and node not in seen:
                seen.add(node)
                path.append(node)
                node = node.parent
            if path:
                yield path[::-1]


@dataclass
class Subagent:
    id: str
    kind: str
    call_id: str
    tree: Tree


@dataclass
class Session:
    source: Source
    tree: Tree
    title: str = ""
    subagents: list[Subagent] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def files(self) -> dict[str, File]:
        """By names that stay the same when the transcript is moved or renamed."""
        return {"main": self.tree.file} | {f"agent-{one.id}": one.tree.file for one in self.subagents}


def blocks_in(content: object) -> list[Fields]:
    if isinstance(content, list):
        return [fields(block) for block in content]
    return [] if content is None else [{"type": "text", "text": content} if isinstance(content, str) else {}]


def content_of(blocks: list[Fields], node: Node) -> list[ContentBlock]:
    """The texts as one block, then the images. Any other block has its whole line kept."""
    texts, images = list[str](), list[ContentBlock]()
    for block in blocks:
        if (kind := block.get("type")) == "text" and isinstance(block.get("text"), str):
            texts.append(block["text"])
        elif kind == "image" and (data := text((image := fields(block.get("source")) or block).get("data"))):
            images.append(ImageBlock(media_type=text(image.get("media_type") or image.get("mimeType")), data=data))
        else:
            node.is_kept = True
    return [TextBlock(text="\n\n".join(texts)), *images]


def add_to_reply(tree: Tree, node: Node, reply: Reply, content: object, call_type: str, arguments: str) -> None:
    for block in blocks_in(content):
        if (kind := block.get("type")) in ("text", "thinking") and isinstance(said := block.get(kind), str):
            if said.strip():
                (reply.text if kind == "text" else reply.thinking).append(said)
        elif kind == call_type:
            tree.call(
                reply, Call(text(block.get("id")), text(block.get("name")), fields(block.get(arguments)), node.at)
            )
            node.is_kept |= not isinstance(block.get(arguments), dict)
        else:
            node.is_kept = True
