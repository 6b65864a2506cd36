"""Whether this worker can give a team the speech and the films that its tools promise."""

import asyncio

from ...ontology.errors import BadInput
from ...settings import Settings
from ..brevity import may_take_time
from ..services import PinnedRun
from ..workspace.folder import Refused
from .film.ffmpeg import ffmpeg_program
from .speech import piper
from .speech.casting import method_of
from .speech.server import SPEAKING


async def require_narration(settings: Settings, run: PinnedRun) -> None:
    """Before any model call, so that nobody pays for a script that cannot be spoken."""
    held = {tool for agent in run.agents.values() for tool in agent.tools}
    if held & {"tts_design_voice", "tts_render"} and method_of(settings) == "piper":
        if not piper.is_installed():
            raise BadInput(
                "The team holds speech tools, but the worker has nothing to speak with. For speech on the CPU, "
                f"{piper.INSTALL}. Or give a speech server's url under [services.{SPEAKING}] in config.toml."
            )
        may_take_time("fetch a voice")
        try:
            await asyncio.to_thread(piper.model_of, settings, next(iter(piper.voices_of(settings))))
        except Refused as problem:
            raise BadInput(str(problem)) from None
    if "cut_film" in held:
        may_take_time("find or fetch ffmpeg")
        await ffmpeg_program(settings)
