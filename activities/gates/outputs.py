"""Gathering the facts about a finished attempt, and putting them to the gates."""

import asyncio
import time
from dataclasses import dataclass

from temporalio import activity

from ...composition.game_kit import without_credit_for_kit
from ...ontology import events as ev
from ...ontology.files import Manifest, changed_paths, printable
from ...ontology.gates import absence, addresses_in, evidence_gap, untouched
from ...ontology.messages import GateAttempt, Iteration, Review, Stop, ThreadEnd, Verdict
from ...ontology.obligations import parse_all, shortfalls
from ...ontology.runs import StepKind, StepStatus
from ...ontology.syntax import LARGEST_PARSED, syntax_error
from ...store.log import first, only
from ...store.transcript import Transcript
from ..agents import DECIDER, JUDGE, verification_of
from ..hooks import consult
from ..hosts.arrival import has_yet_to_hear
from ..services import PinnedRun, Services
from ..steps.attempts import attempt_before, finish_attempt
from ..tools.dispatch import close_calls
from .checks import failure_of, owed_checks, run_check

MOST_FILES_LOGGED = 1000
_TALK = (StepKind.PLANNING, StepKind.REPLANNING, StepKind.DISCUSSION, StepKind.SYNTHESIS, StepKind.LEAD)


def why_it_stopped(end: ThreadEnd, transcript: Transcript, limit: str = "") -> str | None:
    agent = transcript.agent
    turns = "subagent_defaults.max_turns" if transcript.start.kind == StepKind.SUBAGENT else "the node's max_turns"
    return {
        Stop.REPLIED: None,
        Stop.TURN_LIMIT: f"{agent.id} used all {end.turns} of its turns. "
        f"Raise {turns} or circuit_breaker.max_turns_per_agent.",
        Stop.LOOP: f"{agent.id} was stopped in a loop, repeating the same calls with the same results "
        "(circuit_breaker.infinite_loop_threshold).",
        Stop.NO_ANSWER: f"{agent.id} gave only empty or cut-off replies. "
        f"If the model reasons at length, raise max_tokens (now {agent.max_tokens}).",
        Stop.CONTEXT_OVERFLOW: f"{agent.id}'s task does not fit the model's context window of about "
        f"{transcript.window} tokens, even after compaction. Give the server a larger context, or shorten the task.",
        Stop.OUT_OF_TIME: f"{agent.id} timed out ({limit}).",
        Stop.INTERRUPTED: f"{agent.id} was interrupted.",
    }[end.stop]


@dataclass(frozen=True)
class _Facts:
    run: PinnedRun
    gate: GateAttempt
    transcript: Transcript
    step_start: Manifest
    now: Manifest
    written: list[str]  # By this attempt.
    files: list[str]  # By this step, over all its attempts.


class GateActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="CheckOutputs")
    async def check_outputs(self, gate: GateAttempt) -> Verdict:
        services, attempt, started = self._services, gate.attempt, time.monotonic()
        run = services.here(await services.run(attempt.run))
        transcript = await services.transcript(run, attempt.thread)
        if not (checked := first(await services.log.at(run.at("gates", attempt.thread)), ev.GatesChecked)):
            if gate.end.stop == Stop.OUT_OF_TIME:
                await close_calls(services, run, attempt.thread)
            verdict = await self._let_stop(
                run, transcript, await self._judge(await self._gather(run, gate, transcript))
            )
            checked = only(await services.log.append(run.at("gates", attempt.thread), verdict), ev.GatesChecked)
        ms = round((time.monotonic() - started) * 1000)
        if checked.status == StepStatus.COMPLETED and (reviews := self._reviews(run, transcript)):
            return Verdict(status=checked.status, reviews=reviews, ms=ms)
        finished = ev.StepFinished.model_validate(checked.model_dump(exclude={"type"}))
        return (await finish_attempt(services, run, attempt.thread, finished)).model_copy(update={"ms": ms})

    @activity.defn(name="FinalChecks")
    async def final_checks(self, done: Iteration) -> None:
        """Later steps may have broken what a check once passed, or its node may never have worked."""
        run = await self._services.run(done.run)
        last = first(await self._services.log.at(run.at("check", done.result_thread)), ev.CheckRan)
        for index, (command, agent) in enumerate((await owed_checks(self._services, run)).items()):
            if not (last and last.command == command and last.exit_code == 0):
                await run_check(self._services, run, command, run.sandboxes_of(agent)[0], run.at(f"final-check{index}"))

    async def _let_stop(self, run: PinnedRun, transcript: Transcript, verdict: ev.GatesChecked) -> ev.GatesChecked:
        at, facts = run.at("stop", transcript.thread), {"status": verdict.status, "files": verdict.files}
        ruling = await consult(
            self._services, run, "subagent_stop", at, transcript.agent.id, verdict.result or "", **facts
        )
        if ruling.refusal and verdict.status == StepStatus.COMPLETED:
            return ev.GatesChecked(
                status=StepStatus.FAILED, error=ruling.refusal, worth_retrying=True, files=verdict.files
            )
        return verdict.model_copy(update={"result": ruling.value})

    def _reviews(self, run: PinnedRun, transcript: Transcript) -> list[Review]:
        if transcript.planned or (transcript.start.kind in _TALK and not transcript.start.owed):
            return []
        wanted: dict[Review, bool] = {
            "decide": DECIDER in run.agents,
            "judge": JUDGE in run.agents,
            "verify": verification_of(run.team, self._services.settings).enabled,
        }
        return [review for review, is_wanted in wanted.items() if is_wanted]

    async def _gather(self, run: PinnedRun, gate: GateAttempt, transcript: Transcript) -> _Facts:
        services, log, attempt, step = self._services, self._services.log, gate.attempt, gate.attempt.step
        attempt_start = await services.files_at(run, "begin", attempt.thread)
        async with services.recording(run) as (taken, now):
            made = await self._made_by_commands(run, transcript, attempt_start, now)
            stopped = ev.ThreadStopped(reason=gate.end.stop), *made, taken
            recorded = await log.append(run.at("stopped", attempt.thread), *stopped)
        now = await services.snapshots.manifest(only(recorded, ev.WorkspaceRecorded).snapshot)

        own = {*transcript.written, *(event.path for event in recorded if isinstance(event, ev.ArtifactWritten))}
        if transcript.tool_calls["run_command"]:  # A link is no artifact, but making one is writing.
            own |= {path for path in changed_paths(attempt_start, now) if path in now and now[path].kind == "link"}
        earlier = await attempt_before(log, run, attempt)
        # A synthesis, or a later iteration, need not change what this same run has made.
        builds_on_run = step.iteration > 1 or step.kind == StepKind.SYNTHESIS
        start = ("workspace", None) if builds_on_run else ("begin", step.thread_of(1))
        files = sorted(own.union(earlier.files if earlier else ()) & now.keys(), key=lambda p: (p.count("/"), p))
        now = without_credit_for_kit(run.team.starter_kit_dir, now)
        return _Facts(run, gate, transcript, await services.files_at(run, *start), now, sorted(own), files)

    async def _made_by_commands(
        self, run: PinnedRun, transcript: Transcript, before: Manifest, now: Manifest
    ) -> list[ev.ArtifactWritten]:
        """Changes that no tool call logged. While steps run side by side, the first to finish is credited."""
        if not transcript.tool_calls["run_command"]:
            return []
        changed = [path for path in changed_paths(before, now) if path in now and now[path].kind == "file"]
        changed = sorted(changed, key=lambda path: path.count("/"))[:MOST_FILES_LOGGED]
        logged = await self._services.log.last_writes(run.id, map(printable, changed))
        digests = {path: only([item.event], ev.ArtifactWritten).digest for path, item in logged.items()}
        return [
            ev.ArtifactWritten(
                path=printable(path),
                agent_id=transcript.agent.id,
                size=now[path].size,
                digest=now[path].content,
                previous_digest=before[path].content if path in before else None,
            )
            for path in changed
            if digests.get(path) != now[path].content
        ]

    async def _judge(self, facts: _Facts) -> ev.GatesChecked:
        transcript, name = facts.transcript, facts.transcript.agent.id
        said = {"result": transcript.answer, "files": facts.files[:MOST_FILES_LOGGED]}
        if transcript.planned:
            return ev.GatesChecked(status=StepStatus.COMPLETED, planned=True, **said)
        # A subagent that was stopped is set aside; its lead decides what that means.
        fails = StepStatus.SKIPPED if transcript.start.kind == StepKind.SUBAGENT else StepStatus.FAILED
        if refusal := transcript.start.refusal:
            notes = [f"A subagent did not start. {refusal}"] if fails == StepStatus.SKIPPED else []
            return ev.GatesChecked(status=fails, error=refusal, review_notes=notes)
        end = facts.gate.end
        trouble, out_of_time = why_it_stopped(end, transcript, facts.gate.limit), end.stop == Stop.OUT_OF_TIME
        if end.stop == Stop.INTERRUPTED:
            return ev.GatesChecked(status=fails, error=trouble, **said)

        owed = parse_all(transcript.start.owed)
        unmet = await asyncio.to_thread(shortfalls, owed, facts.now, await self._services.snapshots.reader(facts.now))
        if facts.run.team.finishing_phase:  # There, what the build left does not count.
            stale = [obligation for obligation in owed if not any(map(obligation.covers, facts.files))]
            unmet = {obligation: f"{obligation.in_words()} must be written in this run" for obligation in stale} | unmet
        if unmet:
            calls = transcript.tool_calls.total() - transcript.tool_calls["reply"]
            error = " ".join(filter(None, [f"{name} did not deliver: {'; '.join(unmet.values())}.", trouble]))
            why = absence(unmet, facts.written, calls)
            return ev.GatesChecked(status=fails, absence=why, error=error, worth_retrying=not out_of_time, **said)
        delivered = any(obligation.was_worked_on(facts.step_start, facts.now) for obligation in owed)
        if trouble and (out_of_time or not delivered):
            notes = [f"A subagent did not finish: {trouble}"] if fails == StepStatus.SKIPPED else []
            return ev.GatesChecked(status=fails, error=trouble, review_notes=notes, **said)

        may_have_lost_work = transcript.tool_calls["run_command"] and not facts.gate.attempt.is_last
        if may_have_lost_work and await has_yet_to_hear(self._services, facts.run, transcript):
            error = f"{name} finished without knowing that its host was lost, and with it what its commands had done."
            return ev.GatesChecked(status=fails, error=error, worth_retrying=True, **said)
        if gap := await self._evidence_gap(facts):
            error = f"{name} {gap}."
            notes = [f"Step {facts.gate.attempt.step.key} failed the evidence gate: {error}"]
            return ev.GatesChecked(
                status=StepStatus.SKIPPED, error=error, worth_retrying=True, review_notes=notes, **said
            )
        if command := transcript.start.check:
            position, ms_left = facts.run.at("check", transcript.thread), facts.gate.attempt.ms_left
            ran = await run_check(self._services, facts.run, command, transcript.agent.sandbox, position, ms_left)
            if failure := failure_of(ran):
                return ev.GatesChecked(status=fails, error=f"For {name}, {failure}", worth_retrying=True, **said)

        notes = [f"{trouble} Its files are there, but may be unfinished."] if trouble else []
        if owed and not delivered:
            notes.append(untouched(name, owed))
        return ev.GatesChecked(status=StepStatus.COMPLETED, review_notes=notes + await self._unparsable(facts), **said)

    async def _evidence_gap(self, facts: _Facts) -> str | None:
        step = facts.gate.attempt.step
        node = facts.run.node(step.agent)
        if not (node and (node.requires_evidence or node.cites_team_sources)) or step.owes_nothing:
            return None
        results = [
            only([item.event], ev.ToolResult)
            for item in await self._services.log.about(facts.run.id, "sources")
            if not node.requires_evidence or item.step_key == step.key
        ]
        read, read_old = [await self._services.snapshots.reader(files) for files in (facts.now, facts.step_start)]
        cited = [
            address
            for path in facts.files
            if not path.lower().endswith(".pdf")
            for address in set(addresses_in(read(path))) - set(addresses_in(read_old(path)))
        ]
        found = [address for result in results for address in result.sources or ()]
        spoken = addresses_in(facts.transcript.answer)
        # An address in the reply must be real too, but only one in the files counts as written down.
        gap = evidence_gap(cited if facts.files else spoken, found, looked=bool(results))
        return gap or evidence_gap([*cited, *spoken], found, looked=True)

    async def _unparsable(self, facts: _Facts) -> list[str]:
        node, read = facts.run.node(facts.gate.attempt.step.agent), await self._services.snapshots.reader(facts.now)
        owed = parse_all(facts.transcript.start.owed) if node and node.owes_requested_files else []
        paths = [o.path for o in owed if not o.is_directory and facts.now[o.path].size <= LARGEST_PARSED]
        return [f"{path} is not valid: {error}." for path in paths if (error := syntax_error(path, read(path)))]
