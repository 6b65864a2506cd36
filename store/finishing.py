"""The rows of finishing passes."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from ..ontology.errors import BadInput
from ..ontology.operators import Finishing, FinishingStatus
from ..ontology.runs import RunStatus
from .runs import Runs
from .tables import BuildRun, FinishingGate, Project

_ENDED = (FinishingStatus.DONE, FinishingStatus.FAILED)


async def _find(session: AsyncSession, name: str) -> tuple[Project, FinishingGate | None]:
    query = select(Project).where(Project.name == name).with_for_update(key_share=True)
    if not (project := name.isprintable() and (await session.exec(query)).first()):
        raise BadInput(f"No project {name!r}. `longshift runs` shows each run's project.")
    return project, (await session.exec(select(FinishingGate).where(FinishingGate.project_id == project.id))).first()


class FinishingGates:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def get(self, project: str) -> Finishing | None:
        async with self._runs.session() as session:
            _, gate = await _find(session, project)
        return gate and Finishing.model_validate(gate, from_attributes=True)

    async def open(
        self,
        name: str,
        *,
        source: BuildRun | None = None,
        sealed_slot: str | None = None,
        sandbox: str | None = None,
        execution: str | None = None,
    ) -> None:
        """Open a project's one pass, or claim it for a workflow. Only a pass that failed may be opened again."""
        async with self._runs.session() as session, session.begin():
            project, gate = await _find(session, name)
            if gate and gate.status == FinishingStatus.PHASE_1 and gate.execution in (None, execution):
                gate.execution = execution
                return
            if gate and gate.status != FinishingStatus.FAILED:
                raise BadInput(f"Project {name!r} has had its one finishing pass, which is {gate.status}.")
            built = select(BuildRun).where(
                BuildRun.project_id == project.id, BuildRun.status == RunStatus.COMPLETED, BuildRun.finishing_phase == 0
            )
            if not (source := source or (await session.exec(built.order_by(col(BuildRun.created_at).desc()))).first()):
                raise BadInput(f"Project {name!r} has no completed run to finish.")
            if gate:
                await session.delete(gate)
                await session.flush()
            session.add(
                FinishingGate(
                    project_id=project.id or 0,
                    source_run_guid=source.id,
                    source_template=source.template,
                    sealed_slot=sealed_slot,
                    sandbox_choice=sandbox,
                    execution=execution,
                )
            )

    @asynccontextmanager
    async def changing(self, name: str) -> AsyncIterator[tuple[Project, FinishingGate, AsyncSession]]:
        async with self._runs.session() as session, session.begin():
            project, gate = await _find(session, name)
            if gate is None:
                raise BadInput(f"Project {name!r} has no finishing pass.")
            yield project, gate, session

    async def listed(self, projects: Collection[str] | None, offset: int, limit: int) -> list[Finishing]:
        query = (
            select(FinishingGate).join(Project).where(*[] if projects is None else [col(Project.name).in_(projects)])
        )
        async with self._runs.session() as session:
            gates = await session.exec(query.order_by(col(FinishingGate.id)).offset(offset).limit(limit))
            return [Finishing.model_validate(gate, from_attributes=True) for gate in gates]

    async def unfinished(self) -> list[tuple[str, FinishingGate]]:
        async with self._runs.session() as session:
            query = select(Project.name, FinishingGate).join(Project).where(col(FinishingGate.status).not_in(_ENDED))
            return list(await session.exec(query))
