"""The transcripts of Claude Code and the Claude Agent SDK, with their subagents' files."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from ....ontology.content import TextBlock, text_of, title_of, without_colours
from ....ontology.errors import BadInput
from ....ontology.files import printable
from ....ontology.imports import Source
from ....ontology.runs import Usage
from .claude_prices import cost, rates_of
from .lines import MOST_BYTES, Fields, File, Line, fields, parse, read_file, text, tokens
from .tree import Compaction, Message, Node, Reply, Result, Session, Subagent, Tree, add_to_reply, blocks_in, content_of

_NO_MODEL = "<synthetic>"
_NOT_TYPED = re.compile(
    r"\s*(<(command-(name|message)|local-command-\w+|bash-(input|stdout|stderr)|task-notification)>"
    r"|\[Request interrupted by user)"
)
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}  # The best first.
_UNCOUNTED = Usage()
_LINES_TO_A_SESSION_ID = 20


def is_message(entry: Fields) -> bool:
    return entry.get("type") in ("user", "assistant") and isinstance(entry.get("message"), dict)


def read(file: File) -> Session:
    first = next(line.entry for line in file.lines if is_message(line.entry))
    if "session_id" in first and "parentUuid" not in first:
        raise BadInput(f"{file.path}: is a live message stream. Its transcript is under ~/.claude/projects.")
    session_id = text(first.get("sessionId")) or text(first.get("uuid")) or file.extent(1).digest
    alone = text(first.get("agentId")) if first.get("isSidechain") else ""  # A subagent's file, given by itself.
    source = Source(
        format="claude",
        session_id=f"{session_id}/{alone}" if alone else session_id,
        version=text(first.get("version")) or None,
        path=printable(str(file.path)),
        cwd=text(first.get("cwd")) or None,
    )
    reader = _Reader()
    only_a_subagent = all(line.entry.get("isSidechain") for line in file.lines if is_message(line.entry))
    session, room = (
        Session(source, reader.read(file, is_subagents=only_a_subagent), _title(file)),
        MOST_BYTES - file.size,
    )
    for id, path in {} if alone else _subagent_files(file.path, session_id).items():
        own, meta = read_file(path, room), _meta(path.with_suffix(".meta.json"))
        room -= own.size
        session.subagents.append(
            Subagent(id, text(meta.get("agentType")), text(meta.get("toolUseId")), reader.read(own, is_subagents=True))
        )
    session.warnings += [f"No price is known for {model}, so its requests cost 0." for model in sorted(reader.unpriced)]
    return session


def without_subagents(paths: list[Path]) -> list[Path]:
    """A subagent's file comes in with its session's. Imported by itself as well, it would be counted twice."""
    sessions = {path.stem for path in paths}

    def comes_along(path: Path) -> bool:
        is_a_subagents = path.match("agent-*.jsonl") and path.is_file()
        return is_a_subagents and not sessions.isdisjoint(map(text, _session_ids(path)))

    return [path for path in paths if not comes_along(path)]


def _title(file: File) -> str:
    latest = {kind: line.entry for line in file.lines if (kind := text(line.entry.get("type"))) in _TITLES}
    return next((title for kind, key in _TITLES.items() if (title := text(latest.get(kind, {}).get(key)))), "")


def _subagent_files(parent: Path, session_id: str) -> dict[str, Path]:
    """In the session's own folder or, as older versions have it, among the files of all sessions."""
    folders = [parent.stem, *re.findall(r"^[\w-]{1,100}$", session_id, re.ASCII)]
    found = [path for name in folders for path in (parent.parent / name / "subagents").rglob("agent-*.jsonl")]
    beside = (path for path in parent.parent.glob("agent-*.jsonl") if path != parent and path.is_file())
    found += [path for path in beside if session_id in _session_ids(path)]
    return {printable(path.stem.removeprefix("agent-")): path for path in sorted(found) if path.is_file()}


def _session_ids(path: Path) -> Iterator[object]:
    with path.open("rb") as opened:
        start = b"".join(islice(opened, _LINES_TO_A_SESSION_ID))
    return (line.entry.get("sessionId") for line in parse(path, start).lines)


def _meta(path: Path) -> Fields:
    if not path.is_file():
        return {}
    with path.open("rb") as opened:
        lines = parse(path, opened.read(2**20).replace(b"\n", b" ")).lines
    return lines[0].entry if lines else {}


