"""AgentThread: an agent's loop in a workflow of its own, for work that runs beside other work or has grown long."""

from temporalio import workflow

from .agent_loop import AgentLoop
from .leasing import Lease

with workflow.unsafe.imports_passed_through():
    from ..ontology.messages import ThreadEnd
    from ..ontology.state import Orders, ThreadState


@workflow.defn(name="AgentThread")
class AgentThread:
    @workflow.init
    def __init__(self, state: ThreadState) -> None:
        self._state = state.model_copy(deep=True)

    @workflow.run
    async def run(self, _: ThreadState) -> ThreadEnd:
        if self._state.lease:
            Lease(self._state.lease).begin()
        return await AgentLoop(self._state).run() or workflow.continue_as_new(self._state)

    @workflow.signal(name="orders", description="From the run. Operators signal the run, not its threads")
    def orders(self, orders: Orders) -> None:
        self._state.orders = orders
