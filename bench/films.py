"""How long a minute of 1920 x 1080 film takes to cut, held and moving: `python bench/films.py`."""

import asyncio
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from longshift.activities.media import film
from longshift.activities.media.children import run_module
from longshift.activities.media.film.cut import FILM, FRAME_RATE, PLAN, Cut, Shot, Track
from longshift.activities.media.film.ffmpeg import ffmpeg_program
from longshift.settings import Settings

SIZES = [(1920, 1080), (1024, 1024), (900, 1400), (3000, 900), (1280, 720), (2048, 1152)]


async def cut_a_minute(folder: Path, moves: bool) -> None:
    shots = [Shot(file=f"{n}.still", name=f"{n}.png", frames=10 * FRAME_RATE) for n in range(len(SIZES))]
    for shot, size in zip(shots, SIZES, strict=True):
        Image.effect_mandelbrot(size, (-2, -1, 1, 1), 40).save(folder / shot.file, "PNG")
    (folder / "0.pcm").write_bytes(os.urandom(60 * 24_000 * 2))
    ffmpeg, tracks = await ffmpeg_program(Settings()), [Track(file="0.pcm", rate=24_000, channels=1)]
    cut = Cut(ffmpeg=ffmpeg, width=1920, height=1080, moves=moves, most_bytes=64 << 20, shots=shots, tracks=tracks)
    (folder / PLAN).write_text(cut.model_dump_json())

    began, used = time.monotonic(), sum(os.times()[2:4])
    status, _, problem = await run_module(film.__name__, folder=folder)
    assert not status, problem
    print(
        f"{'moving' if moves else 'held'}: {time.monotonic() - began:.1f} s, "
        f"{sum(os.times()[2:4]) - used:.1f} CPU-seconds, {(folder / FILM).stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    for moves in (False, True):
        with TemporaryDirectory() as folder:
            asyncio.run(cut_a_minute(Path(folder), moves))
