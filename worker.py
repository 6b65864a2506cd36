"""The worker: wires the activities to the store, and polls Temporal for them and for the workflows."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from .activities.admission import AdmissionActivities
from .activities.arbiter.attendant import Attendant
from .activities.arbiter.units import UnitActivities
from .activities.closing import ClosingActivities
from .activities.designing import DesignActivities
from .activities.dialogue.goals import GoalActivities
from .activities.dialogue.turns import DialogueActivities
from .activities.gates.decisions import DecisionActivities
from .activities.gates.outputs import GateActivities
from .activities.gates.reviews import ReviewActivities
from .activities.hosts.errands import ErrandActivities
from .activities.hosts.placement import Placement
from .activities.hosts.watch import Watch
from .activities.interceptor import HEARTBEAT_SECONDS, ActivityRules
from .activities.knowledge.seeding import SeedActivities
from .activities.managed.firing import FiringActivities
from .activities.media.comfyui.finishing import ImageFinishingActivities
from .activities.memory.summariser import SummaryActivities
from .activities.models.access import ModelAccess
from .activities.models.turns import ModelActivities
from .activities.operators.finishing import FinishingActivities
from .activities.operators.questions import QuestionActivities
from .activities.operators.signals import SignalActivities
from .activities.preparation import PreparationActivities
from .activities.publishing.publisher import Publisher
from .activities.reconciler import reconcile_forever
from .activities.services import Services
from .activities.shift import NEVER_CUT_SHORT, Shift
from .activities.steps.attempts import AttemptActivities
from .activities.steps.plans import PlanActivities
from .activities.telemetry.wiring import observing
from .activities.tools.catalog import load_library
from .activities.tools.dispatch import ToolActivities
from .ontology.messages import TASK_QUEUE, host_queue
from .settings import Settings
from .store.database import Store
from .workflows.agent_thread import AgentThread
from .workflows.arbiter import Arbiter
from .workflows.build_run import BuildRun
from .workflows.design_team import DesignTeam
from .workflows.finishing_pass import FinishingPass
from .workflows.fire_deployment import FireDeployment
from .workflows.restore_workspace import RestoreWorkspace
from .workflows.seed_knowledge import SeedKnowledge
from .workflows.summarise_run import SummariseRun

WORKFLOWS = [
    BuildRun,
    AgentThread,
    FinishingPass,
    SummariseRun,
    RestoreWorkspace,
    SeedKnowledge,
    DesignTeam,
    FireDeployment,
    Arbiter,
]

logger = logging.getLogger(__name__)


@asynccontextmanager
async def working(client: Client, store: Store, settings: Settings) -> AsyncIterator[Shift]:
    """Work for as long as the block lasts. Raises at once if the library is inconsistent."""
    services = Services(settings, store, load_library(settings))
    models, placement = ModelAccess(services), Placement(services)
    if store.blobs.bucket:
        await store.blobs.bucket.check()
    groups = [
        *(group(services) for group in (AdmissionActivities, PreparationActivities, ClosingActivities)),
        *(group(services) for group in (AttemptActivities, PlanActivities, ToolActivities, GateActivities)),
        *(group(services) for group in (SignalActivities, QuestionActivities, FinishingActivities)),
        *(group(services, models) for group in (ModelActivities, ReviewActivities, DecisionActivities)),
        DesignActivities(services, models),
        SummaryActivities(services, models),
        GoalActivities(services, models),
        DialogueActivities(services),
        SeedActivities(services),
        ImageFinishingActivities(services),
        UnitActivities(services),
        FiringActivities(services),
        ErrandActivities(services, placement),
    ]
    # Every public method of these classes is an activity.
    activities = [getattr(group, name) for group in groups for name in dir(group) if not name.startswith("_")]

    def polling(queue: str, workflows: list[type]) -> Worker:
        return Worker(
            client,
            task_queue=queue,
            workflows=workflows,
            # The sandbox imports the workflows anew for each one. `replay` uses it, so the tests keep its checks.
            workflow_runner=UnsandboxedWorkflowRunner(),
            # Workflow code runs on this loop. The other way is a thread, whose deadlock check a busy machine trips.
            debug_mode=True,
            activities=activities,
            interceptors=[shift, *observers, ActivityRules(), placement],
            graceful_shutdown_timeout=NEVER_CUT_SHORT,
            # Activities mostly wait, for a model, a command or their turn at a workspace.
            max_concurrent_activities=10_000,
            max_concurrent_local_activities=1000,
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )

    shift, lookout = Shift(), Watch(client, services, lambda queue: polling(queue, []))
    await lookout.beat()  # A run that names this host is refused until then.
    async with (
        observing(services) as observers,
        Attendant(client, settings).on_duty(),
        shift.of(polling(TASK_QUEUE, WORKFLOWS), polling(host_queue(settings.host_id), [])),
    ):
        logger.info("Working on %s and %s", TASK_QUEUE, host_queue(settings.host_id))
        reconciler = asyncio.create_task(reconcile_forever(client, services, placement))
        watch = asyncio.create_task(lookout.keep())
        publisher = asyncio.create_task(Publisher(services).serve_forever())
        try:
            yield shift
        finally:
            reconciler.cancel()
            watch.cancel()
            publisher.cancel()
