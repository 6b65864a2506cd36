"""Session files as Pi and Claude Code write them."""

import json
import uuid

STAMP = "2026-05-17T22:29:21.102Z"


def words(text):
    return {"type": "text", "text": text}


class Written:
    """Each entry follows the one before, unless it names another with `after`."""

    def __init__(self, *entries):
        self.entries, self.last = list(entries), None

    def __bytes__(self):
        return "".join(json.dumps(entry) + "\n" for entry in self.entries).encode()

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(self))
        return path

    def link(self, names, after, entry):
        parent, self.last = self.last if after == "" else after, uuid.uuid4().hex[:8]
        self.entries.append(dict(zip(names, (self.last, parent), strict=False)) | {"timestamp": STAMP} | entry)
        return self.last


class Pi(Written):
    """Every reply takes 100 fresh tokens, 20 read from the cache and 3 written to it, and gives 10, for a cent."""

    def __init__(self, version=3):
        header = {"type": "session", "id": str(uuid.uuid4()), "timestamp": STAMP, "cwd": "/project"}
        super().__init__(header | ({"version": version} if version > 1 else {}))
        self._names = ("id", "parentId") if version > 1 else ()

    def add(self, type, after="", **fields):
        return self.link(self._names, after, {"type": type, **fields})

    def message(self, role, after="", **fields):
        return self.add("message", after, message={"role": role, "timestamp": len(self.entries), **fields})

    def user(self, text, after=""):
        return self.message("user", after, content=text)

    def reply(self, text="", calls=(), **fields):
        usage = {"input": 100, "output": 10, "cacheRead": 20, "cacheWrite": 3, "cost": {"total": 0.01}}
        blocks = [
            words(text),
            *({"type": "toolCall", "id": id, "name": "bash", "arguments": {"of": id}} for id in calls),
        ]
        return self.message("assistant", **{"content": blocks, "model": "gpt-5", "usage": usage} | fields)

    def result(self, call, text):
        return self.message("toolResult", toolCallId=call, content=[words(text)], isError=False)


class Claude(Written):
    """Every reply takes 100 fresh tokens, 20 read from the cache and 3 written to it, and gives 10."""

    def __init__(self, session=None, agent=None):
        super().__init__()
        self.session = session or str(uuid.uuid4())
        self._shared = {"sessionId": self.session, "isSidechain": bool(agent)} | ({"agentId": agent} if agent else {})

    def add(self, type, after="", **fields):
        return self.link(("uuid", "parentUuid"), after, self._shared | {"type": type, **fields})

    def user(self, content, after="", **fields):
        return self.add("user", after, message={"role": "user", "content": content}, **fields)

    def reply(self, *blocks, model="claude-sonnet-4-5", **fields):
        """One line for each block, and only the last has the final count."""
        id, lines = f"msg_{uuid.uuid4().hex}", []
        for block in blocks:
            usage = {"input_tokens": 100, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 3}
            usage["output_tokens"] = 10 if block is blocks[-1] else 1
            content = [words(block) if isinstance(block, str) else block]
            message = {"id": id, "model": model, "content": content, "usage": usage}
            lines.append(self.add("assistant", message=message, **fields))
        return lines

    def result(self, call, text, after="", **fields):
        return self.user([{"type": "tool_result", "tool_use_id": call, "content": text}], after, **fields)

    def compact(self, summary, **metadata):
        self.add("system", None, subtype="compact_boundary", logicalParentUuid=self.last, compactMetadata=metadata)
        self.user(summary, isCompactSummary=True)


def use(id, name="Bash", **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def with_subagents(folder):
    """Two in the session's folder, of which one starts the other; one beside it; and one of another session."""
    main = Claude()
    main.user("Look into it.")
    first, _ = main.reply(use("t1", "Agent"), use("t2", "Task", subagent_type="Plan"))
    main.result("t1", "Explored.", after=first)
    main.result("t2", "Planned.", toolUseResult={"agentId": "old"})
    main.reply("Both are **done**.")
    explorer, nested, old = (Claude(main.session, name) for name in ("new", "nested", "old"))
    stranger, own = Claude(agent="stranger"), folder / main.session / "subagents"
    explorer.entries += main.entries[:2]  # A subagent that inherits its context repeats it.
    explorer.user("Explore.")
    explorer.reply(use("t3", "Agent"))
    explorer.result("t3", "Deep.", toolUseResult={"agentId": "nested"})
    for agent in (nested, old, stranger):
        agent.user("Help.")
    for agent, name, place in zip(
        (explorer, nested, old, stranger), ("new", "nested", "old", "stranger"), (own, own, folder, folder), strict=True
    ):
        agent.reply(f"I am {name}.")
        agent.save(place / f"agent-{name}.jsonl")
    (own / "agent-new.meta.json").write_text(json.dumps({"agentType": "Explore", "toolUseId": "t1"}, indent=2))
    return main, main.save(folder / f"{main.session}.jsonl")
