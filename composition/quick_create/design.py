"""The few choices that a model makes about a team: how they are asked for, and what makes an answer unusable."""

import re
from collections.abc import Iterator
from typing import Any, Literal, get_args

from pydantic import Field, ValidationError

from ...ontology.base import Frozen
from ...ontology.content import one_line
from ...ontology.designs import Wish
from ...ontology.errors import BadInput, choices, problems_in
from ...ontology.obligations import Obligation
from ...ontology.requested_files import named_files
from ..library import Library, Role
from .needs import NEEDS, among, needs_comfyui
from .notes import is_text, makers_of

Manner = Literal["sequential", "hierarchical", "roundtable", "dynamic-parallel"]

_MOST_STEPS = 8
_MOST_ROLES_OFFERED = 40
_LONGEST_BRIEF_SHOWN = 6000

_RULES = """You are a designer of teams. List the files that a request calls for, each with the role that makes it, in \
the order of the work. Use as few as will do. A folder ends in /. To change files that exist, give the file "".

Roles:
{roles}

Topologies:
- sequential: one role after another. Right for most requests.
- hierarchical: a lead splits a large job into parts.
- roundtable: three or more roles debate a decision.
- dynamic-parallel: one role does the same job on many items.

Request: A Go program that resizes photos, with tests
{{"name":"Photo resizer","steps":[{{"file":"resize.go","role":"builder"}},{{"file":"resize_test.go","role":"tester"}}],\
"topology":"sequential"}}
Request: Find out how tides are predicted
{{"name":"Tide report","steps":[{{"file":"notes.md","role":"researcher"}},{{"file":"report.md","role":"synthesiser"}}],\
"topology":"sequential"}}
Request: A toast for my sister's wedding
{{"name":"Wedding toast","steps":[{{"file":"toast.md","role":"writer"}}],"topology":"sequential"}}
Request: Make our service retry failed uploads
{{"name":"Upload retries","steps":[{{"file":"","role":"builder"}}],"topology":"sequential"}}"""

# A name that directly follows such words is one to make. Any other may be a file that exists.
_ASKS_FOR = (
    r"(?:\b(?:write|create|produce|generate|build|deliver|called|named)|\bsaved?(?: \w+){0,3} (?:as|to|in))"
    r"\s+(?:an?\s+)?[`'\"]?"
)
_ASKS_FOR_A_REPAIR = re.compile(r"(?:please,? )?(?:fix|repair|debug|refactor|speed up|upgrade)\b", re.IGNORECASE)


class Step(Frozen):
    file: str = Field(max_length=200)
    role: str


class Design(Frozen):
    name: str
    steps: list[Step] = Field(min_length=1, max_length=_MOST_STEPS)
    topology: Manner
    lead: str = "lead"


