"""The two ends of an attempt: briefing its agent, and recording its verdict."""

from contextlib import suppress

from temporalio import activity

from ...composition.resolver import within_reach
from ...ontology import events as ev
from ...ontology.content import as_blocks, text_of
from ...ontology.messages import Assignment, Attempt, Verdict
from ...ontology.plans import Plan
from ...ontology.requested_files import named_files
from ...ontology.runs import StepKind, StepStatus
from ...ontology.views import PlanView
from ...store.log import first, only
from ..services import PinnedRun, Services
from .briefing import Briefing, Handover
from .owing import Debt, owed_by_node, owed_on_plan_step, owed_on_task
from .plans import declared_plan, in_words

PROJECT_NOTES = "project-config.md"

_MOST_RELEVANT_FILES = 20
_LONGEST_REASON = 1500
_PLANNING_KINDS = {
    "create_plan": (StepKind.STAGE, StepKind.LEAD, StepKind.PLANNING),
    "update_plan": (StepKind.REPLANNING,),
}


async def finish_attempt(services: Services, run: PinnedRun, attempt: Attempt) -> Verdict:
    """Put the gates' and the reviewers' findings together. A reviewer can cost an attempt, but never the run."""
    log, thread = services.log, attempt.thread
    gates = only(await log.at(run.at("gates", thread)), ev.GatesChecked)
    step, notes = gates.model_dump(exclude={"type"}), list(gates.review_notes)
    if gates.status == StepStatus.COMPLETED:
        name, objections = f"{attempt.step.agent}'s step {attempt.step.key}", []
        for index in range(len(run.team.decisions or ()) or 1):
            event = first(await log.at(run.at(f"decide{index}", thread)), ev.DecisionMade)
            if event and event.action == "bounced":
                objections.append(f"Asked {event.question!r} of {name}, the decision layer said {event.chosen_value}.")
        if (judged := first(await log.at(run.at("judge", thread)), ev.Assessed)) and judged.verdict != "passed":
            notes.append(f"The trajectory judge's verdict on {name} is {judged.verdict}. {judged.objections}")
        if verified := first(await log.at(run.at("verify", thread)), ev.Assessed):
            step["verification_status"] = verified.verdict
            if verified.verdict != "passed":
                said = f"The verifier's verdict on {name} is {verified.verdict}. {verified.objections}"
                (objections if verified.verdict == "failed" else notes).append(said)
        if objections and not attempt.is_last and attempt.ms_left != 0:
            step |= {"status": StepStatus.FAILED, "error": " ".join(objections), "worth_retrying": True}
        notes = [*notes, *objections] if step["status"] == StepStatus.COMPLETED else []

    finished = ev.StepFinished.model_validate(step | {"review_notes": notes})
    finished = only(await log.append(run.at("finish", thread), finished), ev.StepFinished)
    services.store.transcripts.forget(thread, run.execution)
    reason = (finished.error or "")[:_LONGEST_REASON]
    return Verdict(status=finished.status, retry=finished.worth_retrying, reason=reason, planned=finished.planned)


class AttemptActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="FinishAttempt")
    async def finish(self, attempt: Attempt) -> Verdict:
        return await finish_attempt(self._services, await self._services.run(attempt.run), attempt)

    @activity.defn(name="BeginAttempt")
    async def begin(self, attempt: Attempt) -> None:
        services, run, step = self._services, await self._services.run(attempt.run), attempt.step
        position, origin = run.at("begin", attempt.thread), step.origin
        if await services.log.at(position):
            return
        brief = await self._briefing(run, attempt)
        depth = origin and (await services.transcript(run, origin.thread)).start.depth + 1
        async with services.snapshots.taken(run.project) as (snapshot, files):
            concerned = [
                *(obligation.path for obligation in brief.debt.outputs),
                *named_files(brief.task or brief.request),
                *(path for handover in brief.handovers[::-1] for path in handover.ended.files),
            ]
            relevant = [path for path in dict.fromkeys(concerned) if path in files and files[path].kind == "file"]
            await services.log.append(
                position,
                ev.WorkspaceRecorded(snapshot=snapshot),
                ev.StepStarted(
                    agent_id=brief.agent.id,
                    kind=step.kind,
                    attempt=attempt.number,
                    step_number=step.number,
                    parent_thread_id=origin and origin.thread,
                ),
                ev.ThreadStarted(
                    agent=brief.agent,
                    kind=step.kind,
                    iteration=step.iteration,
                    depth=depth or 0,
                    parent_thread_id=origin and origin.thread,
                    parent_tool_use_id=origin and origin.tool_use_id,
                    owed=list(map(str, brief.debt.outputs)),
                    check=brief.debt.check,
                    relevant_files=relevant[:_MOST_RELEVANT_FILES],
                ),
                ev.UserMessage(content=as_blocks(str(brief))),
                *([ev.Notice(text=brief.debt.remark)] if brief.debt.remark else []),
            )

    async def _briefing(self, run: PinnedRun, attempt: Attempt) -> Briefing:
        services, log, step = self._services, self._services.log, attempt.step
        request, agent, node = await services.request(run), self._agent(run, step), run.node(step.agent)
        before_run = await services.files_at(run, "workspace")
        debt = owed_by_node(node, request, before_run) if node and not step.owes_nothing else Debt()
        task = plan = None
        if step.origin:
            calls = (await services.transcript(run, step.origin.thread)).exchanges[-1].calls
            given = next(call.input for call in calls if call.tool_use_id == step.origin.tool_use_id)
            task = given["tasks"][step.origin.index] if step.kind == StepKind.SUBAGENT else given["task"]
            debt = owed_on_task(debt, task)
        elif step.kind == StepKind.PLAN_STEP and step.number:
            whole = await self._plan(run)
            task, debt = whole.steps[step.number - 1].description, owed_on_plan_step(debt, whole, step.number, run.team)
        elif step.kind == StepKind.PLANNING:
            plan = PlanView.of(declared_plan(run.team, "as declared", []), [])
        elif step.kind == StepKind.REPLANNING:
            plan = (await services.store.runs.get(run.id)).plan

        gives_work = step.kind != StepKind.PLANNING and {"delegate", "create_plan", "update_plan"} & set(agent.tools)
        sandbox = first(await log.at(run.at("sandbox")), ev.SandboxStarted)
        earlier = first(await log.at(run.at("conversation")), ev.SystemMessage)
        graded = first(await log.at(run.at(f"outcome{step.iteration - 1}")), ev.Assessed)
        last = first(await log.at(run.at("finish", step.thread_of(attempt.number - 1))), ev.StepFinished)
        return Briefing(
            request=request,
            agent=agent,
            node=node,
            kind=step.kind,
            debt=debt,
            task=task,
            plan=plan and in_words(plan, agent.context_window),
            colleagues=[self._introduction(run, other) for other in within_reach(run.team, agent.id) if gives_work],
            handovers=[await self._handover(run, thread) for thread in step.follows],
            conversation=earlier and text_of(earlier.content),
            project_notes=_project_notes(run),
            offline=bool(sandbox and not sandbox.network),
            objections=graded and graded.objections,
            last_failure=last and last.error,
        )

    def _agent(self, run: PinnedRun, step: Assignment) -> ev.Agent:
        """The pinned agent, with only the planning tools that mean something in this kind of step."""
        agent = run.agents[step.agent]
        tools = [tool for tool in agent.tools if step.kind in _PLANNING_KINDS.get(tool, (step.kind,))]
        if step.kind in (StepKind.PLANNING, StepKind.REPLANNING):
            tools = [tool for tool in tools if tool not in ("delegate", "spawn_subagents")]
        plans = _PLANNING_KINDS.keys() & set(tools)
        effort = self._services.settings.planning_reasoning_effort if plans else agent.reasoning_effort
        name = "subagent" if step.kind == StepKind.SUBAGENT else agent.id
        return agent.model_copy(update={"id": name, "tools": tools, "reasoning_effort": effort})

    def _introduction(self, run: PinnedRun, agent_id: str) -> str:
        node, tools = run.node(agent_id), [tool for tool in run.agents[agent_id].tools if tool != "reply"]
        owes = f" Owes: {', '.join(node.required_output)}." if node and node.required_output else ""
        return f"- {agent_id}: {node and (node.description or node.role)} Tools: {', '.join(tools) or 'none'}.{owes}"

    async def _plan(self, run: PinnedRun) -> Plan:
        [newest] = await self._services.log.about(run.id, "plan", newest=1)
        return only([newest.event], ev.PlanWritten).plan

    async def _handover(self, run: PinnedRun, thread: str) -> Handover:
        began = only(await self._services.log.at(run.at("begin", thread)), ev.StepStarted)
        return Handover(began.agent_id, only(await self._services.log.at(run.at("finish", thread)), ev.StepFinished))


def _project_notes(run: PinnedRun) -> str | None:
    with suppress(OSError), run.folder.open(PROJECT_NOTES) as file:
        return file.read(100_000).decode("utf-8-sig", errors="replace").strip()
    return None
