"""Projects as people make and edit them. Admission gives one its host and folder."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy.exc import IntegrityError
from sqlmodel import col, delete, select

from ..composition.schema import ProjectTemplate
from ..ontology.errors import Conflict, NotFound
from ..ontology.events import Agent
from ..ontology.saved import ProjectView
from .runs import Runs
from .tables import Project

_OF_THE_SANDBOX = {
    *("base_image", "persistent_container", "default_resources", "container_init_commands", "mounted_paths"),
    *("network_policy", "allowed_domains", "exposed_ports", "container_ports"),
}
_OF_KNOWLEDGE = {"knowledge_packs", "auto_detect_knowledge", "target_collections"}


def note_team(project: Project, template: ProjectTemplate, agents: Mapping[str, Agent]) -> None:
    """Keep the team of a run that is being admitted on its project's row. The same team again writes nothing."""
    project.mass_topology = team = template.team.model_dump(mode="json")
    project.docker_config = {key: value for key, value in team.items() if key in _OF_THE_SANDBOX}
    project.knowledge_config = {key: value for key, value in team.items() if key in _OF_KNOWLEDGE} | {
        "knowledge_folders": template.knowledge_folders,
        "seed_knowledge_base": template.seed_knowledge_base,
    }
    project.team_composition = {
        node.id: {
            "provider": agents[node.id].slot,
            "modelId": agents[node.id].model,
            "temperature": agents[node.id].temperature,
            "maxTokens": agents[node.id].max_tokens,
            "tools": agents[node.id].tools,
            "preferredInstance": node.preferred_instance,
            "knowledgeFilter": node.knowledge_filter,
        }
        for node in template.team.nodes
    }


def _view(row: Project) -> ProjectView:
    return ProjectView.model_validate(dict(row) | {"team": row.team_id, "workspace": row.local_path or None})


def no_project(project_id: int) -> NotFound:
    return NotFound(f"No project has the id {project_id}.")


class Projects:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def listed(self, names: Collection[str] | None, offset: int, limit: int) -> list[ProjectView]:
        query = select(Project).where(*[] if names is None else [col(Project.name).in_(names)])
        async with self._runs.session() as session:
            return list(map(_view, await session.exec(query.order_by(col(Project.id)).offset(offset).limit(limit))))

    async def get(self, project_id: int) -> ProjectView:
        async with self._runs.session() as session:
            if row := await session.get(Project, project_id):
                return _view(row)
        raise no_project(project_id)

    async def add(self, name: str, **values: Any) -> ProjectView:
        try:
            async with self._runs.deciding_on_workspaces() as session:
                session.add(row := Project.unplaced(name).sqlmodel_update(values))
        except IntegrityError:
            raise Conflict(f"Project {name!r} exists.") from None
        return _view(row)

    async def change(self, project_id: int, **values: Any) -> ProjectView:
        async with self._runs.session() as session, session.begin():
            if row := await session.get(Project, project_id, with_for_update=True):
                return _view(row.sqlmodel_update(values))
        raise no_project(project_id)

    async def remove_if_never_run(self, name: str) -> bool:
        async with self._runs.deciding_on_workspaces() as session:
            return name.isprintable() and bool(
                (await session.exec(delete(Project).filter_by(name=name, host=""))).rowcount
            )
