"""Making sure that a sandbox has a warden."""

import asyncio
import pickle
import subprocess
import sys

from ..protocol import Sandbox, SandboxError
from .orders import Orders, Status, tell


async def instruct(sandbox: Sandbox, orders: Orders) -> Status:
    folder = sandbox.spec.folder
    if not (status := await tell(folder, orders)):
        with (folder / "warden.log").open("wb") as log:
            warden = subprocess.Popen(
                [sys.executable, "-P", "-m", str(__package__), str(folder)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        with warden.stdin as pipe:  # pyright: ignore[reportOptionalContextManager]
            await asyncio.to_thread(pickle.dump, sandbox, pipe)
        while not (status := await tell(folder, orders)):
            if (code := warden.poll()) is not None:
                said = (folder / "warden.log").read_text()[-500:]
                raise SandboxError(f"The sandbox's warden failed: {said}") if code > 0 else ConnectionError(said)
            await asyncio.sleep(0.005)
    if status.error:
        raise SandboxError(status.error)
    return status
