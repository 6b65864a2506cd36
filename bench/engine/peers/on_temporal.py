"""What the peers on Temporal share: one process for client and worker, no workflow sandbox, and eager starts."""

import os
import secrets
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from temporalio.client import Client, Plugin
from temporalio.service import GrpcCompression
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from .serving import serve

TIMEOUT = timedelta(seconds=60)


async def serve_workflow(
    plugins: Sequence[Plugin], workflow: Any, activities: Sequence[Callable[..., Any]] = ()
) -> None:
    address, queue = os.environ["TEMPORAL_ADDRESS"], secrets.token_hex(8)
    client = await Client.connect(address, plugins=plugins, grpc_compression=GrpcCompression.NONE)

    async def run(task: str) -> tuple[str, str]:
        name = secrets.token_hex(8)
        said = await client.execute_workflow(
            workflow.run, args=[task, None], id=name, task_queue=queue, task_timeout=TIMEOUT, request_eager_start=True
        )
        return said, name

    async with Worker(
        client,
        task_queue=queue,
        workflows=[workflow],
        activities=activities,
        workflow_runner=UnsandboxedWorkflowRunner(),
        # Otherwise a payload over the limit is retried for ever, and the run never says that it is dead.
        disable_payload_error_limit=True,
        debug_mode=True,  # Saves a thread switch, and drops the deadlock detector, which a busy machine trips.
    ):
        await serve(run)
