"""Reading Pi's and Claude Code's files into events, with no database."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.ontology import events as ev
from longshift.ontology.content import text_of
from longshift.ontology.errors import BadInput
from longshift.ontology.runs import Usage
from longshift.starter.importing.transcripts.events import Translation
from longshift.starter.importing.transcripts.lines import parse, read_file
from longshift.starter.importing.transcripts.loading import read_session
from support.transcripts import STAMP, Claude, Pi, use, with_subagents, words


class Read:
    """Holds every log that it reads to the rules of any run's log."""

    def __init__(self, given):
        file = read_file(given) if isinstance(given, Path) else parse(Path("/nowhere/s.jsonl"), bytes(given))
        self.session = read_session(file)
        translation = Translation(self.session, datetime.now(UTC))
        entries = list(translation.entries())
        self.counts, self.ending, self.unreadable = translation.counts, translation.ending(), file.unreadable
        self.log = [(entry.thread, event) for entry in entries for event in entry.events]
        assert len({(entry.thread, entry.name) for entry in entries}) == len(entries)
        for _, event in self.log:
            assert ev.event_adapter().validate_json(event.model_dump_json()).type == event.type
        for opens, closes in ((ev.ToolUse, ev.ToolResult), (ev.StepStarted, ev.StepFinished)):
            opened, closed = (
                [(thread, getattr(e, "tool_use_id", None)) for thread, e in self.log if isinstance(e, kind)]
                for kind in (opens, closes)
            )
            assert Counter(opened) == Counter(closed) == Counter(set(opened))

    def every(self, kind):
        return [event for _, event in self.log if isinstance(event, kind)]

    def said(self, thread="1.1", since=1):
        spoken = ev.UserMessage | ev.SystemMessage | ev.AgentMessage | ev.ToolResult
        return [text_of(e.content) for where, e in self.log[since - 1 :] if where == thread and isinstance(e, spoken)]

    @property
    def context(self):
        newest = [e for thread, e in self.log if thread == "1.1" and isinstance(e, ev.ContextCompacted)][-1]
        return [newest.summary, *self.said(since=newest.first_kept_seq)]

    @property
    def usage(self):
        return sum((span.model_usage for span in self.every(ev.ModelRequestEnd)), Usage())

    def has_spent_for(self, replies):
        return list(dict(self.usage).values())[:4] == [123 * replies, 10 * replies, 20 * replies, 3 * replies]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_version_of_pi_keeps_what_its_newest_compaction_keeps(version):
    pi = Pi(version)

    def compact(summary, id, index):
        kept = {"firstKeptEntryId": id} if version > 1 else {"firstKeptEntryIndex": index}
        pi.add("compaction", summary=summary, **kept)

    first = pi.user("one")
    pi.reply("1", calls=["call_0"])
    pi.result("call_0", "first")
    second = pi.user("two")
    compact("older", first, 1)
    pi.reply(calls=["call_0", "lost"])
    pi.result("call_0", "second")
    compact("newer", second, 4)
    pi.message("custom" if version == 3 else "hookMessage", content="hook")
    pi.message("bashExecution", command="ls", output="a.py", exitCode=2)
    pi.message("bashExecution", command="cat secret", output="hidden", excludeFromContext=True)
    pi.add("hologram", shape=[1])
    read = Read(pi)
    assert read.context[:3] == ["newer", "two", "second"]
    assert read.context[3:] == [
        "The transcript holds no result for this call.",
        "hook",
        "The user ran a command.\n$ ls\na.py\nIt exited with 2.",
    ]
    assert [json.loads(kept.entry) for kept in read.every(ev.EntryKept)] == [pi.entries[n] for n in (0, -2, -1)]
    assert (read.counts.user_messages, read.counts.tool_calls, read.counts.calls_without_result) == (2, 3, 1)
    assert read.has_spent_for(2) and read.usage.cost_usd == 0.02
    assert read.session.warnings[0].endswith("1, the first on line 13.")


