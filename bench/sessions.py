"""How quickly Managed Agents sessions answer: `python -m bench.sessions`. The client is Anthropic's SDK."""

import argparse
import asyncio
import statistics
import time
from collections.abc import Iterator

import httpx2
import uvloop
from anthropic import Anthropic

from .engine.model import scripted_model
from .engine.stack import new_stack
from .engine.workload import INSTRUCTIONS, MODEL, Job

_EVENTS_A_TURN = 4


def _message(text: str) -> list:
    return [{"type": "user.message", "content": [{"type": "text", "text": text}]}]


def _ms(name: str, seconds: list[float]) -> str:
    times = [1000 * one for one in seconds]
    return f"| {name} | {statistics.median(times):,.0f} ({min(times):,.0f} to {max(times):,.0f}) |"


def _rows(url: str, token: str, options: argparse.Namespace) -> Iterator[str]:
    sdk = Anthropic(base_url=url, api_key=token, max_retries=20).beta  # The API may still be starting.
    writing = {"type": "agent_toolset_20260401"}
    agent = sdk.agents.create(name="writer", model=MODEL, system=INSTRUCTIONS, tools=[writing])
    same = {"agent": agent.id, "environment_id": sdk.environments.create(name="bench").id}

    def turn(session: str, text: str, since: float) -> dict[str, float]:
        """The seconds until the first event of each type."""
        seen: dict[str, float] = {}
        with sdk.sessions.events.stream(session) as stream:
            sdk.sessions.events.send(session, events=_message(text))
            for event in stream:
                seen.setdefault(event.type, time.monotonic() - since)
                if event.type == "session.status_idle":
                    return seen | {event.stop_reason.type: 0}
        raise RuntimeError(f"Session {session} terminated.")

    first, later = [], []
    for _ in range(options.passes):
        began = time.monotonic()
        first.append(turn(session := sdk.sessions.create(**same).id, Job(0).task, began))
        later.append(turn(session, "Again.", time.monotonic()))
        sdk.sessions.archive(session)
    yield _ms("Create a session, to its first event", [seen["user.message"] for seen in first])
    yield _ms("Create a session, to its first reply", [seen["agent.message"] for seen in first])
    yield _ms("A later message, to its reply", [seen["agent.message"] for seen in later])

    session, text = sdk.sessions.create(**same).id, Job(options.events // _EVENTS_A_TURN).task
    while "end_turn" not in turn(session, text, 0):  # A turn has a limit of requests.
        text = "Go on."

    def raw() -> int:
        count, page = 0, {}
        while page is not None:
            path, headers = f"{url}/v1/sessions/{session}/events", {"x-api-key": token}
            answer = http.get(path, params=page, headers=headers).raise_for_status().json()
            count, page = count + len(answer["data"]), answer["next_page"] and {"page": answer["next_page"]}
        return count

    readings = {
        "List {:,} events over HTTP": raw,
        "List {:,} events through the SDK": lambda: sum(1 for _ in sdk.sessions.events.list(session)),
        "List the newest {}": lambda: len(sdk.sessions.events.list(session, order="desc", limit=20).data),
        "Read that session": lambda: sdk.sessions.retrieve(session),
    }
    with httpx2.Client(timeout=60) as http:
        for name, read in readings.items():
            laps, count = [], None
            for _ in range(3):
                began, count = time.monotonic(), read()
                laps.append(time.monotonic() - began)
            yield _ms(name.format(count), laps)


async def _measure(options: argparse.Namespace) -> None:
    async with scripted_model() as model, new_stack(model) as stack:
        status = stack.client.stack.status()
        rows = await asyncio.to_thread(list, _rows(status.api_url or "", status.api_token or "", options))
    print("| | Median, ms (range) |", "|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.sessions", description=__doc__)
    parser.add_argument("--passes", type=int, default=10)
    parser.add_argument("--events", type=int, default=10_000, help="every fourth holds a file of 2 kB")
    uvloop.run(_measure(parser.parse_args()))
