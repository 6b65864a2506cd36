"""What gets installed. `tests/run` installs the built wheel, so every other test runs from it."""

import subprocess
import tomllib
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_longshift_is_the_only_top_level_name():
    assert distribution("longshift").read_text("top_level.txt").split() == ["longshift"]


def test_every_source_folder_is_packaged():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = subprocess.run(["git", "ls-files", "*.py", ":!tests", ":!bench"], cwd=ROOT, capture_output=True, text=True)
    assert {".".join(["longshift", *Path(file).parent.parts]) for file in files.stdout.split()} == set(listed)
