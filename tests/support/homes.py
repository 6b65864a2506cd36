"""A Longshift home with its own real stack, driven as users drive it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager

from longshift.settings import Settings
from longshift.starter.client import Longshift
from support.commands import run_forked

_THEIRS = ("LONGSHIFT_", "OPENAI_", "TEMPORAL_", "OTEL_", "AWS_")


def forget_the_users_settings():
    for name in [name for name in os.environ if name.startswith(_THEIRS) and name != "LONGSHIFT_CACHE"]:
        del os.environ[name]


def node(name="worker", *, owes=None, tools=None, **more):
    every = ["read_file", "list_files", "search_files", "write_file", "edit_file", "run_command"]
    return {"id": name, "tools": every if tools is None else tools, "required_output": owes, **more}


def team(*nodes, **more):
    nodes = list(nodes) or [node()]
    return {"team": {"topology": "single" if len(nodes) == 1 else "sequential", "nodes": nodes, **more}}


def led_team(*workers, lead=None, **more):
    supervisor = node("lead", **{"tools": ["create_plan"], "is_supervisor": True} | (lead or {}))
    return team(supervisor, *workers, topology="hierarchical", **more)


def results_of(model, agent="worker"):
    """The result of each of an agent's calls."""
    return [result for request in model.of(agent) for result in request.results]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


async def eventually(condition, seconds=60):
    return await asyncio.to_thread(until, condition, seconds)


class Home:
    def __init__(self, path, **environment):
        self.path = path
        self.environment = {"LONGSHIFT_HOME": str(path), "LONGSHIFT_SANDBOX": "bubblewrap", **environment}

    def using(self, script, **more):
        model = {"OPENAI_BASE_URL": script.url, "OPENAI_API_KEY": "test-key-1", "LONGSHIFT_MODEL": "scripted"}
        return Home(self.path, **self.environment | model | more)

    def spawn(self, *arguments, **options):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "longshift", *map(str, arguments)],
            env=os.environ | self.environment,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options,
        )

    def cli(self, *arguments, status=0, input=None):
        if "PYTHONPATH" in self.environment:  # Only a new interpreter reads it.
            process = self.spawn(*arguments)
            out, err = process.communicate(input, timeout=280)
            done = subprocess.CompletedProcess(arguments, process.returncode, out, err)
        else:
            done = run_forked(list(map(str, arguments)), os.environ | self.environment, input, timeout=280)
        assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, status=0, input=None):
        return json.loads(self.cli(*arguments, "--json", status=status, input=input).stdout)

    def kill(self, part):
        status = self.json("status")
        for pid in status["workerPids"] if part == "worker" else [status["serverPids"][part]]:
            os.kill(pid, signal.SIGKILL)

    @asynccontextmanager
    async def client(self, **settings):
        names = {name.removeprefix("LONGSHIFT_").lower(): value for name, value in self.environment.items()}
        known = {
            name: json.loads(value) if value.startswith(("[", "{")) else value
            for name, value in names.items()
            if name in Settings.model_fields
        }
        async with Longshift.connect(Settings.model_validate(known | settings)) as client:
            yield client


class Ended:
    """A finished run with its events."""

    def __init__(self, handle, run, logged):
        self.handle, self.run, self.logged = handle, run, logged

    @classmethod
    async def of(cls, handle):
        return cls(handle, await handle.wait(), [item async for item in handle.events()])

    def __getattr__(self, name):
        return getattr(self.run, name)

    def __repr__(self):
        return repr(self.run)

    def events(self, kind):
        return [item.event for item in self.logged if item.event.type == kind]

    @property
    def results(self):
        return [event.content[0].text for event in self.events("agent.tool_result")]

    @property
    def is_clean(self):
        return self.status == "Completed" and not self.review_notes

    def attempts(self, kind):
        return [step for step in self.steps if step.kind == kind]

    @property
    def errors(self):
        return [event.is_error for event in self.events("agent.tool_result")]
