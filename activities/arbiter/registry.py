"""The units in the settings, and which of them a piece of work needs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...composition.library import Library
from ...composition.resolver import derived_services
from ...composition.schema import TeamConfig
from ...ontology import events as ev
from ...ontology.errors import BadInput, choices
from ...ontology.leases import MODEL, SLOT, Catalog, Footprint, Need
from ...ontology.units import Unit
from ...settings import Settings
from ..agents import SUMMARISER
from ..models.slots import Slots


class Registered(NamedTuple):
    unit: Unit
    host: str
    address: str
    within: str | None = None


def registered(settings: Settings) -> dict[str, Registered]:
    """Of every host."""
    found = {name: Registered(one, one.host or "", one.url) for name, one in settings.services.items()}
    for name, slot in settings.slots.items():
        found[SLOT + name] = Registered(slot, slot.host or "", slot.base_url)
        server = SLOT + name if slot.is_managed else None
        for model, unit in slot.models.items():
            found[f"{MODEL}{name}/{model}"] = Registered(unit, slot.host or "", slot.base_url, server)
    return {name: one._replace(host=one.host or settings.host_id) for name, one in found.items() if one.unit.is_managed}


def catalog_of(settings: Settings) -> Catalog:
    """This host's."""
    units = {
        name: Footprint(
            gpu=unit.gpu or next(iter(settings.gpus)),
            mb=round((unit.vram_gb or 0) * 1000),
            keep_seconds=unit.keep_seconds,
            within=within,
        )
        for name, (unit, host, _, within) in registered(settings).items()
        if host == settings.host_id
    }
    return Catalog(gpus={name: round(gpu.vram_gb * 1000) for name, gpu in settings.gpus.items()}, units=units)


def need_for(
    settings: Settings, services: Iterable[str] = (), models: Iterable[tuple[str, str]] = (), slots: Slots | None = None
) -> Need | None:
    """`models` are pairs of slot and model. Raises BadInput for what this host could never hold at once."""
    known, names, slots = registered(settings), list(services), slots or Slots(settings)
    for slot, model in models:
        written = settings.slots.get(slot)
        # The command that starts a run may point the default slot at another server.
        if not (written and written.is_leased and written.base_url == slots.get(slot).base_url):
            continue
        if written.models and model not in written.models:
            raise BadInput(f"Slot {slot!r} has no budget for the model {model!r}. {choices(model, written.models)}")
        names += [SLOT + slot, f"{MODEL}{slot}/{model}"]
    need: Need = {}
    for name in sorted(known.keys() & set(names)):
        need.setdefault(known[name].host, []).append(name)
    if need and (why := catalog_of(settings).why_never(need.get(settings.host_id, []))):
        raise BadInput(why)
    return need or None


def needs_of_team(
    settings: Settings, slots: Slots, team: TeamConfig, agents: Mapping[str, ev.Agent]
) -> tuple[Need | None, Need | None]:
    """The run's, and that of its summariser, who works after it."""
    places = {name: (agent.slot, agent.model) for name, agent in agents.items()}
    afterwards = [places.pop(SUMMARISER)] if SUMMARISER in places else []
    embedder = [(slot, model)] if (slot := settings.embedding_slot) and (model := settings.embedding_model) else []
    return (
        need_for(settings, team.gpu_services or (), [*places.values(), *embedder], slots),
        need_for(settings, models=afterwards, slots=slots),
    )


def unknown_services(settings: Settings, team: TeamConfig, library: Library) -> list[str]:
    """Warnings. A derived service that is missing is for its tools to report."""
    return [
        f"gpu_services names {name!r}, which is not in config.toml, so nothing is started for it."
        for name in team.gpu_services or ()
        if name not in (*settings.services, *(derived_services(team, library) or ()))
    ]
