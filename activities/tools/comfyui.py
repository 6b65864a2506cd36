"""Tools that render images and video with ComfyUI."""

import asyncio
import hashlib
import math
from typing import Annotated

from pydantic import Field

from ...ontology import events as ev
from ...ontology.errors import BadInput
from ..media.comfyui import pictures
from ..media.comfyui.choosing import VIDEO_TOOL, graph_for, service_for
from ..media.comfyui.graph import Value
from ..media.comfyui.renders import Order, render
from ..media.comfyui.replies import RenderFailed
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool
from .writing import replacing_whole

_FRAMES_A_SECOND = 24
_IMAGE_PIXELS = 1024 * 1024
_VIDEO_SIZE = 1280, 704

Side = Annotated[int, Field(ge=256, le=pictures.LONGEST_SIDE)]
Source = tuple[str, bytes]


class Render(Arguments):
    path: str
    """Where to save it."""
    prompt: str = Field(min_length=1, max_length=10_000)
    negative_prompt: str = Field(default="", max_length=10_000)
    """What it must not show."""
    seed: int | None = Field(default=None, ge=0, lt=2**53)
    """Give an earlier result's seed to keep its look."""


class Image(Render):
    width: Side = 1024
    height: Side = 1024


class Restyle(Render):
    source: str
    """The image to start from."""
    strength: float = Field(default=0.6, gt=0, le=1)
    """0.3 retouches, 0.6 repaints, 1 keeps nothing."""


class Video(Render):
    source: str | None = None
    """An image to be the first frame."""
    seconds: float = Field(default=5, ge=1, le=10)
    width: Side | None = None
    height: Side | None = None


@tool(Image, group="comfyui", effect=Effect.FILE_CHANGE)
async def comfyui_image(context: Context, arguments: Image) -> Result:
    """Generate an image and save it as .png, .jpg or .webp.

    Describe the subject, setting, light and style in the prompt. Sizes near 1024 x 1024 in area work best.
    """
    width, height = pictures.scaled((arguments.width, arguments.height), 1)
    return await _make(context, "comfyui_image", arguments, {"width": width, "height": height})


@tool(Restyle, group="comfyui", effect=Effect.FILE_CHANGE)
async def comfyui_restyle(context: Context, arguments: Restyle) -> Result:
    """Repaint an image of the workspace, keeping its layout. The prompt describes the whole of the new image."""
    source, (width, height) = await asyncio.to_thread(_source, context, arguments.source, _IMAGE_PIXELS)
    values = {"width": width, "height": height, "strength": arguments.strength}
    return await _make(context, "comfyui_restyle", arguments, values, source)


@tool(Video, group="comfyui", effect=Effect.FILE_CHANGE)
async def comfyui_video(context: Context, arguments: Video) -> Result:
    """Generate a short silent video and save it as .mp4. Describe the scene and what moves. It takes minutes."""
    source, size = None, _VIDEO_SIZE
    if arguments.source:
        source, size = await asyncio.to_thread(_source, context, arguments.source, math.prod(_VIDEO_SIZE))
    width, height = pictures.scaled((arguments.width or size[0], arguments.height or size[1]), 1)
    frames = round(arguments.seconds * _FRAMES_A_SECOND / 4) * 4 + 1  # The first, and then groups of four.
    return await _make(context, VIDEO_TOOL, arguments, {"width": width, "height": height, "frames": frames}, source)


def _source(context: Context, written: str, pixels: int) -> tuple[Source, tuple[int, int]]:
    """The image, and a size of its shape with about so many pixels."""
    (folder, path), limit = context.view.locate(written), context.services.settings.max_file_mb
    try:
        with folder.open(path) as file:
            content = file.read((limit << 20) + 1)
    except OSError as error:
        raise Refused(f"{written}: {error.strerror}.") from None
    if len(content) > limit << 20 or not (image := pictures.opened(content)):
        raise Refused(f"{written} is not a PNG, JPEG or WebP image of up to {limit} MB.")
    factor = min(math.sqrt(pixels / math.prod(image.size)), pictures.LONGEST_SIDE / max(image.size))
    return (path, content), pictures.scaled(image.size, factor)


async def _make(
    context: Context, name: str, arguments: Render, values: dict[str, Value], source: Source | None = None
) -> Result:
    services, run = context.services, context.run
    suffixes = (".mp4",) if name == VIDEO_TOOL else tuple(pictures.FORMATS)
    path = (await replacing_whole(context, arguments.path, b"")).path  # Refused now, not after minutes of work.
    if not path.lower().endswith(suffixes) or path.lower().rpartition("/")[2] in suffixes:
        raise Refused(f"The path must name a file that ends in {' or '.join(suffixes)}.")
    call = run.at(context.tool_use_id, context.transcript.thread).key
    seed = _seed_of(f"{run.id}/{call}") if arguments.seed is None else arguments.seed
    try:
        graph = graph_for(services.settings, run, name, from_image=source is not None)
        values = values | {"negative_prompt": arguments.negative_prompt}
        order = Order(call, call, service_for(run, name), graph, path, arguments.prompt, seed, values, suffixes, source)
        rendered = await render(services, run, order, context.seconds_left)
        content, size = await asyncio.to_thread(_checked, path, rendered)
    except (RenderFailed, BadInput) as error:
        notice = ev.Notice(text=f"{path} was not rendered. {error}")
        return Result(f"{error} Nothing was saved.", is_error=True, events=[notice])
    unheard = [key for key in ("negative_prompt", "strength") if values.get(key) and not graph.takes(key)]
    text = f"Saved {path} ({size}, seed {seed})." + "".join(f" This model takes no {key}." for key in unheard)
    return Result(text, change=await replacing_whole(context, arguments.path, content))


def _seed_of(call: str) -> int:
    return int.from_bytes(hashlib.sha256(call.encode()).digest()[:4])


def _checked(path: str, content: bytes) -> tuple[bytes, str]:
    """What to save, and its size in words."""
    if path.lower().endswith(".mp4"):
        if content[4:8] == b"ftyp":
            return content, f"{len(content)} bytes"
    elif image := pictures.opened(content):
        return pictures.encoded_for(path, image), f"{image.width} x {image.height}"
    raise RenderFailed("What ComfyUI saved is damaged, or is another kind of file.")
