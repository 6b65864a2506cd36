"""Speech on the CPU. Piper is under the GPL, so it is run as a program of its own and never imported."""

import asyncio
import re
import unicodedata
from importlib.util import find_spec
from pathlib import Path

from ....settings import Settings
from ...workspace.folder import Refused
from ..children import run_module
from ..sound import Sound

INSTALL = "`pip install 'longshift[speech]'`"

_REPOSITORY = "rhasspy/piper-voices"
_HUB_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(x_low|low|medium|high)")
_SOUNDS = {
    "en_US-ljspeech-medium": "an American woman",
    "en_US-john-medium": "an American man",
    "en_GB-cori-high": "a British woman",
}
_SENTENCE_PAUSE = "0.25"
_VOLUME = "0.85"  # At full scale, AAC would clip.


def is_installed() -> bool:
    return find_spec("piper") is not None


def voices_of(settings: Settings) -> dict[str, Path | None]:
    """By name, with the file of each that is not on the hub. Agents choose among these, and fetch nothing else."""
    voices: dict[str, Path | None] = {}
    for entry in settings.piper_voices:
        if _HUB_NAME.fullmatch(entry):
            voices[entry] = None
            continue
        place = settings.home / Path(entry).expanduser()
        if not (models := [place] if place.is_file() else sorted(place.glob("*.onnx"))):
            raise Refused(
                f"The setting piper_voices has {entry!r}, which is neither a name such as en_US-john-medium, "
                "a voice's .onnx file, nor a folder of them."
            )
        voices |= {model.stem: model for model in models}
    return voices


def introduced(name: str) -> str:
    return f"{name} ({_SOUNDS[name]})" if name in _SOUNDS else name


def model_of(settings: Settings, name: str) -> Path:
    """Blocks, and downloads the voice the first time. Its configuration lies beside it."""
    if name not in (voices := voices_of(settings)):
        raise Refused(f"Piper's voice {name} is not in the setting piper_voices, which has {', '.join(voices)}.")
    if model := voices[name]:
        return model

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    parts, cache = _HUB_NAME.fullmatch(name), settings.model_folder("voices")
    assert parts
    locale, language, speaker, quality = parts.groups()
    files = [f"{language}/{locale}/{speaker}/{quality}/{name}.onnx{ending}" for ending in ("", ".json")]
    found = [try_to_load_from_cache(_REPOSITORY, file, cache) for file in files]
    try:
        if not all(isinstance(path, str) for path in found):
            found = [hf_hub_download(_REPOSITORY, file, cache_dir=cache) for file in files]
    except Exception as error:  # The hub's errors and its HTTP client's have no base class in common.
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise Refused(
            f"Piper's voice {name} cannot be fetched from Hugging Face: {cause}. "
            "Without a network, name a folder of voices in the setting piper_voices."
        ) from None
    return Path(str(found[0]))


def _is_mostly_latin(text: str) -> bool:
    are_latin = ["LATIN" in unicodedata.name(letter, "") for letter in text if letter.isalpha()]
    return 2 * sum(are_latin) >= len(are_latin)


async def speak(settings: Settings, name: str, paragraphs: list[str], scratch: Path) -> list[Sound]:
    if not is_installed():
        raise Refused(f"This voice is one of Piper's, which this worker lacks. An operator can {INSTALL}.")
    if name.startswith("en_") and not _is_mostly_latin("".join(paragraphs)):  # It would name the letters one by one.
        raise Refused(
            f"{name} speaks English, and cannot read this text's script. Use a voice whose base is of its language. "
            "An operator can add one to the setting piper_voices."
        )
    model = await asyncio.to_thread(model_of, settings, name)
    (scratch / "text").write_text("\n".join(paragraphs), encoding="utf-8", errors="replace")
    status, _, problem = await run_module(
        *("piper", "--model", model, "--input-file", "text", "--sentence-silence", _SENTENCE_PAUSE),
        *("--volume", _VOLUME, "--output-dir", ".", "--output-dir-naming", "timestamp"),
        folder=scratch,
    )
    if status:
        raise Refused(f"Piper failed: {problem or f'it ended with status {status}'}")
    return [Sound.of(file.read_bytes()) for file in sorted(scratch.glob("*.wav"), key=lambda file: int(file.stem))]