def test_pis_abandoned_branches_are_threads_that_are_paid_for():
    pi = Pi()
    pi.user("root")
    fork = pi.reply("fork")
    pi.user("left")
    pi.reply("left behind")
    pi.add("compaction", summary="of the wrong branch", firstKeptEntryId=fork)
    pi.add("branch_summary", fork, summary="It failed.")
    pi.add("custom_message", content=[words("a"), words("b")])
    pi.add("session_info", name="Named")
    pi.reply(stopReason="error", errorMessage="Overloaded")
    read = Read(pi)
    assert read.said() == ["root", "fork", "Another branch was tried and left. In short:\n\nIt failed.", "a\n\nb"]
    assert read.said("branch1.1") == ["left", "left behind"]
    assert read.has_spent_for(3) and read.session.title == "Named"
    assert (read.ending.status, read.ending.error) == ("Failed", "Overloaded")


def test_a_retained_tail_is_found_or_joins_the_summary():
    pi = Pi()
    pi.user("dropped")
    pi.user("kept")
    pi.add("compaction", summary="s", retainedTail=[pi.entries[-1]["message"]], usage={"input": 7})
    assert Read(pi).context == ["s", "kept"] and Read(pi).usage.input_tokens == 7
    pi.add("compaction", summary="s", retainedTail=[{"role": "user", "content": "only here"}])
    assert Read(pi).context == ["s\n\nuser: only here"]


def test_claudes_split_replies_and_parallel_calls_make_no_branch():
    claude = Claude()
    claude.user([words("Go."), {"type": "image", "source": {"media_type": "image/png", "data": "AAAA"}}])
    _, _, a, b = claude.reply({"type": "thinking", "thinking": "Hm."}, "Both.", use("a"), use("b"))
    claude.add("progress", a)
    claude.result("b", "B", after=b)
    claude.result("a", "A", after=a)
    claude.entries.append(claude.entries[2])
    claude.result("nobody's", "?")
    claude.user("<local-command-stdout>\x1b[2mSet\x1b[22m</local-command-stdout>")
    claude.reply("Done.", {"type": "server_tool_use"})
    read = Read(claude)
    assert read.said() == ["Go.", "Both.", "A", "B", "<local-command-stdout>Set</local-command-stdout>", "Done."]
    assert read.every(ev.UserMessage)[0].content[1].data == "AAAA"
    assert [kept.line for kept in read.every(ev.EntryKept)] == [6, 9, 10, 13]
    assert (read.counts.user_messages, read.counts.replies, read.counts.branches) == (1, 2, 0)
    assert read.has_spent_for(2)


def test_claudes_log_crosses_a_compaction_but_its_context_does_not():
    claude = Claude()
    claude.user("one")
    [fork] = claude.reply("1")
    claude.user("rewound")
    kept = claude.user("two", after=fork)
    claude.reply("2")
    claude.compact("summary", preservedSegment={"headUuid": kept})
    last = claude.user("three")
    claude.user("an inline subagent", after=None, isSidechain=True)
    read = Read(claude)
    assert read.context == ["summary", "two", "2", "three"] and read.said() == ["one", "1", "two", "2", "three"]
    assert (read.said("branch1.1"), read.said("subagent1.1")) == (["rewound"], ["an inline subagent"])
    claude.last = last
    claude.compact("newer")
    claude.reply("API Error: 529", model="<synthetic>", isApiErrorMessage=True)
    assert Read(claude).context == ["newer"] and Read(claude).ending.error == "API Error: 529"


def test_subagents_are_found_in_both_layouts_and_joined_to_their_calls(tmp_path):
    read = Read(with_subagents(tmp_path)[1])
    started = [(e.agent.id, e.parent_thread_id, e.parent_tool_use_id) for e in read.every(ev.ThreadStarted)]
    assert started[1:] == [
        ("Explore", "1.1", "c00001000"),
        ("subagent", "subagent1.1", "c00001000"),
        ("Plan", "1.1", "c00001001"),
    ]
    assert read.said("subagent1.1") == ["Explore.", "Deep.", "I am new."]
    assert read.has_spent_for(6) and (read.counts.tool_calls, read.counts.branches) == (3, 0)


