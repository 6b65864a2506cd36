"""A project's tier, and the address of its Git repository."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator

from .base import Public

Tier = Annotated[
    Literal["Scratch", "Staging", "Production"],
    BeforeValidator(lambda name: name.strip().capitalize() if isinstance(name, str) else name),
]
SCRATCH, STAGING, PRODUCTION = "Scratch", "Staging", "Production"

_LONGEST_ADDRESS = 200
# No part may begin with a dash, which git or ssh would take for an option.
_USER, _HOST, _PATH = r"\w[\w.-]*@", r"(\w[\w.-]*|\[[0-9a-f:]+\])", r"[\w~/][\w.~/%+@=-]*"
_REMOTE = re.compile(
    rf"((https?|git)://|ssh://({_USER})?){_HOST}(:\d{{1,5}})?/{_PATH}|({_USER})?(?!file:){_HOST}:(?!//){_PATH}",
    re.ASCII | re.IGNORECASE,
)
_ON_GITHUB = re.compile(r"\w[\w-]*/[\w.-]+", re.ASCII)
_BRANCH = re.compile(r"\w[\w./+-]*")


class Exported(Public):
    """A run's changes as one commit."""

    branch: str
    commit: str
    parent: str | None
    files: int
    ignored: int  # Files that the run made and .gitignore leaves out.
    folder: str | None  # The checkout that has the branch, if there is one here.
    pushed_to: str | None


def split_repository(written: str) -> tuple[str, str | None]:
    """Its address, and the branch or tag after a #."""
    address, _, branch = written.partition("#")
    return address, branch or None


def is_local(repository: str) -> bool:
    return repository.startswith("/")


def checked_repository(written: str, *, is_folder: bool = False) -> str:
    """Raises ValueError, which never quotes it, since it may hold a password."""
    address, branch = split_repository(written.strip())
    if _ON_GITHUB.fullmatch(address):
        address = f"https://github.com/{address}"
    repository = f"{address}#{branch}" if branch else address
    if len(repository) > _LONGEST_ADDRESS:
        raise ValueError(f"is over {_LONGEST_ADDRESS} characters")
    if re.match(r"https?://[^/]*@|(\w+://)?[^/:@]*:[^/@]*@", address, re.IGNORECASE):
        raise ValueError("must hold no password, token or user of HTTP. Use a Git credential helper, or an SSH key")
    if not (_REMOTE.fullmatch(address) or (is_folder and address.isprintable())):
        raise ValueError("must be an https, http, ssh or git URL, user@host:path, or GitHub's OWNER/NAME")
    if branch and not _BRANCH.fullmatch(branch):
        raise ValueError("must have a branch or a tag after its #")
    return repository
