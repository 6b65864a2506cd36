"""The canvas game kit that `starter_kit_dir` asks for."""

import hashlib
from functools import cache

from ..ontology.files import Manifest
from .library import SHIPPED

SCRIPT = "kit.js"
_FILES = ("README.md", "example/index.html", "example/game.js", SCRIPT)


@cache
def kit_files() -> dict[str, bytes]:
    """The script comes last, so a folder that has it was given all the rest."""
    return {name: (SHIPPED / "game-kit" / name).read_bytes() for name in _FILES}


def whereabouts(place: str) -> str:
    return (
        f"A canvas game kit is in {place}/: loop, input, scenes, drawing, collisions and sound. "
        f"Read {place}/README.md before you write a game, and load {place}/{SCRIPT} with a plain script tag. "
        f"{place}/example/ is a whole game to learn from. Keep your own files outside that folder.\n"
    )


def without_credit_for_kit(place: str | None, files: Manifest) -> Manifest:
    """The kit's untouched files made blank: pages may refer to them, but they are nobody's work."""
    if not place:
        return files
    shipped = {f"{place}/{name}": hashlib.sha256(content).hexdigest() for name, content in kit_files().items()}
    untouched = [path for path, digest in shipped.items() if path in files and files[path].content == digest]
    return {**files, **{path: files[path]._replace(essence="") for path in untouched}}
