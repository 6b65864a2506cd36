"""Making a deployment's session. A retry makes the same one, because its ids derive from the firing's."""

from contextlib import suppress
from typing import Any

from sqlalchemy.exc import IntegrityError
from temporalio import activity

from ...composition.managed.deployments import Deployment
from ...composition.managed.inputs import derived_id
from ...ontology.base import Frozen
from ...ontology.errors import BadInput
from ...ontology.runs import RunRequest
from ...ontology.schedules import firing_of
from ...settings import Settings
from ...store.database import Store
from ...store.managed import Archived, Missing, Resource
from ..schedules import refuse_held
from ..services import Services
from .sessions import open_session

_REJECTED = "session_creation_rejected_error"


class SessionStart(Frozen):
    id: str
    request: dict[str, Any]


def _error_type(error: BadInput) -> str:
    match error:
        case Archived():
            return f"{error.kind}_archived_error"
        case Missing(kind="environment" | "vault"):
            return f"{error.kind}_not_found_error"
        case Missing(kind="memory_store"):
            return "session_resource_not_found_error"
    return _REJECTED


async def fire(
    store: Store, settings: Settings, deployment: Deployment, run_id: str, trigger: dict[str, str]
) -> tuple[Resource, RunRequest | None]:
    """The deployment run, and what to start its session with. A session that is refused is the run's error."""
    session_id, request, error = derived_id("sesn", run_id), None, None
    try:
        request = await open_session(store, settings, deployment.session, session_id, deployment.id)
    except BadInput as refusal:
        error = {"type": _error_type(refusal), "message": str(refusal)}
    outcome = {"session_id": None if error else session_id, "error": error}
    body = {"agent": deployment.agent.model_dump(), "trigger_context": trigger, **outcome}
    with suppress(IntegrityError):
        await store.managed.add("deployment_run", body, deployment.id, run_id)
    return await store.managed.get("deployment_run", run_id), request


class FiringActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="OpenScheduledSession")
    async def open(self, workflow_id: str) -> SessionStart | None:
        """A schedule that was replaced, paused or archived may still fire once, and then makes nothing."""
        store, firing = self._services.store, firing_of(workflow_id)
        rows = firing and await store.managed.listed("deployment", having={"schedule_name": firing[0]})
        if not (firing and rows) or (deployment := Deployment.of(rows[0])).paused_reason:
            return None
        await refuse_held(store, workflow_id)
        trigger = {"type": "schedule", "scheduled_at": firing[1].isoformat()}
        run, request = await fire(store, self._services.settings, deployment, derived_id("drun", workflow_id), trigger)
        if request and (session_id := run.body["session_id"]):
            return SessionStart(id=session_id, request=request.model_dump(mode="json", exclude_defaults=True))
        if (error := run.body["error"]) and error["type"] != _REJECTED:  # It would fail every time.
            with suppress(Archived):
                async with store.managed.changing("deployment", deployment.id) as row:
                    row.rewrite(row.body | {"paused_reason": {"type": "error", "error": {"type": error["type"]}}})
        return None
