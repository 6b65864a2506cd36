"""How a voice is made with what this worker has, and how a kept one speaks."""

import asyncio
from collections import Counter
from pathlib import Path

from ....ontology.errors import choices
from ....ontology.voices import Method, Voice
from ....settings import Settings
from ....store.voices import VoiceRow
from ...workspace.folder import Refused
from ..sound import Sound
from . import piper
from .pieces import pieces_of, without_markdown
from .server import DESIGNING, SPEAKING, cloning, designing, directing, speech_server

_LONGEST_PIECE = 400  # Under half a minute of English. Speech models drift, or stop early, on much more.
_PAUSE = 0.4


def method_of(settings: Settings) -> Method:
    if SPEAKING not in settings.services:
        return "piper"
    return "cloned" if DESIGNING in settings.services else "directed"


async def bases_of(settings: Settings) -> list[str]:
    """The ready-made voices that a new one can start from, as far as they are known."""
    if method_of(settings) == "piper":
        return list(piper.voices_of(settings))
    async with speech_server(settings, SPEAKING) as server:
        return await server.voices()


async def chosen_base(settings: Settings, wanted: str | None, cast: list[Voice]) -> str:
    """Unless one is asked for, the one that the cast uses least."""
    bases = await bases_of(settings)
    if not (wanted or bases):
        raise Refused("Give `base`: the name of one of the speech server's own voices, such as alloy for OpenAI's.")
    if not wanted:
        return min(bases, key=Counter(voice.base for voice in cast).__getitem__)
    if not (meant := next((base for base in bases or [wanted] if base.lower() == wanted.lower()), None)):
        raise Refused(f"There is no base voice {wanted!r}. {choices(wanted, bases)}")
    return meant


async def sample_of(settings: Settings, description: str, text: str) -> bytes:
    async with speech_server(settings, DESIGNING) as server:
        return (await server.speak(text, designing(description))).as_wav()


async def spoken(settings: Settings, voice: VoiceRow, text: str, scratch: Path) -> Sound:
    """By the method that the voice was made with, so that it sounds as it always has."""
    if not (pieces := pieces_of(without_markdown(text), _LONGEST_PIECE)):
        raise Refused("The text has no words to speak.")
    if voice.method == "piper":
        parts = await piper.speak(settings, voice.base or "", pieces, scratch)
    else:
        if voice.sample and voice.sample_text:
            how = cloning(voice.sample, voice.sample_text)
        else:
            how = directing(voice.base or "", voice.description)
        async with speech_server(settings, SPEAKING) as server:
            parts = [await server.speak(piece, how) for piece in pieces]
    if len({(part.rate, part.channels) for part in parts}) != 1:
        raise Refused("The speech came back in pieces of different formats.")
    return await asyncio.to_thread(Sound.joined, parts, _PAUSE)
