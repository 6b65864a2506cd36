"""Finding ffmpeg, and what it is told. It only encodes: all it reads is bare pixels and samples that we made."""

import asyncio
import shutil
import subprocess
from functools import cache

from ....ontology.errors import LongshiftError
from ....settings import Settings
from ...programs import FFMPEG, install
from .cut import FILM, FRAME_RATE, Cut

_AUDIO_BITS = 96_000
_MOST_VIDEO_BITS = 20_000_000
_HEADROOM = 0.85  # For the container, and for what the encoder's buffer lets through.


@cache
def _encodes_h264(program: str) -> bool:
    """Some distributions leave x264 out."""
    return b" libx264 " in subprocess.run([program, "-encoders"], capture_output=True, stdin=subprocess.DEVNULL).stdout


async def ffmpeg_program(settings: Settings) -> str:
    """The machine's own, since conda-forge's takes 660 MB."""
    if (own := shutil.which("ffmpeg")) and await asyncio.to_thread(_encodes_h264, own):
        return own
    try:
        await install([FFMPEG], settings, lambda _: None)
    except (LongshiftError, OSError) as error:
        raise LongshiftError(
            f"Films need an ffmpeg with libx264 on the worker's PATH, such as from `apt install ffmpeg`. {error}"
        ) from None
    return FFMPEG.binary(settings, "ffmpeg")


def video_bits(cut: Cut) -> int:
    """The highest rate at which the film stays within its size."""
    return min(_MOST_VIDEO_BITS, int(cut.most_bytes * 8 * _HEADROOM / (cut.seconds + 2)) - _AUDIO_BITS)


def command(cut: Cut) -> list[str]:
    colours = "-color_range tv -colorspace bt709 -color_primaries bt709 -color_trc bt709"
    inputs = [
        f"-protocol_whitelist pipe -f rawvideo -pixel_format yuv420p -video_size {cut.width}x{cut.height} "
        f"-framerate {FRAME_RATE} {colours} -i pipe:0",
        *(f"-protocol_whitelist file -f s16le -ar {t.rate} -ac {t.channels} -i {t.file}" for t in cut.tracks),
    ]
    numbers, layout = range(1, len(cut.tracks) + 1), "stereo" if any(t.channels > 1 for t in cut.tracks) else "mono"
    alike = "".join(f"[{n}:a]aformat=sample_rates=48000:channel_layouts={layout}[a{n}];" for n in numbers)
    joined = "".join(f"[a{n}]" for n in numbers) + f"concat=n={len(numbers)}:v=0:a=1[sound]"
    output = (
        f"-filter_complex {alike}{joined} -map 0:v -map [sound] -c:a aac -b:a {_AUDIO_BITS} "
        f"-c:v libx264 -preset veryfast -crf 20 -maxrate {video_bits(cut)} -bufsize {2 * video_bits(cut)} "
        f"-pix_fmt yuv420p {colours} -movflags +faststart {FILM}"
    )
    return [cut.ffmpeg, *" ".join(["-nostdin -loglevel error", *inputs, output]).split()]
