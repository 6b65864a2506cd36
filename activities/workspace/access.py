"""Which folders of this host may be a workspace. Whoever can reach Temporal can name any path."""

import hashlib
import os
from pathlib import Path

from ...ontology.errors import BadInput
from ...settings import Settings


def _registration(settings: Settings, folder: Path) -> Path:
    return settings.folder("registered") / hashlib.sha256(os.fsencode(folder)).hexdigest()


def _refuse_unsafe(settings: Settings, folder: Path) -> None:
    if not str(folder).isprintable():
        raise BadInput(f"The workspace path {str(folder)!r} has characters that cannot be stored.")
    if folder.is_relative_to(settings.home / "workspaces") and folder != settings.home / "workspaces":
        return
    if Path.home().resolve().is_relative_to(folder):
        raise BadInput(f"{folder} would show your whole home folder to agents. Choose a folder inside it.")
    for own in (settings.home, settings.cache):
        if own.is_relative_to(folder) or folder.is_relative_to(own):
            raise BadInput(f"{folder} overlaps Longshift's own folder {own}. Choose another workspace.")
    if ".git" in folder.parts:
        raise BadInput(f"{folder} is inside a .git folder, which agents may not change.")


def register(settings: Settings, written: str | Path) -> Path:
    """Record that this home's owner chose a folder, which is made if it is not there."""
    folder = Path(written).expanduser().resolve()
    _refuse_unsafe(settings, folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"{folder} cannot be a workspace: {cause}.") from None
    _registration(settings, folder).write_text(str(folder))
    return folder


def unregister(settings: Settings, folder: Path) -> None:
    _registration(settings, folder).unlink(missing_ok=True)


def permitted(settings: Settings, written: str) -> Path:
    if not Path(written).is_absolute() or not written.isprintable():
        raise BadInput(f"The workspace {written!r} must be an absolute path.")
    folder = Path(written).resolve()
    _refuse_unsafe(settings, folder)
    if _registration(settings, folder).exists() or any(map(folder.is_relative_to, settings.allowed_roots)):
        return folder
    raise BadInput(
        f"This worker may not use {folder} as a workspace. Use it once with `longshift run --workspace`, "
        "or add it to the setting allowed_roots."
    )
