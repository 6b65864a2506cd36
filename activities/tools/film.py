"""The tool that cuts a film. An agent chooses files and a size, and no word of a command."""

import asyncio
import math
from pathlib import Path

from pydantic import Field

from ...ontology.errors import LongshiftError
from ..media import film
from ..media.children import run_module
from ..media.film.cut import FILM, FRAME_RATE, PLAN, Cut, Shot, Track
from ..media.film.ffmpeg import ffmpeg_program, video_bits
from ..media.sound import NotSound, Sound
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool
from .media_files import content_of, require_destination, scratch
from .outside import perform
from .writing import replacing_whole

_MOST_STILLS = 200
_MOST_GB = 2
_LONGEST_FILM_SECONDS = 1800
_LEAST_VIDEO_BITS = 100_000
_LONGEST_WORK_SECONDS = 4 * 3600
_BREATH_SECONDS = 0.5  # After each scene.


class Scene(Arguments):
    narration: str
    """A WAV file."""
    stills: list[str] = Field(min_length=1, max_length=_MOST_STILLS)
    """SVG, PNG, JPEG or WebP files of any size, in order. They share the narration's time equally."""


class CutFilm(Arguments):
    path: str
    """The .mp4 file to write."""
    scenes: list[Scene] = Field(min_length=1, max_length=_MOST_STILLS)
    width: int | None = Field(default=None, ge=64, le=3840, multiple_of=2)
    """1920 unless given."""
    height: int | None = Field(default=None, ge=64, le=3840, multiple_of=2)
    """1080 unless given."""


def _gather(context: Context, scenes: list[Scene], folder: Path) -> tuple[list[Shot], list[Track]]:
    """Copies all that the film is made of, under names of our own."""
    shots, tracks, copied = list[Shot](), list[Track](), 0
    for scene in scenes:
        try:
            sound = Sound.of(content_of(context, scene.narration))
        except NotSound as problem:
            raise Refused(f"{scene.narration} {problem}.") from None
        # A scene is a whole number of frames, or picture and sound would drift apart.
        count = len(scene.stills)
        frames = max(count, math.ceil((sound.seconds + _BREATH_SECONDS) * FRAME_RATE))
        tracks.append(Track(file=f"{len(tracks)}.pcm", rate=sound.rate, channels=sound.channels))
        (folder / tracks[-1].file).write_bytes(sound.samples + sound.silence(frames / FRAME_RATE - sound.seconds))
        for n, name in enumerate(scene.stills):
            share = frames * (n + 1) // count - frames * n // count
            shots.append(Shot(file=f"{len(shots)}.still", name=name.strip(), frames=share))
            if (copied := copied + (folder / shots[-1].file).write_bytes(content_of(context, name))) > _MOST_GB << 30:
                raise Refused(f"A film's stills may take {_MOST_GB} GB together.")
        if sum(shot.frames for shot in shots) > _LONGEST_FILM_SECONDS * FRAME_RATE:
            raise Refused(f"A film may last {_LONGEST_FILM_SECONDS // 60} minutes. Cut it as several.")
    return shots, tracks


async def _cut(context: Context, arguments: CutFilm, folder: Path) -> Cut:
    settings = context.services.settings
    shots, tracks = await asyncio.to_thread(_gather, context, arguments.scenes, folder)
    try:
        ffmpeg = await ffmpeg_program(settings)
    except LongshiftError as error:
        raise Refused(str(error)) from None
    cut = Cut(
        ffmpeg=ffmpeg,
        width=arguments.width or 1920,
        height=arguments.height or 1080,
        moves=context.run.team.film_motion,
        most_bytes=settings.max_file_mb << 20,
        shots=shots,
        tracks=tracks,
    )
    too_large = Refused(f"The film does not fit in {settings.max_file_mb} MB (max_file_mb). Cut it as several.")
    if video_bits(cut) < _LEAST_VIDEO_BITS:
        raise too_large
    (folder / PLAN).write_text(cut.model_dump_json(), encoding="utf-8")
    status, reached, problem = await run_module(film.__name__, folder=folder)
    if status < 0:
        culprit = reached.decode(errors="replace").strip().rpartition("\n")[2]
        raise Refused(f"No film was made. {culprit} took too much time or memory.")
    if status:
        raise Refused(f"No film was made. {problem or 'ffmpeg failed.'}")
    if (folder / FILM).stat().st_size > cut.most_bytes:
        raise too_large
    return cut


@tool(CutFilm, group="film", effect=Effect.FILE_CHANGE)
async def cut_film(context: Context, arguments: CutFilm) -> Result:
    """Make an MP4 film of scenes. Each shows its stills while its narration plays."""
    if sum(len(scene.stills) for scene in arguments.scenes) > _MOST_STILLS:
        raise Refused(f"A film may have {_MOST_STILLS} stills.")
    await require_destination(context, arguments.path, ".mp4")

    async def work() -> Result:
        with scratch(context) as folder:
            cut = await _cut(context, arguments, folder)
            change = await replacing_whole(context, arguments.path, await asyncio.to_thread((folder / FILM).read_bytes))
        stills = f"{len(cut.shots)} {'moving' if cut.moves else 'held'} still{'s' * (len(cut.shots) > 1)}"
        return Result(f"Saved {change.path}: {cut.seconds:.1f} s, {cut.width} x {cut.height}, {stills}.", change=change)

    return await perform(context, Effect.REPEATABLE, _LONGEST_WORK_SECONDS, work)
