"""The arbiter's activities."""

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ...ontology import events as ev
from ...ontology.leases import LeaseNote, Outcome, UnitOrder
from ...store.log import Position
from ..services import Services
from . import control
from .berth import Berth, Orders
from .registry import registered

_START_SECONDS_AT_A_TIME = 3  # Then the arbiter looks whether anybody still wants the unit.


class UnitActivities:
    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.settings

    @activity.defn(name="StartUnit")
    async def start(self, order: UnitOrder) -> Outcome:
        settings, berth = self._settings, self._berth(order)
        if not (found := registered(settings).get(order.unit)):
            return Outcome(failure="it is no longer in config.toml.")
        orders = Orders(
            name=order.unit,
            address=found.address,
            unattended_seconds=settings.host_lost_after_seconds,
            log=str(settings.folder("logs", "units") / f"{berth.folder.stem}.log"),
            **found.unit.model_dump(include={"command", "start", "stop", "health", "start_seconds", "stop_seconds"}),
        )
        return await control.start(settings.home, orders, _START_SECONDS_AT_A_TIME)

    @activity.defn(name="StopUnit")
    async def stop(self, order: UnitOrder) -> Outcome:
        failure = await control.stop(self._berth(order))
        return Outcome(is_done=not failure, failure=failure)

    @activity.defn(name="NoteLease")
    async def note(self, note: LeaseNote) -> None:
        state, units = note.standing.state, ", ".join(name for units in note.need.values() for name in units)
        words = {"held": f"Holds a lease on {units}.", "given_up": f"Gave up its lease on {units}."}
        event = ev.LeaseChanged(state=state, text=words.get(state, note.standing.why), units=note.need)
        await self._services.log.append(Position(note.run, None, f"lease{note.number}"), event)

    def _berth(self, order: UnitOrder) -> Berth:
        if order.host != self._settings.host_id:  # Workers answer the queue of a lost host too.
            raise ApplicationError(f"Host {order.host} does not answer.", category=ApplicationErrorCategory.BENIGN)
        return Berth.of(self._settings.home, order.unit)
