"""From a model's few choices to a whole team. All that needs no judgement is settled here."""

import re
from pathlib import PurePosixPath

from ...ontology.content import one_line, title_of
from ...ontology.designs import Wish
from ...ontology.obligations import Obligation
from ...ontology.plans import WRITERS
from ..library import Library, RoleKind
from ..loading import Loaded, load
from ..role_sync import mark_origins
from ..schema import ProjectTemplate, SubagentDefaults, TeamConfig, TeamGlobalConfig, TeamNode
from .design import Design
from .needs import IMAGE_TOOLS, NEEDS
from .notes import makers_of

_MAKERS = ("code", "content")
_REPORTERS = ("review", "research")
_REPORT_SUFFIXES = ("", ".md", ".txt", ".json", ".csv", ".pdf")
_ASKS_FOR_SOURCES = re.compile(r"\b(?:cited (?:report|answer|summary)|with citations|cite (?:your )?sources)\b", re.I)
_FOLDER_OF_NEED = {"images": "images/", "audio": "audio/"}


def assemble(design: Design, wish: Wish, library: Library) -> Loaded:
    """Raises BadInput if the team would not pass `template check`."""
    crew = _Crew(library)
    for step in design.steps:
        crew.add(step.role, step.file)
    crew.cover([*wish.needs, *["research"] * bool(_ASKS_FOR_SOURCES.search(wish.brief))])
    crew.put_in_order()
    team = crew.organised(design)
    crew.settle_debts(team)
    crew.grant(wish.needs, team)
    name = title_of(design.name.replace("_", " "))[:60].strip() or "New team"
    team.name, team.project_brief, team.project_needs = name, wish.brief, wish.needs or None
    template = ProjectTemplate(
        id=re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "team",
        name=name,
        description=one_line(wish.brief, 160),
        icon="bi-people",
        team=team,
    )
    loaded = load(template.model_dump(mode="json"), library)
    mark_origins(loaded.template.team, library)
    return loaded


