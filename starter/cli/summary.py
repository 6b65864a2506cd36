"""A run in a few lines."""

from ...ontology.content import one_line
from ...ontology.plans import Plan
from ...ontology.runs import FileChange, RunStatus, StepStatus, Usage
from ...ontology.views import Run
from .output import line, out, print_table
from .plan_tree import plan_tree

_MOST_FILES_SHOWN = 30
_MARKS = {"added": "+", "changed": "~", "deleted": "-"}
_COLOURS = {RunStatus.COMPLETED: "green", RunStatus.FAILED: "red", RunStatus.RUNNING: "cyan"}


def exit_status(run: Run) -> int:
    return 1 if run.status != RunStatus.COMPLETED else 3 if run.review_notes else 0


def status_of(run: Run) -> tuple[str, str]:
    if run.review_notes:
        return "Completed with notes", "yellow"
    return run.status, _COLOURS.get(run.status, "yellow")


def tokens(usage: Usage) -> str:
    about = "about " * bool(usage.estimated_requests)
    cost = f", ${usage.cost_usd:.4f}" * bool(usage.cost_usd)
    return f"{about}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:.1f} s" if minutes == 0 else f"{minutes} min {rest} s" if minutes < 120 else f"{minutes // 60} h"


def print_files(files: list[FileChange]) -> None:
    for file in files[:_MOST_FILES_SHOWN]:
        size = f"  {file.size:,} B" * (file.change != "deleted")
        out.print(line(f"  {_MARKS[file.change]} {file.path}", (size, "dim")))
    if len(files) > _MOST_FILES_SHOWN:
        out.print(line(("  and more, which --json lists", "dim")))


def print_outcome(run: Run, temporal_url: str | None) -> None:
    took = f" in {_duration((run.finished_at - run.created_at).total_seconds())}" if run.finished_at else ""
    out.print(line(status_of(run), f"{took}, {tokens(run.usage)}"))
    for text, style in ((run.result, ""), (run.error, "red"), (run.review_notes, "yellow")):
        if text:
            out.print(line((text.strip(), style)))
    if run.workspace:
        out.print(line(("Workspace  ", "dim"), run.workspace))
    print_files(run.files)
    if temporal_url:
        out.print(line(("Temporal   ", "dim"), temporal_url))


def print_steps(run: Run) -> None:
    out.print(line((run.id, "bold"), f"  {run.title}"))
    facts = {"template": run.template, "project": run.project, "sandbox": run.sandbox, "started by": run.source_agent}
    out.print(line((", ".join(f"{name} {value}" for name, value in facts.items() if value), "dim")))
    rows = [
        [
            step.thread_id,
            step.agent_id,
            (step.status, "red" if step.status == StepStatus.FAILED else ""),
            f"{step.absence}: " * (step.absence != "None") + one_line(step.error or "", 300),
        ]
        for step in run.steps
    ]
    if rows:
        print_table(["STEP", "AGENT", "STATUS", "WHY"], rows)
    if run.plan:
        plan = Plan(goal=run.plan.goal, steps=list(run.plan.steps))
        out.print(plan_tree(plan, {step.step_number: step.status for step in run.plan.steps}, out.width))
