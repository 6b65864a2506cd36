"""The local Temporal server, with its UI."""

import json
from contextlib import suppress

from ...activities.programs import TEMPORAL
from .daemons import listens_on
from .servers import Server

_RETENTION_DAYS = 3650  # By default Temporal deletes a closed history after a day.
_TUNING = {
    # By default the server looks for new tasks only 20 times a second, which sets the pace of every turn.
    "history.transferProcessorMaxPollRPS": 10000,
    "system.enableActivityEagerExecution": True,
    # By default it reads them from its database again for each workflow task.
    "system.forceSearchAttributesCacheRefreshOnRead": False,
}


class LocalTemporal(Server):
    name = "temporal"
    program = TEMPORAL
    port_names = ("temporal", "temporal-ui")

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port('temporal')}"

    @property
    def ui_url(self) -> str:
        return f"http://127.0.0.1:{self.port('temporal-ui')}"

    async def start(self) -> None:
        command = [self.program.binary(self.settings, "temporal"), "server", "start-dev", "--ip", "127.0.0.1"]
        command += ["--port", str(self.port("temporal")), "--ui-port", str(self.port("temporal-ui"))]
        command += ["--db-filename", str(self.folder / "temporal.db"), "--log-level", "warn"]
        command += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"]
        for key, value in _TUNING.items():
            command += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
        await self.daemon.start(command, self.environment, self._is_ready)

    async def _is_ready(self, pid: int) -> bool:
        from google.protobuf.duration_pb2 import Duration
        from temporalio.api.namespace.v1 import NamespaceConfig
        from temporalio.api.workflowservice.v1 import UpdateNamespaceRequest
        from temporalio.client import Client
        from temporalio.service import RPCError

        if not await listens_on(pid, self.port("temporal")):
            return False
        keep = NamespaceConfig(workflow_execution_retention_ttl=Duration(seconds=_RETENTION_DAYS * 86400))
        with suppress(RuntimeError, RPCError):
            client = await Client.connect(self.address)
            await client.workflow_service.update_namespace(UpdateNamespaceRequest(namespace="default", config=keep))
            return True
        return False
