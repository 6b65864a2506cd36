"""Bringing what a warden noted into the run's log."""

from pathlib import Path

from ...ontology import events as ev
from ..services import PinnedRun, Services
from .warden.orders import Incident, Journal


async def log_incidents(services: Services, run: PinnedRun, folder: Path) -> list[Incident]:
    mark = folder / "logged"
    if not (incidents := Journal(folder).since(float(mark.read_text() or 0) if mark.exists() else 0)):
        return []
    name = (folder / "name").read_text()
    for incident in incidents:
        if incident.limit:
            event = ev.LimitReached(sandbox=name, limit=incident.limit)
        else:
            event = ev.NetworkRefused(sandbox=name, host=incident.host, port=incident.port, reason=incident.reason)
        await services.log.append(run.at(f"incident/{folder.name}/{incident.at}"), event, after_end=True)
    mark.write_text(repr(incidents[-1].at))
    return incidents
