"""What a person can tick beside a request, and what it takes to cover each."""

from collections.abc import Iterable
from dataclasses import dataclass

from ...ontology.extensions import matches
from ..library import Library, RoleKind

IMAGE_TOOLS = ("*image*",)
AUDIO_TOOLS = ("*tts*", "*speech*", "*audio*")


@dataclass(frozen=True)
class Need:
    label: str
    tools: tuple[str, ...]  # Patterns. Any one will do.
    kind: RoleKind | None = None
    usual_role: str | None = None
    is_granted: bool = False  # It takes no agent of its own: those that there are get the tool.

    def is_met_by(self, kind: RoleKind | None, tools: Iterable[str]) -> bool:
        """An agent without a role has no kind, and is judged by its tools alone."""
        return (kind is None or self.kind in (None, kind)) and bool(among(tools, self.tools))

    def role_in(self, library: Library) -> str | None:
        able = [name for name, role in library.roles.items() if self.is_met_by(role.kind, role.tools)]
        workers = [name for name in able if library.roles[name].kind != "lead"]
        workers.sort(key=lambda name: needs_comfyui(library.roles[name].tools))  # Whoever saved another meant it.
        return self.usual_role if self.usual_role in workers else next(iter(workers), None)


NEEDS = {
    "research": Need("Research on the web", ("web_search", "web_fetch"), usual_role="researcher"),
    "code": Need("Code or web pages", ("write_file", "edit_file"), "code", "builder"),
    "tests": Need("Tests that are run", ("run_command",), "test", "tester"),
    "writing": Need("Documents", ("write_file", "edit_file"), "content", "writer"),
    "review": Need("A review of the work", ("read_file",), "review", "reviewer"),
    "questions": Need("Questions to you", ("ask_operator",), is_granted=True),
    "knowledge": Need("The knowledge base", ("search_knowledge",), is_granted=True),
    "images": Need("Images", IMAGE_TOOLS),
    "audio": Need("Audio", AUDIO_TOOLS),
}


def among(tools: Iterable[str], patterns: Iterable[str]) -> list[str]:
    wanted = list(patterns)
    return [tool for tool in tools if matches(tool, wanted)]


def needs_comfyui(tools: Iterable[str]) -> bool:
    return bool(among(tools, ["comfyui_*"]))
