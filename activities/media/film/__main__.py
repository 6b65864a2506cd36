"""Cuts the film that is planned in the current folder. If it fails, its last line of errors says why.

It is a process of its own so that a still that takes for ever, or all memory, takes only this with it.
"""

import os
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from PIL import Image

from .cut import PLAN, Cut, Shot
from .ffmpeg import command
from .frames import frames_of, on_black, on_its_blur, zoom_over
from .stills import NotAStill, read_still

_SECONDS_A_STILL = 60
_MOST_MEMORY = 3 << 30


def _end_with_the_worker() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _lay_out(cut: Cut, shot: Shot) -> None:
    """Replaces the still's file with its canvas."""
    frame = cut.width, cut.height
    print(shot.name, flush=True)  # Whom to blame if this process dies.
    signal.alarm(_SECONDS_A_STILL)
    still = read_still(Path(shot.file), frame)
    canvas = on_its_blur(still, frame, zoom_over(shot.frames)) if cut.moves else on_black(still, frame)
    canvas.save(shot.file, "PNG", compress_level=1)


def _lay_out_all(cut: Cut) -> None:
    """Before the long part, and past the first bad still, so that an agent hears of them all at once."""
    problems = dict[str, str]()
    for shot in cut.shots:
        try:
            _lay_out(cut, shot)
        except NotAStill as problem:
            problems[shot.name] = str(problem)
    signal.alarm(0)
    if problems:
        first, *others = problems
        also = f" Also refused: {', '.join(others)}." if others else ""
        sys.exit(" ".join(f"{first} {problems[first]}.{also}".split()))


def main() -> None:
    threading.Thread(target=_end_with_the_worker, daemon=True).start()
    cut = Cut.model_validate_json(Path(PLAN).read_bytes())
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(ValueError):  # macOS refuses, as does a machine whose own limit is lower.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, usual[1]))
    _lay_out_all(cut)
    resource.setrlimit(resource.RLIMIT_DATA, usual)
    print("The film", flush=True)

    with suppress(BrokenPipeError), subprocess.Popen(command(cut), stdin=subprocess.PIPE, env={}) as ffmpeg:
        assert ffmpeg.stdin
        for shot in cut.shots:
            ffmpeg.stdin.writelines(frames_of(Image.open(shot.file), (cut.width, cut.height), shot.frames))
    sys.exit(ffmpeg.wait() != 0)  # pyright: ignore[reportPossiblyUnboundVariable]


if __name__ == "__main__":
    main()
