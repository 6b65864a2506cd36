"""Asking a worker for something that a person is waiting for."""

import secrets
from datetime import timedelta
from typing import TypeVar

from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import ApplicationError

from ..ontology.designs import NoDesign
from ..ontology.errors import BadInput, LongshiftError
from ..ontology.messages import TASK_QUEUE, WORKFLOW_TASK_TIMEOUT

Answer = TypeVar("Answer")


async def ask_a_worker(
    client: Client, workflow: str, request: object, answer: type[Answer], *, patience: timedelta, silence: str
) -> Answer:
    """Raises what the worker raised or, if none is there or it does not finish, `silence`."""
    asked = DescribeTaskQueueRequest(namespace=client.namespace, task_queue=TaskQueue(name=TASK_QUEUE))
    if not (await client.workflow_service.describe_task_queue(asked)).pollers:
        raise LongshiftError(silence)
    try:
        return await client.execute_workflow(
            workflow,
            request,
            id=f"{workflow}-{secrets.token_hex(6)}",
            task_queue=TASK_QUEUE,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            execution_timeout=patience,
            result_type=answer,
        )
    except WorkflowFailureError as failure:
        cause = failure.cause.__cause__
        if not isinstance(cause, ApplicationError):
            raise LongshiftError(silence) from None
        kind = next((kind for kind in (BadInput, NoDesign) if kind.__name__ == cause.type), LongshiftError)
        raise kind(cause.message) from None
