"""A `.claude` folder's agents as a team. No agent gets a tool that its file withheld."""

import re
from pathlib import Path
from typing import Any

from ....activities.steps.guidance import Skill, parse_skill
from ....composition import front_matter, jsonc
from ....composition.library import Library
from ....ontology.errors import BadInput
from ....settings import Settings
from .draft import Draft, files_under, read_text, slug

_OURS = {
    "read": "read_file",
    "glob": "list_files",
    "ls": "list_files",
    "grep": "search_files",
    "write": "write_file",
    "edit": "edit_file",
    "multiedit": "edit_file",
    "bash": "run_command",
    "websearch": "web_search",
    "webfetch": "web_fetch",
    "askuserquestion": "ask_operator",
    "skill": "load_skill",
}
_INHERITED = [tool for tool in dict.fromkeys(_OURS.values()) if tool != "ask_operator"]
_CHANGE_THINGS = ("write_file", "edit_file", "run_command")
# In Claude Code's permissions, a rule about reading or editing covers every tool that does so.
_COVERED = {"read_file": ("read_file", "search_files"), "edit_file": ("edit_file", "write_file")}
_RULE = re.compile(r"([^\s,()\[\]\"']++)(\s*+\([^)]*+\)?)?")
_ALIASES = ("sonnet", "opus", "haiku")
_NOT_CARRIED = ("commands", "hooks", "rules", "output-styles")
_LEAD = (
    "You are the lead of a team of specialists. Give each part of the request to the agent whose description fits it, "
    "with all that it needs to know. Then report what they did and found."
)


def claude_folder(path: Path) -> Path | None:
    """The folder that holds `agents` or `skills`, from itself, its project, or one of those two."""
    path = path.absolute()
    for folder in (path / ".claude", path, *[path.parent] * (path.name in ("agents", "skills"))):
        if any(folder.glob("agents/**/*.[mM][dD]")) or any(map(_is_skill_file, folder.glob("skills/*/*"))):
            return folder
    return None


def draft_of(path: Path, settings: Settings, library: Library) -> Draft:
    """Of a folder that `claude_folder` found, or of one agent's file."""
    path = path.absolute()
    folder = next((up.parent for up in path.parents if up.name == "agents"), None) if path.is_file() else path
    project = folder.resolve().parent if folder and folder.name == ".claude" else None
    draft = Draft(path.stem if path.is_file() else (project or path.resolve()).name, path, settings)
    conversion = _Conversion(draft, library)
    if folder:
        conversion.read_skills(folder, project)
        conversion.read_permissions(folder)
    for file in [path] if path.is_file() else files_under(path / "agents", ".md"):
        conversion.read_agent(file)
    for name in (name for name in _NOT_CARRIED if (path / name).is_dir()):
        draft.lacks(f"The folder {name} is left out.")
    return conversion.finish()


def _is_skill_file(file: Path) -> bool:
    return file.name.lower() == "skill.md" and file.is_file()


def _rules(value: Any) -> list[tuple[str, str]]:
    """Each name, and what it has in brackets. Entries are separated by commas, spaces or a list's lines."""
    texts = [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)]
    found = [(name, scope.strip()) for text in texts for name, scope in _RULE.findall(text) if name != "-"]
    return [(name, "" if scope == "(*)" else scope) for name, scope in found]


