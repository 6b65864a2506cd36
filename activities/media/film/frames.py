"""A still's frames, as planar YUV 4:2:0."""

from collections.abc import Iterator
from itertools import repeat

from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from .cut import FRAME_RATE

Size = tuple[int, int]

_ZOOM_A_SECOND = 0.012
_MOST_ZOOM = 0.12
# From sRGB to the limited-range BT.709 that players expect.
_TO_YUV = (0.1826, 0.6142, 0.0620, 16, -0.1006, -0.3386, 0.4392, 128, 0.4392, -0.3989, -0.0403, 128)


def zoom_over(frames: int) -> float:
    return 1 + min(_MOST_ZOOM, _ZOOM_A_SECOND * frames / FRAME_RATE)


def on_black(still: Image.Image, frame: Size) -> Image.Image:
    return _centred(still, Image.new("RGB", frame), frame)


def on_its_blur(still: Image.Image, frame: Size, zoom: float) -> Image.Image:
    """Larger than the frame by the zoom, so that the shot ends on the whole still at its sharpest."""
    small = ImageOps.fit(still, (frame[0] // 8, frame[1] // 8)).filter(ImageFilter.GaussianBlur(max(frame) / 400))
    canvas = (2 * round(frame[0] * zoom / 2), 2 * round(frame[1] * zoom / 2))
    return _centred(still, ImageEnhance.Brightness(small).enhance(0.7).resize(canvas, Image.Resampling.BICUBIC), frame)


def _centred(still: Image.Image, ground: Image.Image, frame: Size) -> Image.Image:
    scale = min(frame[0] / still.width, frame[1] / still.height)
    width, height = (max(1, round(side * scale)) for side in still.size)
    fitted = still.resize((width, height), Image.Resampling.LANCZOS)
    ground.paste(fitted, ((ground.width - width) // 2, (ground.height - height) // 2))
    return ground


def frames_of(canvas: Image.Image, frame: Size, count: int) -> Iterator[bytes]:
    """From the whole canvas in to the frame at its centre.

    ffmpeg's zoompan crops at whole pixels, which makes a slow zoom tremble. Pillow takes fractions of one.
    """
    light, *colours = canvas.convert("RGB", _TO_YUV).split()
    planes = [(light, frame), *((plane.reduce(2), (frame[0] // 2, frame[1] // 2)) for plane in colours)]

    def at(progress: float) -> bytes:
        return b"".join(_view(plane, size, progress).tobytes() for plane, size in planes)

    return repeat(at(0), count) if canvas.size == frame else (at(n / max(1, count - 1)) for n in range(count))


def _view(plane: Image.Image, size: Size, progress: float) -> Image.Image:
    left, top = ((whole - part) / 2 * progress for whole, part in zip(plane.size, size, strict=True))
    return plane.resize(size, Image.Resampling.BICUBIC, (left, top, plane.width - left, plane.height - top))
