"""Runs of every topology under seeded faults, compared with the same runs undisturbed."""

import asyncio
import os
import random
import re
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy.exc import DBAPIError
from temporalio.service import RPCError, RPCStatusCode

from longshift.ontology.errors import LongshiftError
from longshift.store.database import OUTAGES
from support.homes import Ended, led_team, node, team
from support.model_server import Fail, after, by_turn, call, plan, shell, write

FAULTS = ("kill worker", "kill temporal", "kill postgres", "freeze worker", "model outage")
_FROZEN_SECONDS = 6  # Long enough for the other worker to take its work over.
_TOOLS = ["write_file", "edit_file", "run_command", "ask_operator"]


def _worker(name):
    return node(name, tools=_TOOLS, max_turns=30)


TEAMS = {
    "single": team(_worker("a")),
    "sequential": team(_worker("a"), _worker("b")),
    "hierarchical": led_team(_worker("a"), _worker("b")),
    "roundtable": team(_worker("a"), _worker("b"), topology="roundtable", config={"discussion_rounds": 1}),
    "dynamic-parallel": team(node("lead", tools=[]), topology="dynamic-parallel", subagent_defaults={"tools": _TOOLS}),
}


def reply(request):
    """Every effect appends, so one that is repeated or lost shows in the files."""
    if "create_plan" in request.tools:
        return plan(("a", "part-1"), ("b", "part-2"), ("a", "part-3", {"depends_on": [1, 2]}))
    if "has finished" in request.task:
        return "Summed up."
    if request.agent == "lead":
        return by_turn(call("spawn_subagents", tasks=["part-1", "part-2", "part-3"]), "Swept.")
    name = part[0] if (part := re.match(r"part-\d", request.task)) else request.agent
    told = [message["content"] for message in request.messages if message["role"] == "tool"]
    grow = call("edit_file", path=f"{name}.edits", old_text="end", new_text=f"{request.turn} end")
    return by_turn(
        write(f"{name}.edits", "end"),
        shell(f"echo started >> {name}.commands; sleep 0.4; echo ended >> {name}.commands"),
        grow,
        call("ask_operator", question=f"Word for {name}?"),
        shell(f"echo '{told[-1] if told else ''}' >> {name}.answers"),
        grow,
        "Done.",
    )


def files_of(run):
    return {file.name: file.read_text() for file in Path(run.workspace).iterdir()}


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    runs: Counter = field(default_factory=Counter)
    steers: int = 0
    answers: int = 0
    lost_requests: int = 0
    problems: list = field(default_factory=list)


class Chaos:
    def __init__(self, home, model, seed):
        self._home, self._model, self._random = home, model, random.Random(seed)
        self._model_is_back_at, self._is_calm = 0, True
        self._workers = []
        self.report = Report()
        model.always(
            "*", lambda _: Fail(503, "Down.") if time.monotonic() < self._model_is_back_at else after(0.05, reply)
        )

    async def run(self, faults):
        self._home.cli("up")
        async with self._home.client(local_worker=False) as self._client:
            await self._client.store()
            try:
                await self._heal()
                calm = await asyncio.gather(*map(self._one_run, TEAMS))
                expected = {topology: files_of(ended) for topology, ended in zip(TEAMS, calm, strict=True)}
                self._is_calm, self.report = False, Report()
                await asyncio.gather(self._disturb(faults), *(self._keep_running(t, expected[t]) for t in TEAMS))
            finally:
                for worker in self._workers:
                    worker.kill()
                    worker.wait()
        return self.report

    async def _disturb(self, count):
        thaws = []
        for number in range(count):
            await asyncio.sleep(self._random.uniform(0.2, 2))
            fault = FAULTS[number] if number < len(FAULTS) else self._random.choice(FAULTS)
            self.report.faults[fault] += 1
            status = self._client.stack.status()
            worker = status.worker_pids[self._random.randrange(2) % len(status.worker_pids)]
            if fault == "model outage":
                self._model_is_back_at = time.monotonic() + 2
            elif fault == "freeze worker":
                os.kill(worker, signal.SIGSTOP)
                thaws.append(asyncio.create_task(self._thaw(worker)))
            else:
                os.kill(worker if fault == "kill worker" else status.server_pids[fault.split()[1]], signal.SIGKILL)
                await asyncio.sleep(0.2)
                await self._heal()
        await asyncio.gather(*thaws)
        self._is_calm = True

    async def _thaw(self, pid):
        await asyncio.sleep(_FROZEN_SECONDS)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)

    async def _heal(self):
        await self._client.stack.up()
        while len(self._client.stack.worker_pids) < 2:
            with (self._home.path / "logs" / "worker.log").open("a") as log:
                self._workers.append(worker := self._home.spawn("worker", stdout=log, stderr=log))
            while worker.poll() is None and worker.pid not in self._client.stack.worker_pids:
                await asyncio.sleep(0.05)

    async def _keep_running(self, topology, expected):
        while not self._is_calm:
            ended = await self._one_run(topology)
            self.report.runs[topology] += 1
            self.report.lost_requests += ended.usage.lost_requests
            if ended.status != "Completed" or files_of(ended) != expected:
                self.report.problems.append(f"{ended.id} ({topology}): {ended.status} {ended.error} {files_of(ended)}")

    async def _one_run(self, topology):
        """Steers and answers as a bare Temporal client. Once Temporal acknowledges one, it is never sent again."""
        handle = await _despite_faults(lambda: self._client.start(TEAMS[topology], "Go."))
        workflow = (await _despite_faults(self._client.temporal)).get_workflow_handle(handle.id)
        runs, answered = (await self._client.store()).runs, set()
        while not (await _despite_faults(lambda: runs.status(handle.id))).is_final:
            for question in await _despite_faults(lambda: runs.questions(run_id=handle.id)):
                if question.id not in answered:
                    steer = {"text": f"steer {question.id}", "signalId": question.id}
                    for name, payload in (("steer", steer), ("answer", {"id": question.id, "text": question.text})):
                        await _despite_faults(lambda name=name, payload=payload: _signal(workflow, name, payload))
                    answered.add(question.id)
            await asyncio.sleep(0.2)

        ended = await _despite_faults(lambda: Ended.of(handle))
        self.report.answers += len(answered)
        self.report.steers += len(answered)
        if {steer.text for steer in ended.events("user.steer_delivered")} != {f"steer {q}" for q in answered}:
            self.report.problems.append(f"{ended.id} ({topology}): an acknowledged steer was not delivered")
        return ended


async def _signal(workflow, name, payload):
    try:
        await workflow.signal(name, payload)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:  # Otherwise an unacknowledged try got through, and the run is over.
            raise


async def _despite_faults(action):
    for _ in range(600):
        with suppress(LongshiftError, RPCError, DBAPIError, *OUTAGES):
            return await action()
        await asyncio.sleep(0.2)
    return await action()
