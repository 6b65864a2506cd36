"""Admitting a run: its request is checked, its team is pinned, and it joins its workspace's queue."""

import logging
import re
import secrets
from pathlib import Path

from pydantic import ValidationError
from sqlmodel import col, func, select
from sqlmodel.ext.asyncio.session import AsyncSession
from temporalio import activity

from ..composition.inputs import with_inputs
from ..composition.loading import load
from ..ontology import events as ev
from ..ontology.access import Binding
from ..ontology.content import as_blocks, text_of, title_of
from ..ontology.errors import BadInput, LongshiftError, problems_in
from ..ontology.messages import OpenRun, Team
from ..ontology.projects import STAGING
from ..ontology.runs import Lineage, RunOptions, RunRequest, RunStatus
from ..store.log import Position, only
from ..store.projects import note_team
from ..store.runs import Claimed
from ..store.tables import BuildRun, Project
from .agents import settle_agents
from .arbiter.registry import unknown_services
from .bindings import bound, with_versions
from .lineage import find_cut, followed_up
from .managed.attachments import attached_to
from .models.slots import NoSlots, Slots
from .sandbox.mounts import require_allowed
from .saved import template_of
from .schedules import refuse_held, scheduled_row
from .services import Services
from .teams import require_fit_to_converse, team_of, total_steps
from .workspace.access import permitted

logger = logging.getLogger(__name__)


def _parse(request: object) -> RunRequest:
    try:
        return RunRequest.model_validate(request)
    except ValidationError as error:
        example = '{"template": "solo", "message": "Write hello.py"}'
        raise BadInput(f"Bad BuildRun input: {'; '.join(problems_in(error))}. It looks like {example}") from None


class AdmissionActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="OpenRun")
    async def open(self, opening: OpenRun) -> Team:
        log = self._services.log
        row = await self._claim(opening)
        try:
            if not row.is_admitted:
                if opening.host not in (None, self._services.settings.host_id):
                    await self._services.store.hosts.require_alive(opening.host or "")
                self._services.require_host(opening.host)
                await refuse_held(self._services.store, row.id)
                await self._admit(row, await self._completed(row, _parse(opening.request)))
        except LongshiftError as error:
            await log.append(Position(row.id, None, "end"), ev.RunEnded(status=RunStatus.FAILED, error=str(error)))
            raise

        return team_of(await self._services.run(row.id), self._services)

    async def _claim(self, opening: OpenRun) -> Claimed:
        """The run's row. Longshift's own client has made it already; a schedule or a bare Temporal client has not."""
        store = self._services.store
        if row := await store.runs.claim(opening.run, opening.execution):
            return row
        scheduled = await scheduled_row(store, opening.run)
        await store.runs.add(scheduled or BuildRun(id=opening.run, title="", source_agent="temporal"))
        if row := await store.runs.claim(opening.run, opening.execution):
            return row
        raise BadInput(f"The id {opening.run!r} belongs to an earlier run. Use a new workflow id.")

    async def _completed(self, row: Claimed, request: RunRequest) -> RunRequest:
        """The request with what a fork or a follow-up takes from its earlier run filled in."""
        store = self._services.store
        if request.follow_up:
            request = await followed_up(store, request)
            lineage = ev.Descended(lineage=Lineage(run=request.follow_up or "", relation="follow_up"))
            await store.log.append(Position(row.id, None, "lineage"), lineage)
        elif request.fork:
            source, project = await store.runs.started(request.fork.run)
            await find_cut(store, point := request.fork.model_copy(update={"run": source.id}))
            if project.host != self._services.settings.host_id and not store.blobs.bucket:
                raise BadInput(f"Run {source.id} has its files on host {project.host}. Give that as `host`.")
            if request.project and await store.runs.project_named(request.project):
                raise BadInput(f"A fork needs a new project, and {request.project!r} exists.")
            asked = only(await store.log.at(Position(source.id, None, "request")), ev.UserMessage)
            outcome = request.outcome or RunOptions.model_validate(source.options).outcome
            taken = {"template": source.template, "fork": point, "outcome": outcome}
            request = request.model_copy(update=taken | {"message": request.message or text_of(asked.content)})
        return request

    async def _admit(self, row: Claimed, request: RunRequest) -> None:
        services, settings, message = self._services, self._services.settings, request.message or ""
        await services.log.append(Position(row.id, None, "request"), ev.UserMessage(content=as_blocks(message)))
        saved = await services.store.library.read()
        library, settings = services.library.with_roles(saved.roles), saved.defaults.over(settings)
        loaded = load(await template_of(services.store, request), library, request.overrides)
        loaded.template.team = with_inputs(loaded.template.team, message)
        saved.defaults.fill(loaded.template.team)
        if request.conversation:
            require_fit_to_converse(loaded.template.team)
        loaded.template.team.finishing_phase = row.finishing_phase
        loaded.template.team.template_id = loaded.template.team.template_id or loaded.template.id or None
        require_allowed(loaded.template.team, settings)
        own_slot = services.store.sealer.unseal(row.sealed_slot) if row.sealed_slot else None
        slots = NoSlots(settings) if row.recording else Slots(settings, own_slot)
        if loaded.template.team.decisions and settings.decision_mode == "off":
            loaded.warnings.append("The team's decisions are not asked, because the setting decision_mode is off.")
        loaded.warnings.extend(unknown_services(settings, loaded.template.team, library))
        if row.recording:
            loaded.warnings.append(f"This is a recording of {', '.join(row.recording['models'])}. No model is called.")
        agents = settle_agents(loaded.template.team, library, slots, settings)
        for agent in agents.values():
            slots.fallback(agent.slot, agent.model)  # Raises unless both slots can be used.
        agents = await with_versions(services.store.access, loaded.template, agents)
        roles = await services.store.access.roles() + (await attached_to(services.store, row.id)).roles()
        forked = request.fork and (await services.store.runs.started(request.fork.run))[1]
        stands_in_for = await self._finished_by(row, request)
        for grant in loaded.grants:
            logger.info("%s: %s gets %s (%s)", row.id, grant.node, grant.tool, grant.reason)
        if loaded.warnings:
            await services.log.append(Position(row.id, None, "warnings"), *(ev.Notice(text=w) for w in loaded.warnings))

        async with services.store.runs.deciding_on_workspaces() as session:
            stored = await session.get_one(BuildRun, row.id, with_for_update=True)
            if stored.template is not None:
                return
            project = await self._project(session, request, row.id, tier := loaded.template.default_tier)
            if forked:  # So that the fork can be exported there. Its files come from its run.
                project.github_repo = forked.github_repo
            if project.host == settings.host_id:
                require_allowed(loaded.template.team, settings, Path(project.local_path))
            agents = bound(agents, roles, project.name, stands_in_for)
            queue = select(func.max(BuildRun.queue_number)).where(col(BuildRun.finished_at).is_(None))
            stored.queue_number = ((await session.exec(queue)).one() or 0) + 1
            stored.project_id = project.id
            if not row.finishing_phase:
                note_team(project, loaded.template, agents)
            stored.title = stored.title if row.finishing_phase else title_of(message)
            stored.source_agent = request.source_agent
            stored.template_id = title_of(loaded.template.id) or None
            stored.template = loaded.template.model_dump(mode="json")
            stored.agents = {name: agent.model_dump() for name, agent in agents.items()}
            stored.options = request.model_dump(mode="json", include=set(RunOptions.model_fields))
            stored.total_steps = total_steps(loaded.template.team)
            name, kept = project.name, project.workspace_tier
        if tier not in (STAGING, kept):
            text = f"Project {name} stays in {kept}. The template's defaultTier, {tier}, is for new projects."
            await services.log.append(Position(row.id, None, "tier"), ev.Notice(text=text))

    async def _finished_by(self, row: Claimed, request: RunRequest) -> list[Binding]:
        """A finishing pass works in the stead of the team that made the build, and is allowed no more."""
        store = self._services.store
        gate = await store.finishing.get(request.project) if row.finishing_phase and request.project else None
        source, _ = (gate and gate.source_run_guid and await store.runs.row(gate.source_run_guid)) or (None, None)
        agents = (source and source.agents) or {}
        return [ev.Agent.model_validate(agent).binding for key, agent in agents.items() if not key.startswith("@")]

    async def _project(self, session: AsyncSession, request: RunRequest, run_id: str, tier: str) -> Project:
        settings = self._services.settings
        folder = permitted(settings, request.workspace) if request.workspace else None

        async def find(*conditions: object) -> Project | None:
            return (await session.exec(select(Project).where(*conditions))).first()  # pyright: ignore

        if request.project:
            project = await find(Project.name == request.project)
        else:
            project = folder and await find(Project.host == settings.host_id, Project.local_path == str(folder))
        if project and project.host:
            project.refuse_other_folder(folder and str(folder))
            return project

        # A name that the user did not choose must not be one that they might choose for something else.
        name = request.project or title_of(folder.name if folder else run_id)[:90]
        if not request.project and (folder or not name or await find(Project.name == name)):
            name = f"{name}-{secrets.token_hex(3)}"
        project = project or Project.unplaced(name).sqlmodel_update({"workspace_tier": tier})
        project.host, project.local_path, project.managed = settings.host_id, str(folder or ""), folder is None
        session.add(project)
        await session.flush()
        if folder is None:
            plain = re.sub(r"[^\w-]+", "-", name, flags=re.ASCII).strip("-")
            place = settings.folder("workspaces") / (plain or "project")
            folder = place.with_name(f"{place.name}-{project.id}") if place.exists() else place
            project.local_path = str(folder)
        folder.mkdir(parents=True, exist_ok=True)
        return project