class _Conversion:
    def __init__(self, draft: Draft, library: Library) -> None:
        self._draft, self._library = draft, library
        self._skills: dict[str, Skill] = {}
        self._nodes: dict[str, dict[str, Any]] = {}
        self._denied: list[str] = []
        self._restricted: dict[str, None] = {}

    def read_skills(self, folder: Path, project: Path | None) -> None:
        for file in filter(_is_skill_file, sorted(folder.glob("skills/*/*"))):
            try:
                self._skills.update([parse_skill(read_text(file), f".claude/skills/{file.parent.name}")])
            except (ValueError, BadInput) as error:
                self._draft.lacks(f"is left out: {str(error).rstrip('.')}.", f"skills/{file.parent.name}")
        if project and project != Path.home().resolve():
            self._draft.workspace = project
        if self._skills:
            copy = f"copy them to {self._draft.settings.home / 'skills'}"
            fix = f"Run with --workspace {project}, or {copy}" if self._draft.workspace else f"To offer them, {copy}"
            self._draft.lacks(f"Skills and their files stay in {folder / 'skills'}. {fix}.")

    def read_permissions(self, folder: Path) -> None:
        """Longshift has no rules on a tool's arguments, so a person is asked about each call of such a tool."""
        for file in filter(Path.is_file, (folder / "settings.json", folder / "settings.local.json")):
            written = jsonc.read(file)
            written = written if isinstance(written, dict) else {}
            permissions = found if isinstance(found := written.get("permissions"), dict) else {}
            for kind in ("deny", "ask"):
                for name, scope in _rules(permissions.get(kind)):
                    tools = [one for tool in self._touched(name) for one in _COVERED.get(tool, [tool])]
                    if kind == "deny" and not scope:
                        self._denied += tools
                    else:
                        self._restrict(tools, f"has {kind} rules for {name}", file.name)
            if written.get("hooks"):
                self._draft.lacks("its hooks are not run. Declare them in config.toml.", file.name)

    def read_agent(self, file: Path) -> None:
        text = read_text(file)
        try:
            written, prompt = front_matter.split(text)
        except ValueError:
            written, prompt = {}, ""
        if not ({"name", "description"} & written.keys()):
            if file.stem.lower() != "readme":
                self._draft.lacks("has no front matter with a name or a description, and is left out.", file.name)
            return
        fields = {re.sub(r"[-_]", "", key): value for key, value in written.items()}
        name, description = (fields.pop(key, "") for key in ("name", "description"))
        name = slug(name if name and isinstance(name, str) else file.stem)
        if name in self._nodes:
            self._draft.lacks(f"an earlier file has the name {name}, so this one is left out.", file.name)
            return
        tools, preloaded = self._tools(name, fields), self._preloaded(name, fields)
        node: dict[str, Any] = {"id": name, "description": description.strip() if isinstance(description, str) else ""}
        node["system_prompt"] = "\n\n".join([prompt, *preloaded]).strip()
        node["tools"] = [tool for tool in tools if tool != "load_skill"]  # That one comes with the skills.
        if "load_skill" not in tools:
            node["skills"] = []
        if re.fullmatch(r"[1-9][0-9]{0,5}", turns := str(fields.get("maxturns", ""))[:9]):
            node["max_turns"], _ = int(turns), fields.pop("maxturns")
        self._nodes[name] = node | self._model(name, fields.pop("model", ""))
        for key in (key for key in written if re.sub(r"[-_]", "", key) in fields and key != "color"):
            self._draft.lacks(f"{key} is left out.", name)

    def finish(self) -> Draft:
        draft, nodes = self._draft, list(self._nodes.values())
        if not nodes and self._skills and draft.source.is_dir():
            tools = [tool for tool in _INHERITED if tool not in (*self._denied, "load_skill")]
            nodes = [{"id": "assistant", "description": "Does the work, with the skills that fit.", "tools": tools}]
        if not nodes:
            raise BadInput(" ".join([f"{draft.source}: has no agent with front matter, and no skill.", *draft.gaps]))
        if len(nodes) > 1:
            name = "lead"
            while name in self._nodes:
                name = f"team-{name}"
            nodes.insert(0, {"id": name, "is_supervisor": True, "system_prompt": _LEAD, "skills": []})
        draft.team = {"recipe": "hierarchical" if len(nodes) > 1 else "single", "nodes": nodes}
        if self._restricted:
            draft.team["restricted_tools"] = list(self._restricted)
        return draft

    def _tools(self, agent: str, fields: dict[str, Any]) -> list[str]:
        lists = [fields.pop(key) for key in ("tools", "allowedtools") if key in fields]
        tools: list[str] = []
        for name, scope in _rules(lists[0] if lists else "*"):
            if name == "*":
                tools += _INHERITED
            elif not (ours := self._ours(name)):
                fix = " Declare its server in config.toml and import again." * name.startswith("mcp__")
                shown = "__".join(name.split("__")[:2])
                self._draft.lacks(f"the tool {shown} has no counterpart.{fix}", agent)
            elif scope:
                self._draft.lacks(f"{name}{scope} is left out, since {ours} would allow more.", agent)
            else:
                tools.append(ours)
        withheld = [*self._denied]
        withheld += [tool for name, _ in _rules(fields.pop("disallowedtools", "")) for tool in self._touched(name)]
        if str(fields.get("permissionmode"))[:9].lower() == "plan":
            withheld += [*_CHANGE_THINGS, "mcp__*"]
            del fields["permissionmode"]
        tools = [tool for tool in dict.fromkeys(tools) if not any(_overlap(tool, other) for other in withheld)]
        if isinstance(hooks := fields.get("hooks"), dict | str) and "PreToolUse" in hooks:
            guarded = [tool for tool in tools if tool in _CHANGE_THINGS or tool.startswith("mcp__")]
            self._restrict(guarded, "has a PreToolUse hook", agent)
        return tools

    def _ours(self, name: str) -> str | None:
        if not name.startswith("mcp__"):
            return _OURS.get(name.lower())
        name = name if "__" in name.removeprefix("mcp__") else f"{name}__*"
        return name if self._library.has_tool(name) else None

    def _touched(self, name: str) -> list[str]:
        """The tools that a rule against `name` is about."""
        if name in ("*", "mcp__*"):
            return [name]
        return [ours] if (ours := self._ours(name)) else []

    def _restrict(self, tools: list[str], because: str, whose: str) -> None:
        if tools := [tool for tool in tools if self._library.has_tool(tool)]:
            self._restricted |= dict.fromkeys(tools)
            self._draft.lacks(
                f"{because}, so each call of {', '.join(tools)} needs approval (restricted_tools).", whose
            )

    def _preloaded(self, agent: str, fields: dict[str, Any]) -> list[str]:
        """The skills that an agent lists go into its prompt, as they do in Claude Code."""
        texts = []
        for name in dict.fromkeys(name for name, _ in _rules(fields.pop("skills", ""))):
            if skill := self._skills.get(name.lower()):
                texts.append(f"# Skill: {name}\n\nIts files are in {skill.place}/.\n\n{skill.instructions}")
            else:
                self._draft.lacks(f"the skill {name} is not in this folder.", agent)
        return texts

    def _model(self, agent: str, model: Any) -> dict[str, Any]:
        if not isinstance(model, str) or (name := model.strip().lower()) in ("", "inherit"):
            return {}
        if name in self._draft.settings.slots:
            return {"preferred_instance": name}
        if name in _ALIASES or not re.search(r"\d", name):
            fix = f"Add [slots.{name}] to config.toml and import again."
            self._draft.lacks(f"the alias {name} names no model here, so the run's is used. {fix}", agent)
            return {}
        return self._draft.model_on("anthropic", model.strip(), agent)


def _overlap(one: str, other: str) -> bool:
    """Either may end in `*`."""
    return any(a == b or (a.endswith("*") and b.startswith(a[:-1])) for a, b in ((one, other), (other, one)))
