"""Running the API as a process."""

import asyncio
import logging
import signal
import socket
import warnings
from contextlib import ExitStack
from typing import cast

import uvicorn
from fastapi import FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning

from ...activities.programs import Report
from ..client import Longshift
from ..stack.api import listen
from .app import application

_GOODBYE_SECONDS = 2


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.followers.close()  # Or their readers would be cut off, after a wait.
        await super().shutdown(sockets)


async def serve_api(inherited: socket.socket | None, host: str, port: int | None, report: Report) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    # FastAPI silences this where it builds a validator, but ours are built later, on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    async with Longshift.connect(report=report) as client:
        stack = client.stack
        stack.starts_api = False
        with ExitStack() as listed:
            listener = inherited or (await stack.api.take_port(host) if port is None else listen(host, port))
            if not inherited and port is None:
                listed.enter_context(stack.api.daemon.being_this_process())
            await asyncio.gather(client.store(), client.temporal(worker=not inherited))
            config = uvicorn.Config(
                application(client, host),
                log_config=None,
                access_log=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=_GOODBYE_SECONDS,
            )
            report(f"Serving on http://{host}:{listener.getsockname()[1]}. `longshift open` signs a browser in.")
            server = _Server(config)
            # Uvicorn raises its signal again, which would cut clean-up short.
            for how in (signal.SIGINT, signal.SIGTERM):
                signal.signal(how, server.handle_exit)
            await server.serve([listener])
