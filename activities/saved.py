"""Finding the template that a request means, among the shipped ones and the teams that operators have saved."""

from typing import Any

from ..composition.loading import read_shipped, shipped_ids
from ..ontology.errors import BadInput
from ..ontology.runs import RunRequest
from ..store.database import Store


async def read_template(store: Store, template_id: str) -> Any:
    if template_id.lower() in shipped_ids():
        return read_shipped(template_id)
    if saved := await store.teams.newest(template_id.lower()):
        return saved.template
    return read_shipped(template_id, await store.teams.ids())  # Raises, with the names that exist.


async def template_of(store: Store, request: RunRequest) -> Any:
    template = request.template
    if template is None:
        project = await store.runs.project_named(request.project or "")
        if not (template := project and project.team_id):
            raise BadInput(f"template: Field required, since project {request.project!r} has no team.")
    return await read_template(store, template) if isinstance(template, str) else template
