"""A plan as a tree: each step hangs from the last step that it waits for."""

from collections.abc import Mapping

from rich.console import Group, RenderableType
from rich.text import Text

from ...ontology.content import one_line
from ...ontology.plans import Plan, PlanStep
from .output import line

_MARKS = {
    "pending": ("○", "dim"),
    "running": ("●", "cyan"),
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("!", "yellow"),
}
_DEEPEST_INDENT = 6


def _in_tree_order(plan: Plan) -> list[tuple[int, PlanStep]]:
    below: dict[int, list[PlanStep]] = {}
    for step in reversed(plan.steps):
        below.setdefault(max(step.depends_on, default=0), []).append(step)
    rows, waiting = [], [(0, step) for step in below.get(0, ())]
    while waiting:
        rows.append(row := waiting.pop())
        waiting += [(row[0] + 1, step) for step in below.get(row[1].step_number, ())]
    return rows


def plan_tree(plan: Plan, status: Mapping[int, str], width: int, most_rows: int | None = None) -> RenderableType:
    """With more steps than rows, those that are running or have failed are kept, then the next ones up."""

    def state(step: PlanStep) -> str:
        return "skipped" if step.dropped else status.get(step.step_number, "pending")

    rows = _in_tree_order(plan)
    urgency = ["running", "failed", "pending", "skipped", "completed"]
    shown = {step.step_number for _, step in sorted(rows, key=lambda row: urgency.index(state(row[1])))[:most_rows]}
    done = sum(state(step) == "completed" for step in plan.steps)
    lines: list[Text] = [line((f"Plan {done}/{len(plan.steps)}", "bold"), f"  {one_line(plan.goal, width)}")]
    for depth, step in (row for row in rows if row[1].step_number in shown):
        branch = "  " * min(depth, _DEEPEST_INDENT) + "└ " * bool(depth)
        after = f" (after {', '.join(map(str, step.depends_on))})" * (len(step.depends_on) > 1)
        who = f" {step.step_number} {step.assigned_agent_id}"
        lines.append(
            line((branch, "dim"), _MARKS[state(step)], who, (f"{after}  {one_line(step.description, width)}", "dim"))
        )
    for text in lines:
        text.truncate(width, overflow="ellipsis")
    return Group(*lines)
