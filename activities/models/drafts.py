"""Checking a small model's draft of a file against its request, as far as that can be done without running it."""

import ast
import re
from difflib import SequenceMatcher

from ...ontology.requested_files import named_files
from ...ontology.syntax import syntax_error

# Quoted text, a function's name, and words with a dot or an underscore are meant to the letter.
_LITERAL = re.compile(r"""(?<!\w)["'`]([^"'`\n]{2,60})["'`](?!\w)|\b(\w+)\((?!s\))|(?<![\w.])(\.\w{2,}|\w*_\w+)""")
_ASKS_FOR_OUTPUT = re.compile(r"\b(?:prints?|outputs?|displays?|shows?)\b", re.IGNORECASE)
_ASKS_FOR_LESS = re.compile(
    r"\b(?:remove|delete|drop|rewrite|replace|sort|shorten|simplify|refactor|translate|convert|reorder|move)\b", re.I
)
_ASKS_FOR_MORE = re.compile(r"\b(?:add|append)\b", re.IGNORECASE)
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


def objections(path: str, draft: str, request: str, old: str | None, *, is_only_file: bool) -> list[str]:
    """What a redraft must get right, worded as instructions."""
    if not draft.strip():
        return ["The file must not be empty."] * 3
    if error := syntax_error(path, draft):
        return [f"It must be valid. Avoid this mistake: {error}."] * 2
    found = []
    if old is not None and old.split() == draft.split():
        found.append("The file as it stands is wrong. Change the line that is at fault.")
    if not is_only_file:
        return found
    if old is None:
        names = named_files(request)
        literals = (match[1] or match[2] or match[3] for match in _LITERAL.finditer(request))
        wanted = [text for text in dict.fromkeys(literals) if not any(text in name for name in names)]
        found += [f"It must contain {text}" for text in wanted if text.lower() not in draft.lower()]
    is_a_script = path.endswith(".py") and _ASKS_FOR_OUTPUT.search(request) and "function" not in request.lower()
    if is_a_script and all(isinstance(statement, _DEFINITIONS) for statement in ast.parse(draft).body):
        found.append("Running the script must print the result, so end it with the code that does that.")
    return found


def keeping_the_rest(old: str, draft: str, request: str) -> str:
    """A small model often answers with only the part that it changed. What it left out is put back."""
    if _ASKS_FOR_LESS.search(request):
        return draft
    before, after = old.splitlines(), draft.splitlines()
    if _ASKS_FOR_MORE.search(request) and not set(filter(str.strip, before)) & set(after):
        return "\n".join([*before, *after]) + "\n"
    merged: list[str] = []
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(
        a=before, b=after, autojunk=False
    ).get_opcodes():
        dropped = before[old_start:old_end]
        # A missing paragraph was forgotten. A missing line or two is more likely part of the change.
        forgotten = change == "delete" and (len(dropped) > 2 or not all(map(str.strip, dropped)) or not new_start)
        merged += dropped if forgotten else after[new_start:new_end]
    return "\n".join(merged) + "\n"