class Question:
    """What to ask a model about a wish, and how to read its answer."""

    def __init__(self, wish: Wish, library: Library) -> None:
        for name in (name for name in wish.needs if name not in NEEDS):
            raise BadInput(f"No need {name!r}. {choices(name, NEEDS)}")
        self._wish, self._library = wish, library
        # A team cannot start without what its media tools call, so only one who asks for them gets such a role.
        self._roles = {
            name: role
            for name, role in _closest_roles(wish.brief, library).items()
            if ("images" in wish.needs or not needs_comfyui(role.tools))
            and ("audio" in wish.needs or not among(role.tools, ["tts_*", "cut_film"]))
        }
        self._leads = [name for name, role in self._roles.items() if role.kind == "lead"]
        self._workers = [name for name in self._roles if name not in self._leads]

    @property
    def rules(self) -> str:
        # Where there is one lead there is nothing to choose, and a small model would give it files to write.
        shown = [*self._workers, *self._leads * (len(self._leads) > 1)]
        lines = (
            f"- {name}: {one_line(self._roles[name].description or self._roles[name].name, 120)}" for name in shown
        )
        return _RULES.format(roles="\n".join(lines))

    @property
    def request(self) -> str:
        # Told of the needs, a small model gives the work itself to the reviewer. They are covered afterwards.
        return f"Request: {self._wish.brief[:_LONGEST_BRIEF_SHOWN]}"

    @property
    def schema(self) -> dict[str, Any]:
        # The file comes before the role: a small model knows who writes app.py better than whom a request needs.
        step = _object(file={"type": "string"}, role=_one_of(self._workers))
        return _object(
            name={"type": "string"},
            steps={"type": "array", "items": step, "minItems": 1, "maxItems": _MOST_STEPS},
            topology=_one_of(list(get_args(Manner))),
            **{"lead": _one_of(self._leads)} if len(self._leads) > 1 else {},
        )

    def read(self, answer: dict[str, Any]) -> Design:
        """Raises BadInput with what the model must do otherwise. Not every server holds it to the schema."""
        try:
            design = Design.model_validate(answer)
        except ValidationError as error:
            raise BadInput("; ".join(problems_in(error)[:3]) + ".") from None
        design = design.model_copy(update={"steps": list(map(self._mended, design.steps))})
        if flaws := list(dict.fromkeys(self._flaws(design))):
            raise BadInput(" ".join(flaws[:3]))
        return design

    def _mended(self, step: Step) -> Step:
        """Slips whose meaning is plain are not worth another reply."""
        file, brief = step.file.strip(), self._wish.brief
        if "*" in file:
            file = file[: file.rfind("/", 0, file.index("*")) + 1]
        document = re.fullmatch(r"(.+)\.(pdf|docx?|pptx?)", file, re.IGNORECASE)
        if document and not re.search(rf"{document[2]}|\bword\b|powerpoint", brief, re.IGNORECASE):
            file = f"{document[1]}.md"
        # The model has not seen the code that is to be repaired, so a name that the request lacks is a guess.
        role = self._roles.get(step.role)
        if role and role.kind in ("code", "test") and _ASKS_FOR_A_REPAIR.match(brief) and file not in brief:
            file = ""
        return Step(file=file, role=step.role)

    def _flaws(self, design: Design) -> Iterator[str]:
        if "lead" in design.model_fields_set and design.lead not in self._leads:
            yield f"No lead {one_line(design.lead)!r}. {choices(design.lead, self._leads)}"
        for step in design.steps:
            if step.role not in self._workers:
                yield f"No role {one_line(step.role)!r}. {choices(step.role, self._workers)}"
            elif step.file:
                yield from self._flaws_of_file(step)
        given = {name.rpartition("/")[2] for step in design.steps for name in step.file.split()}
        for name in named_files(self._wish.brief)[:_MOST_STEPS]:
            is_asked_for = re.search(_ASKS_FOR + re.escape(name), self._wish.brief, re.IGNORECASE)
            if is_asked_for and name.rpartition("/")[2] not in given:
                yield f"The request asks for {name}. Give it to a role."

    def _flaws_of_file(self, step: Step) -> Iterator[str]:
        try:
            owed = Obligation.parse(step.file)
        except ValueError as error:
            yield str(error)
            return
        brief, ending = self._wish.brief.lower(), re.split(r"[./]", owed.path.lower())[-1]
        if re.search(r"[\s,]", owed.path) and owed.path.lower() not in brief:
            yield f"{step.file!r} is not the name of one file, such as 'notes.md'."
        # What the request itself wants in such a form is kept, and becomes a generation note.
        can_make = among(self._roles[step.role].tools, makers_of(owed))
        if not (is_text(owed) or can_make or ending in brief or ending in self._wish.needs):
            yield f"{step.role} cannot make {owed}. Choose a text file, such as .md, .html, .svg or .csv."


def _closest_roles(brief: str, library: Library) -> dict[str, Role]:
    """All of a small library. Of a large one, the roles that needs rely on and those most like the request."""
    usual, asked = {"lead", *(need.usual_role for need in NEEDS.values())}, _words(brief)

    def closeness(name: str) -> tuple[bool, int]:
        role = library.roles[name]
        return name in usual, len(asked & _words(f"{name} {role.role} {role.description}"))

    closest = sorted(library.roles, key=closeness)[-_MOST_ROLES_OFFERED:]  # The shipped ones are last, and win ties.
    return {name: role for name, role in library.roles.items() if name in closest}


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]{4,}", text.lower())}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _one_of(names: list[str]) -> dict[str, Any]:
    return {"type": "string", "enum": names}
