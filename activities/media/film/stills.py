"""Reading a still: a picture, or an SVG drawing that refers to nothing outside itself."""

import io
import re
from contextlib import suppress
from functools import cache
from html.entities import name2codepoint
from pathlib import Path

import resvg_py
from lxml import etree  # pyright: ignore[reportAttributeAccessIssue]
from PIL import Image, ImageFont, ImageOps

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_MOST_PIXELS = 80_000_000
_LARGEST_SVG = 8 << 20
_WITHIN = re.compile(r"#[\w.:-]+|data:image/(png|jpe?g|gif|webp);base64,.*", re.DOTALL)
_MARKUP = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*[<`]")
_FENCE = re.compile(rb"^```\w*", re.MULTILINE)
_AMPERSAND = re.compile(rb"&(#?\w{1,32};)?")
_FONTS = {
    "sans": ("DejaVuSans.ttf", "LiberationSans-Regular.ttf", "NotoSans-Regular.ttf", "Arial.ttf"),
    "serif": ("DejaVuSerif.ttf", "LiberationSerif-Regular.ttf", "NotoSerif-Regular.ttf", "Georgia.ttf"),
    "mono": ("DejaVuSansMono.ttf", "LiberationMono-Regular.ttf", "NotoSansMono-Regular.ttf", "Menlo.ttc"),
}


class NotAStill(Exception):
    """The message continues a sentence that begins with the file's name."""


def read_still(file: Path, frame: tuple[int, int]) -> Image.Image:
    """Upright and opaque. A drawing is made as large as fits the frame. Only its content says what a file is."""
    with file.open("rb") as stream:
        is_svg = _MARKUP.match(stream.read(1024))
    try:
        image = Image.open(io.BytesIO(_drawn(file, frame)) if is_svg else file, formats=_FORMATS)
        if image.width * image.height > _MOST_PIXELS:
            raise NotAStill(f"is too large, at {image.width} x {image.height}")
        if image.mode == "I;16":  # Converting would clip it to white.
            image = image.point(lambda level: level / 257)
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise NotAStill("is not a PNG, JPEG, GIF, WebP, BMP or SVG picture that can be read") from None
    flat = Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    return flat


def self_contained(svg: bytes) -> str:
    """The renderer would open any file that a drawing names, so it gets only what was parsed and checked here."""
    if len(svg) > _LARGEST_SVG:
        raise NotAStill(f"is over {_LARGEST_SVG >> 20} MB")
    try:
        root = _parsed(svg)
    except etree.XMLSyntaxError as error:
        raise NotAStill(f"is not well-formed SVG: {error.msg}") from None
    for element in root.iter(etree.Element):
        for name, value in element.items():
            is_followed = name.endswith("href") and etree.QName(element).localname != "a"
            if is_followed and not _WITHIN.fullmatch(value):
                raise NotAStill(f"refers to {value[:80]!r}, but a drawing must hold all that it shows")
    if root.tag == "svg":  # Browsers forgive this inside a page, so people and models leave it out.
        root.set("xmlns", "http://www.w3.org/2000/svg")
    return etree.tostring(root, encoding="unicode")


def _parsed(svg: bytes) -> etree._Element:
    """Forgives what models write out of habit: a code fence, a bare ampersand, and HTML's entities."""
    parser = etree.XMLParser(resolve_entities="internal", no_network=True, remove_comments=True, remove_pis=True)
    try:
        return etree.fromstring(svg.lstrip(), parser)
    except etree.XMLSyntaxError:
        if b"\0" in svg:  # UTF-16, which mending bytes would garble.
            raise
        return etree.fromstring(_AMPERSAND.sub(_as_xml, _FENCE.sub(b"", svg)).lstrip(), parser)


def _as_xml(ampersand: re.Match[bytes]) -> bytes:
    if not ampersand[1]:
        return b"&amp;"
    code = name2codepoint.get(ampersand[1][:-1].decode())
    return b"&#%d;" % code if code else ampersand[0]


def _drawn(file: Path, frame: tuple[int, int]) -> bytes:
    svg, spare = self_contained(file.read_bytes()), file.with_name("spare.ttf")
    built_in = ImageFont.load_default(10)  # So that text shows on a machine that has no fonts.
    assert isinstance(built_in, ImageFont.FreeTypeFont)
    spare.write_bytes(built_in.font_bytes)
    sans = _family("sans") or built_in.getname()[0]
    try:
        return resvg_py.svg_to_bytes(
            svg_string=svg,
            width=frame[0],
            height=frame[1],
            dpi=96,
            font_files=[str(spare)],
            font_family=sans,
            sans_serif_family=sans,
            serif_family=_family("serif") or sans,
            monospace_family=_family("mono") or sans,
        )
    except ValueError as error:
        raise NotAStill(f"cannot be drawn: {error}") from None


@cache
def _family(kind: str) -> str | None:
    for file in _FONTS[kind]:
        with suppress(OSError):
            return ImageFont.truetype(file).getname()[0]
    return None
