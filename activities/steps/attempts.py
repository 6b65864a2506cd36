"""The two ends of an attempt: briefing its agent, and recording its verdict."""

import asyncio

from temporalio import activity

from ...composition.resolver import within_reach
from ...ontology import events as ev
from ...ontology.content import as_blocks
from ...ontology.extensions import matches, server_of
from ...ontology.files import printable
from ...ontology.messages import Attempt, Verdict
from ...ontology.plans import Plan
from ...ontology.requested_files import named_files
from ...ontology.runs import StepKind, StepStatus
from ...ontology.views import PlanView
from ...store.log import EventLog, first, only
from ..agents import ONLY_FILES_COUNT
from ..hooks import consult
from ..memory.offers import offer
from ..sandbox.pools import claim
from ..services import PinnedRun, Services
from ..tools.catalog import tools_of
from ..tools.memory import MEMORY_TOOLS
from .briefing import Briefing, Handover, surroundings
from .continuing import carried_over
from .guidance import project_instructions, skills_of
from .owing import Debt, owed_by_node, owed_on_plan_step, owed_on_task
from .plans import declared_plan, in_words

_MOST_RELEVANT_FILES = 20
_LONGEST_REASON = 1500
_PLANNING_KINDS = {
    "create_plan": (StepKind.STAGE, StepKind.LEAD, StepKind.PLANNING),
    "update_plan": (StepKind.REPLANNING,),
}


async def finish_attempt(services: Services, run: PinnedRun, thread: str, finished: ev.StepFinished) -> Verdict:
    finished = only(await services.log.append(run.at("finish", thread), finished), ev.StepFinished)
    services.store.transcripts.forget(thread, run.execution)
    reason = (finished.error or "")[:_LONGEST_REASON]
    return Verdict(status=finished.status, retry=finished.worth_retrying, reason=reason, planned=finished.planned)


async def _as_reviewed(log: EventLog, run: PinnedRun, attempt: Attempt) -> ev.StepFinished:
    """An attempt that passed its gates, with its reviewers' findings. They can cost an attempt, but never the run."""
    thread = attempt.thread
    gates = only(await log.at(run.at("gates", thread)), ev.GatesChecked)
    step, notes = gates.model_dump(exclude={"type"}), list(gates.review_notes)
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
        return ev.StepFinished.model_validate(step | {"review_notes": []})
    return ev.StepFinished.model_validate(step | {"review_notes": [*notes, *objections]})


async def attempt_before(log: EventLog, run: PinnedRun, attempt: Attempt) -> ev.StepFinished | None:
    if attempt.number == 1:
        return None
    return first(await log.at(run.at("finish", attempt.step.thread_of(attempt.number - 1))), ev.StepFinished)


class AttemptActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="FinishAttempt")
    async def finish(self, attempt: Attempt) -> Verdict:
        services, run = self._services, await self._services.run(attempt.run)
        return await finish_attempt(services, run, attempt.thread, await _as_reviewed(services.log, run, attempt))

    @activity.defn(name="BeginAttempt")
    async def begin(self, attempt: Attempt) -> None:
        services, run, step = self._services, await self._services.run(attempt.run), attempt.step
        services.here(run)
        position, origin = run.at("begin", attempt.thread), step.origin
        if await services.log.at(position):
            return
        brief = await self._briefing(run, attempt)
        earlier = run.options.follow_up if run.options.with_conversation and not origin else None
        carried = await carried_over(services.store, earlier, brief.agent) if earlier else []
        task = await consult(services, run, "subagent_start", position, brief.agent.id, str(brief), kind=step.kind)
        depth = origin and (await services.transcript(run, origin.thread)).start.depth + 1
        async with services.recording(run) as (recorded, files):
            concerned = [
                *(obligation.path for obligation in brief.debt.outputs),
                *named_files(brief.task or brief.request),
                *(path for handover in brief.handovers[::-1] for path in handover.ended.files),
            ]
            relevant = [path for path in dict.fromkeys(concerned) if path in files and files[path].kind == "file"]
            await services.log.append(
                position,
                recorded,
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
                    refusal=task.refusal,
                ),
                *carried,
                *([ev.UserMessage(content=as_blocks(task.value))] if task.value else []),
                *([ev.Notice(text=brief.debt.remark)] if brief.debt.remark else []),
            )

    async def _briefing(self, run: PinnedRun, attempt: Attempt) -> Briefing:
        services, log, step = self._services, self._services.log, attempt.step
        request, agent, node = await services.request(run), await self._agent(run, attempt), run.node(step.agent)
        notes, (skills, problems) = await asyncio.to_thread(
            lambda: (
                project_instructions(run.folder, run.team.starter_kit_dir),
                skills_of(run.folder, services.settings, node),
            )
        )
        for problem in problems:
            await log.append(run.at(f"skills/{problem[:500]!a}"), ev.Notice(text=printable(problem)))
        if skills := skills if agent.binding.permitted(["load_skill"]) else {}:
            agent = agent.model_copy(update={"tools": list(dict.fromkeys([*agent.tools, "load_skill"]))})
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
        matter = " ".join([*(output.path for output in debt.outputs), debt.check or "", task or request])
        graded = first(await log.at(run.at(f"outcome{step.iteration - 1}")) if step.iteration > 1 else (), ev.Assessed)
        last = await attempt_before(log, run, attempt)
        return Briefing(
            request="" if run.options.conversation else request,
            agent=agent,
            node=node,
            kind=step.kind,
            debt=debt,
            task=task,
            plan=plan and in_words(plan, agent.context_window),
            colleagues=[self._introduction(run, other) for other in within_reach(run.team, agent.id) if gives_work],
            handovers=[await self._handover(run, thread) for thread in step.follows],
            remembered=await offer(services, run, agent, matter),
            project_notes=notes,
            skills=skills,
            requestable=[(await tools_of(services, run))[name] for name in agent.requestable],
            surroundings=list(surroundings(run.stations[agent.sandbox], agent, sandbox)),
            objections=graded and graded.objections,
            last_failure=last and last.error,
        )

    async def _agent(self, run: PinnedRun, attempt: Attempt) -> ev.Agent:
        """The pinned agent, with its MCP tools by name and only the planning tools that this kind of step can use."""
        step, known = attempt.step, await tools_of(self._services, run)
        agent, node = run.agents[step.agent], run.node(step.agent)
        switched_off = () if run.memory.enabled else [tool.name for tool in MEMORY_TOOLS]

        def by_name(wishes: list[str]) -> list[str]:
            wishes = [name for name in wishes if name not in switched_off]
            served = [name for name in known if server_of(name) and matches(name, wishes)]
            served = [name for name in served if not matches(name, (node and node.exclude_tools) or ())]
            return [*(name for name in wishes if not server_of(name)), *agent.binding.permitted(served)]

        tools = [tool for tool in by_name(agent.tools) if step.kind in _PLANNING_KINDS.get(tool, (step.kind,))]
        if step.kind in (StepKind.PLANNING, StepKind.REPLANNING):
            tools = [tool for tool in tools if tool not in ("delegate", "spawn_subagents")]
        theirs = {
            tool.name: tool for tool in (node and node.client_tools) or () if agent.binding.permitted([tool.name])
        }
        restricted = [*agent.restricted, *(name for name, tool in theirs.items() if tool.restricted)]
        tools, prompt = [*tools, *theirs], agent.system_prompt
        if run.options.conversation and not step.origin:  # It answers in plain words, and they count.
            tools, prompt = [tool for tool in tools if tool != "reply"], prompt.removesuffix(ONLY_FILES_COUNT).strip()
        plans = _PLANNING_KINDS.keys() & set(tools)
        pool = run.sandboxes_of(step.agent)
        is_pooled = run.stations[pool[0]].own.isolation_mode == "pooled"
        changes = {
            "id": "subagent" if step.kind == StepKind.SUBAGENT else agent.id,
            "tools": tools,
            "client_tools": list(theirs),
            "system_prompt": prompt,
            "requestable": by_name(agent.requestable),
            "restricted": [n for n in known if matches(n, restricted) and n not in agent.unrestricted],
            "reasoning_effort": self._services.settings.planning_reasoning_effort if plans else agent.reasoning_effort,
            "sandbox": await claim(self._services, run, pool, attempt.thread) if is_pooled else pool[0],
        }
        return agent.model_copy(update=changes)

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
