"""Reading a request for the files that it asks for by name."""

import re
from collections.abc import Container

_EXTENSIONS = (
    "bash|c|cfg|conf|cpp|cs|css|csv|go|h|htm|html|ini|java|js|json|jsonl|jsx|kt|lua|md|mjs|php|pl|py|rb|rs|rst"
    "|sh|sql|svg|swift|tex|toml|ts|tsv|tsx|txt|xml|yaml|yml"
)
_NAME = re.compile(
    rf"(?<![\w./:@*~\\-])(?:\./)?((?:[\w-][\w.-]{{0,99}}/){{0,9}}"
    rf"(?:[\w-][\w.-]{{0,99}}\.(?:{_EXTENSIONS})|Makefile|Dockerfile|\.gitignore))(?![\w/(-]|\.\w)"
)
_PRODUCT = re.compile(r"[A-Z]\w*\.js|(?:node|vue|next|three|d3|chart|express)\.js")
_LIST_GAP = re.compile(r"[\s`'\",]*(?:and)?[\s`'\"]*")
_ASKS_FOR_ANOTHER = re.compile(
    r"(?:\b(?:and|also|plus|then)\s+(?:an?\s+|(?:add|create|make|write)\s+)"
    r"|(?:^|[.;:\n]\s*)(?:add|create|make|write)\s+"
    r"|,\s+and\s+)"
    r"(?:an?\s+)?(?:(?:\w+\s+){0,2}(?:file|script|page|module|stylesheet)\s+)?(?:called\s+|named\s+)?[`'\"]?$",
    re.IGNORECASE,
)


def _mentions(request: str) -> list[re.Match[str]]:
    return [match for match in _NAME.finditer(request) if not _PRODUCT.fullmatch(match[1])]


def named_files(request: str) -> list[str]:
    return list(dict.fromkeys(match[1] for match in _mentions(request)))


def requested_files(request: str, existing: Container[str]) -> list[str]:
    """The first new file that a request names, and those it goes on to ask for.

    Other names are taken as inputs or examples: owing a file by mistake would fail good work.
    """
    owed: dict[str, None] = {}
    previous: re.Match[str] | None = None
    for match in _mentions(request):
        if previous and _LIST_GAP.fullmatch(request, previous.end(), match.start()):
            wanted = not owed or previous[1] in owed
        else:
            wanted = not owed or _ASKS_FOR_ANOTHER.search(request, max(0, match.start() - 80), match.start())
        if wanted and match[1] not in existing:
            owed[match[1]] = None
        previous = match
    return list(owed)
