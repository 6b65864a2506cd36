"""The log as server-sent events, with the drafts of replies in between."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic_core import to_json

from ....store.live import Part, Version
from .following import Advance, Follower, Moment, frame

Shown = frozenset[tuple[tuple[str, Version, Part], int]]


@dataclass(frozen=True)
class LogPlace:
    seq: int
    shown: Shown = frozenset()  # How much of each part of each draft was sent.

    async def advance(self, follower: Follower, moment: Moment) -> Advance:
        logged = [item for batch in await follower.page(self.seq, moment.seq) for item in batch]
        frames = [frame(to_json(item.flat()), event="logged", id=item.seq) for item in logged]
        seq = logged[-1].seq if logged else self.seq
        if seq < moment.seq:
            return Advance(b"".join(frames), LogPlace(seq, self.shown), is_behind=bool(logged))
        if moment.has_ended:
            return Advance(b"".join([*frames, frame(b"{}", event="end")]), None)
        shown = (((d.thread, d.version, part), len(text)) for d in moment.drafts for part, text in d.parts.items())
        return Advance(b"".join([*frames, *self._live(moment)]), LogPlace(seq, frozenset(shown)))

    def _live(self, moment: Moment) -> Iterator[bytes]:
        lengths = dict(self.shown)
        for draft in moment.drafts:
            whose = {"threadId": draft.thread, "position": draft.position, "draft": ".".join(map(str, draft.version))}
            for part, text in draft.parts.items():
                if (offset := lengths.get((draft.thread, draft.version, part), 0)) < len(text):
                    call = {"call": part.call, "name": part.name or None} if part.kind == "tool" else {}
                    piece = {"kind": part.kind, **call, "offset": offset, "text": text[offset:]}
                    yield frame(to_json(whose | piece), event="live")
