"""Handing out a pool's sandboxes. Each serves one step at a time, and the log says which."""

import asyncio

from ...ontology import events as ev
from ...store.log import only
from ..brevity import may_take_time
from ..services import PinnedRun, Services
from .backends import suspend
from .workbench import Workbench


async def claim(services: Services, run: PinnedRun, pool: list[str], thread: str) -> str:
    """Waits until one is free. A step that is tried again gets its own back, if no other step has taken it."""
    log, step = services.log, thread.rpartition(".")[0]
    while True:
        holders, turns = dict.fromkeys(pool, ""), dict.fromkeys(pool, 0)
        for name in pool:
            for item in await log.about(run.id, f"pool:{name}", newest=1):
                holders[name], turns[name] = only([item.event], ev.SandboxClaimed).by_thread, item.seq
        if mine := next((name for name in pool if holders[name] == thread), None):
            return mine

        free = [name for name in pool if not holders[name] or await log.at(run.at("finish", holders[name]))]
        if free:
            name = min(free, key=lambda name: (not holders[name].startswith(f"{step}."), turns[name]))
            claimed = ev.SandboxClaimed(sandbox=name, by_thread=thread)
            has_won = claimed in await log.append(run.at(f"pool/{name}/{turns[name]}"), claimed)
            if has_won and holders[name] and await log.at(run.at("sandbox")):  # What the last step left running.
                await suspend((await Workbench.of(services, run, name)).folder)
        elif above := next((name for name in pool if thread.startswith(f"{holders[name]}_")), None):
            return above  # Its holder is waiting for this very step.
        else:
            may_take_time("wait for a sandbox of the pool")
            await asyncio.sleep(0.2)
