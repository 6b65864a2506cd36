"""Reading what models write: edits, code blocks and streamed calls."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.activities.models.chat import ChatWire
from longshift.activities.models.code_blocks import file_content
from longshift.activities.models.drafts import keeping_the_rest, objections
from longshift.activities.models.narration import fenced
from longshift.activities.models.replies import calls_in_text
from longshift.activities.tools.replacing import replace_once
from longshift.activities.workspace.folder import Refused
from support.model_server import delta


@given(
    st.text("ab \n"), st.text("XY\n", min_size=1), st.text("ab \n"), st.text("cd \n"), st.sampled_from(["\n", "\r\n"])
)
def test_an_edit_changes_only_its_passage(before, old, after, new, newline):
    text = f"\n{before}<{old}>{after}".replace("\n", newline)
    assert replace_once(text, f"<{old}>", new)[0] == f"\n{before}{new}{after}".replace("\n", newline)


def test_an_edit_forgives_what_cannot_be_seen():
    text = "keep’  \nit’s\u00a0here —  \nnow\n"
    assert replace_once(text, "it's here -\nnow", "gone ")[0] == "keep’  \ngone \n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("", "x", "is empty"), ("one", "x", "lines 1, 3"), ("two", "two", "the same"), ("twoo", "x", "line 2:\ntwo")],
)
def test_an_edit_that_is_not_certain_is_refused(old, new, message):
    with pytest.raises(Refused, match=message):
        replace_once("one\ntwo\none\n", old, new)


@pytest.mark.parametrize(
    ("path", "reply", "content"),
    [
        ("a.py", "x = 1", "x = 1\n"),
        ("a.py", "Install:\n```bash\npip\n```\nThen:\n```py\n  x = 1\n```\nDone.", "  x = 1\n"),
        ("a.css", "```html\n<p>\n```\n```css\np {}\n```", "p {}\n"),
        ("a.py", "```python\nx = 1\n", "x = 1\n"),
        ("a.md", "a.md\n\n# Use\n\n```sh\nrun\n```", "# Use\n\n```sh\nrun\n```\n"),
        ("a.md", "Here it is:\n```markdown\n# Use\n```sh\nrun\n```\n```\nEnjoy.", "# Use\n```sh\nrun\n```\n"),
        ("a.md", "```\n# Use\n```\nrun\n```\n```", "# Use\n```\nrun\n```\n"),
        ("a.md", "Here it is:\n```\n# Use\n```\nAnd b.py:\n```python\nx = 1\n```", "# Use\n"),
    ],
)
def test_a_files_content_is_found_in_a_reply(path, reply, content):
    assert file_content(reply, path) == content


@given(st.text("x`\n ").map(lambda text: f"a{text}a"))
def test_any_code_survives_fencing(code):
    assert file_content(f"Sure.\n{fenced(code)}\nBye.", "a.py") == code + "\n"


@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text('{}"a ')), min_size=1, max_size=4),
    st.sampled_from(["index and id", "index only", "id only", "index 0", "neither"]),
    st.integers(1, 9),
)
def test_calls_are_reassembled_however_a_server_marks_them(calls, marking, size):
    wire = ChatWire()
    for number, arguments in enumerate(map(json.dumps, calls)):
        index = {"index and id": {"index": number}, "index only": {"index": number}, "index 0": {"index": 0}}.get(
            marking, {}
        )
        own_id = {} if marking in ("index only", "neither") else {"id": f"id{number}"}
        wire.take(delta(tool_calls=[index | own_id | {"function": {"name": "tool"}}]))
        for start in range(0, len(arguments), size):
            wire.take(delta(tool_calls=[index | {"function": {"arguments": arguments[start : start + size]}}]))
    assert [(call.name, json.loads(call.arguments)) for call in wire.reply.calls] == [("tool", c) for c in calls]


@given(st.text())
def test_a_call_in_text_keeps_its_arguments_and_prose_around_it_stops_it(content):
    written = f"<tool_call>{json.dumps({'name': 'write_file', 'arguments': {'content': content}})}</tool_call>"
    assert [json.loads(call.arguments) for call in calls_in_text(f"{written}\n{written}")] == [{"content": content}] * 2
    assert not any(map(calls_in_text, [f"Use {written}", f"{written} does it", f"{written} or {written}"]))


@pytest.mark.parametrize(
    ("request_text", "draft", "old", "fault"),
    [
        ("Write a.py, which prints 1", "def f():\n    return 1\n", None, "must print"),
        ("Write a.py with a function is_odd(n)", "def odd(n): ...\n", None, "must contain is_odd"),
        ("Fix a.py", "x  =  1\n", "x = 1", "as it stands is wrong"),
        ("Write a.py, which reads my_data.csv and prints 'Hi there'", "print('hi there')\n", None, None),
    ],
)
def test_a_small_models_draft_is_held_to_its_request(request_text, draft, old, fault):
    found = objections("a.py", draft, request_text, old, is_only_file=True)
    assert fault in found[0] if fault else not found


@pytest.mark.parametrize(
    ("request_text", "draft", "kept"),
    [
        ("Make a red", "a {\n red\n}\n", "a {\n red\n}\n\nb {\n 2\n};\n"),
        ("Add c", "c\n", "a {\n 1\n}\n\nb {\n 2\n};\nc\n"),
        ("Remove b", "a {\n 1\n}\n", "a {\n 1\n}\n"),
    ],
)
def test_what_a_small_model_left_out_of_an_edit_is_put_back(request_text, draft, kept):
    assert keeping_the_rest("a {\n 1\n}\n\nb {\n 2\n};", draft, request_text) == kept
