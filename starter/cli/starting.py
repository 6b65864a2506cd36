"""Commands that start a run."""

from typing import Annotated

from cyclopts import Parameter

from .options import Detach, Json, Model, RunId, Text


async def run(
    template: str,
    message: Text,
    /,
    *,
    model: Model = None,
    workspace: str | None = None,
    project: str | None = None,
    finish: bool = False,
    detach: Detach = False,
    rubric: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    rubric_iterations: int = 3,
    recording: str | None = None,
    preferred_instance: str | None = None,
    max_tokens: int | None = None,
    context_window: int | None = None,
    reasoning_effort: str | None = None,
    subagent_instance: str | None = None,
    verifier_instance: str | None = None,
    json: Json = False,
) -> int:
    """Run a team and show its progress.

    Exits with 0 when the run completes, 3 when it completes with review notes, and 1 when it fails.

    Parameters
    ----------
    template
        A file, or the id of a shipped template or a saved team.
    message
        What the team should do. With -, it is read from standard input.
    workspace
        The folder to work in. Without it, the run gets a new one.
    project
        A name for the workspace and its conversation, so that later runs can go on with them.
    finish
        When the run completes, open the project's finishing pass.
    rubric
        Something that must be true of the result. May be repeated. A grader checks each.
    rubric_iterations
        How often the team may work on it in all.
    recording
        A file from `longshift record`, whose replies stand in for every model.
    preferred_instance
        The slot of every agent.
    max_tokens
        The longest reply.
    context_window
        Tokens that a conversation may grow to before it is compacted.
    reasoning_effort
        low, medium, high or xhigh.
    subagent_instance
        The slot of spawned subagents.
    verifier_instance
        The slot of the step verifier.
    """
    from ..recordings import read_recording
    from .output import report
    from .session import attend, connected, text_or_input

    overrides = {
        "modelId": model,
        "preferredInstance": preferred_instance,
        "maxTokens": max_tokens,
        "contextWindow": context_window,
        "reasoningEffort": reasoning_effort,
        "subagentInstance": subagent_instance,
        "verifierInstance": verifier_instance,
    }
    async with connected() as client:
        handle = await client.start(
            template,
            text_or_input(message),
            workspace=workspace,
            project=project,
            overrides=overrides,
            outcome={"rubric": "\n".join(rubric), "maxIterations": rubric_iterations} if rubric else None,
            finish=finish,
            recording=read_recording(recording) if recording else None,
        )
        status = await attend(client, handle, detach=detach, json=json)
        if finish and not detach and status in (0, 3):
            report(f"The finishing pass is open. To follow it: longshift finish {(await handle.get()).project}")
        return status


async def follow_up(
    run: RunId,
    message: Text,
    /,
    *,
    model: Model = None,
    template: str | None = None,
    workspace: str | None = None,
    with_conversation: bool = False,
    detach: Detach = False,
    json: Json = False,
) -> int:
    """Go on with a run's team, files and conversation in a new run.

    Parameters
    ----------
    template
        Another team to go on with. Without it, one agent goes on from an imported run.
    workspace
        The folder to work in, after an imported run. Without it, the run gets a new one.
    with_conversation
        Give the agents the run's messages and tool results, not only its summary.
        After an imported run they always get them.
    """
    from .session import attend, connected, text_or_input

    async with connected() as client:
        handle = await (await client.run(run)).follow_up(
            text_or_input(message),
            template=template,
            workspace=workspace,
            with_conversation=with_conversation,
            overrides={"modelId": model},
        )
        return await attend(client, handle, detach=detach, json=json)


async def fork(
    run: RunId,
    /,
    *,
    after_step: int,
    message: Text | None = None,
    model: Model = None,
    project: str | None = None,
    detach: Detach = False,
    json: Json = False,
) -> int:
    """Branch a run, with its conversation, plan and files, into a new workspace.

    Parameters
    ----------
    after_step
        The last step to keep.
    message
        The request that the remaining steps get instead.
    project
        A name for the new workspace.
    """
    from .session import attend, connected

    async with connected() as client:
        source = await client.run(run)
        handle = await source.fork(after_step, message=message, project=project, overrides={"modelId": model})
        return await attend(client, handle, detach=detach, json=json)


async def demo(recording: str | None = None, /, *, workspace: str | None = None, json: Json = False) -> int:
    """Play a recorded run through the real engine. It needs no model.

    Parameters
    ----------
    recording
        A file from `longshift record`. Without one, the shipped recording is played.
    workspace
        The folder to work in.
    """
    from ..recordings import DEMO, read_recording
    from .session import attend, connected

    played = read_recording(recording or DEMO)
    async with connected() as client:
        handle = await client.start(
            played.template, played.message, workspace=workspace, outcome=played.outcome, recording=played
        )
        return await attend(client, handle, detach=False, json=json)


COMMANDS = (run, follow_up, fork, demo)
