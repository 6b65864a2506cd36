"""A template in the making, with the list of what it lacks."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....composition.jsonc import MAX_BYTES
from ....ontology.errors import BadInput
from ....settings import Settings

_MOST_FOLDERS = 20_000
_NOT_SOURCE = {"node_modules", "site-packages", "venv", "build", "dist", "__pycache__"}


@dataclass
class Draft:
    name: str
    source: Path
    settings: Settings
    team: dict[str, Any] = field(default_factory=dict)
    workspace: Path | None = None  # Where it must run to find its skills.
    _gaps: dict[str, dict[str, None]] = field(default_factory=dict)

    def lacks(self, what: str, whose: str = "") -> None:
        self._gaps.setdefault(what, {})[whose] = None

    @property
    def gaps(self) -> list[str]:
        """Each once, after all that it applies to."""
        return [f"{', '.join(whose)}: {what}".removeprefix(": ") for what, whose in self._gaps.items()]

    @property
    def template(self) -> dict[str, Any]:
        # These prompts were written for large models, and would fill much of the default window.
        config = {"max_tokens": 8192, "context_window": 65536}
        return {
            "id": slug(self.name),
            "name": self.name,
            "category": "Imported",
            "team": {"config": config} | self.team,
        }

    def model_on(self, provider: str, model: str, whose: str) -> dict[str, Any]:
        """The name is kept even without a slot, since a run that fails beats one on a model that nobody chose."""
        if provider in self.settings.slots:
            return {"model_id": model, "preferred_instance": provider}
        if provider != "openai":
            fix = f"Add [slots.{provider}] to config.toml and import again, or run with --model."
            self.lacks(f"{model} is asked of the default endpoint, not of {provider}. {fix}", whose)
        return {"model_id": model}


def slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower())[:60].strip("-") or "team"


def read_text(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise BadInput(f"{file}: is over the limit of {MAX_BYTES:,} bytes.")
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        raise BadInput(f"{file}: byte {error.start} is not {error.encoding}. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}.") from None


def files_under(top: Path, *suffixes: str) -> Iterator[Path]:
    """Nearest first, without hidden folders and installed packages. Links are followed, each place once."""
    folders, seen = [top], {top.resolve()}
    for folder in folders:
        if len(folders) > _MOST_FOLDERS:
            raise BadInput(f"{top}: has over {_MOST_FOLDERS:,} folders. Name the project's own.")
        for path in sorted(folder.glob("[!.]*")):
            if path.is_dir():
                if path.name not in _NOT_SOURCE and (place := path.resolve()) not in seen:
                    seen.add(place)
                    folders.append(path)
            elif path.suffix.lower() in suffixes and path.is_file():
                yield path
