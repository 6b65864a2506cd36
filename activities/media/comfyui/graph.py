"""Graphs in ComfyUI's API format: finding one, and putting a render's values into it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....composition import jsonc
from ....ontology.errors import BadInput, choices

Nodes = dict[str, dict[str, Any]]
Value = str | int | float

SHIPPED = Path(__file__).with_name("graphs")

_TEXT = re.compile(r"\$(prompt|negative_prompt)\b", re.IGNORECASE | re.ASCII)  # Chinese may follow with no space.
_MARK = re.compile(r"\$([a-z_]+)", re.IGNORECASE)
# ComfyUI's editor takes no mark in a number or a list of files, so these are also found by their inputs' names.
_USUAL_INPUTS = {
    "seed": ("seed", "noise_seed"),
    "width": ("width",),
    "height": ("height",),
    "frames": ("length",),
    "strength": ("denoise",),
    "source": ("LoadImage.image",),
    "model": ("ckpt_name", "unet_name"),
}


class Graph:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._nodes = _read(file)
        self._marks = {mark for node in self._nodes.values() for v in node["inputs"].values() for mark in _marks(v)}
        known = ["prompt", "negative_prompt", *_USUAL_INPUTS]
        for mark in self._marks - {*known}:
            raise BadInput(f"{file}: ${mark} stands for nothing. {choices(mark, known)}")
        if "prompt" not in self._marks:
            raise BadInput(f"{file} has no place for the prompt. Write $prompt in the text that describes the picture.")

    @classmethod
    def named(cls, name: str, home: Path) -> "Graph":
        """The operator's, if there is one. It is read for each render, so an edit needs no restart."""
        folder = home / "library" / "comfyui"
        own = {file.name.lower(): file for file in folder.glob("[!.]*") if file.suffix.lower() == ".json"}
        for stray in own.keys() - (names := {file.name for file in SHIPPED.iterdir()}):
            raise BadInput(f"{own[stray]} replaces no graph. {choices(stray, names)}")
        return cls(own.get(f"{name}.json", SHIPPED / f"{name}.json"))

    def takes(self, name: str) -> bool:
        return name in self._marks or any(
            self._usual(node, key) == name for node in self._nodes.values() for key in node["inputs"]
        )

    def bound(self, values: Mapping[str, Value], filename_prefix: str) -> Nodes:
        """Values are put in once and never read again, so a prompt may hold anything."""
        for mark in self._marks - values.keys():
            raise BadInput(f"{self.file} uses ${mark}, for which this render has no value.")
        if "source" in values and not self.takes("source"):
            raise BadInput(f"{self.file} has no place for the source image. Add a LoadImage node.")

        def value_of(node: dict[str, Any], key: str, written: Any) -> Any:
            if key == "filename_prefix":
                return filename_prefix
            if not (marks := _marks(written)):
                return values.get(self._usual(node, key) or "", written)
            if marks[0] in _USUAL_INPUTS:
                return values[marks[0]]
            return _TEXT.sub(lambda found: str(values[found[1].lower()]), written)

        return {
            number: node | {"inputs": {key: value_of(node, key, written) for key, written in node["inputs"].items()}}
            for number, node in self._nodes.items()
        }

    def _usual(self, node: dict[str, Any], key: str) -> str | None:
        """What an input gets for its name alone. A value that is marked anywhere goes only where it is marked."""
        names = {key, f"{node['class_type']}.{key}"}
        return next((name for name, keys in _USUAL_INPUTS.items() if names & {*keys} and name not in self._marks), None)


def _marks(written: object) -> list[str]:
    if not isinstance(written, str):
        return []
    whole = _MARK.fullmatch(written.strip())
    return [mark.lower() for mark in ([whole[1]] if whole else _TEXT.findall(written))]


def _read(file: Path) -> Nodes:
    nodes = jsonc.read(file)
    if not (isinstance(nodes, dict) and nodes):
        raise BadInput(f"{file} is not a graph: it must be an object of nodes, as ComfyUI's Export (API) writes.")
    if isinstance(nodes.get("nodes"), list):
        raise BadInput(f"{file} is in ComfyUI's UI format. Open it in ComfyUI and save it with Export (API) instead.")
    for number, node in nodes.items():
        if not (isinstance(node, dict) and isinstance(node.get("inputs"), dict)):
            raise BadInput(f"{file}: {number!r} is not a node with inputs, as ComfyUI's Export (API) writes.")
        if not isinstance(node.get("class_type"), str):
            raise BadInput(f"{file}: node {number} has no class_type. Was its custom node missing at the export?")
    return nodes
