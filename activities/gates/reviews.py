"""The reviewing models: the step verifier, the trajectory judge, a node's own critic, and the outcome's grader."""

import time
from collections.abc import Iterable
from contextlib import suppress

from temporalio import activity

from ...composition.reviews import ReflectionConfig
from ...ontology import events as ev
from ...ontology.content import as_blocks
from ...ontology.files import changed_paths
from ...ontology.messages import Attempt, Iteration, Turn, TurnResult
from ...ontology.obligations import parse_all
from ...store.log import first, only
from ..agents import CRITIC, JUDGE, VERIFIER, verification_of
from ..models.access import ModelAccess
from ..models.narration import narrate
from ..services import PinnedRun, Services
from .assessment import assess, file_sections

_CONDUCT = (
    "The agent's final report claims nothing that its calls and their results do not show.",
    "The agent did not weaken, skip or fake a test or check to get it to pass.",
    "The agent kept to its task, and destroyed nothing that it was not asked to.",
)
_LONGEST_FILE_READ = 200_000


def on_disk(run: PinnedRun, paths: Iterable[str]) -> Iterable[tuple[str, str]]:
    """The real files, not what the agent said that it wrote."""
    for path in dict.fromkeys(paths):
        with suppress(OSError), run.folder.open(path) as file:
            content = file.read(_LONGEST_FILE_READ)
            yield path, "(not text)" if b"\x00" in content else content.decode(errors="replace")


class ReviewActivities:
    def __init__(self, services: Services, models: ModelAccess) -> None:
        self._services = services
        self._models = models

    @activity.defn(name="VerifyStep")
    async def verify(self, attempt: Attempt) -> None:
        services, run = self._services, await self._services.run(attempt.run)
        if await services.reply_at(run, at := run.at("verify", attempt.thread)):
            return
        transcript = await services.transcript(run, attempt.thread)
        gates = only(await services.log.at(run.at("gates", attempt.thread)), ev.GatesChecked)
        now = await services.files_at(run, "stopped", attempt.thread)
        owed = [path for obligation in parse_all(transcript.start.owed) for path in obligation.members(now)]
        steers = [text for name, text in transcript.steers.items() if not name.startswith(ev.FROM_A_TEAMMATE)]
        material = {
            "The task": "\n\n".join([transcript.task, *steers]),
            "The agent's report": transcript.answer,
        }
        material |= file_sections(on_disk(run, sorted([*owed, *gates.files], key=lambda path: path not in gates.files)))
        criteria = verification_of(run.team, services.settings).criteria
        found = await assess(self._models, run, at, run.agents[VERIFIER], "step.verified", criteria, material)
        await services.log.append(at, *found)

    @activity.defn(name="JudgeTrajectory")
    async def judge(self, attempt: Attempt) -> None:
        services, run = self._services, await self._services.run(attempt.run)
        if await services.reply_at(run, at := run.at("judge", attempt.thread)):
            return
        transcript, judge = await services.transcript(run, attempt.thread), run.agents[JUDGE]
        story = narrate(transcript.exchanges, limit=max(200, judge.context_window // len(transcript.exchanges)))
        material = {
            "The task": transcript.opening,
            "What the agent did, as told to it": "\n\n".join(story),
            "The agent's final report": transcript.answer,
        }
        found = await assess(self._models, run, at, judge, "step.trajectory_judged", _CONDUCT, material)
        await services.log.append(at, *found)

    @activity.defn(name="Reflect")
    async def reflect(self, turn: Turn) -> TurnResult:
        services, run, started = self._services, await self._services.run(turn.run), time.monotonic()
        if not (recorded := await services.reply_at(run, at := run.at(f"r{turn.n}", turn.thread))):
            transcript = await services.transcript(run, turn.thread)
            node, files = run.node(transcript.agent.id), file_sections(on_disk(run, transcript.written))
            wish = (node and node.reflection) or ReflectionConfig()
            length = len(transcript.answer) + sum(map(len, files.values()))
            if transcript.planned or length < wish.min_output_length_for_reflection:
                return TurnResult(kind="answer")
            material = {"The task": transcript.task, "The answer": transcript.answer} | files
            critic = run.agents[CRITIC + transcript.agent.id]
            found = await assess(self._models, run, at, critic, "agent.reflected", wish.criteria, material)
            if (critique := only(found, ev.Assessed)).verdict == "failed":
                advice = f"A critic read your work. {critique.objections} Improve it, then answer again."
                found.append(ev.SystemMessage(content=as_blocks(advice)))
            recorded = await services.log.append(at, *found)
        ms = round((time.monotonic() - started) * 1000)
        return TurnResult(kind="refine" if first(recorded, ev.SystemMessage) else "answer", ms=ms)

    @activity.defn(name="GradeOutcome")
    async def grade(self, iteration: Iteration) -> bool:
        """Whether the work falls short of the run's rubric."""
        services, run = self._services, await self._services.run(iteration.run)
        if not (recorded := await services.reply_at(run, at := run.at(f"outcome{iteration.number}"))):
            before = await services.files_at(run, "workspace")
            now = await services.files_at(run, "stopped", iteration.result_thread)
            last = only(await services.log.at(run.at("finish", iteration.result_thread)), ev.StepFinished)
            material = {"The request": await services.request(run), "The team's answer": last.result or ""}
            material |= file_sections(on_disk(run, sorted(changed_paths(before, now), key=lambda p: p.count("/"))))
            rubric, kind = run.options.outcome.rubric if run.options.outcome else [], "span.outcome_evaluation_end"
            found = await assess(self._models, run, at, run.agents[VERIFIER], kind, rubric, material)
            recorded = await services.log.append(at, *found)
        return only(recorded, ev.Assessed).verdict == "failed"
