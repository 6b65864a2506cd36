"""Knowledge in Postgres. Text is the record and needs no extension; vectors are derived from it."""

import asyncpg

from . import tables as tables  # A backup takes the tables that have been imported.
from .collections import Collections
from .jobs import SeedJobs
from .searching import Searches
from .sources import Sources
from .vectors import Vectors


class KnowledgeStore:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self.collections = Collections(pool)
        self.sources = Sources(pool)
        self.vectors = Vectors(pool)
        self.searches = Searches(pool)
        self.jobs = SeedJobs(pool)
