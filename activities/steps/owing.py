"""What an agent owes: as a node of the team, and on one step."""

from dataclasses import dataclass, field

from ...composition.schema import TeamConfig, TeamNode
from ...ontology.files import Manifest
from ...ontology.obligations import Obligation, parse_all
from ...ontology.plans import Plan, owed_by_step
from ...ontology.requested_files import requested_files


@dataclass(frozen=True)
class Debt:
    outputs: list[Obligation] = field(default_factory=list)
    check: str | None = None
    remark: str | None = None  # For the operator.


def owed_by_node(node: TeamNode, request: str, before_run: Manifest) -> Debt:
    entries = list(node.required_output or ())
    if node.owes_requested_files:
        entries += requested_files(request, before_run) or ([] if entries else ["./"])
    return Debt(parse_all(entries), node.check)


def owed_on_task(whole: Debt, task: str) -> Debt:
    return Debt(owed_by_step([], whole.outputs, task, enforce=False, only_step=True), whole.check)


def owed_on_plan_step(whole: Debt, plan: Plan, number: int, team: TeamConfig) -> Debt:
    """The node's own check waits for its last step, since earlier ones may well leave it failing."""
    step = plan.steps[number - 1]
    siblings = [s.step_number for s in plan.steps if s.assigned_agent_id == step.assigned_agent_id and not s.dropped]
    declared, enforce = parse_all(step.required_outputs or []), team.enforce_node_required_output
    if team.plan_steps and step.required_outputs is not None:  # The template's author wrote these, not a model.
        outputs = declared
    else:
        outputs = owed_by_step(declared, whole.outputs, step.description, enforce=enforce, only_step=len(siblings) == 1)
    # A step that names a page does not escape what the page owes.
    duties = {obligation.path: obligation for obligation in whole.outputs if obligation.duty}
    outputs = [duties.get(o.path, o) if not o.duty and number == siblings[-1] else o for o in outputs]

    remark = None
    if declared and {o.path for o in outputs} < {o.path for o in whole.outputs}:
        left_out = ", ".join(o.path for o in whole.outputs if o.path not in {kept.path for kept in outputs})
        remark = f"Plan step {number} does not owe {left_out}, which {step.assigned_agent_id} does."
    checks = [*filter(None, [step.check, whole.check if number == siblings[-1] else None])]
    return Debt(
        outputs, " && ".join(f"( {c}\n)" for c in checks) if len(checks) > 1 else next(iter(checks), None), remark
    )
