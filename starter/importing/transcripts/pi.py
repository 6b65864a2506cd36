"""Pi's session tree, versions 1 to 3."""

from ....ontology.content import as_blocks, text_of, title_of
from ....ontology.errors import BadInput
from ....ontology.files import printable
from ....ontology.imports import Source
from ....ontology.runs import Usage
from .lines import Fields, File, amount, fields, text, tokens
from .tree import Compaction, Message, Node, Reply, Result, Session, Tree, add_to_reply, blocks_in, content_of

_VERSIONS = ("1", "2", "3")
_NOT_FOR_THE_MODEL = ("model_change", "thinking_level_change", "custom", "label", "session_info")
_ONLY_IN_STREAMS = ("agent_start", "turn_start", "message_start")


def is_header(entry: Fields) -> bool:
    return entry.get("type") == "session" or entry.get("kind") == "header"


def read(file: File) -> Session:
    header = file.lines[0].entry
    version = str(header.get("version", 1))
    if version not in _VERSIONS or header.get("type") != "session":
        raise BadInput(f"{file.path}: is a Pi session of version {title_of(version)}. Versions 1 to 3 are known.")
    if any(line.entry.get("type") in _ONLY_IN_STREAMS for line in file.lines[:20]):
        raise BadInput(f"{file.path}: is the output of `pi --mode json`. Its session is under ~/.pi/agent/sessions.")
    source = Source(
        format="pi",
        session_id=text(header.get("id")) or file.extent(2).digest,
        version=version,
        path=printable(str(file.path)),
        cwd=text(header.get("cwd")) or None,
    )
    return _Reader(Session(source, Tree(file)), is_flat=version == "1").read()


class _Reader:
    def __init__(self, session: Session, *, is_flat: bool) -> None:
        self._session, self._tree, self._is_flat = session, session.tree, is_flat
        self._model = text(session.tree.file.lines[0].entry.get("modelId"))
        self._unknown: list[int] = []
        self._by_stamp: dict[tuple[str, float], Node] = {}

    def read(self) -> Session:
        tree = self._tree
        tree.add(tree.file.lines[0]).is_kept = True
        for index, line in enumerate(tree.file.lines[1:], 1):
            entry = line.entry
            id = str(index) if self._is_flat else text(entry.get("id"))
            if id in tree.by_id:
                tree.add(line).is_kept = True
                continue
            parent = "" if self._is_flat else entry.get("parentId", "")
            # A message without an id is taken to follow the entry before it.
            id = id or f"line {index}" * (entry.get("type") == "message")
            node = tree.add(line, id, None if parent is None else text(parent))
            tree.leaf = node if id else tree.leaf
            self._take(node, entry)
        tree.close()
        if unknown := self._unknown:
            warning = f"Entries of unknown kinds are kept, but no model will read them: {len(unknown):,}"
            self._session.warnings.append(f"{warning}, the first on line {unknown[0]}.")
        return self._session

    def _take(self, node: Node, entry: Fields) -> None:
        match entry.get("type"):
            case "message":
                self._take_message(node, fields(entry.get("message")))
            case "custom_message":
                node.said = Message("runtime", content_of(blocks_in(entry.get("content")), node))
            case "branch_summary" | "compaction" as kind if summary := text(entry.get("summary")):
                node.said = self._compaction(node, summary) if kind == "compaction" else _branch_summary(summary)
                if usage := fields(entry.get("usage")):
                    node.spent = Reply(self._model, _usage(usage))
            case kind:
                node.is_kept = True
                if kind == "session_info":
                    self._session.title = text(entry.get("name"))
                elif kind == "model_change":
                    self._model = text(entry.get("modelId"))
                elif kind not in _NOT_FOR_THE_MODEL:
                    self._unknown.append(node.line.number)

    def _take_message(self, node: Node, message: Fields) -> None:
        content = message.get("content")
        self._by_stamp[_stamp(message)] = node
        match message.get("role"):
            case "assistant":
                self._model = text(message.get("model")) or self._model
                node.said = reply = Reply(self._model, _usage(fields(message.get("usage"))))
                reply.finish_reason, reply.error = text(message.get("stopReason")), text(message.get("errorMessage"))
                add_to_reply(self._tree, node, reply, content, "toolCall", "arguments")
            case "toolResult":
                result = Result(node, content_of(blocks_in(content), node), message.get("isError") is True)
                self._tree.answer(text(message.get("toolCallId")), result)
            case "user" | "custom" | "hookMessage" as role:
                node.said = Message("person" if role == "user" else "runtime", content_of(blocks_in(content), node))
            case "bashExecution" if not message.get("excludeFromContext"):
                node.said = Message("runtime", as_blocks(_shell_session(message)))
            case role:
                node.is_kept = True
                if role != "bashExecution":
                    self._unknown.append(node.line.number)

    def _compaction(self, node: Node, summary: str) -> Compaction:
        entry = node.line.entry
        named = str(entry.get("firstKeptEntryIndex")) if self._is_flat else text(entry.get("firstKeptEntryId"))
        first_kept = self._tree.by_id.get("1" if self._is_flat and named == "0" else named)  # 0 is the header.
        # A retained tail copies earlier entries. Where those are gone, its words join the summary.
        tail = blocks_in(entry.get("retainedTail"))
        if tail and not (first_kept := first_kept or self._by_stamp.get(_stamp(tail[0]))):
            node.is_kept = True
            for message in tail:
                words = text_of(content_of(blocks_in(message.get("content")), node))
                summary += f"\n\n{text(message.get('role'))}: {words}"
        return Compaction(summary, first_kept)


def _stamp(message: Fields) -> tuple[str, float]:
    sent = message.get("timestamp")
    return text(message.get("role")), sent if isinstance(sent, int) else float("nan")  # Which equals no other.


def _branch_summary(summary: str) -> Message:
    return Message("runtime", as_blocks(f"Another branch was tried and left. In short:\n\n{summary}"))


def _shell_session(message: Fields) -> str:
    code = message.get("exitCode")
    ending = "It was cancelled." if message.get("cancelled") else f"It exited with {code}." if code else ""
    return f"The user ran a command.\n$ {text(message.get('command'))}\n{text(message.get('output'))}\n{ending}".strip()


def _usage(usage: Fields) -> Usage:
    read, written = tokens(usage.get("cacheRead")), tokens(usage.get("cacheWrite"))
    return Usage(
        input_tokens=tokens(usage.get("input")) + read + written,
        output_tokens=tokens(usage.get("output")),
        cache_read_input_tokens=read,
        cache_creation_input_tokens=written,
        cost_usd=amount(fields(usage.get("cost")).get("total")),
        requests=1,
    )
