"""What workflows know, and carry over when they continue as new."""

from pydantic import BaseModel, Field

from .base import Frozen
from .leases import LeaseState, Need
from .messages import Heard, Inheritance, Member, Rules, SignalEffect, StepEnd, Team
from .plans import Progress
from .runs import RunStatus


class Clock(BaseModel):
    """Working time, as activities report it. A timer would also count outages, pauses and waiting."""

    limit_ms: int | None = None
    spent_ms: int = 0

    @property
    def left_ms(self) -> int | None:
        return None if self.limit_ms is None else max(0, self.limit_ms - self.spent_ms)

    @property
    def is_up(self) -> bool:
        return self.left_ms == 0


class Orders(Frozen):
    """What operators have said so far. Each workflow passes a change on to its children."""

    paused: bool = False
    halted: bool = False  # A conversation's turn is to end now.
    answers: int = 0
    interrupts: dict[str, int] = Field(default_factory=dict)  # By agent id; "" is everyone.

    def after(self, effect: SignalEffect) -> "Orders":
        cut = {} if effect.interrupts is None else {effect.interrupts: self.interrupts.get(effect.interrupts, 0) + 1}
        paused, answers = self.paused or effect.pauses, self.answers + effect.answered
        return Orders(paused=paused, halted=self.halted, answers=answers, interrupts=self.interrupts | cut)

    def interrupts_of(self, agent_id: str) -> int:
        return self.interrupts.get("", 0) + self.interrupts.get(agent_id.lstrip("@").partition(":")[0], 0)


class Shift(BaseModel):
    """What a workflow that runs steps must track, whether it is the run or one of its threads."""

    clock: Clock = Field(default_factory=Clock)
    orders: Orders = Field(default_factory=Orders)
    lease: LeaseState | None = None


class ThreadState(Shift):
    rules: Rules
    thread: str
    member: Member
    iteration: int = 1
    requests: int = 0
    turns: int = 0
    empty_replies: int = 0
    refinements: int = 0
    recent: list[str] = Field(default_factory=list)  # Fingerprints of the latest turns.

    def begin_afresh(self) -> None:
        """In a conversation, the limits hold for each message."""
        self.turns, self.empty_replies, self.refinements, self.recent = 0, 0, 0, []


class Talk(BaseModel):
    """Where a conversation is."""

    thread: ThreadState | None = None
    turn: Heard | None = None  # What is being answered.
    turns: int = 0
    gradings: int = 0  # In this turn.
    heard: int = 0
    wakes: int = 0
    halted_at: int = 0
    is_busy: bool = False  # A turn is under way, or may be due.
    is_asleep: bool = False
    failed: bool = False
    ends: bool = False


class PlanState(BaseModel):
    progress: dict[int, Progress] = Field(default_factory=dict)
    newest: dict[int, StepEnd] = Field(default_factory=dict)


class RunState(Shift):
    team: Team | None = None
    prepared: bool = False
    iteration: int = 1
    finished: dict[str, StepEnd] = Field(default_factory=dict)  # By step key.
    plan: PlanState = Field(default_factory=PlanState)
    replans: int = 0
    current_step: int = 0
    total_steps: int = 0
    status: RunStatus = RunStatus.PENDING  # As last recorded.
    status_changes: int = 0
    signals: int = 0
    talk: Talk = Field(default_factory=Talk)
    summarisers_need: Need | None = None

    def give(self, orders: Orders) -> None:
        self.orders = orders
        if self.talk.thread:
            self.talk.thread.orders = orders

    def heed(self, effect: SignalEffect) -> None:
        talk = self.talk
        talk.wakes, talk.is_busy = talk.wakes + effect.wakes, talk.is_busy or effect.wakes
        talk.halted_at, talk.ends = max(talk.halted_at, effect.halts_at), talk.ends or effect.ends
        halted = talk.ends or bool(talk.turn and talk.halted_at > talk.turn.order)
        self.give(self.orders.after(effect).model_copy(update={"halted": halted}))

    def inherit(self, inherited: Inheritance) -> None:
        self.iteration, self.finished, self.replans = inherited.iteration, inherited.finished, inherited.replans
        self.plan = PlanState(progress=dict.fromkeys(inherited.plan_steps, "completed"), newest=inherited.plan_steps)
