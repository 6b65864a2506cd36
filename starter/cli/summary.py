"""A run in a few lines."""

from ...ontology.content import one_line
from ...ontology.imports import SOURCE_NAMES
from ...ontology.operators import YES_OR_NO, Question, QuestionKind
from ...ontology.plans import Plan
from ...ontology.runs import FileChange, Lineage, RunStatus, StepStatus, Usage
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
    lost = f", up to {usage.lost_requests} requests lost" * bool(usage.lost_requests)
    return f"{about}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}{lost}"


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
    if temporal_url and not run.imported:
        out.print(line(("Temporal   ", "dim"), temporal_url))


def lineage_in_words(lineage: Lineage) -> str:
    if lineage.relation == "follow_up":
        return f"A follow-up to {lineage.run}."
    in_flight = f" In flight then, and perhaps half done in its files: {', '.join(lineage.in_flight)}."
    return f"Forked from {lineage.run} after step {lineage.after_step}." + in_flight * bool(lineage.in_flight)


def how_to_answer(question_id: str, kind: QuestionKind) -> str:
    if kind in YES_OR_NO:
        return f"longshift approve {question_id}, or longshift deny {question_id}"
    return f"longshift answer {question_id} TEXT"


def print_question(question: Question) -> None:
    deadline = f", until {question.deadline.astimezone():%b %d %H:%M}" if question.deadline else ""
    out.print(line((question.id, "bold"), (f"  {question.kind} from {question.workflow_id}{deadline}", "dim")))
    out.print(line(question.text.strip()))
    out.print(line((f"  {how_to_answer(question.id, question.kind)}\n", "cyan")))


def print_steps(run: Run) -> None:
    out.print(line((run.id, "bold"), f"  {run.title}"))
    facts = {"template": run.template, "project": run.project, "sandbox": run.sandbox, "started by": run.source_agent}
    out.print(line((", ".join(f"{name} {value}" for name, value in facts.items() if value), "dim")))
    if source := run.imported:
        out.print(line((f"A session of {SOURCE_NAMES[source.format]}, imported from {source.path}", "dim")))
    if run.waiting_for:
        out.print(line((f"{run.waiting_for} See `longshift gpu`.", "yellow")))
    if run.lineage:
        out.print(line((lineage_in_words(run.lineage), "dim")))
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
