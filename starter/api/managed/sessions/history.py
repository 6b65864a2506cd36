"""A session's past events, a page at a time in either direction."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Response
from pydantic_core import to_json

from .....ontology.events import Logged
from .....store.log import EventLog, by_position
from .projection import Event, Projection

_STRETCH = 1000  # Events of the log. No one append holds as many.


@dataclass(frozen=True)
class Place:
    """A page begins at an event: the `index`th of those that come from the append which begins at `seq`."""

    limit: int
    seq: int | None
    index: int


async def _place(
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
    page: Annotated[str | None, Query(pattern=r"^[0-9]{1,15}-[0-9]{1,4}$")] = None,
) -> Place:
    seq, _, index = (page or "").partition("-")
    return Place(limit, int(seq) if page else None, int(index or 0))


EventPaging = Annotated[Place, Depends(_place)]
_Placed = tuple[int, int, Event]


async def _placed(projection: Projection, batch: list[Logged]) -> list[_Placed]:
    return [(batch[0].seq, index, event) for index, event in enumerate(await projection.of(batch))]


async def _forwards(log: EventLog, projection: Projection, place: Place) -> AsyncGenerator[_Placed]:
    async for batch in by_position(log.read(projection.session_id, after=max(0, (place.seq or 0) - 1))):
        for placed in await _placed(projection, batch):
            if placed[:2] >= (place.seq or 0, place.index):
                yield placed


async def _backwards(log: EventLog, projection: Projection, place: Place) -> AsyncGenerator[_Placed]:
    head = await log.head(run := projection.session_id)
    last = until = head.seq if head else 0
    if place.seq is not None:
        until = min(last, place.seq + _STRETCH // 2)
    while until > 0:
        after, found = max(0, until - _STRETCH), list[_Placed]()
        async for batch in by_position(log.read(run, after=after, until=until)):
            if batch[0].part:  # Its start is in the next stretch.
                after = batch[-1].seq
            elif place.seq is None or batch[0].seq <= place.seq:
                found += await _placed(projection, batch)
        for placed in reversed(found):
            if place.seq is None or placed[:2] <= (place.seq, place.index):
                yield placed
        until = min(after, until - 1)


async def page_of_events(
    log: EventLog,
    projection: Projection,
    place: Place,
    *,
    backwards: bool = False,
    wanted: Callable[[Event], bool] = bool,
) -> Response:
    data, next_page = list[Event](), None
    async with aclosing((_backwards if backwards else _forwards)(log, projection, place)) as events:
        async for seq, index, event in events:
            if not wanted(event):
                continue
            if len(data) == place.limit:
                next_page = f"{seq}-{index}"
                break
            data.append(event)
    return Response(to_json({"data": data, "next_page": next_page}), media_type="application/json")
