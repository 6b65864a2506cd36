"""What every check may use. It runs before the check, inside the sandbox."""

import csv  # noqa: F401
import json  # noqa: F401
import re
import subprocess
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path


def read(name: str) -> str:
    return Path(name).read_text()


def write(name: str, content: str) -> None:
    Path(name).write_text(content)


def run(command: str, stdin: str = "") -> str:
    return subprocess.run(
        command, shell=True, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]


@dataclass
class Element:
    tag: str
    attributes: dict[str, str | None]
    ancestors: list[str]
    text: str = ""


class Page(HTMLParser):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._elements: list[Element] = []
        self._open: list[Element] = []
        self.feed(read(name))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._elements.append(Element(tag, dict(attrs), [element.tag for element in self._open]))
        self._open.append(self._elements[-1])

    def handle_endtag(self, tag: str) -> None:
        if depths := [depth for depth, element in enumerate(self._open) if element.tag == tag]:
            del self._open[depths[-1] :]

    def handle_data(self, data: str) -> None:
        for element in self._open:
            element.text += f" {data}"

    def all(self, tag: str, inside: str | None = None) -> list[dict[str, str | None]]:
        return [e.attributes for e in self._elements if e.tag == tag and inside in (None, *e.ancestors)]

    def texts(self, tag: str) -> list[str]:
        return [" ".join(e.text.lower().split()) for e in self._elements if e.tag == tag]
