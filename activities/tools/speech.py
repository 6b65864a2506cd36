"""Tools that give a team its voices, and speak with them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import AfterValidator, Field

from ...ontology.content import one_line
from ...ontology.errors import choices
from ...ontology.files import printable
from ...store.voices import VoiceRow
from ..media.sound import NotSound
from ..media.speech import casting, piper
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool
from .media_files import content_of, require_destination, scratch
from .outside import perform
from .writing import replacing_whole

_MOST_VOICES = 100
_LONGEST_TEXT = 15_000  # About a quarter of an hour, whose WAV file is within the usual max_file_mb.
_LONGEST_SECONDS = 3600
_SAMPLE_TEXT = "The morning was clear and cold. Who would have thought that such a small journey could change so much?"


def _storable(text: str) -> str:
    if not (line := printable(" ".join(text.replace("\0", " ").split()))):
        raise ValueError("is blank")
    return line


Line = Annotated[str, AfterValidator(_storable)]
Name = Annotated[Line, AfterValidator(str.lower)]


class DesignVoice(Arguments):
    name: Name = Field(max_length=60)
    """The part that it plays, such as narrator."""
    description: Line = Field(max_length=500)
    """Age, sex, accent, pitch, pace and mood."""
    base: Line | None = Field(default=None, max_length=100)
    """A ready-made voice to start from, where tts_list_voices shows some."""
    sample_text: Line | None = Field(default=None, max_length=200)
    """A sentence or two in the voice's language, if that is not English."""


class Render(Arguments):
    path: str
    """The .wav file to write."""
    voice: Name = Field(max_length=60)
    text: str | None = None
    """Exactly the words to speak, with no markup or stage directions."""
    text_path: str | None = None
    """A text file to speak, instead of `text`."""


def _cast_of(context: Context) -> str:
    """A team that came from no template keeps its voices with its project."""
    return one_line(context.run.team.template_id or f"project/{context.run.project.name}", 200).lower()


async def _once(context: Context, is_paid: bool, work: Callable[[], Awaitable[Result]]) -> Result:
    """After a crash Piper simply speaks again. A server is not asked twice unless the agent knows."""
    try:
        return await perform(context, Effect.UNREPEATABLE if is_paid else Effect.REPEATABLE, _LONGEST_SECONDS, work)
    except NotSound as problem:
        raise Refused(f"The speech that came back {problem}.") from None


@tool(Arguments, group="speech", effect=Effect.READ_ONLY)
async def tts_list_voices(context: Context, _: Arguments) -> Result:
    """List the voices that this team already has, and how a new one would be made."""
    settings, cast = context.services.settings, await context.services.store.voices.listed(_cast_of(context))
    width = max(20, context.max_bytes // (2 * len(cast) + 1))
    lines = [one_line(f"{v.name}{f' ({v.base})' * bool(v.base)}: {v.description}", width) for v in cast]
    if (method := casting.method_of(settings)) == "cloned":
        how = "A new voice is made from its description alone."
    else:
        bases = one_line(", ".join(map(piper.introduced, await casting.bases_of(settings))), context.max_bytes // 3)
        effect = "its description does not change how it sounds" if method == "piper" else "directed by its description"
        how = f"A new voice is one of these bases, and {effect}: {bases or 'the server does not list them'}."
    return Result("\n".join([*(lines or ["[No voices yet.]"]), "", how]))


@tool(DesignVoice, group="speech")
async def tts_design_voice(context: Context, arguments: DesignVoice) -> Result:
    """Add a voice to the team's cast. It is kept for later projects too, and one that exists is never changed."""
    settings, voices, name = context.services.settings, context.services.store.voices, arguments.name
    cast, method = await voices.listed(_cast_of(context)), casting.method_of(settings)
    exists = f"The cast already has {name}, which stays as it is. Use it, or choose another name."
    if any(voice.name == name for voice in cast):
        return Result(exists)
    if len(cast) >= _MOST_VOICES:
        raise Refused(f"The cast is full, at {_MOST_VOICES} voices. Use one of them.")
    voice = VoiceRow(template_id=_cast_of(context), name=name, description=arguments.description, method=method)

    async def design() -> Result:
        if method == "cloned":
            voice.sample_text = arguments.sample_text or _SAMPLE_TEXT
            voice.sample = await casting.sample_of(settings, voice.description, voice.sample_text)
            how = "made from the description" + ". There are no base voices here" * bool(arguments.base)
        else:
            voice.base = await casting.chosen_base(settings, arguments.base, cast)
            how = f"{voice.base}, directed by the description"
        if method == "piper" and voice.base:
            await asyncio.to_thread(piper.model_of, settings, voice.base)  # One that cannot be had is not kept.
            how = f"Piper's {piper.introduced(voice.base)}. The description does not change how it sounds"
        return Result(f"Added {name}: {how}." if await voices.keep(voice) else exists)

    return await _once(context, method == "cloned", design)


@tool(Render, group="speech", effect=Effect.FILE_CHANGE)
async def tts_render(context: Context, arguments: Render) -> Result:
    """Speak a text with one of the cast's voices, and save it as a WAV file."""
    settings, voices, text = context.services.settings, context.services.store.voices, arguments.text or ""
    if bool(text) == bool(arguments.text_path):
        raise Refused("Give either text or text_path.")
    if arguments.text_path:
        text = _decoded(await asyncio.to_thread(content_of, context, arguments.text_path), arguments.text_path)
    if len(text) > _LONGEST_TEXT:
        raise Refused(f"The text is over {_LONGEST_TEXT:,} characters. Render it as several files.")
    if not (voice := await voices.get(_cast_of(context), arguments.voice)):
        names = [voice.name for voice in await voices.listed(_cast_of(context))]
        hint = choices(arguments.voice, names) if names else "The cast is empty."
        raise Refused(f"No voice {arguments.voice!r}. {hint} tts_design_voice adds one.")
    await require_destination(context, arguments.path, ".wav")

    async def render() -> Result:
        with scratch(context) as folder:
            sound = await casting.spoken(settings, voice, text.replace("\0", " "), folder)
        if len(wav := sound.as_wav()) > settings.max_file_mb << 20:
            raise Refused(f"The speech is over {settings.max_file_mb} MB (max_file_mb). Render it as several files.")
        change = await replacing_whole(context, arguments.path, wav)
        return Result(f"Saved {change.path}: {sound.seconds:.1f} s of {voice.name}.", change=change)

    return await _once(context, voice.method != "piper", render)


def _decoded(content: bytes, path: str) -> str:
    try:
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise Refused(f"{path} is not text in UTF-8 or UTF-16.") from None


SPEECH_TOOLS = (tts_list_voices, tts_design_voice, tts_render)
