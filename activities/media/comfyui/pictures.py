"""Sizes and formats of the images that go to ComfyUI and come back."""

import io
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
LONGEST_SIDE = 2048

_GRID = 32  # The coarsest that any of the models works in.
_MOST_PIXELS = 80_000_000


def on_grid(side: float) -> int:
    return max(1, round(side / _GRID)) * _GRID


def scaled(size: tuple[int, int], factor: float) -> tuple[int, int]:
    return on_grid(size[0] * factor), on_grid(size[1] * factor)


def opened(content: bytes) -> "Image | None":
    """Upright, as ComfyUI would load it. None for anything but a whole image."""
    from PIL import Image, ImageOps

    try:
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP"))
        if image.width * image.height > _MOST_PIXELS:
            return None
        ImageOps.exif_transpose(image, in_place=True)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return image


def is_transparent(image: "Image") -> bool:
    return image.has_transparency_data and image.convert("RGBA").getchannel("A").histogram()[0] > 0


def encoded_for(path: str, image: "Image") -> bytes:
    """Without the graph that ComfyUI writes into its files, which may hold a custom node's API key."""
    kind = FORMATS[PurePosixPath(path).suffix.lower()]
    plain = image.convert("RGBA" if image.has_transparency_data and kind != "JPEG" else "RGB")
    plain.info.clear()
    plain.save(encoded := io.BytesIO(), kind, quality=92)
    return encoded.getvalue()
