"""The two ends of an attempt: briefing its agent, and holding its work to the gate."""

from collections.abc import Iterator

from temporalio import activity

from ..ontology import events as ev
from ..ontology.content import as_blocks, text_of
from ..ontology.files import Manifest, changed_paths, printable
from ..ontology.messages import Attempt, FinishAttempt, Stop, Verdict
from ..ontology.outputs import Finding, Obligation, judge
from ..ontology.requested_files import named_files
from ..ontology.runs import StepStatus
from ..ontology.syntax import LARGEST_PARSED, syntax_error
from ..store.log import first, only
from ..store.transcript import Transcript
from .briefing import Handover, briefing, owed_by
from .services import PinnedRun, Services

MOST_FILES_LOGGED = 1000
_MOST_RELEVANT_FILES = 20


def _why_it_stopped(finish: FinishAttempt, transcript: Transcript) -> str | None:
    agent = transcript.agent
    return {
        Stop.REPLIED: None,
        Stop.TURN_LIMIT: f"{agent.id} used all {finish.end.turns} of its turns. "
        "Raise the node's max_turns or circuit_breaker.max_turns_per_agent.",
        Stop.LOOP: f"{agent.id} was stopped in a loop, repeating the same calls with the same results "
        "(circuit_breaker.infinite_loop_threshold).",
        Stop.NO_ANSWER: f"{agent.id} gave only empty or cut-off replies. "
        f"If the model reasons at length, raise max_tokens (now {agent.max_tokens}).",
        Stop.CONTEXT_OVERFLOW: f"{agent.id}'s task does not fit the model's context window of about "
        f"{transcript.window} tokens, even after compaction. Give the server a larger context, or shorten the task.",
    }[finish.end.stop]


def _verdict(finding: Finding, owed: list[Obligation], trouble: str | None, transcript: Transcript) -> ev.StepFinished:
    name = transcript.agent.id
    if finding.missing:
        error = " ".join(filter(None, [f"{name} did not deliver: {'; '.join(finding.missing)}.", trouble]))
        return ev.StepFinished(status=StepStatus.FAILED, absence=finding.absence, error=error)
    if trouble and (finding.untouched or not owed):
        return ev.StepFinished(status=StepStatus.FAILED, error=trouble)
    notes = [f"{trouble} Its files are there, but may be unfinished."] if trouble else []
    if finding.untouched:
        notes.append(f"{name} changed none of the files it owes: {', '.join(map(str, owed))}.")
    return ev.StepFinished(status=StepStatus.COMPLETED, result=transcript.answer, review_notes=notes)


def _made_by_commands(before: Manifest, now: Manifest, transcript: Transcript) -> list[ev.ArtifactWritten]:
    made = [
        ev.ArtifactWritten(
            path=printable(path),
            agent_id=transcript.agent.id,
            size=entry.size,
            digest=entry.content,
            previous_digest=before[path].content if path in before else None,
        )
        for path in changed_paths(before, now)
        if (entry := now.get(path)) and entry.kind == "file" and transcript.written.get(path) != entry.content
    ]
    return sorted(made, key=lambda artifact: artifact.path.count("/"))[:MOST_FILES_LOGGED]


class StepActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="BeginAttempt")
    async def begin(self, attempt: Attempt) -> None:
        services, run = self._services, await self._services.run(attempt.run)
        log, position = services.log, run.at("begin", attempt.thread)
        if await log.at(position):
            return
        request = text_of(only(await log.at(run.at("request")), ev.UserMessage).content)
        agent, node = run.agents[attempt.agent], run.node(attempt.agent)
        owed = owed_by(node, request, await services.snapshots.manifest(await services.first_snapshot(run)))
        handovers = [await self._handover(run, thread) for thread in attempt.follows]
        sandbox = first(await log.at(run.at("sandbox")), ev.SandboxStarted)
        last = first(await log.at(run.at("finish", attempt.thread_of(attempt.attempt - 1))), ev.StepFinished)
        offline = bool(sandbox and not sandbox.network)
        task = briefing(request, agent, handovers, owed, offline=offline, last_failure=last and last.error)

        async with services.snapshots.taken(run.project) as (snapshot, files):
            concerned = [*map(str, owed), *named_files(request), *(p for h in handovers[::-1] for p in h.files)]
            relevant = [p for p in dict.fromkeys(concerned) if p in files and files[p].kind == "file"]
            await log.append(
                position,
                ev.WorkspaceRecorded(snapshot=snapshot),
                ev.StepStarted(agent_id=agent.id, step_number=attempt.step, attempt=attempt.attempt),
                ev.ThreadStarted(
                    agent=agent, owed=list(map(str, owed)), relevant_files=relevant[:_MOST_RELEVANT_FILES]
                ),
                ev.UserMessage(content=as_blocks(task)),
            )

    @activity.defn(name="CheckOutputs")
    async def finish(self, finish: FinishAttempt) -> Verdict:
        services, attempt = self._services, finish.attempt
        run = await services.run(attempt.run)
        position = run.at("finish", attempt.thread)
        if not (recorded := await services.log.at(position)):
            transcript = await services.transcript(run, attempt.thread)
            owed = [Obligation.parse(entry) for entry in transcript.start.owed]
            step_start = await self._files_at(run, "begin", attempt.thread_of(1))
            attempt_start = await self._files_at(run, "begin", attempt.thread)
            async with services.snapshots.taken(run.project) as (snapshot, now):
                finding = judge(
                    owed, step_start=step_start, attempt_start=attempt_start, now=now, tool_calls=transcript.tool_calls
                )
                verdict = _verdict(finding, owed, _why_it_stopped(finish, transcript), transcript)
                if verdict.status == StepStatus.COMPLETED and run.node(attempt.agent).owes_requested_files:
                    verdict.review_notes.extend(self._unparsable(owed, now))
                recorded = await services.log.append(
                    position,
                    ev.ThreadStopped(reason=finish.end.stop),
                    *_made_by_commands(attempt_start, now, transcript),
                    ev.WorkspaceRecorded(snapshot=snapshot),
                    verdict,
                )
            services.store.transcripts.forget(attempt.thread, run.execution)
        step = only(recorded, ev.StepFinished)
        return Verdict(
            passed=step.status == StepStatus.COMPLETED, retry=step.absence != "None", reason=step.error or ""
        )

    def _unparsable(self, owed: list[Obligation], files: Manifest) -> Iterator[str]:
        for path in (obligation.path for obligation in owed if not obligation.is_directory):
            if files[path].size <= LARGEST_PARSED:
                content = self._services.store.blobs.path(files[path].content).read_text(errors="replace")
                if error := syntax_error(path, content):
                    yield f"{path} does not parse: {error}."

    async def _handover(self, run: PinnedRun, thread: str) -> Handover:
        began = only(await self._services.log.at(run.at("begin", thread)), ev.StepStarted)
        ended = only(await self._services.log.at(run.at("finish", thread)), ev.StepFinished)
        before = await self._files_at(run, "begin", f"{began.step_number}.1")
        after = await self._files_at(run, "finish", thread)
        changed = sorted((printable(p) for p in changed_paths(before, after) if p in after), key=lambda p: p.count("/"))
        return Handover(began.agent_id, ended.result or "nothing", changed)

    async def _files_at(self, run: PinnedRun, moment: str, thread: str) -> Manifest:
        recorded = only(await self._services.log.at(run.at(moment, thread)), ev.WorkspaceRecorded)
        return await self._services.snapshots.manifest(recorded.snapshot)
