"""Lists, newest first. `next_page` goes back as `page`."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query

from ....composition.managed.wire import Wire
from ....ontology.memory import Expiry as Moment
from ....store.database import Store
from ....store.managed import Period, Resource
from .. import paging
from ..paging import Window

T = TypeVar("T")


class Page(Wire, Generic[T]):
    data: list[T]
    next_page: str | None


def page_of(cut: paging.Page[Any], data: list[T] | None = None) -> Page[T]:
    """`data` stands in for the rows that were cut."""
    return Page(data=cut.data if data is None else data, next_page=cut.next_page)


async def _window(
    limit: Annotated[int, Query(ge=1, le=1000)] = 20,
    page: Annotated[str | None, Query(pattern=r"^[0-9]{1,17}$", description="The last page's next_page")] = None,
) -> Window:
    return Window(limit, None if page is None else int(page))


async def _period(
    gt: Annotated[Moment | None, Query(alias="created_at[gt]")] = None,
    gte: Annotated[Moment | None, Query(alias="created_at[gte]")] = None,
    lt: Annotated[Moment | None, Query(alias="created_at[lt]")] = None,
    lte: Annotated[Moment | None, Query(alias="created_at[lte]")] = None,
) -> Period:
    return Period(gt, gte, lt, lte)


Paging = Annotated[Window, Depends(_window)]
Created = Annotated[Period, Depends(_period)]


@dataclass(frozen=True)
class Selection:
    window: Window
    created: Period
    include_archived: bool

    async def rows(self, store: Store, kind: str, *conditions: Any, **filters: Any) -> paging.Page[Resource]:
        filters |= {"limit": self.window.reach, "before": self.window.cursor, "created": self.created}
        rows = await store.managed.listed(kind, *conditions, archived=self.include_archived, **filters)
        return self.window.cut(rows, lambda row: row.number or 0)

    async def of(self, store: Store, kind: str, show: Any, **filters: Any) -> Page[Any]:
        cut = await self.rows(store, kind, **filters)
        return page_of(cut, list(map(show, cut.data)))


async def _selection(window: Paging, created: Created, include_archived: bool = False) -> Selection:
    return Selection(window, created, include_archived)


Listing = Annotated[Selection, Depends(_selection)]