class _Crew:
    """One agent for each role."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._nodes: list[TeamNode] = []

    def _kind(self, node: TeamNode) -> RoleKind:
        return self._library.roles[node.id].kind

    def _tools(self, node: TeamNode) -> list[str]:
        return self._library.roles[node.id].tools

    def add(self, role: str, file: str) -> None:
        if not (node := next((node for node in self._nodes if node.id == role), None)):
            self._nodes.append(node := TeamNode(id=role, role_id=role))
        if file:
            node.required_output = list(dict.fromkeys([*(node.required_output or ()), str(Obligation.parse(file))]))

    def cover(self, needs: list[str]) -> None:
        for name, need in ((name, need) for name, need in NEEDS.items() if name in needs and not need.is_granted):
            is_met = any(need.is_met_by(self._kind(node), self._tools(node)) for node in self._nodes)
            if not is_met and (role := need.role_in(self._library)):
                documents = name == "writing" and any(self._kind(node) == "code" for node in self._nodes)
                self.add(role, "README.md" if documents else _FOLDER_OF_NEED.get(name, ""))

    def put_in_order(self) -> None:
        """The model's order stands, but research comes first, and nothing is tested or reviewed before it is made."""
        kinds = [self._kind(node) for node in self._nodes]
        first_maker = next((n for n, kind in enumerate(kinds) if kind in _MAKERS), 0)
        has_notes_to_review = "research" in kinds[:first_maker]

        def place(node: TeamNode) -> int:
            kind, is_early = self._kind(node), self._nodes.index(node) < first_maker
            is_postponed = {"test": is_early, "review": is_early and not has_notes_to_review}.get(kind, False)
            return -1 if kind == "research" else is_postponed * (1 + (kind == "review"))

        self._nodes = sorted(self._nodes, key=place)
        self._put_pictures_before_pages()

    def _put_pictures_before_pages(self) -> None:
        """A page cannot show what is yet to be made."""

        def owed(node: TeamNode) -> list[Obligation]:
            return [Obligation.parse(file) for file in node.required_output or ()]

        pages = (n for n, node in enumerate(self._nodes) if any(one.path.endswith(".html") for one in owed(node)))
        if (first := next(pages, None)) is not None:
            self._nodes[first:] = sorted(
                self._nodes[first:], key=lambda node: {makers_of(one) for one in owed(node)} != {IMAGE_TOOLS}
            )

    def organised(self, design: Design) -> TeamConfig:
        """A topology that the crew is too small or too large for becomes the nearest that fits."""
        nodes, topology = list(self._nodes), design.topology
        is_exact = any(self._kind(node) in ("code", "test") for node in nodes)
        config = TeamGlobalConfig(temperature=0.2 if is_exact else 0.4, max_tokens=8192, context_window=65536)
        team = TeamConfig(config=config, recipe="sequential")
        if len(nodes) == 1 and topology == "dynamic-parallel":
            team.recipe, team.subagent_defaults = topology, SubagentDefaults(tools=self._tools(nodes[0]))
        elif len(nodes) == 1:
            team.recipe = "single"
        elif topology == "roundtable" and len(nodes) > 2:
            chair = next((node for node in reversed(nodes) if self._kind(node) in _MAKERS), nodes[-1])
            team.recipe, chair.is_supervisor = topology, True
            nodes.sort(key=lambda node: node.is_supervisor)
        elif topology in ("hierarchical", "dynamic-parallel"):
            team.recipe = "hierarchical"
            nodes.insert(0, TeamNode(id=design.lead, role_id=design.lead, is_supervisor=True))
        team.nodes = nodes
        return team

    def settle_debts(self, team: TeamConfig) -> None:
        """Every agent that works alone leaves something behind, and only makers touch the work itself."""
        made = {file for node in self._nodes if self._kind(node) in _MAKERS for file in node.required_output or ()}
        is_researched = False
        for node in self._nodes:
            kind, files = self._kind(node), node.required_output or []
            if kind not in _MAKERS:
                files = [file for file in files if file not in made and _suits(kind, Obligation.parse(file))]
                made.update(files)
            only_speaks = team.recipe == "roundtable" and not node.is_supervisor
            if not files and not only_speaks and WRITERS & {*self._tools(node)}:
                if kind in _MAKERS:
                    node.owes_requested_files = True
                else:
                    files = [{"test": "tests/", "research": "notes/"}.get(kind, f"{node.id}-report.md")]
            node.required_output = files or None
            node.cites_team_sources = is_researched and kind == "content"
            is_researched = is_researched or kind == "research"
        self._tie_pages_together()

    def _tie_pages_together(self) -> None:
        """A site's front page must reach the other pages, and show the pictures that are made for it."""
        owed = [Obligation.parse(file) for node in self._nodes for file in node.required_output or ()]
        pictures = next((one for one in owed if one.is_directory and makers_of(one) == IMAGE_TOOLS), None)
        for node in self._nodes:
            files = node.required_output or []
            if page := next((file for file in files if PurePosixPath(file).name == "index.html"), None):
                is_a_site = sum(file.endswith(".html") for file in files) > 1
                duties = [f"{page} links"] * is_a_site + [f"{page} shows {pictures}"] * bool(pictures)
                node.required_output = [entry for file in files for entry in (file == page and duties) or [file]]

    def grant(self, needs: list[str], team: TeamConfig) -> None:
        if tools := [NEEDS[name].tools[0] for name in needs if NEEDS[name].is_granted]:
            for node in team.nodes:
                node.tools = list(dict.fromkeys([*self._tools(node), *tools]))


def _suits(kind: RoleKind, owed: Obligation) -> bool:
    if kind in _REPORTERS:
        return PurePosixPath(owed.path).suffix.lower() in _REPORT_SUFFIXES
    return bool(re.search("test|spec", owed.path, re.IGNORECASE))
