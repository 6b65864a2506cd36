"""The tables that several hosts need: who is alive, what has moved, and what the bucket holds."""

from datetime import datetime

from sqlmodel import Field, SQLModel


class Host(SQLModel, table=True):
    """A home that has had a worker."""

    __tablename__ = "hosts"  # pyright: ignore[reportAssignmentType]

    id: str = Field(primary_key=True)
    shares_blobs: bool
    lost_after_seconds: int
    silent_seconds: float  # For how long other hosts have been at work and heard nothing from it.
    counted_at: datetime

    @property
    def is_lost(self) -> bool:
        return self.silent_seconds >= self.lost_after_seconds


class Move(SQLModel, table=True):
    """A project was taken from a lost host. The id is the epoch of its runs from then on."""

    __tablename__ = "moves"  # pyright: ignore[reportAssignmentType]

    id: int | None = Field(default=None, primary_key=True)
    project_id: int = Field(foreign_key="projects.id", ondelete="CASCADE", index=True)
    from_host: str
    from_path: str
    has_arrived: bool = False  # The files are in place, and the runs know.


class KeptFiles(SQLModel, table=True):
    """A project's files as they were last known, when the run that recorded them has been deleted."""

    __tablename__ = "kept_files"  # pyright: ignore[reportAssignmentType]

    project_id: int = Field(primary_key=True, foreign_key="projects.id", ondelete="CASCADE")
    snapshot: str
    recorded_at: datetime


class Leftover(SQLModel, table=True):
    """What a host has yet to remove of something that was deleted from another machine."""

    __tablename__ = "leftovers"  # pyright: ignore[reportAssignmentType]

    id: int | None = Field(default=None, primary_key=True)
    host: str = Field(index=True)
    what: str


class BucketBlob(SQLModel, table=True):
    __tablename__ = "bucket_blobs"  # pyright: ignore[reportAssignmentType]

    key: str = Field(primary_key=True)
    digest: str | None = Field(unique=True)
    is_stored: bool
    unused_since: datetime | None = None
