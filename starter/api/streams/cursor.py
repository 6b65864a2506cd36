"""A frame's id says exactly what its reader has been sent, so that a reconnect needs no memory on the server."""

import re
import zlib
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from ag_ui import core as ag

from ....ontology.errors import BadInput
from .following import frame
from .messages import THINKING, Key, Said
from .scene import Item, Scene

END = "end"
_MOST_DRAFTED_PARTS = 32  # Each is named in the id, which comes back in a header. Others wait until they are logged.
_HEAD = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,9}))?")
_PART = re.compile(r"([\w.%~-]+):(\d{1,9}):(thinking|text|\d{1,3}):([1-4]):(\d{1,9}):([0-9a-f]{1,8})", re.ASCII)


class Shown(NamedTuple):
    """How far a part of a reply has been sent."""

    stage: int = 0  # How many of its opening and closing events.
    length: int = 0
    checksum: int = 0

    def is_start_of(self, said: Said) -> bool:
        return self.checksum == _checksum(said, self.length)


def _checksum(said: Said, length: int) -> int:
    return zlib.crc32(f"{said.tool} {said.text[:length]}".encode())


class Cursor(NamedTuple):
    """Written SEQ[.ITEMS], then for each unfinished part of a reply +THREAD:REQUEST:SLOT:STAGE:LENGTH:CHECKSUM."""

    seq: int = 0  # The log is sent up to here,
    items: int = 0  # and so many items of the next append.
    shown: tuple[tuple[Key, Shown], ...] = ()

    def __str__(self) -> str:
        parts = (
            f"+{quote(key.thread, safe='')}:{key.request}:{key.slot}:{part.stage}:{part.length}:{part.checksum:x}"
            for key, part in self.shown
        )
        return str(self.seq) + f".{self.items}" * bool(self.items) + "".join(parts)

    @classmethod
    def parse(cls, text: str) -> Self:
        first, *rest = text.split("+")
        head, parts = _HEAD.fullmatch(first), [match for part in rest if (match := _PART.fullmatch(part))]
        if not head or len(parts) < len(rest):
            raise BadInput("Last-Event-ID is not the id of a frame of this stream.")
        shown = ((Key(unquote(p[1]), int(p[2]), p[3]), Shown(int(p[4]), int(p[5]), int(p[6], 16))) for p in parts)
        return cls(int(head[1]), int(head[2] or 0), tuple(shown))


class Writer:
    """Sends whatever a cursor lacks, and moves it on with each frame."""

    def __init__(self, cursor: Cursor) -> None:
        self.seq, self._items, self.shown = cursor.seq, cursor.items, dict(cursor.shown)
        self._written: list[tuple[ag.BaseEvent, Cursor | str]] = []

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.seq, self._items, tuple(self.shown.items()))

    def frames(self, *, with_ids: bool) -> bytes:
        return b"".join(
            frame(event.model_dump_json(by_alias=True).encode(), id=cursor if with_ids else None)
            for event, cursor in self._written
        )

    def write(self, *events: ag.BaseEvent) -> None:
        self._written += [(event, self.cursor) for event in events]

    def play(self, items: list[Item], scene: Scene, seq: int) -> None:
        """What is left of one append, which ends at `seq`."""
        before = len(self._written)
        for item in items[self._items :]:
            if isinstance(item, Said):
                self._extend(item, scene)
                self._close(item, scene, is_logged=True)
            else:
                self._items += 1
                self.write(item)
        self.seq, self._items = seq, 0
        if len(self._written) > before:
            self._written[-1] = self._written[-1][0], END if scene.ending else self.cursor

    def draft(self, parts: list[Said], scene: Scene) -> None:
        """What is new in one thread's draft."""
        for said in parts:
            if said.key in self.shown or len(self.shown) < _MOST_DRAFTED_PARTS:
                self._extend(said, scene)
                if said.key.slot == THINKING and len(parts) > 1 and self.shown[said.key].length <= len(said.text):
                    self._close(said, scene)

    def can_become(self, said: Said) -> bool:
        """Whether what was sent of a part can be made into the whole of it."""
        shown = self.shown[said.key]
        is_open = shown.stage <= len(said.openers(None, None))
        return shown.is_start_of(said) and (is_open or shown.length == len(said.text))

    def retract(self, snapshot: ag.MessagesSnapshotEvent, scene: Scene) -> None:
        """Take back every draft. AG-UI can only add to a message, or replace them all."""
        for key in list(self.shown):
            self._extend(Said(key), scene)
            self._close(Said(key), scene)
        self.shown = {}
        self.write(snapshot)

    def _extend(self, said: Said, scene: Scene) -> None:
        key, owner = said.key, scene.owner_of(said.key.thread)
        shown = self.shown.get(key) or Shown(checksum=_checksum(said, 0))
        openers = said.openers(scene.agent_of(key.thread), owner)
        for event in openers[shown.stage :]:
            shown = self.shown[key] = shown._replace(stage=shown.stage + 1)
            self.write(event)
        if shown.stage == len(openers) and shown.length < len(said.text):
            self.shown[key] = Shown(shown.stage, len(said.text), _checksum(said, len(said.text)))
            self.write(said.rest(shown.length, owner))

    def _close(self, said: Said, scene: Scene, *, is_logged: bool = False) -> None:
        key, closers = said.key, said.closers(scene.owner_of(said.key.thread))
        for event in closers[self.shown[key].stage - len(closers) :]:  # A part has as many openers as closers.
            self.shown[key] = self.shown[key]._replace(stage=self.shown[key].stage + 1)
            self.write(event)
        if is_logged:
            del self.shown[key]
            self._items += 1
