"""The gates, as pure functions of facts that an activity gathered. What the agent claims plays no part."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from urllib.parse import unquote

from .files import Manifest
from .obligations import Obligation
from .pages import some_of
from .runs import Absence

_ADDRESS = re.compile(
    r"""(xmlns(?::\w+)?=["'])?((?:https?://|(?<![\w@./])www\.)[^\s<>"'`\[\]{}|\\^]+)""", re.IGNORECASE
)


def absence(unmet: Mapping[Obligation, str], written: Collection[str], tool_calls: int) -> Absence:
    if not unmet:
        return Absence.NONE
    if tool_calls == 0:
        return Absence.NO_TOOL_CALLS
    if any(obligation.covers(path) for obligation in unmet for path in written):
        return Absence.WRITES_FAIL_CONTENT_CHECK
    return Absence.WROTE_OUTSIDE_WATCHED_PATHS if written else Absence.TOOL_CALLS_NO_WRITES


def untouched(agent: str, owed: Collection[Obligation]) -> str:
    return f"{agent} changed none of the files it owes: {'; '.join(obligation.in_words() for obligation in owed)}."


def doubts(agent: str, owed: Collection[Obligation], before: Manifest, now: Manifest) -> list[str]:
    """Signs that files which are all there at the end of a run were not really made by it."""
    if not owed or not all(obligation.members(now) for obligation in owed):
        return []
    stale = [obligation for obligation in owed if not obligation.was_worked_on(before, now)]
    if len(stale) == len(owed):
        return [untouched(agent, owed)]
    notes: list[str] = []
    # Where everything was there before, the run is a revision, and may rightly change only a part.
    if stale and not all(obligation.members(before) for obligation in owed):
        notes.append(f"{agent} left what it owes as it was before the run: {'; '.join(o.in_words() for o in stale)}.")
    alike: defaultdict[object, set[str]] = defaultdict(set)
    for obligation in owed:
        if not obligation.is_directory and obligation not in stale:
            alike[now[obligation.path].essence].add(obligation.path)
    # Files of one name in several folders, such as licences, are often meant to be the same.
    copies = [paths for paths in alike.values() if len(set(map(posixpath.basename, paths))) > 1]
    return notes + [f"{agent} delivered copies of one file: {some_of(paths)}." for paths in copies]


def addresses_in(text: str) -> list[str]:
    """The web addresses in a text, without the punctuation that prose or Markdown puts after them."""
    found = []
    for namespace, address in _ADDRESS.findall(text):
        depth = 0
        for index, character in enumerate(address):
            depth += (character == "(") - (character == ")")
            if depth < 0:
                address = address[:index]
                break
        if not namespace:
            found.append(address.rstrip(".,;:!?*_"))
    return list(dict.fromkeys(found))


def same_source(address: str) -> str:
    """What is left of an address once the ways of writing the same page are taken out."""
    host, _, rest = re.sub(r"(?i)^https?://", "", address).partition("#")[0].replace("&amp;", "&").partition("/")
    return f"{host.lower().removeprefix('www.')}/{unquote(rest)}".rstrip("/.,;:!?*_")


def evidence_gap(cited: Collection[str], found: Collection[str], *, looked: bool) -> str | None:
    """`found` is what successful searches and fetches returned. Nothing is fetched to judge a citation."""
    known = set(map(same_source, found))
    if unknown := [address for address in cited if same_source(address) not in known]:
        return f"cited {some_of(unknown)}, which no successful search or fetch returned"
    if not looked:
        return "made no successful web_search or web_fetch"
    return None if cited else "wrote down no source address"
