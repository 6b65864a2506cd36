"""Taking a file's content out of a reply that was asked to be one code block."""

import re
from itertools import zip_longest

_FENCE = re.compile(r"^ {0,3}(`{3,})[ \t]*([^`\n]*?)[ \t\r]*$", re.MULTILINE)
_PROSE = ("md", "markdown", "txt", "text", "plaintext", "rst")
_LANGUAGES = {"py": "python", "js": "javascript", "ts": "typescript", "sh": "bash", "yml": "yaml", "rs": "rust"}


def language_of(path: str) -> str:
    extension = path.rpartition(".")[2].lower()
    return _LANGUAGES.get(extension, extension)


def is_prose(path: str) -> bool:
    return language_of(path) in _PROSE


def file_content(reply: str, path: str) -> str:
    reply = re.sub(rf"\A\s*{re.escape(path)}:?[ \t]*\n", "", reply)  # Models like to start with the file's name.
    fences = list(_FENCE.finditer(reply))
    body = (_prose(reply, fences) if is_prose(path) else _code(reply, fences, language_of(path))).strip("\n")
    return body.rstrip() + "\n" if body.strip() else ""


def _code(reply: str, fences: list[re.Match[str]], language: str) -> str:
    blocks: list[tuple[str, str]] = []
    opener = None
    for fence in fences:
        if opener is None:
            opener = fence
        elif not fence[2] and len(fence[1]) >= len(opener[1]):
            blocks.append((language_of(opener[2]), reply[opener.end() : fence.start()]))
            opener = None
    if opener:
        blocks.append((language_of(opener[2]), reply[opener.end() :]))
    return next((text for tag, text in blocks if tag == language), blocks[0][1] if blocks else reply)


def _prose(reply: str, fences: list[re.Match[str]]) -> str:
    """Prose may hold code blocks of its own, so only a fence around the whole is taken off."""
    if not fences:
        return reply
    opener, lead = fences[0], reply[: fences[0].start()].strip()
    introduced = lead.endswith(":") and "\n" not in lead and not lead.startswith("#")
    if language_of(opener[2]) not in ("", *_PROSE) or (lead and not introduced):
        return reply
    # The fences inside come in pairs. A bare one that no bare one follows opens none, so it ends the whole.
    for fence, following in zip_longest(fences[1::2], fences[2::2]):
        if not (fence[2] or (following and not following[2])):
            return reply[opener.end() : fence.start()]
    return reply[opener.end() :]
