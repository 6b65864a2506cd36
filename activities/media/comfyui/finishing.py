"""The 2K re-render: larger copies of a finished run's images, beside which the originals stay as they are."""

import asyncio
import hashlib
from contextlib import suppress
from pathlib import PurePosixPath

from temporalio import activity

from ....composition.gpu_services import image_service
from ....ontology import events as ev
from ....ontology.errors import BadInput
from ....ontology.runs import RunStatus
from ....store.database import OUTAGES
from ....store.log import Position, first, only
from ...services import PinnedRun, Services
from ...tools import changes
from ...tools.declaration import FileChange
from ...workspace.folder import Refused
from . import pictures
from .choosing import is_finished_at_2k
from .graph import Graph
from .renders import Order, call_off, jobs_of, render
from .replies import RenderFailed

FOLDER = "2k"
OWNER = "finishing"

_SERVICE = image_service("qwen")


async def call_finishing_off(services: Services, run: PinnedRun, status: RunStatus) -> None:
    if status != RunStatus.COMPLETED and is_finished_at_2k(services.settings, run):
        await call_off(services, run, OWNER)


class ImageFinishingActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="FinishImages")
    async def finish(self, run_id: str) -> None:
        """What stops one image would mostly stop the next, so the first failure ends it, with a notice."""
        services, run = self._services, await self._services.run(run_id)
        if await services.log.at(run.at(f"{OWNER}/stopped")):
            return
        for job, original in await self._originals(run):
            try:
                await self._finish(run, job, original)
            except OUTAGES:
                raise
            except (RenderFailed, BadInput, Refused, OSError) as error:
                notice = ev.Notice(text=f"The 2K re-render stopped at {job.path}. The originals are unchanged. {error}")
                await services.log.append(run.at(f"{OWNER}/stopped"), notice)
                return

    async def _originals(self, run: PinnedRun) -> list[tuple[ev.RenderQueued, ev.ArtifactWritten]]:
        """The workspace's images whose last change was a render, in the order that they were made."""
        jobs = {job.owner: job for job in await jobs_of(self._services, run) if job.service == _SERVICE}
        paths = {job.path for job in jobs.values() if not job.path.startswith(("/", f"{FOLDER}/"))}
        written = sorted((await self._services.log.last_writes(run.id, paths)).values(), key=lambda item: item.seq)
        return [(jobs[w.position], only([w.event], ev.ArtifactWritten)) for w in written if w.position in jobs]

    async def _finish(self, run: PinnedRun, job: ev.RenderQueued, original: ev.ArtifactWritten) -> None:
        at = run.at(f"{OWNER}/{job.job}")
        if not await self._services.log.at(at) and (change := await self._enlarged(run, job, original)):
            await self._log(run, at, change, original.agent_id)
        if artifact := first(await self._services.log.at(at), ev.ArtifactWritten):
            await asyncio.to_thread(changes.settle, run.folder, artifact)

    async def _enlarged(self, run: PinnedRun, job: ev.RenderQueued, original: ev.ArtifactWritten) -> FileChange | None:
        source, path = await asyncio.to_thread(self._read, run, job.path), f"{FOLDER}/{job.path}"
        if not source or hashlib.sha256(source).hexdigest() != original.digest:
            return None
        image = await asyncio.to_thread(pictures.opened, source)
        if not image or max(image.size) >= pictures.LONGEST_SIDE or pictures.is_transparent(image):
            return None
        width, height = pictures.scaled(image.size, pictures.LONGEST_SIDE / max(image.size))
        order = Order(
            *(OWNER, job.job, _SERVICE, Graph.named("qwen-2k", self._services.settings.home), path),
            *(job.prompt, job.seed, {"width": width, "height": height}, tuple(pictures.FORMATS), (job.path, source)),
        )
        if not (larger := await asyncio.to_thread(pictures.opened, await render(self._services, run, order))):
            raise RenderFailed("What ComfyUI saved is not an image that can be read.")
        content = await asyncio.to_thread(pictures.encoded_for, path, larger)
        await self._require_room(run, path, len(content))
        return FileChange(path, content, await asyncio.to_thread(self._read, run, path))

    def _read(self, run: PinnedRun, path: str) -> bytes | None:
        limit = self._services.settings.max_file_mb
        with suppress(FileNotFoundError), run.folder.open(path) as file:
            if len(content := file.read((limit << 20) + 1)) > limit << 20:
                raise Refused(f"{path} is over {limit} MB (max_file_mb).")
            return content
        return None

    async def _require_room(self, run: PinnedRun, path: str, size: int) -> None:
        """A workspace past its limits cannot be recorded, which would fail the run."""
        settings = self._services.settings
        async with self._services.recording(run) as (_, files):
            has_entries = len(files) + len(PurePosixPath(path).parts) < settings.max_workspace_files
            has_bytes = sum(entry.size for entry in files.values()) + size < settings.max_workspace_gb << 30
        if not (has_entries and has_bytes):
            raise Refused("The workspace is nearly at max_workspace_files or max_workspace_gb.")

    async def _log(self, run: PinnedRun, at: Position, change: FileChange, agent_id: str) -> None:
        services = self._services
        async with services.snapshots.holding(exclusive=False):
            artifact = await asyncio.to_thread(changes.stage, run.folder, services.store.blobs, change, agent_id)
            await services.snapshots.share(list(filter(None, [artifact.digest, artifact.previous_digest])))
            if artifact not in await services.log.append(at, artifact):
                changes.discard(run.folder, artifact)
