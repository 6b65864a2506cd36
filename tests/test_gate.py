"""Required outputs, requested files and loop detection, which are pure."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.ontology.files import Entry
from longshift.ontology.loops import is_looping, remember
from longshift.ontology.outputs import Obligation, judge
from longshift.ontology.requested_files import requested_files


def files(contents):
    return {path: Entry("file", text, blank=not text.strip()) for path, text in contents.items()}


@pytest.mark.parametrize(
    ("entry", "meaning"),
    [
        (" ./docs//a.md ", "docs/a.md"),
        ("docs\\a.md", "docs/a.md"),
        ("/workspace/a.md >= 1", "a.md"),
        ("site/*", "site/"),
        ("site/**>=3", "site/ >= 3"),
        ("./", "./"),
    ],
)
def test_the_grammar(entry, meaning):
    assert str(Obligation.parse(entry)) == meaning


@pytest.mark.parametrize("entry", ["", ".", "/etc/x", "a/../../b", ".git/x", "*.md", "a.md >= 2", "a/ >= 0", "a/ >= x"])
def test_entries_that_cannot_be_met_are_refused(entry):
    with pytest.raises(ValueError, match="'"):
        Obligation.parse(entry)


@given(st.text(alphabet="ab./*>= 12\\", max_size=10))
def test_what_parses_prints_as_itself(entry):
    try:
        obligation = Obligation.parse(entry)
    except ValueError:
        return
    assert Obligation.parse(str(obligation)) == obligation


@given(
    st.dictionaries(st.sampled_from(["p/a", "p/b", "p/c/d", "pa", "q/a"]), st.sampled_from(["", " ", "x", "y", "z"])),
    st.integers(1, 4),
)
def test_a_count_needs_distinct_content_beneath_the_directory(contents, count):
    distinct = {text for path, text in contents.items() if path.startswith("p/") and text.strip()}
    assert (Obligation.parse(f"p/ >= {count}").shortfall(files(contents)) is None) == (len(distinct) >= count)


@pytest.mark.parametrize(
    ("owed", "now", "calls", "absence"),
    [
        ("a.md", {}, 0, "NoToolCalls"),
        ("a.md", {}, 2, "ToolCallsNoWrites"),
        ("a.md", {"docs/a.md": "x"}, 1, "WroteOutsideWatchedPaths"),
        ("a.md", {"a.md": "\n"}, 1, "WritesFailContentCheck"),
        ("p/ >= 2", {"p/a": "x", "p/b": "x"}, 2, "WritesFailContentCheck"),
        ("p/ >= 2", {"p/a": "x", "p/b": "y"}, 2, "None"),
    ],
)
def test_absence(owed, now, calls, absence):
    finding = judge([Obligation.parse(owed)], step_start={}, attempt_start={}, now=files(now), tool_calls=calls)
    assert finding.absence == absence and bool(finding.missing) == (absence != "None")


@pytest.mark.parametrize(
    ("request_text", "owed"),
    [
        ("Write fib.py.", ["fib.py"]),
        ("Create `index.html`, `style.css` and `js/app.js` for a shop", ["index.html", "style.css", "js/app.js"]),
        ("Write a.py, which adds numbers, and a test file test_a.py", ["a.py", "test_a.py"]),
        ("Write a.py. Create README.md too", ["a.py", "README.md"]),
        ("Write join.py, which reads a.csv and b.csv and writes out.csv", ["join.py"]),
        ("Convert data.csv to data.json", ["data.json"]),
        ("Fix the bug in data.csv", []),
        ("A Node.js server like https://example.org/server.js, version 1.2", []),
        ("Write a script that reads input.txt and prints its length", []),
        ("Write a program that saves its log to out.txt", []),
        ("Write a script that greets me, and save it as hi.py", ["hi.py"]),
        ("Read prices.csv and write total.py", ["total.py"]),
    ],
)
def test_requested_files(request_text, owed):
    assert requested_files(request_text, existing={"data.csv"}) == owed


@given(st.text(alphabet="ab./ ,-_\n").map(lambda text: text.replace("b", ".py")))
def test_a_requested_file_is_always_a_valid_obligation(request_text):
    for name in requested_files(request_text, existing=()):
        assert str(Obligation.parse(name)) == name


@given(st.lists(st.text(), min_size=1, max_size=4, unique=True), st.integers(2, 5))
def test_a_cycle_trips_exactly_at_its_threshold(cycle, threshold):
    recent, tripped = [], []
    for turn in cycle * threshold:
        recent = remember(recent, [turn], threshold)
        tripped.append(is_looping(recent, threshold))
    assert tripped == [False] * (len(tripped) - 1) + [True]
