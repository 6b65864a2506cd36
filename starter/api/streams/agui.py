"""A run as AG-UI: the log's events in order, and between them the drafts of replies, as far as they hold true."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from ag_ui import core as ag

from ....ontology import events as ev
from .cursor import Cursor, Writer
from .following import Advance, Follower, Moment
from .messages import THINKING, Conversation, Key, Said, Thought, request_of, said_in_draft
from .scene import Item, Scene


def _run_started(thread_id: str, run_id: str) -> ag.RunStartedEvent:
    return ag.RunStartedEvent(thread_id=thread_id, run_id=run_id, protocol_version=ag.PROTOCOL_VERSION)


@dataclass
class Story:
    """A scene, and the AG-UI runs that it is told in. One ends whenever the run waits for a person."""

    run: str
    is_divided: bool  # If not, whoever reads it begins and ends the one AG-UI run.
    scene: Scene = field(default_factory=Scene)
    runs_begun: int = 0
    is_open: bool = False

    def copy(self) -> Self:
        return replace(self, scene=self.scene.copy())

    def take(self, batch: list[ev.Logged]) -> list[Item]:
        before = self.scene.copy()
        happened, changed = self.scene.take(batch)
        items, is_over = [*happened, *changed], self.scene.ending is not None
        if not self.is_divided:
            return items
        if not self.is_open:
            if self.runs_begun and not (happened or is_over):  # The next run's snapshot will have the change.
                return []
            self.runs_begun, self.is_open = self.runs_begun + 1, True
            items = [_run_started(self.run, self._run_id), *before.opening(), *items]
        if is_over or self.scene.is_waiting:
            self.is_open = False
            items += self.scene.closing(self.run, self._run_id)
        return items

    @property
    def _run_id(self) -> str:
        return self.run + f".{self.runs_begun}" * (self.runs_begun > 1)


async def _story_until(follower: Follower, seq: int, *, is_divided: bool) -> Story:
    story = Story(follower.run, is_divided)
    async for batch in follower.batches(0, seq):
        story.take(batch)
        if story.scene.ending:
            break
    return story


async def _snapshot(follower: Follower, seq: int, drafted_thoughts: Iterable[Thought]) -> ag.MessagesSnapshotEvent:
    scene, conversation = Scene(), Conversation()
    async for batch in follower.batches(0, seq):
        for item in scene.take(batch)[0]:
            if isinstance(item, Said):
                agent, owner = scene.agent_of(item.key.thread), scene.owner_of(item.key.thread)
                for event in *item.openers(agent, owner), item.rest(0, owner):
                    conversation.take(event)
            else:
                conversation.take(item)
    return conversation.snapshot(drafted_thoughts)


async def _retract_if(is_wrong: Callable[[Key], bool], writer: Writer, scene: Scene, follower: Follower) -> None:
    if any(map(is_wrong, writer.shown)):
        thoughts = [Thought(key.id, scene.owner_of(key.thread)) for key in writer.shown if key.slot == THINKING]
        writer.retract(await _snapshot(follower, writer.seq, thoughts), scene)


@dataclass(frozen=True)
class AgUiPlace:
    """A reader of the whole run. Its story follows from its cursor, and is read from the log when it reconnects."""

    cursor: Cursor = field(default_factory=Cursor)
    is_divided: bool = True
    story: Story | None = field(default=None, compare=False)

    async def advance(self, follower: Follower, moment: Moment) -> Advance:
        writer = Writer(self.cursor)
        story = (self.story or await _story_until(follower, writer.seq, is_divided=self.is_divided)).copy()
        page = await follower.page(writer.seq, moment.seq)
        for batch in page:
            if not story.scene.ending:
                await self._play(batch, story, writer, follower)
        if writer.cursor[:2] == (moment.seq, 0) and (story.is_open or not self.is_divided):
            await self._draft(moment, story.scene, writer, follower)
        place = AgUiPlace(writer.cursor, self.is_divided, story)
        is_over = self.is_divided and story.scene.ending
        is_behind = bool(page) and writer.seq < moment.seq
        return Advance(writer.frames(with_ids=self.is_divided), None if is_over else place, is_behind)

    async def _play(self, batch: list[ev.Logged], story: Story, writer: Writer, follower: Follower) -> None:
        before, items = story.scene.copy(), story.take(batch)
        logged = {item.key: item for item in items if isinstance(item, Said)}
        thread, request = batch[0].thread_id, request_of(batch[0]) or 0
        is_closing = story.scene.ending is not None or (self.is_divided and not story.is_open)

        def is_wrong(key: Key) -> bool:
            if key in logged:
                return not writer.can_become(logged[key])
            return (
                is_closing or key.thread not in story.scene.threads or (key.thread == thread and key.request <= request)
            )

        await _retract_if(is_wrong, writer, before, follower)
        writer.play(items, story.scene, batch[-1].seq)

    async def _draft(self, moment: Moment, scene: Scene, writer: Writer, follower: Follower) -> None:
        drafts = {draft.thread: draft for draft in moment.drafts if draft.thread in scene.threads}
        parts = {thread: list(said_in_draft(draft)) for thread, draft in drafts.items()}
        drafted = {said.key: said for some in parts.values() for said in some}

        def is_wrong(key: Key) -> bool:
            if said := drafted.get(key):  # While it is shorter than what was sent, it may yet turn out the same.
                return len(said.text) >= writer.shown[key].length and not writer.shown[key].is_start_of(said)
            return key.thread in drafts and key.request < drafts[key.thread].version.request

        await _retract_if(is_wrong, writer, scene, follower)
        for some in parts.values():
            writer.draft(some, scene)


@dataclass(frozen=True)
class Exchange:
    """The answer to one POST: a single AG-UI run under the client's ids, which lasts until the run waits or ends."""

    thread_id: str
    run_id: str
    seq: int  # Where the log stood when the request came.
    has_watched: bool  # If so, the client gets all before that as one snapshot, which cannot double what it has.
    answered: frozenset[str]
    held_thoughts: tuple[Thought, ...]
    reader: AgUiPlace | None = None

    async def advance(self, follower: Follower, moment: Moment) -> Advance:
        if self.reader is None:
            return await self._begin(follower)
        frames, reader, is_behind = await follower.advance(self.reader, moment)
        assert isinstance(reader, AgUiPlace) and reader.story
        scene = reader.story.scene
        # A question that this request answered may be open for a little longer, until a worker logs the answer.
        is_waiting = scene.is_waiting and self.answered.isdisjoint(scene.questions)
        if not (scene.ending or (is_waiting and reader.cursor.seq >= max(self.seq, moment.seq))):
            return Advance(frames, replace(self, reader=reader), is_behind)
        writer = Writer(reader.cursor)
        await _retract_if(lambda _: True, writer, scene, follower)
        writer.write(*scene.closing(self.thread_id, self.run_id))
        return Advance(frames + writer.frames(with_ids=False), None)

    async def _begin(self, follower: Follower) -> Advance:
        writer = Writer(Cursor(self.seq if self.has_watched else 0))
        story = await _story_until(follower, writer.seq, is_divided=False)
        writer.write(_run_started(self.thread_id, self.run_id), *story.scene.opening())
        if self.has_watched:
            writer.write(await _snapshot(follower, writer.seq, self.held_thoughts))
        begun = replace(self, reader=AgUiPlace(writer.cursor, is_divided=False, story=story))
        return Advance(writer.frames(with_ids=False), begun, is_behind=True)
