"""Seed jobs and their progress."""

import json
from collections.abc import Sequence

import asyncpg

from ...ontology.knowledge import SeedJob, SeedProgress, SeedStatus

_UNDER_WAY = "status IN ('queued', 'reading', 'embedding')"
# A run that ends takes its job with it, whether or not a worker is there to say so.
_SELECT = f"""
SELECT j.id, j.run_id, j.folders, j.progress::text, j.error, j.created_at, j.updated_at,
    CASE WHEN j.{_UNDER_WAY} AND r.finished_at IS NOT NULL THEN 'stopped' ELSE j.status END AS status
FROM knowledge_seed_jobs j LEFT JOIN build_runs r ON r.id = j.run_id
"""


def _job(row: asyncpg.Record) -> SeedJob:
    return SeedJob.model_validate(dict(row) | json.loads(row["progress"]))


class SeedJobs:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def ensure(self, job: str, project: int, folders: Sequence[str], run: str | None = None) -> SeedJob:
        await self._pool.execute(
            "INSERT INTO knowledge_seed_jobs "
            "(id, project_id, run_id, folders, status, progress, created_at, updated_at) "
            "VALUES ($1, $2, $3, $4, 'queued', '{}', now(), now()) ON CONFLICT DO NOTHING",
            *(job, project, run, folders),
        )
        [row] = await self._pool.fetch(f"{_SELECT} WHERE j.id = $1", job)
        return _job(row)

    async def get(self, job: str, project: int) -> SeedJob | None:
        row = await self._pool.fetchrow(f"{_SELECT} WHERE j.id = $1 AND j.project_id = $2", job, project)
        return _job(row) if row else None

    async def newest(self, project: int, offset: int, limit: int) -> list[SeedJob]:
        query = f"{_SELECT} WHERE j.project_id = $1 ORDER BY j.created_at DESC, j.id OFFSET $2 LIMIT $3"
        return list(map(_job, await self._pool.fetch(query, project, offset, limit)))

    async def report(
        self, job: str, status: SeedStatus, progress: SeedProgress | None = None, error: str | None = None
    ) -> None:
        """A job that has ended stays as it is, whatever a stalled worker says later."""
        await self._pool.execute(
            "UPDATE knowledge_seed_jobs SET status = $2, progress = coalesce($3::text::json, progress), error = $4, "
            f"updated_at = now() WHERE id = $1 AND {_UNDER_WAY}",
            *(job, status, progress and progress.model_dump_json(), error),
        )
