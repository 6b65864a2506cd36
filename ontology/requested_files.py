"""Reading a request for the files that it asks for by name."""

import re
from collections.abc import Container, Iterable
from itertools import islice, pairwise

_MOST_MENTIONS = 200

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
_NAMES_THE_WORK = re.compile(
    r"(?:\b(?:save|call|name|put) it(?: as| in| to)?|script (?:called|named)|, as)\s+[`'\"]?$", re.I
)
# After a verb of reading, or within the clause that says what a program is to do.
_IS_MATERIAL = re.compile(
    r"\b(?:read|reading|from|given|using|like|convert|parse|load|open|links? to)\s+(?:the\s+)?(?:file\s+)?[`'\"]?$"
    r"|\b(?:script|program|function|tool|app|server|command)\s+(?:that|which|to)\b(?:[^.\n]|\.\S)*$",
    re.IGNORECASE,
)
_ASKS_FOR_A_CHANGE = re.compile(
    r"\b(?:add|append|change|correct|edit|extend|fix|insert|modify|refactor|rename|replace|rewrite|set|sort|update)\b",
    re.IGNORECASE,
)
_LEADS_TO_FILES_TO_CHANGE = re.compile(
    r"\b(?:change|correct|edit|fix|modify|refactor|rename|replace|update)\s+(?:(?:[^.\n]|\.\S)*\bin\s+)?"
    r"(?:both\s+)?[`'\"]?$",
    re.IGNORECASE,
)
# "Make test.py pass" asks for no change to that file.
_ASKS_FOR_A_CHANGE_TOO = re.compile(
    r"(?:,\s+and|[.;])\s+(?:also\s+|then\s+)?"
    r"(?:change|edit|fix|modify|update|make(?=\s+\S+\s+(?:call|import|link|load|read|use)\b))\s+[`'\"]?",
    re.IGNORECASE,
)
_CHANGES_THEM = re.compile(r"\b(?:change|correct|edit|fix|modify|update) (?:them|both|those)\b", re.IGNORECASE)
_COMES_NEXT = re.compile(
    r"[.;:\n]\s*(?:then|next|second|third|finally),?\s+[`'\"]?(?=[\w./-]+[`'\"]?,?\s+(?:an?|that|which|with)\b)",
    re.IGNORECASE,
)
_PLACES_GAP = re.compile(r"[\s`'\",]*(?:and\s+)?(?:in\s+)?[`'\"]?")


def _mentions(request: str) -> list[re.Match[str]]:
    return list(islice((m for m in _NAME.finditer(request) if not _PRODUCT.fullmatch(m[1])), _MOST_MENTIONS))


def _lead(mention: re.Match[str]) -> str:
    return mention.string[max(0, mention.start() - 200) : mention.start()]


def named_files(request: str) -> list[str]:
    return list(dict.fromkeys(match[1] for match in _mentions(request)))


def requested_files(request: str, existing: Container[str]) -> list[str]:
    """The first new file that a request names, and those it goes on to ask for.

    Failing those, the existing files that it asks to have changed. Other names are taken as inputs or examples:
    owing a file by mistake would fail good work.
    """
    owed: dict[str, None] = {}
    previous: re.Match[str] | None = None
    wanted = False
    changed_too = {match.end() for match in _ASKS_FOR_A_CHANGE_TOO.finditer(request)}
    next_in_line = {match.end() for match in _COMES_NEXT.finditer(request)}
    for match in _mentions(request):
        lead = _lead(match)
        if previous and _LIST_GAP.fullmatch(request, previous.end(), match.start()):
            wanted = wanted and (not owed or previous[1] in owed)
        elif owed:
            wanted = match.start() in next_in_line or bool(_ASKS_FOR_ANOTHER.search(lead))
        else:
            wanted = bool(_NAMES_THE_WORK.search(lead)) or not _IS_MATERIAL.search(lead)
        is_changed_too = owed and match.start() in changed_too and not _IS_MATERIAL.search(lead)
        if is_changed_too if match[1] in existing else wanted:
            owed[match[1]] = None
        previous = match
    return list(owed) or _files_to_change(request, existing)


def _files_to_change(request: str, existing: Container[str]) -> list[str]:
    """The only existing file that is named, or several that are named in one list with the change."""
    there = [match for match in _mentions(request) if match[1] in existing]
    names = list(dict.fromkeys(match[1] for match in there))
    if len(names) < 2:
        return names if _ASKS_FOR_A_CHANGE.search(request) else []
    is_one_list = all(_PLACES_GAP.fullmatch(request, a.end(), b.start()) for a, b in pairwise(there))
    is_to_change = _LEADS_TO_FILES_TO_CHANGE.search(_lead(there[0])) or _CHANGES_THEM.search(request, there[-1].end())
    return names if is_one_list and is_to_change else []


def unaccounted_for(request: str, existing: Container[str], written: Iterable[str]) -> list[str]:
    """Named files that do not exist, and that nothing `written` speaks of, as a program would of its input or output.

    No rule knows every way to ask for a file, so this catches what `requested_files` missed.
    """
    material = {match[1] for match in _mentions(request) if _IS_MATERIAL.search(_lead(match))}
    absent = [name for name in named_files(request) if name not in material and name not in existing]
    texts = iter(written)
    while absent and (text := next(texts, None)) is not None:
        absent = [name for name in absent if name.rpartition("/")[2] not in text]
    return absent
