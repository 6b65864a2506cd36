"""Designed voices, by template. The first design of a name stands until an operator forgets it."""

from datetime import datetime

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import Field, SQLModel, col, delete, select

from ..ontology.errors import NotFound
from ..ontology.voices import Voice
from .runs import Runs
from .tables import now


class VoiceRow(SQLModel, table=True):
    __tablename__ = "voices"  # pyright: ignore[reportAssignmentType]

    template_id: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    description: str
    method: str
    base: str | None = None
    sample: bytes | None = None  # A WAV file, for a cloned voice.
    sample_text: str | None = None
    created_at: datetime = Field(default_factory=now)


class Voices:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def listed(self, template_id: str | None = None) -> list[Voice]:
        """Without their samples."""
        query = select(*(getattr(VoiceRow, name) for name in Voice.model_fields))  # pyright: ignore[reportCallIssue]
        if template_id is not None:
            query = query.where(VoiceRow.template_id == template_id)
        async with self._runs.session() as session:
            rows = await session.exec(query.order_by(VoiceRow.template_id, VoiceRow.name))
            return [Voice.model_validate(row._asdict()) for row in rows]

    async def get(self, template_id: str, name: str) -> VoiceRow | None:
        async with self._runs.session() as session:
            return await session.get(VoiceRow, (template_id, name))

    async def keep(self, voice: VoiceRow) -> bool:
        """False if another run took the name first."""
        async with self._runs.session() as session, session.begin():
            return bool((await session.exec(insert(VoiceRow).values(dict(voice)).on_conflict_do_nothing())).rowcount)

    async def forget(self, template_id: str, name: str | None) -> list[str]:
        which = {"template_id": template_id} | ({} if name is None else {"name": name})
        async with self._runs.session() as session, session.begin():
            gone = await session.exec(delete(VoiceRow).filter_by(**which).returning(col(VoiceRow.name)))
            if not (names := sorted(gone.scalars())):
                raise NotFound(f"{template_id!r} has no {f'voice {name!r}' if name else 'voices'}.")
        return names
