"""Drafts of replies: how they are made, put together, and reconciled with the log whatever becomes of them."""

import json
import random
from datetime import UTC, datetime
from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from longshift.activities.models.previews import parts_of
from longshift.activities.models.replies import RawCall, Reply, as_text
from longshift.ontology import events as ev
from longshift.ontology.content import ThinkingBlock, as_blocks
from longshift.ontology.runs import Usage
from longshift.starter.api.streams.agui import AgUiPlace
from longshift.starter.api.streams.cursor import END, Cursor
from longshift.starter.api.streams.following import Moment
from longshift.store.live import Draft, Fragment, Part, Version, Watch
from support.streams import frames_in, official_client

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
THINKING, TEXT, CALL = Part("thinking"), Part("text"), Part("tool", 0, "write_file")


@given(st.dictionaries(st.text(max_size=3), VALUES, max_size=3), st.sampled_from([None, 1]))
def test_drafted_arguments_are_always_the_start_of_the_logged_ones(arguments, indent):
    raw = json.dumps(arguments, indent=indent)
    for end in range(len(raw) + 1):
        assert as_text(arguments).startswith(parts_of(Reply(calls=[RawCall("write_file", raw[:end])]))[CALL])


def test_no_draft_shows_half_a_tag_or_half_a_character():
    text = " <think>\nA < b.\n</think>\n\nYes \ud83d\ude00"
    for end in range(len(text) + 1):
        parts = parts_of(Reply(text=text[:end]))
        assert "A < b.".startswith(parts[THINKING]) and "Yes 😀".startswith(parts.get(TEXT, ""))
    assert parts == {THINKING: "A < b.", TEXT: "Yes 😀"}


def test_a_watcher_skips_repeats_and_stale_workers_and_notices_gaps():
    watch = Watch(lambda draft: None)

    def after(attempt, offset, text):
        fragment = Fragment(thread="1.1", version=Version(1, attempt, 1), part=TEXT, offset=offset, text=text)
        watch.hear(fragment.model_dump_json())
        return watch.drafts["1.1"].parts[TEXT]

    assert [after(1, 0, "abc"), after(1, 0, "ab"), after(1, 2, "cd")] == ["abc", "abc", "abcd"]
    assert [after(2, 0, "x"), after(1, 4, "e")] == ["x", "x"] and not watch.has_gap.is_set()
    assert after(2, 2, "z") == "x" and watch.has_gap.is_set()


class Invented:
    """A log of two threads whose drafts may be wrong, late or abandoned, and the moments that a follower would see."""

    run = "run"

    def __init__(self, dice):
        self.dice, self.log, self.moments, self.drafts = dice, [], [], {}
        self.append(None, "request", ev.UserMessage(content=as_blocks("Go.")))
        lives = [self.life("1.1", None), self.life("1.1_1_0_1.1", "1.1")]
        for life in lives:
            next(life)
        while lives:
            if next(life := dice.choice(lives), "over") == "over":
                lives.remove(life)
            self.moments.append(Moment(len(self.log), drafts=tuple(self.drafts.values())))
        self.append(None, "end", ev.RunEnded(status="Completed"))
        self.moments.append(Moment(len(self.log), has_ended=True))

    def append(self, thread, name, *events):
        envelope = {"run_id": "run", "thread_id": thread, "schema_version": 1, "processed_at": datetime.now(UTC)}
        for part, event in enumerate(events):
            place = {"position": f"{thread}/{name}" if thread else name, "part": part, "seq": len(self.log) + 1}
            self.log.append(ev.Logged(**envelope, **place, event=event))
        self.drafts.pop(thread, None)

    def life(self, thread, parent):
        began = ev.StepStarted(agent_id="ann", kind="stage", attempt=1, step_number=1, parent_thread_id=parent)
        self.append(thread, "begin", began, ev.ThreadStarted.model_construct(parent_tool_use_id=None))
        yield
        for request in (1, 2):
            for attempt in range(self.dice.randint(1, 3)):
                words = {part: self.dice.choice(["ab", "abcd", "xyz"]) for part in (THINKING, TEXT, CALL)}
                words = {part: text for part, text in words.items() if self.dice.random() < 0.7}
                for part, text in words.items():
                    for end in sorted(self.dice.sample(range(1, len(text) + 1), 2)):
                        so_far = {p: words[p] for p in list(words)[: list(words).index(part)]} | {part: text[:end]}
                        self.drafts[thread] = Draft(thread, Version(request, attempt, 1), so_far)
                        yield
            if self.dice.random() < 0.8:  # Otherwise it was interrupted.
                self.append(thread, f"r{request}", *self.reply(request, words))
                yield
        self.append(thread, "finish", ev.StepFinished(status="Completed"))

    def reply(self, request, words):
        yield ev.ModelRequestEnd.model_construct(model_usage=Usage())
        if THINKING in words:
            yield ev.AgentThinking(content=[ThinkingBlock(thinking=words[THINKING])])
        if TEXT in words:
            yield ev.AgentMessage(content=as_blocks(words[TEXT]))
        if CALL in words:
            yield ev.ToolUse(tool_use_id=ev.tool_use_id(request, 0), name=CALL.name, input={}, raw_input=words[CALL])

    async def page(self, after, until):
        return [list(batch) for _, batch in groupby(self.log[after:until], lambda item: item.position)]

    async def batches(self, after, until):
        for batch in await self.page(after, until):
            yield batch

    async def read(self, moments, cut_chance):
        """A reader that misses some moments, and whose connection may break after any frame."""
        place, received = AgUiPlace(), []
        for moment in moments:
            while place:
                sent, place, _ = await place.advance(self, moment)
                sent = list(frames_in(sent.decode().split("\n")))
                if not sent or self.dice.random() >= cut_chance:
                    received += sent
                    break
                received += sent[: self.dice.randint(1, len(sent))]
                place = None if received[-1].id == END else AgUiPlace(Cursor.parse(received[-1].id))
                if not moment.has_ended and self.dice.random() < 0.5:
                    break
        return received


async def test_whatever_becomes_of_drafts_and_connections_the_client_ends_with_the_logged_messages():
    streams = []
    for seed in range(120):
        run = Invented(random.Random(seed))
        seen = [moment for moment in run.moments if moment.has_ended or run.dice.random() < 0.8]
        streams += [await run.read(seen, cut_chance=0.5), await run.read(seen[-1:], cut_chance=0)]

    results = official_client(*streams)

    def messages(result):
        kept = (message for message in result["messages"] if message.get("content") or message.get("toolCalls"))
        return {message["id"]: (message.get("content"), message.get("toolCalls")) for message in kept}

    for seed, (live, logged) in enumerate(zip(results[::2], results[1::2], strict=True)):
        assert messages(live) == messages(logged), seed
    assert any(frame.type == "MESSAGES_SNAPSHOT" for stream in streams for frame in stream)