class _Reader:
    """Reads all files of a session, since a subagent's may repeat entries of its parent's."""

    def __init__(self) -> None:
        self.unpriced: set[str] = set()
        self._seen: set[str] = set()
        self._replies: dict[str, tuple[Tree, Reply]] = {}

    def read(self, file: File, *, is_subagents: bool) -> Tree:
        tree, last_lines = Tree(file), dict[int, tuple[Reply, Node]]()
        for line in file.lines:
            entry = line.entry
            node = self._place(tree, line, is_aside=bool(entry.get("isSidechain")) and not is_subagents)
            uuid = text(entry.get("uuid"))
            if not is_message(entry) or uuid in self._seen:
                node.is_kept = True
            elif entry["type"] == "user":
                self._take_user(tree, node, entry)
            elif (reply := self._take_reply(tree, node, entry)) and entry["message"].get("usage"):
                last_lines[id(reply)] = reply, node
            if uuid:
                self._seen.add(uuid)
        for reply, node in last_lines.values():  # Each line of a reply repeats its usage, and the last is final.
            reply.usage = self._usage(reply.model, fields(node.line.entry["message"].get("usage")), node.at)
        tree.close()
        tree.leaf = _leaf(tree)
        return tree

    def _place(self, tree: Tree, line: Line, *, is_aside: bool) -> Node:
        entry = line.entry
        uuid, parent = text(entry.get("uuid")) or f"line {line.number}" * is_message(entry), entry.get("parentUuid", "")
        if entry.get("subtype") == "compact_boundary":  # The log goes on across it, though the context does not.
            parent = before if (before := text(entry.get("logicalParentUuid"))) in tree.by_id else ""
        return tree.add(
            line, uuid * (uuid not in tree.by_id), None if parent is None else text(parent), is_aside=is_aside
        )

    def _take_user(self, tree: Tree, node: Node, entry: Fields) -> None:
        said, subagent = [], text(fields(entry.get("toolUseResult")).get("agentId"))
        for block in (blocks := blocks_in(entry["message"].get("content"))):
            if block.get("type") == "tool_result":
                content = content_of(blocks_in(block.get("content")), node)
                tree.answer(
                    text(block.get("tool_use_id")), Result(node, content, block.get("is_error") is True, subagent)
                )
            else:
                said.append(block)
        if blocks and not said:
            return
        content = content_of(said, node)
        words = text_of(content)
        if entry.get("isCompactSummary"):
            boundary = tree.by_id.get(text(entry.get("parentUuid")), node).line.entry
            preserved = fields(fields(boundary.get("compactMetadata")).get("preservedSegment"))
            node.said = Compaction(words, tree.by_id.get(text(preserved.get("headUuid"))))
        elif entry.get("isMeta") or _NOT_TYPED.match(words):
            node.said = Message("runtime", [TextBlock(text=without_colours(words)), *content[1:]])
        else:
            node.said = Message("person", content)

    def _take_reply(self, tree: Tree, node: Node, entry: Fields) -> Reply | None:
        message = entry["message"]
        owner, reply = self._replies.get(key := text(message.get("id")), (tree, None))
        if owner is not tree:
            node.is_kept = True
            return None
        node.said = reply = reply or Reply(text(message.get("model")), _UNCOUNTED)
        if key:
            self._replies[key] = tree, reply
        reply.finish_reason = text(message.get("stop_reason")) or reply.finish_reason
        if entry.get("isApiErrorMessage"):
            reply.finish_reason, reply.error = "error", text_of(content_of(blocks_in(message.get("content")), node))
        else:
            add_to_reply(tree, node, reply, message.get("content"), "tool_use", "input")
        return reply

    def _usage(self, model: str, usage: Fields, at: datetime | None) -> Usage:
        fresh, output = tokens(usage.get("input_tokens")), tokens(usage.get("output_tokens"))
        read, written = tokens(usage.get("cache_read_input_tokens")), tokens(usage.get("cache_creation_input_tokens"))
        for_an_hour = min(written, tokens(fields(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")))
        prompt, rates = fresh + read + written, rates_of(model[:200], (at or datetime.now(UTC)).date())
        if not rates and prompt + output:
            self.unpriced.add(title_of(model) or "a model without a name")
        used = {
            "input_mtok": fresh,
            "output_mtok": output,
            "cache_read_mtok": read,
            "cache_write_mtok": written - for_an_hour,
            "cache_write_1h_mtok": for_an_hour,
        }
        return Usage(
            input_tokens=prompt,
            output_tokens=output,
            cache_read_input_tokens=read,
            cache_creation_input_tokens=written,
            cost_usd=cost(rates, prompt, used) if rates else 0,
            requests=int(model != _NO_MODEL),
        )


def _leaf(tree: Tree) -> Node | None:
    """The latest message of the session's own conversation, or whatever has followed on from that."""
    messages = [node for node in tree.by_id.values() if is_message(node.line.entry) and not node.is_aside]
    own = (
        node for node in reversed(messages) if not (node.line.entry.get("isMeta") or node.line.entry.get("teamName"))
    )
    if not (leaf := next(own, messages[-1] if messages else None)):
        return None
    below = {leaf}
    for node in tree.by_id.values():
        if node.parent in below and not node.is_aside:
            below.add(node)
            leaf = node if is_message(node.line.entry) else leaf
    return leaf