@pytest.mark.parametrize("model", ["claude-sonnet-4-5-20250929", "claude-opus-4-7", "claude-3-5-haiku-20241022"])
@pytest.mark.parametrize("prompt", [9000, 200_000, 200_001])
def test_claudes_requests_cost_what_the_price_library_says(model, prompt):
    claude = Claude()
    claude.reply("Hi.", model=model)
    claude.entries[0]["message"]["usage"] |= {
        "input_tokens": prompt - 920,
        "cache_creation_input_tokens": 900,
        "cache_creation": {"ephemeral_1h_input_tokens": 600},
    }
    used = {"cache_read_tokens": 20, "cache_write_tokens": 900, "cache_write_1h_tokens": 600}
    usage, then = genai_prices.Usage(input_tokens=prompt, output_tokens=10, **used), datetime.fromisoformat(STAMP)
    expected = genai_prices.calc_price(usage, model, provider_id="anthropic", genai_request_timestamp=then)
    assert Read(claude).usage.cost_usd == pytest.approx(float(expected.total_price), rel=1e-9)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no conversation"),
        (b"# Notes\n", "Line 1 is unreadable"),
        (b"x\n" * 20_000, "Over 10,000 lines"),
        (b'{"type":"session","version":4}', "version 4"),
        (b'{"kind":"header","version":4}', "version 4"),
        (b'{"type":"session","version":3}\n{"type":"agent_start"}', "pi --mode json"),
        (b'{"type":"sess\n{"type":"message","message":{}}', "the header, is missing"),
        (b'{"type":"assistant","message":{},"session_id":"s"}', "live message stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(content, cause):
    with pytest.raises(BadInput, match=cause):
        Read(content)


def conversation(kind, texts=("one", "two", "three")):
    written = kind()
    for n, text in enumerate(texts):
        written.user(text)
        written.reply(calls=[f"c{n}"]) if kind is Pi else written.reply(use(f"c{n}"))
        written.result(f"c{n}", text)
    return written


FORMATS = st.sampled_from([Pi, Claude])
ANY_TEXT = st.text(
    st.sampled_from(["a", "\\", "u", "d800", "\0", "\ud83d", "\ude00", "\u2028", "\n", "\r", '"', "😀"]).map(
        lambda s: s[0]
    )
)
ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "\0", "text", "0001-01-01T00:00+09:00"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "id"]), inner),
    max_leaves=4,
)


@given(FORMATS, ANY_TEXT, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_text_survives_except_that_half_a_character_is_replaced(kind, text, encoding, newline):
    read = Read(bytes(conversation(kind, [text])).decode().replace("\n", newline).encode(encoding))
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert read.said() == [whole, whole] and not read.unreadable


@given(FORMATS, st.data())
def test_a_cut_line_is_reported_and_costs_only_itself(kind, data):
    lines = bytes(conversation(kind)).splitlines()
    n = data.draw(st.integers(1, len(lines) - 1))
    lines[n] = lines[n][: data.draw(st.integers(1, len(lines[n]) - 1))]
    read = Read(b"\n".join(lines))
    assert [(bad.line, bad.reason) for bad in read.unreadable] == [(n + 1, "It is cut short.")]
    assert read.counts.user_messages + read.counts.replies >= 5 and not read.counts.branches


@given(FORMATS, st.data())
def test_whatever_the_parents_and_the_order_all_is_counted_once(kind, data):
    written, (id, parent) = conversation(kind), ("id", "parentId") if kind is Pi else ("uuid", "parentUuid")
    header, entries = written.entries[:-9], written.entries[-9:]
    for entry in entries:
        entry[parent] = data.draw(st.sampled_from([None, "gone", *(other[id] for other in entries)]))
    written.entries = [*header, *data.draw(st.permutations(entries))]
    read = Read(written)
    assert (read.counts.user_messages, read.counts.tool_calls, read.counts.calls_without_result) == (3, 3, 0)
    assert read.has_spent_for(3)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(FORMATS, st.data())
def test_a_field_of_any_type_breaks_nothing(kind, data):
    written = conversation(kind)
    written.add("compaction", summary="s", retainedTail=[{"role": "user"}]) if kind is Pi else written.compact("s")
    for holder, key in data.draw(st.lists(st.sampled_from(list(places(written.entries[1:]))), max_size=20)):
        holder[key] = data.draw(ANY_JSON)
    assert 0 <= Read(written).usage.input_tokens < 2**40
