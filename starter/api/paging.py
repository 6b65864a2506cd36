"""Lists come a page at a time. `nextPage` goes back as `page`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query

from ...ontology.base import Public

T = TypeVar("T")


class Page(Public, Generic[T]):
    data: list[T]
    next_page: str | None


@dataclass(frozen=True)
class Window:
    limit: int
    cursor: int | None

    @property
    def offset(self) -> int:
        return self.cursor or 0

    @property
    def reach(self) -> int:
        """One row more than a page tells whether another follows."""
        return self.limit + 1

    def cut(self, rows: Sequence[T], cursor_after: Callable[[T], int] | None = None) -> Page[T]:
        """Of rows read from this window on. A list that grows at its front gives its own cursors."""
        data = list(rows[: self.limit])
        if len(rows) <= self.limit:
            return Page(data=data, next_page=None)
        return Page(data=data, next_page=str(cursor_after(data[-1]) if cursor_after else self.offset + self.limit))

    def of(self, everything: Sequence[T]) -> Page[T]:
        return self.cut(everything[self.offset : self.offset + self.reach])


async def _window(
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    page: Annotated[str | None, Query(pattern=r"^[0-9]{1,17}$", description="The last page's nextPage")] = None,
) -> Window:
    return Window(limit, None if page is None else int(page))


Paging = Annotated[Window, Depends(_window)]
