"""Commands that steer a run or answer it."""

from typing import Annotated

from cyclopts import Parameter

from .options import Detach, Json, RunId, Text

Agent = Annotated[str | None, Parameter(help="Only this agent.")]
QuestionId = Annotated[str, Parameter(help="From `longshift questions`.")]


def _receipt(logged: bool, json: bool) -> None:
    from .output import print_json

    unlogged = "Sent. No worker has taken it yet; Temporal keeps it until one does."
    print_json({"sent": True, "logged": logged}) if json else print("Accepted." if logged else unlogged)


async def steer(run: RunId, text: Text, /, *, agent: Agent = None, json: Json = False) -> None:
    """Guide a run's agents from their next model request on, in later steps too."""
    from .session import connected, text_or_input

    async with connected() as client:
        _receipt(await (await client.run(run)).steer(text_or_input(text), agent), json)


async def interrupt(run: RunId, text: Text | None = None, /, *, agent: Agent = None, json: Json = False) -> None:
    """Cut the request or command under way short. With TEXT the agents are steered; without, the run pauses."""
    from .session import connected

    async with connected() as client:
        _receipt(await (await client.run(run)).interrupt(text, agent), json)


async def pause(run: RunId, /, *, json: Json = False) -> None:
    """Pause a run. The request or command under way finishes first."""
    from .session import acknowledge, connected

    async with connected() as client:
        acknowledge(await (await client.run(run)).pause(), json)


async def resume(run: RunId, /, *, move_endpoint: bool = False, json: Json = False) -> None:
    """Resume a run. This command's API key replaces the run's if it is for the same endpoint.

    Parameters
    ----------
    move_endpoint
        Use this command's endpoint and key from now on.
    """
    from .session import acknowledge, connected

    async with connected() as client:
        acknowledge(await (await client.run(run)).resume(move_endpoint=move_endpoint), json)


async def cancel(run: RunId, /, *, json: Json = False) -> None:
    """End a run and its commands. Its files stay."""
    from .session import acknowledge, connected

    async with connected() as client:
        acknowledge(await (await client.run(run)).cancel(), json)


async def questions(*, json: Json = False) -> None:
    """List what waits for a person."""
    from .output import print_json
    from .session import connected
    from .summary import print_question

    async with connected() as client:
        waiting = await client.questions()
    if json:
        print_json(waiting)
    elif not waiting:
        print("Nothing is waiting.")
    for question in () if json else waiting:
        print_question(question)


async def answer(id: QuestionId, text: Text, /, *, json: Json = False) -> None:
    """Answer a question. With -, the text is read from standard input."""
    from .output import print_json
    from .session import connected, text_or_input

    async with connected() as client:
        question = await client.answer(id, text_or_input(text))
    print_json(question) if json else _receipt(bool(question.closed_at), json=False)


async def _decide(id: str, verdict: str, json: bool) -> None:
    from ...ontology.errors import BadInput
    from ...ontology.operators import YES_OR_NO
    from .session import connected

    async with connected() as client:
        question = await (await client.store()).runs.question(id)
    if question and question.kind not in YES_OR_NO:
        raise BadInput(f"Question {id} wants an answer in words: longshift answer {id} TEXT")
    await answer(id, verdict, json=json)


async def approve(id: QuestionId, /, *, json: Json = False) -> None:
    """Allow a call, a tool or more budget."""
    await _decide(id, "approve", json)


async def deny(id: QuestionId, /, *, json: Json = False) -> None:
    """Refuse a call, a tool or more budget."""
    await _decide(id, "deny", json)


async def finish(
    project: str, /, *, cancel: bool = False, again: bool = False, detach: Detach = False, json: Json = False
) -> int:
    """Open a project's finishing pass, or follow the one that it has, until it needs you or ends.

    Parameters
    ----------
    cancel
        End the pass.
    again
        Open a pass that failed or was cancelled anew.
    """
    from urllib.parse import quote

    from ...ontology.operators import Finishing, finishing_workflow_id
    from ..handle import polled
    from .output import line, out, print_json, report
    from .session import connected
    from .summary import print_question

    async with connected() as client:
        runs, workflow_id = (await client.store()).runs, finishing_workflow_id(project)

        async def at_rest() -> Finishing | None:
            gate = await client.finishing(project)
            asks = not cancel and any(question.workflow_id == workflow_id for question in await runs.questions())
            return gate if asks or gate.status in ("Done", "Failed") else None

        gate = await (client.finishing(project) if cancel else client.finish(project, again=again))
        if cancel:
            await client.tell(workflow_id, lambda workflow: workflow.cancel())
        if not (detach or await at_rest()):
            await client.stack.up()
            report("The finishing pass is at work. `longshift runs` lists its runs.")
        gate = (not detach and await polled(at_rest)) or gate
        waiting = [question for question in await runs.questions() if question.workflow_id == workflow_id]
    if json:
        print_json(gate)
    else:
        out.print(line(f"The finishing pass of {project} is {gate.status}. {gate.note or ''}".strip()))
        for question in waiting:
            print_question(question)
        if url := client.temporal_url(quote(workflow_id, safe="")):
            out.print(line(("Temporal   ", "dim"), url))
    return int(not cancel) if gate.status == "Failed" else 3 if gate.note else 0


COMMANDS = (steer, interrupt, pause, resume, cancel, questions, answer, approve, deny, finish)
