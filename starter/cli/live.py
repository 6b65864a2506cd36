"""Following a run on the terminal: a line for each thing that happens, and one that shows what is under way."""

import asyncio
from contextlib import suppress

from rich.console import RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ...activities.tools.declaration import label
from ...ontology import events as ev
from ...ontology.content import one_line, text_of
from ...ontology.outputs import Obligation
from ...ontology.runs import RunStatus, StepStatus, Usage
from ...store.database import OUTAGES
from ...store.live import Fragment
from ..client import Longshift, RunHandle
from .output import line, progress
from .summary import tokens


class _Narrator:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._usage = Usage()
        self._calls: dict[tuple[str | None, str], ev.ToolUse] = {}
        self._threads: dict[str | None, ev.ThreadStarted] = {}
        self._paused = False
        self._spinner = Spinner("dots", style="cyan")
        self.doing = "starting"

    def __rich__(self) -> RenderableType:
        text = line((f"{tokens(self._usage)}  ", "dim"), "paused" if self._paused else self.doing)
        text.truncate(progress.width - 4, overflow="ellipsis")
        self._spinner.update(text=text)
        return self._spinner

    def streaming(self, fragment: Fragment) -> None:
        self.doing = f"writing (~{fragment.tokens}): {' '.join(fragment.tail.split())[-60:]}"

    def tell(self, item: ev.Logged) -> Text | None:
        thread = item.thread_id
        match event := item.event:
            case ev.ThreadStarted():
                self._threads[thread], self.doing = event, "waiting for the model"
                owes = "; ".join(Obligation.parse(entry).in_words() for entry in event.owed)
                about = f"  step {thread}, {event.agent.model}" + f", owes {owes}" * bool(owes)
                return line((event.agent.id, "bold cyan"), (about, "dim"))
            case ev.ModelRequestEnd():
                self._usage += event.model_usage
            case ev.AgentMessage():
                return line("  ", (one_line(text_of(event.content), 200), "italic"))
            case ev.ToolUse():
                self._calls[thread, event.tool_use_id], self.doing = event, label(event.name, event.input)
            case ev.ToolResult():
                self.doing = "waiting for the model"
                return self._finished_call(self._calls.pop((thread, event.tool_use_id)), event)
            case ev.StepFinished():
                return self._verdict(self._threads.pop(thread), event)
            case ev.ContextCompacted():
                return line(("  conversation compacted", "dim"))
            case ev.ContextLimited(overflowed=True):
                return line((f"  the model's real context window is about {event.window} tokens", "yellow"))
            case ev.SandboxStarted():
                return line((f"Sandbox: {event.description}", "dim"))
            case ev.InitCommandRan():
                return line((f"Init: {one_line(event.command)}", "dim" if event.exit_code == 0 else "red"))
            case ev.Notice():
                return line((event.text, "yellow"))
            case ev.RunIdle() | ev.RunRunning() if self._paused != (event.status == RunStatus.PAUSED):
                self._paused = not self._paused
                return line((f"Paused: `longshift resume {self._run_id}`" if self._paused else "Resumed", "yellow"))
        return None

    def _finished_call(self, call: ev.ToolUse, result: ev.ToolResult) -> Text:
        if call.name == "reply" and not result.is_error:
            return line("  ", (one_line(str(call.input.get("message")), 200), "italic"))
        told = text_of(result.content)
        why = one_line(told.rpartition("\n")[2] if call.name == "run_command" else told, 120)
        return line(f"  {label(call.name, call.input)}", (f"  {why}" * result.is_error, "red"))

    def _verdict(self, started: ev.ThreadStarted, step: ev.StepFinished) -> Text:
        if step.status != StepStatus.COMPLETED:
            gate = f"gate: {step.absence}. " * (step.absence != "None")
            return line((f"  ✗ {gate}{step.error}", "red"))
        if step.review_notes:
            return line((f"  ! {' '.join(step.review_notes)}", "yellow"))
        return line((f"  ✓ {'gate passed' if started.owed else 'done'}", "green"), (f"  {tokens(self._usage)}", "dim"))


async def follow(client: Longshift, run: RunHandle) -> None:
    narrator = _Narrator(run.id)
    helpers = [asyncio.create_task(_stream_text(client, run, narrator)), asyncio.create_task(_mind_the_stack(client))]
    try:
        with Live(narrator, console=progress, transient=True, refresh_per_second=8, redirect_stdout=False):
            async for item in run.events(follow=True):
                if told := narrator.tell(item):
                    progress.print(told)
    finally:
        for helper in helpers:
            helper.cancel()
        await asyncio.gather(*helpers, return_exceptions=True)


async def _stream_text(client: Longshift, run: RunHandle, narrator: _Narrator) -> None:
    if progress.is_terminal:
        with suppress(*OUTAGES):
            async with (await client.store()).live.subscribed(run.id, narrator.streaming):
                await asyncio.Event().wait()


async def _mind_the_stack(client: Longshift) -> None:
    """Say why nothing is happening. Starting the stack again would undo a `down` from another terminal."""
    was_running = True
    while True:
        await asyncio.sleep(2)
        if not (running := client.stack.status().running) and was_running:
            progress.print(line(("Part of the stack has stopped. The run goes on after `longshift up`.", "yellow")))
        was_running = running
