"""Making an image fit for a model."""

import base64
import io
from typing import BinaryIO

from ...ontology.content import ImageBlock
from ..workspace.folder import Refused

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_MOST_PIXELS = 80_000_000
_LONGEST_SIDE = 1568  # Hosted models shrink anything larger.
_LARGEST_PNG = 400_000


def prepared(file: BinaryIO) -> tuple[str, ImageBlock]:
    """A caption, and the image drawn anew: upright, small enough, and without its metadata."""
    from PIL import Image, ImageOps

    try:
        image = Image.open(file, formats=_FORMATS)
        caption = f"A {image.format} image, {image.width} x {image.height}"
        if image.width * image.height > _MOST_PIXELS:
            raise Refused(f"{caption}, is too large to show.")
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise Refused("That is not an image that can be read.") from None
    flat, kind = Image.new("RGB", upright.size, "white"), "png"
    flat.paste(upright, mask=upright)
    flat.save(encoded := io.BytesIO(), kind)
    if encoded.tell() > _LARGEST_PNG:
        flat.save(encoded := io.BytesIO(), kind := "jpeg", quality=85)
    return caption, ImageBlock(media_type=f"image/{kind}", data=base64.b64encode(encoded.getvalue()).decode())
