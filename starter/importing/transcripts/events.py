"""A session as a run's log: one thread for its active branch, and one for each subagent and abandoned branch."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from ....ontology import events as ev
from ....ontology.content import ThinkingBlock, as_blocks, text_of, title_of
from ....ontology.imports import IMPORTED, MAIN_THREAD, ImportCounts
from ....ontology.runs import RunStatus, StepKind, StepStatus
from ....store.imports import Entry
from .lines import text
from .tree import Call, Compaction, Message, Node, Reply, Session, Subagent, Tree

_MILLISECOND = timedelta(milliseconds=1)
_DEEPEST = 20  # Subagents below this hang from the main thread.
_NO_RESULT = "The transcript holds no result for this call."
_ENDINGS = {"error": RunStatus.FAILED, "aborted": RunStatus.CANCELLED}

_label = lru_cache(100)(title_of)


@dataclass
class _Thread:
    id: str
    agent: str
    kind: StepKind
    tree: Tree
    parent: "_Thread | None" = None
    call: str | None = None
    depth: int = 0
    requests: int = 0
    last_reply: Reply | None = None
    seq_at: dict[Node, int] = field(default_factory=dict)  # Where each node's events begin.

    def child(self, id: str, agent: str, kind: StepKind, tree: Tree, call: str | None = None) -> "_Thread":
        return _Thread(id, agent, kind, tree, self, call, self.depth + 1)


class Translation:
    """Yields the log as it goes, so that it is never in memory whole. The counts are complete once it has ended."""

    def __init__(self, session: Session, started: datetime) -> None:
        self._session, self._at, self._seq = session, started, 0
        self._counts: Counter[str] = Counter()
        self._waiting = {subagent.id: subagent for subagent in session.subagents}
        self._by_call = {subagent.call_id: subagent.id for subagent in session.subagents if subagent.call_id}
        self._main = _Thread(MAIN_THREAD, session.source.format, StepKind.STAGE, session.tree)

    @property
    def counts(self) -> ImportCounts:
        return ImportCounts(**self._counts)

    def entries(self) -> Iterator[Entry]:
        yield from self._file(self._main)

    def ending(self) -> ev.RunEnded:
        reply = self._main.last_reply
        status = _ENDINGS.get(reply.finish_reason if reply else "", RunStatus.COMPLETED)
        return ev.RunEnded(status=status, result=_answer(reply), error=(reply and reply.error) or None)

    def _entry(self, thread: _Thread, name: str, *events: ev.Event) -> Entry:
        self._seq += len(events)
        return Entry(thread.id, name, self._at, events)

    def _file(self, thread: _Thread) -> Iterator[Entry]:
        paths = thread.tree.paths()
        active = next(paths) if thread.tree.leaf else []
        return self._thread(thread, active, sorted(paths, key=lambda path: -path[0].line.number))

    def _thread(self, thread: _Thread, path: list[Node], others: list[list[Node]]) -> Iterator[Entry]:
        """`others` are the rest of its file, the last first. Each is logged where the file has it."""
        self._at = next((node.at for node in path if node.at), self._at)
        on_path = {id(node.said) for node in path} if others else set()
        yield self._entry(thread, "begin", *self._beginning(thread, path))
        for node in path:
            while others and others[-1][0].line.number < node.line.number:
                yield from self._aside(thread, others.pop(), on_path)
            yield from self._node(thread, node)
        for other in reversed(others):
            yield from self._aside(thread, other, on_path)
        ended = self._at
        while thread is self._main and self._waiting:  # Those that no call is known to have started.
            yield from self._subagent(thread, self._waiting.pop(next(iter(self._waiting))), None)
        self._at = max(self._at, ended)
        yield self._entry(thread, "finish", ev.ThreadStopped(reason="imported"), _verdict(thread))

    def _beginning(self, thread: _Thread, path: list[Node]) -> tuple[ev.Event, ...]:
        parent = thread.parent and thread.parent.id
        model = next((node.said.model for node in path if isinstance(node.said, Reply)), "")
        # Neither format records how its agent was set up.
        agent = ev.Agent(
            **{"id": thread.agent, "name": thread.agent, "model": title_of(model) or "no model", "slot": IMPORTED},
            **{"system_prompt": "", "tools": [], "temperature": 0, "reasoning_effort": None},
            **dict.fromkeys(("max_tokens", "context_window", "max_turns", "slot_capacity"), 0),
        )
        return (
            ev.StepStarted(
                agent_id=thread.agent, kind=thread.kind, attempt=1, step_number=None, parent_thread_id=parent
            ),
            ev.ThreadStarted(
                agent=agent,
                kind=thread.kind,
                iteration=1,
                depth=thread.depth,
                parent_thread_id=parent,
                parent_tool_use_id=thread.call,
                owed=[],
                check=None,
                relevant_files=[],
            ),
        )

    def _aside(self, thread: _Thread, path: list[Node], on_path: set[int]) -> Iterator[Entry]:
        """A fork in the tree is no branch unless something else was said on it. Parallel calls make forks too."""
        for node in path:
            if isinstance(node.said, Reply) and (node.said.is_logged or id(node.said) in on_path):
                node.said = None
        if not any(node.said for node in path):
            for node in path:
                yield from self._node(thread, node)
        elif path[-1].is_aside:
            yield from self._thread(self._child(thread, "subagent", thread.tree), path, [])
        else:
            self._counts["branches"] += 1
            branch = thread.child(f"branch{self._counts['branches']}.1", thread.agent, StepKind.BRANCH, thread.tree)
            yield from self._thread(branch, path, [])

    def _child(self, parent: _Thread, agent: str, tree: Tree, call: str | None = None) -> _Thread:
        self._counts["subagents"] += 1
        return parent.child(f"subagent{self._counts['subagents']}.1", agent, StepKind.SUBAGENT, tree, call)

    def _subagent(
        self, parent: _Thread, subagent: Subagent, call: Call | None, id: str | None = None
    ) -> Iterator[Entry]:
        kind = subagent.kind or (call and text(call.input.get("subagent_type"))) or ""
        return self._file(self._child(parent, title_of(kind) or "subagent", subagent.tree, id))

    def _node(self, thread: _Thread, node: Node) -> Iterator[Entry]:
        self._at, thread.seq_at[node] = node.at or self._at, self._seq + 1
        said, place = node.said, f"line{node.line.number}"
        if isinstance(said, Reply):
            if not said.is_logged:
                yield from self._reply(thread, said)
        elif isinstance(said, Message):
            self._counts["user_messages" if said.by == "person" else "injected_messages"] += 1
            yield self._entry(
                thread, place, (ev.UserMessage if said.by == "person" else ev.SystemMessage)(content=said.content)
            )
        elif isinstance(said, Compaction):
            self._counts["compactions"] += 1
            first_kept = thread.seq_at.get(said.first_kept or node, self._seq + 1)
            yield self._entry(thread, place, ev.ContextCompacted(summary=said.summary, first_kept_seq=first_kept))
        if node.spent:
            yield self._entry(thread, f"{place}/request", _span(node.spent, "compaction"))
        if node.is_kept:
            self._counts["kept_entries"] += 1
            line, kind = node.line, _label(text(node.line.entry.get("type")))
            kept = ev.EntryKept(
                file=thread.tree.file.name, line=line.number, kind=kind, entry=line.raw.decode(errors="replace")
            )
            yield self._entry(thread, f"{place}/kept", kept)

    def _reply(self, thread: _Thread, reply: Reply) -> Iterator[Entry]:
        """Each call's result follows its reply, as in any run, wherever the file has it."""
        reply.is_logged, thread.last_reply = True, reply
        thread.requests += 1
        self._counts["replies"] += 1
        calls = {ev.tool_use_id(thread.requests, index): call for index, call in enumerate(reply.calls)}
        has_failed = reply.finish_reason in _ENDINGS and not (reply.text or calls)
        events: list[ev.Event] = [_span(reply, "discarded" if has_failed else "turn")]
        if reply.thinking:
            events.append(ev.AgentThinking(content=[ThinkingBlock(thinking="\n\n".join(reply.thinking))]))
        if reply.text:
            events.append(ev.AgentMessage(content=as_blocks("\n\n".join(reply.text))))
        for id, call in calls.items():
            events.append(ev.ToolUse(tool_use_id=id, name=call.name, input=call.input))
        if reply.error:
            events.append(ev.Notice(text=reply.error))
        yield self._entry(thread, f"r{thread.requests}", *events)
        for id, call in calls.items():
            yield from self._outcome(thread, id, call)

    def _outcome(self, thread: _Thread, id: str, call: Call) -> Iterator[Entry]:
        self._counts["tool_calls"] += 1
        result, asked = call.result, call.at or self._at
        started = self._by_call.get(call.id) or (result.subagent if result else "")
        if thread.depth < _DEEPEST and started in self._waiting:
            yield from self._subagent(thread, self._waiting.pop(started), call, id)
        if result:
            self._at = result.node.at or self._at
            content, is_error, ms = result.content, result.is_error, (self._at - asked) // _MILLISECOND
        else:
            self._counts["calls_without_result"] += 1
            content, is_error, ms = as_blocks(_NO_RESULT), True, 0
        yield self._entry(
            thread, id, ev.ToolResult(tool_use_id=id, content=content, is_error=is_error, duration_ms=max(ms, 0))
        )


def first_words(tree: Tree) -> str:
    said = (node.said for node in tree.nodes if isinstance(node.said, Message) and node.said.by == "person")
    return next((words for message in said if (words := text_of(message.content).strip())), "")


def _span(reply: Reply, purpose: ev.Purpose) -> ev.ModelRequestEnd:
    return ev.ModelRequestEnd(
        model=_label(reply.model),
        slot=IMPORTED,
        purpose=purpose,
        model_usage=reply.usage,
        finish_reason=_label(reply.finish_reason),
        duration_ms=0,
    )


def _answer(reply: Reply | None) -> str | None:
    return "\n\n".join(reply.text) or None if reply else None


def _verdict(thread: _Thread) -> ev.StepFinished:
    reply = thread.last_reply
    if thread.kind == StepKind.BRANCH:
        return ev.StepFinished(status=StepStatus.SKIPPED, result=_answer(reply))
    if reply and reply.finish_reason in _ENDINGS:
        return ev.StepFinished(status=StepStatus.FAILED, error=reply.error or "The last request was cut short.")
    return ev.StepFinished(status=StepStatus.COMPLETED, result=_answer(reply))
