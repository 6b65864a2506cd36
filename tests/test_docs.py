"""The docs stay true to the code."""

import re
from pathlib import Path

import pytest

from longshift.composition import jsonc
from longshift.composition.loading import load
from longshift.composition.schema import ProjectTemplate
from longshift.settings import Settings, Slot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def mentioned(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))))


def test_every_setting_is_documented():
    documented = {word.lower().removeprefix("longshift_") for word in mentioned("settings.md")}
    assert {*Settings.model_fields, *Slot.model_fields} - documented == set()


def test_every_template_field_is_documented():
    schema = ProjectTemplate.model_json_schema()
    blocks = [schema, *schema["$defs"].values()]
    assert {key for block in blocks for key in block["properties"]} - mentioned("templates.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_example_templates_load_and_links_resolve(page, library):
    for example in re.findall(r"```jsonc?\n(.*?)```", page.read_text(), re.DOTALL):
        if '"team"' in example:
            assert not load(jsonc.loads(example), library).warnings
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()
