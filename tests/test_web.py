"""The web tools and the evidence gate, against servers of our own."""

import json

import httpx2
import pytest

from longshift.activities.network.rules import is_public
from longshift.activities.web.searching import Hit, duckduckgo
from longshift.activities.workspace.folder import Refused
from support.homes import Home, node, team
from support.model_server import by_turn, call, plan, write
from support.web_server import pdf, serving

ARTICLE = "<html><script>track()</script><body><article><h1>Tides</h1>{}</article></body></html>"
RESEARCHER = {"tools": ["web_search", "web_fetch", "download_pdf", "write_file"]}


@pytest.fixture(scope="module")
def web():
    with serving() as site:
        yield site


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, web):
    places = {"LONGSHIFT_SEARXNG_URL": web.url, "LONGSHIFT_ALLOWED_HOSTS": json.dumps([web.host])}
    home = Home(tmp_path_factory.mktemp("web"), LONGSHIFT_MAX_FILE_MB="1", **places)
    home.cli("up")
    yield home
    home.cli("down")


def search_finds(web, *urls):
    web.serve("/search", {"results": [{"url": url, "title": "Tides", "content": "About tides."} for url in urls]})
    return call("web_search", query="tides & moons")


async def test_searching_reading_and_downloading(run, model, web, workspace):
    page = web.serve(
        "/tides",
        ARTICLE.format("<p>Caf\xe9 owners know that the moon pulls the sea twice a day.</p>" * 3).encode("latin-1"),
        "text/html; charset=iso-8859-1",
    )
    moved, paper = (
        web.serve("/old", "", status=301, Location="/tides"),
        web.serve("/p", pdf("Spring tide"), "application/pdf"),
    )
    long, huge = web.serve("/long", "word " * 9000 + "END", "text/plain"), web.serve("/huge", "x" * 2**21)
    model.on(
        "worker",
        search_finds(web, page),
        *(call("web_fetch", url=url) for url in (moved, paper, long)),
        call("web_fetch", url=long, offset=45000),
        call("download_pdf", url=paper, path="papers/a.pdf"),
        call("download_pdf", url=page, path="b.pdf"),
        call("download_pdf", url=paper, path="../c.pdf"),
        call("web_fetch", url=huge),
        "Done.",
    )

    ended = await run(team(node(**RESEARCHER)))

    hits, text, from_pdf, start, end = ended.results[:5]
    assert hits == f"Tides\n{page}\nAbout tides." and "/search?q=tides+%26+moons&format=json" in web.visits
    assert "Café owners" in text and "track()" not in text and "<p>" not in text
    assert from_pdf == "Spring tide" and "offset=" in start and end == "END"
    assert ended.errors[5:] == [False, True, True, True] and [f.path for f in ended.files] == ["papers/a.pdf"]


async def test_a_private_address_is_refused_also_behind_a_redirect(run, model, web):
    with serving() as private:
        secret, port = private.serve("/secret", "hidden"), private.server_port
        detour, circle = (
            web.serve("/detour", "", status=302, Location=secret),
            web.serve("/o", "", status=302, Location="/o"),
        )
        urls = [
            secret,
            detour,
            f"http://localhost:{port}/secret",
            f"http://2130706433:{port}/secret",
            f"http://{web.host}@{private.host}/",
        ]
        calls = [call("web_fetch", url=url) for url in (*urls, circle, "file:///nothing", "http://[")]
        model.on("worker", *calls, call("download_pdf", url=detour, path="a.pdf"), "Done.")

        ended = await run(team(node(**RESEARCHER)))

        assert all(ended.errors) and not private.visits and all("allowed_hosts" in text for text in ended.results[:5])


@pytest.mark.parametrize(
    "address",
    [
        "10.1.2.3",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::7f00:1",
    ],
)
def test_which_addresses_count_as_private(address):
    assert not is_public(address) and is_public("93.184.215.14") and is_public("2606:2800::1")


async def test_an_isolated_team_has_no_web(run, model, web):
    model.on("worker", call("web_fetch", url=web.serve("/unseen", "x")), "Done.")
    assert (await run(team(node(**RESEARCHER), network_policy="Isolated"))).errors == [
        True
    ] and "/unseen" not in web.visits


async def test_the_search_that_needs_no_key(web):
    def result(href, more=""):
        snippet = '<a class="result__snippet">a <b>b</b></a>'
        return f'<div class="result {more}"><a class="result__a" href="{href}">T</a>{snippet}</div>'

    listing = (
        result("//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.org%2Fx&amp;rut=1")
        + result("https://b.org")
        + result("//ad", "result--ad")
    )
    async with httpx2.AsyncClient() as http:
        hits = await duckduckgo(http, web.serve("/html", f"<body>{listing}</body>"), "q")
        with pytest.raises(Refused, match="searxng_url"):
            await duckduckgo(http, web.serve("/html", "Are you a robot?", status=202), "q")
    assert hits == [Hit("T", "https://a.org/x", "a b"), Hit("T", "https://b.org", "a b")]


@pytest.mark.parametrize("lookup", ["an empty search", "a 404"])
async def test_a_source_that_was_never_seen_is_named_and_not_fetched(run, model, web, lookup):
    cited = web.url + "/" + lookup.replace(" ", "-")
    looking = call("web_fetch", url=cited) if lookup == "a 404" else search_finds(web)
    model.on("worker", looking, write("report.md", f"Tides are lunar ({cited})."), "Done.")

    ended = await run(team(node(**RESEARCHER, requires_evidence=True, owes=["report.md"]), step_rounds=1))

    assert ended.steps[0].status == "Skipped" and cited in ended.steps[0].error and cited in ended.review_notes
    assert web.visits.count(cited.removeprefix(web.url)) == (lookup == "a 404")


async def test_a_later_round_may_cite_what_an_earlier_one_found(run, model, web, workspace):
    (workspace / "report.md").write_text("The owner's own link: https://mine.example/a\n")
    adding = call("edit_file", path="report.md", old_text="\n", new_text="\nhttps://found.example/x\n")
    model.on("worker", search_finds(web, "https://found.example/x"), write("notes.md", "No address."), "Done.")
    model.on("worker again", adding, "Done.")
    ended = await run(team(node(tools=["web_search", "write_file", "edit_file"], requires_evidence=True)))
    assert ended.is_clean and [step.status for step in ended.steps] == ["Skipped", "Completed"]


@pytest.mark.parametrize(("cited", "clean"), [("https://found.example/x", True), ("https://made.up/y", False)])
async def test_the_research_template_cites_only_what_its_team_found(run, model, web, cited, clean):
    parts = [("researcher", name, {"required_outputs": [f"notes/{name}.md"]}) for name in ("sun", "moon")]
    steps = plan(
        *parts, ("critic", "Test it.", {"depends_on": [1, 2]}), ("synthesiser", "Report.", {"depends_on": [3]})
    )
    looking = search_finds(web, "https://found.example/x")
    model.always("research", lambda request: steps if "create_plan" in request.tools else "The moon.")
    model.always(
        "researcher",
        lambda r: by_turn(looking, write(f"notes/{r.task.split()[0]}.md", "https://found.example/x"), "Done."),
    )
    model.on("critic", write("critique.md"), "Done.")
    model.on("analyst", write("report.md", f"The moon. {cited}"), "Done.")

    ended = await run("research", "What makes tides?")

    assert ended.status == "Completed" and ended.is_clean == clean and len(ended.files) == 4
