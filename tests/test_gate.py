"""Required outputs, requested files and loop detection, which are pure."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.ontology.files import Entry, essence_of
from longshift.ontology.gates import absence, addresses_in, doubts, evidence_gap
from longshift.ontology.loops import is_looping, remember
from longshift.ontology.obligations import Obligation, parse_all, shortfalls
from longshift.ontology.requested_files import requested_files


def files(contents):
    return {
        path: Entry("file", text, size=len(text), essence=essence_of(text.encode())) for path, text in contents.items()
    }


def unmet(entries, contents):
    return shortfalls(parse_all(entries), files(contents), contents.get)


@pytest.mark.parametrize(
    ("entry", "meaning"),
    [
        (" ./docs//a.md ", "docs/a.md"),
        ("docs\\a.md", "docs/a.md"),
        ("/workspace/a.md >= 1", "a.md"),
        ("site/*", "site/"),
        ("site/**>=3", "site/ >= 3"),
        ("./", "./"),
        ("useful links.md", "useful links.md"),
        ("i.html LINKS to a.html,p/*", "i.html links a.html, p/"),
    ],
)
def test_the_grammar(entry, meaning):
    assert str(Obligation.parse(entry)) == meaning


@pytest.mark.parametrize(
    "entry", ["", ".", "/etc/x", "a/../../b", ".git/x", "*.md", "a.md >= 2", "a/ >= 0", "a/ >= x", "a.html shows b.png"]
)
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
    st.dictionaries(
        st.sampled_from(["p/a", "p/b", "p/c/d", "pa", "q/a"]), st.sampled_from(["", " ", "x", "x\n", "y", "z"])
    ),
    st.integers(1, 4),
)
def test_a_count_needs_distinct_content_beneath_the_directory(contents, count):
    distinct = {text.strip() for path, text in contents.items() if path.startswith("p/") and text.strip()}
    assert (not unmet([f"p/ >= {count}"], contents)) == (len(distinct) >= count)


@pytest.mark.parametrize(
    ("owed", "now", "calls", "why"),
    [
        ("a.md", {}, 0, "NoToolCalls"),
        ("a.md", {}, 2, "ToolCallsNoWrites"),
        ("a.md", {"docs/a.md": "x"}, 1, "WroteOutsideWatchedPaths"),
        ("a.md", {"a.md": "\n"}, 1, "WritesFailContentCheck"),
        ("p/ >= 2", {"p/a": "x", "p/b": "x"}, 2, "WritesFailContentCheck"),
        ("p/ >= 2", {"p/a": "x", "p/b": "y"}, 2, "None"),
    ],
)
def test_absence(owed, now, calls, why):
    assert absence(unmet([owed], now), now, calls) == why


SITE = {
    "s/a b.html": "a",
    "s/c.html": "c",
    "s/i/1.png": "1",
    "s/i/2.png": "2",
    "s/i/copy.png": "2",
    "s/d/index.html": "d",
}


@pytest.mark.parametrize(
    ("duty", "page", "gap"),
    [
        (
            "links",
            '<a href="a%20b.html#top"><A HREF=/c.html?x><a href="https://e.org/no"><a href="#"><a href="d/">',
            None,
        ),
        ("links", '<a href="a b.html"><!-- <a href="c.html"> --> c.html', "does not link to s/c.html"),
        ("links s/c.html", '<a href="c.html"><a href="gone.html">', "refers to gone.html, which is not there"),
        ("links s/c.html", '<a href="c.html"><link href="style.css">', "refers to style.css"),
        ("links s/c.html", '<a href="C.html">', "refers to C.html"),
        ("links to s/d/", '<a href="../s/d">', None),
        ("shows s/i/", '<img src="i/1.png" srcset="i/2.png 2x, i/copy.png 3x">', None),
        ("shows s/i/", '<img src="i/1.png"><a href="i/2.png"><img src="i/copy.png">', "does not show s/i/2.png"),
        ("shows s/i/ >= 2", '<img src="i/2.png"><img src="i/copy.png">', "and has 1"),
        ("shows s/empty/", "<p>", "must show at least one file under s/empty/"),
    ],
)
def test_a_page_that_owes_links_or_pictures(duty, page, gap):
    gaps = list(unmet([f"s/index.html {duty}"], SITE | {"s/index.html": page}).values())
    assert gap in gaps[0] if gap else not gaps


def test_a_markdown_page_links_the_pages_owed_with_it():
    contents = {"index.md": "[A](p/a.md) `[B](p/b.md)`", "p/a.md": "a", "p/b.md": "b", "other.md": "x"}
    assert list(unmet(["index.md links", "p/"], contents).values()) == ["index.md does not link to p/b.md"]


@given(st.text('<>a href="src/.%[]()!#: \n', max_size=60), st.sampled_from(["a.html", "a.md"]))
def test_any_page_can_be_judged(page, name):
    assert all(gap.startswith(name) for gap in unmet([f"{name} links"], {name: page}).values())


@given(
    st.from_regex(r"https://[a-z]{1,5}\.org/[a-z0-9]{1,5}(_\([a-z]\))?(\?q=[a-z])?", fullmatch=True),
    st.sampled_from(["{}", "See {}.", "({})", "[a]({}), b", "<{}>", '<a href="{}">', "**{}**", "[{0}]({0})"]),
)
def test_an_address_is_found_whatever_surrounds_it(address, surrounding):
    assert addresses_in(surrounding.format(address) + ' <svg xmlns="http://www.w3.org/2000/svg">') == [address]


@pytest.mark.parametrize(
    ("cited", "looked", "gap"),
    [
        (["HTTP://www.E.org/a%20b/#x"], True, None),
        (["https://e.org/a b", "https://e.org/a"], True, "cited https://e.org/a,"),
        ([], True, "no source"),
        ([], False, "no successful"),
    ],
)
def test_the_evidence_gate(cited, looked, gap):
    found = evidence_gap(cited, ["https://e.org/a b"], looked=looked)
    assert gap in found if gap else found is None


@pytest.mark.parametrize(
    ("request_text", "owed"),
    [
        ("Write fib.py.", ["fib.py"]),
        ("Create `index.html`, `style.css` and `js/app.js` for a shop", ["index.html", "style.css", "js/app.js"]),
        ("Write a.py, which adds numbers, and a test file test_a.py", ["a.py", "test_a.py"]),
        ("Write a.py. Create README.md too", ["a.py", "README.md"]),
        ("Write join.py, which reads a.csv and b.csv and writes out.csv", ["join.py"]),
        ("Convert data.csv to data.json", ["data.json"]),
        ("Fix the bug in data.csv", ["data.csv"]),
        ("Summarise data.csv", []),
        ("Write an app that serves index.html, as app.py", ["app.py"]),
        ("A Node.js server like https://example.org/server.js, version 1.2", []),
        ("Write a script that reads input.txt and prints its length", []),
        ("Write a program that saves its log to out.txt", []),
        ("Write a script that greets me, and save it as hi.py", ["hi.py"]),
        ("Read prices.csv and write total.py", ["total.py"]),
        ("First a.json, an object. Then b.py, which loads it", ["a.json", "b.py"]),
        ("Write a.py. Then out.txt should appear when I run it", ["a.py"]),
        ("The name is wrong in data.csv and notes.md. Can you fix them?", ["data.csv", "notes.md"]),
    ],
)
def test_requested_files(request_text, owed):
    assert requested_files(request_text, existing={"data.csv", "notes.md"}) == owed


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


@pytest.mark.parametrize(
    ("before", "now", "doubt"),
    [
        ({}, {"a": "1", "b": "2"}, None),
        ({"a": "1", "b": "2"}, {"a": "1", "b": "3"}, None),
        ({}, {"p/LICENSE": "1", "q/LICENSE": "1"}, None),
        ({"a": "1", "b": "2"}, {"a": "1", "b": "2"}, "changed none"),
        ({"a": "1"}, {"a": "1", "b": "2"}, "as it was before the run: a."),
        ({}, {"a": "1", "b": "1\n"}, "copies of one file: a, b."),
    ],
)
def test_doubts_about_files_that_are_all_there(before, now, doubt):
    notes = doubts("writer", parse_all(list(now)), files(before), files(now))
    assert [doubt in note for note in notes] == ([True] if doubt else [])
