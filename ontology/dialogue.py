"""A run that is a conversation: what its client sends, and where it stands between turns."""

from typing import Annotated, Any, Literal

from pydantic import Field

from .base import Frozen
from .runs import Outcome

LEAD_STEP = "1"
LEAD_THREAD = f"{LEAD_STEP}.1"
MOST_INPUTS = 100  # In one sending.

Stance = Literal["new", "running", "paused", "end_turn", "requires_action", "budget_reached", "retries_exhausted"]
GoalResult = Literal["satisfied", "needs_revision", "max_iterations_reached", "failed", "interrupted"]


class CallRef(Frozen):
    thread: str
    tool_use_id: str


class _Input(Frozen):
    echo: dict[str, Any] | None = None  # As the client's protocol spells it.


class Say(_Input):
    kind: Literal["say"] = "say"
    text: str
    is_system: bool = False


class Goal(_Input):
    """A task whose work is graded, and done again until it meets the rubric."""

    kind: Literal["goal"] = "goal"
    id: str
    text: str
    outcome: Outcome


class Confirm(_Input):
    kind: Literal["confirm"] = "confirm"
    call: CallRef
    allowed: bool
    reason: str = ""


class Return(_Input):
    """The result of a client's tool."""

    kind: Literal["return"] = "return"
    call: CallRef
    text: str
    is_error: bool = False


class Halt(_Input):
    """Stop all that was asked for before this."""

    kind: Literal["halt"] = "halt"
    ends: bool = False  # And end the run.


class Amend(_Input):
    """Replaces the run's budget or, without `sets_budget`, only puts its echo on record."""

    kind: Literal["amend"] = "amend"
    sets_budget: bool = False
    usd: Annotated[float, Field(gt=0)] | None = None


Input = Annotated[Say | Goal | Confirm | Return | Halt | Amend, Field(discriminator="kind")]


class Sending(Frozen):
    """The payload of the signal `send`. Its inputs are logged together, and once for each id."""

    signal_id: Annotated[str, Field(pattern=r"^[\w-]{1,200}$")]
    inputs: Annotated[list[Input], Field(min_length=1, max_length=MOST_INPUTS)]
    digest: str = ""  # Of the client's request, by which its retry is known.


def order_of(signal: int, index: int = MOST_INPUTS - 1) -> int:
    """Puts all inputs in one order, which tells whether an interrupt came before or after a message."""
    return signal * MOST_INPUTS + index
