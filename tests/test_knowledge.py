"""Knowledge, with the real embedding model unless a test serves one of its own."""

import asyncio
import os
import random
import secrets
import shutil
import zlib
from contextlib import aclosing, asynccontextmanager

import asyncpg
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given
from hypothesis import strategies as st

from longshift.activities.knowledge.passages import LONGEST, passages_of, storable
from longshift.activities.knowledge.retrieval import Reach, Retriever
from longshift.composition.library import Library
from longshift.composition.packs import packs_of
from longshift.composition.schema import TeamConfig
from longshift.ontology.errors import BadInput, NotFound
from longshift.ontology.knowledge import NewNote
from longshift.starter.knowledge import Knowledge, reindex
from longshift.store import dumps
from longshift.store.knowledge.vectors import INDEXED_FROM
from longshift.store.knowledge.words import identifiers, plain_words
from support.api import as_holder_of, everything
from support.homes import Ended, node, team, until
from support.model_server import call

TOOLS = ["write_knowledge", "search_knowledge"]
FACTS = {
    "Releases": "We ship new versions on Tuesdays only, after the smoke tests pass.",
    "Kitchen": "The espresso machine must be descaled monthly.",
    "Billing": "Invoices are payable within thirty days.",
}
PARAPHRASE = "Which weekday are deployments allowed?"  # It shares no word with the fact.


def new_name():
    return f"p-{secrets.token_hex(4)}"


def search(query):
    return call("search_knowledge", query=query)


def pdf(*pages):
    streams = [f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET" for text in pages]
    font = "/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for n, stream in enumerate(streams):
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{font}/Contents {4 + 2 * n} 0 R>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode()


def save(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())


async def with_facts(client):
    knowledge = await Knowledge.begun(client, new_name())
    for title, content in FACTS.items():
        saved = await knowledge.write(NewNote(title=title, content=content), "test")
    return knowledge, saved.notice


async def seeded(knowledge, *folders):
    return [job async for job in knowledge.watch((await knowledge.seed(folders)).id)][-1]


@asynccontextmanager
async def database(url):
    connection = await asyncpg.connect(url)
    try:
        yield connection
    finally:
        await connection.close()


async def test_a_fact_is_found_in_the_next_run_by_a_paraphrase_and_elsewhere_only_once_shared(client, home, model):
    async def run(project, *replies, **more):
        model.on("worker", *replies, "Done.")
        return await Ended.of(await client.start(team(node(tools=TOOLS), **more), "Go.", project=project))

    ours, theirs = new_name(), new_name()
    writes = [call("write_knowledge", title=title, content=content) for title, content in FACTS.items()]
    first = await run(ours, *writes, writes[0])
    knowledge = await Knowledge.of(client, ours)
    assert [(s.title, s.author, s.run_id) for s in await knowledge.sources()] == [
        (title, "worker", first.id) for title in sorted(FACTS)
    ]
    [found] = (await run(ours, search(PARAPHRASE))).results
    assert found.startswith('[1] Note "Releases" of 20') and FACTS["Releases"] in found.partition("[2]")[0]

    greedy = {"target_collections": ["*", f"{ours}:notes"]}
    assert (await run(theirs, search(PARAPHRASE), **greedy)).results == ["[Nothing was found.]"]
    await knowledge.share("notes", [theirs])
    mine = call("write_knowledge", title="Mine", content="Theirs alone.")
    shared = await run(theirs, mine, search(PARAPHRASE), target_collections=[f"{ours}:notes", "findings"])
    assert f"from {ours}:notes\n{FACTS['Releases']}" in shared.results[1]
    other = await Knowledge.of(client, theirs)
    assert [(s.collection, s.title) for s in await other.sources()] == [("findings", "Mine")]
    with pytest.raises(NotFound):
        await other.forget_source((await knowledge.sources())[0].id)
    with pytest.raises(NotFound, match="read-only"):
        await other.forget_collection(f"{ours}:notes")
    await knowledge.share("notes", [], with_all=True)
    refusal = home.cli("knowledge", "share", "notes", theirs, "--stop", "--project", ours, status=2)
    assert "would still read it" in refusal.stderr
    await knowledge.share("notes", [])
    assert [hit.source for hit in (await other.search(PARAPHRASE)).hits] == ["Mine"]

    await knowledge.write(NewNote(title="Later", content="Written after the first run."), "test")
    fork = await (await first.handle.fork(after_step=1)).wait()
    await client.delete_project(ours)
    hits = (await (await Knowledge.of(client, fork.project)).search(PARAPHRASE)).hits
    assert hits[0].source == "Releases" and {hit.source for hit in hits} == {*FACTS}


async def test_a_run_seeds_its_folders_and_later_only_what_changed(client, run, model, workspace, tmp_path):
    guide = "---\ntitle: Guide\n---\n# Guide\n\n```\n# no heading\n```\n\n## Refunds\n\nMoney goes back in a week.\n"
    page = "<title>Help</title><nav>menu</nav><h2>Parking</h2><p>Leave cars <b>behind</b> the café.<script>x()</script>"
    wanted = {
        "GUIDE.MD": guide.replace("\n", "\r\n").encode("utf-8-sig"),
        "help.HTM": f'<meta charset="windows-1252">{page}'.encode("cp1252"),
        "Manual.PDF": pdf("Welcome.", "The boiler is reset with the red lever."),
        "notepad.txt": "\r\nThe wifi is called Zürich.\r\n".encode("utf-16"),
        "src/pool.py": "import os\n\nMAX_POOL_SIZE = 7\n",
        "src/prose.txt": "The max size of the pool is large. A pool has a max size.",
    }
    hidden = (".env", "prod.env", ".git/notes.md", "secrets.yaml", "db_credentials.json", "node_modules/a/index.js")
    key = f"-----BEGIN RSA PRIVATE KEY-----\n{'hunter2A' * 8}\n"
    save(workspace / "docs", wanted | dict.fromkeys(hidden, "hunter2") | {"key.txt": key, "bad.pdf": "%PDF-1.4"})
    save(tmp_path, {"outside/out.md": "hunter2"})
    (workspace / "docs/link.md").symlink_to(tmp_path / "outside/out.md")
    (workspace / "docs/linked").symlink_to(tmp_path / "outside")
    (workspace / "away").symlink_to(tmp_path / "outside")

    model.on("all", search("how do I get reimbursed"), search("pip says externally-managed-environment"), "Done.")
    model.on("narrow", search("how do I get reimbursed"), "Done.")
    nodes = (
        node("all", tools=TOOLS),
        node("narrow", tools=TOOLS, knowledge_filter="docs/src/", knowledge_filters=["*.htm"]),
    )
    ended = await run(team(*nodes, knowledge_packs=["python"]) | {"knowledgeFolders": ["docs", "./docs/src"]})
    refunds, from_a_pack, narrowed = ended.results
    assert refunds.startswith('[1] docs/GUIDE.MD, line 12, under "Guide > Refunds"\nMoney goes back in a week.\n')
    assert 'under "Python > Installing packages", from pack:python' in from_a_pack.splitlines()[0]
    cited = {line.split()[1].rstrip(",") for line in narrowed.splitlines() if line.startswith("[")}
    assert cited == {"docs/src/pool.py", "docs/src/prose.txt", "docs/help.HTM"}
    assert "Seeded docs, ./docs/src. Files: 8, 8 new or changed, 0 removed." in [
        notice.text for notice in ended.events("session.notice")
    ]

    knowledge = await Knowledge.of(client, ended.project)
    for query, citation, text in [
        ("where to put my vehicle", 'docs/help.HTM, under "Help > Parking"', "Leave cars behind the café."),
        ("restart the heating", "docs/Manual.PDF, page 2", "The boiler is reset with the red lever."),
        ("wireless network name", "docs/notepad.txt, line 2", "The wifi is called Zürich."),
        ("max_pool_size", "docs/src/pool.py, lines 1-3", "import os\n\nMAX_POOL_SIZE = 7"),
    ]:
        best = (await knowledge.search(query)).hits[0]
        assert (best.citation, best.text) == (citation, text)
    assert not any("hunter2" in hit.text for hit in (await knowledge.search("hunter2", limit=50)).hits)
    before = {source.title: source for source in await knowledge.sources()}
    assert {title for title, source in before.items() if source.passages} == {f"docs/{path}" for path in wanted}
    assert before["docs/key.txt"].problem == "holds a private key"

    (workspace / "docs/Manual.PDF").unlink()
    os.utime(workspace / "docs/GUIDE.MD")
    save(workspace, {"docs/notepad.txt": "The wifi is called Geneva."})
    job = await seeded(knowledge)
    assert (job.status, job.files, job.files_changed, job.files_removed, job.passages) == ("completed", 7, 1, 1, 1)
    after = {source.title: source for source in await knowledge.sources()}
    assert {title for title in before if before[title] != after.get(title)} == {"docs/Manual.PDF", "docs/notepad.txt"}

    async def pool_sizes(*collections):
        reach = Reach((await store.runs.project_named(ended.project)).id, collections)
        hits = (await Retriever(store, client.settings).search(reach, "max_pool_size", 50)).hits
        return [hit.text[-1] for hit in hits if hit.source == "docs/src/pool.py"]

    store = await client.store()
    for size, folder in (("5", "docs"), ("3", "docs/src")):
        save(workspace, {"docs/src/pool.py": f"MAX_POOL_SIZE = {size}"})
        assert (await seeded(knowledge, folder)).files_changed == 1
        assert await pool_sizes() == await pool_sizes("docs") == await pool_sizes("docs/src") == [size]
    await knowledge.forget_source(after["docs/src/prose.txt"].id)
    assert "docs/src/prose.txt" not in {source.title for source in await knowledge.sources()}
    shutil.rmtree(workspace / "docs/src")
    assert (await seeded(knowledge)).files_removed == 1 and await pool_sizes() == []
    for folder, reason in [("away", "leads outside the workspace"), ("docs/.git", "may hold secrets")]:
        job = await seeded(knowledge, folder)
        assert job.status == "failed" and reason in job.error


async def test_a_seed_job_whose_worker_is_killed_finishes_with_no_duplicates(own_home, workspace):
    files, parts = 150, 3
    sections = {
        n: [f"# Part {part}\n\nItem {n} has code K{n}x{part}.\n" for part in range(parts)] for n in range(files)
    }
    save(workspace, {f"docs/{n}.md": "\n".join(texts) for n, texts in sections.items()})
    async with own_home.client() as client:
        knowledge = await Knowledge.begun(client, "handbook", workspace)
        job = await knowledge.seed(["docs"])
        async with database(client.stack.database_url) as db, database(client.stack.database_url) as holder:
            # A lock holds the job at a known place, so that the kill is midway however fast the machine is.
            for status, done in (("reading", "files_done"), ("embedding", "passages_done")):
                while (now := await knowledge.job(job.id)).status != status or not getattr(now, done):
                    assert not now.is_over
                    await asyncio.sleep(0.005)
                async with holder.transaction():
                    await holder.execute("SELECT FROM knowledge_collections FOR UPDATE")
                    assert (await knowledge.job(job.id)).status == status
                    kept = await db.fetch("SELECT id FROM knowledge_chunks")
                    for pid in client.stack.worker_pids:
                        os.kill(pid, 9)
                await asyncio.to_thread(until, lambda: not client.stack.worker_pids)
                await client.stack.up()

            job = [now async for now in knowledge.watch(job.id)][-1]
            assert (job.status, job.files_done, job.problems) == ("completed", files, [])
            assert 0 < job.passages == job.passages_done < files * parts  # The last try did only what was left.
            rows = await db.fetch("SELECT id, text FROM knowledge_chunks")
            assert len(rows) == len({row["text"] for row in rows}) == files * parts
            assert {row["id"] for row in kept} == {row["id"] for row in rows}
            space = await db.fetchval("SELECT name FROM knowledge_vectors")
            assert await db.fetchval(f"SELECT count(*) FROM knowledge_vectors_{space}") == files * parts
            assert await db.fetchval("SELECT passages FROM knowledge_words WHERE word = 'item'") == files * parts
    assert own_home.json("knowledge", "search", "K77x2", "--project", "handbook")["hits"][0]["source"] == "docs/77.md"


class Embeddings:
    """A slot whose vectors are sums of random ones for each word. Another `seed` is another model."""

    def __init__(self):
        self.seed, self.dimensions, self.status = 0, 24, 200

    def vector(self, text):
        generators = [random.Random(zlib.crc32(word.encode()) + self.seed) for word in text.split()]
        return [sum(generator.random() - 0.5 for generator in generators) for _ in range(self.dimensions)]

    async def answer(self, request):
        assert request.headers["Authorization"] == "Bearer key-1"
        texts = (await request.json())["input"]
        data = [{"index": index, "embedding": self.vector(text)} for index, text in enumerate(texts)]
        return web.json_response({"data": data[::-1]}, status=self.status)


@pytest.fixture
async def slot():
    app, model = web.Application(), Embeddings()
    app.router.add_post("/v1/embeddings", model.answer)
    async with TestServer(app, host="127.0.0.1") as server:
        slots = {"vectors": {"base_url": str(server.make_url("/v1")), "api_key": "key-1"}}
        model.settings = {"slots": slots, "embedding_slot": "vectors", "embedding_model": "toy"}
        yield model


@pytest.fixture
async def outside_database(client):
    """An empty one whose owner may not add extensions, and its address for a superuser."""
    name, url = f"db_{secrets.token_hex(4)}", client.stack.database_url
    async with database(url) as admin:
        await admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'pw'")
        await admin.execute(f"CREATE DATABASE {name} OWNER {name}")
        for_superuser = url.replace("/postgres?", f"/{name}?")
        yield f"postgresql://{name}:pw@{for_superuser.partition('@')[2]}", for_superuser
        await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


async def test_a_restore_without_pgvector_and_changes_of_model_lose_nothing(
    client, home, slot, outside_database, tmp_path
):
    url, for_superuser = outside_database
    project = (await with_facts(client))[0]._project.name
    dumped = await dumps.dump((await client.store()).engine, lambda table: (tmp_path / table).open("wb"))
    await dumps.load(url, dumped, lambda table: tmp_path / table)

    async with home.client(database_url=url) as restored, database(for_superuser) as db:
        knowledge = await Knowledge.of(restored, project)
        found = await knowledge.search("invoice")
        assert [hit.source for hit in found.hits] == ["Billing"] and "CREATE EXTENSION vector" in found.notice
        saved = await knowledge.write(NewNote(title="Pets", content="Dogs may come to the office."), "test")
        assert "needs pgvector" in saved.notice
        await db.execute("CREATE EXTENSION vector")
        found = await knowledge.search("Can I bring my puppy?")
        assert (found.hits[0].source, found.notice) == ("Pets", None)

        async with home.client(database_url=url, **slot.settings) as moved:
            through_slot, exact = await Knowledge.of(moved, project), f"Kitchen\n{FACTS['Kitchen']}"
            for slot.seed, slot.dimensions in ((0, 24), (1, 24), (1, 40)):  # Each time under the same name.
                best = (await through_slot.search(exact)).hits[0]
                assert best.source == "Kitchen" and best.score > 1.2
            slot.status = 503
            found = await through_slot.search("espresso")
            assert [hit.source for hit in found.hits] == ["Kitchen"] and "answered 503" in found.notice
            slot.status = 200
            await through_slot.write(NewNote(title="Plants", content="Water the ferns weekly."), "test")
            assert await db.fetchval("SELECT count(*) FROM knowledge_vectors") == 4
            async with aclosing(reindex(moved)) as steps:
                assert all([done <= total async for done, total in steps])
            assert await db.fetchval("SELECT count(*) FROM knowledge_vectors") == 1
        assert (await knowledge.search("caring for greenery")).hits[0].source == "Plants"


async def test_a_small_project_keeps_its_recall_beside_a_large_one(home, slot, outside_database, tmp_path):
    _, url = outside_database
    save(tmp_path, {"big.md": "".join(f"# h\nquery w{n}\n" for n in range(INDEXED_FROM))})
    async with home.client(database_url=url, **slot.settings) as client, database(url) as db:
        large, (small, _) = await Knowledge.begun(client, "large"), await with_facts(client)
        await large.upload([tmp_path / "big.md"], "notes", "test")
        async for _ in reindex(client):
            pass
        assert await db.fetchval("SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%hnsw%'") == 1
        assert (await large.search("big.md h query w1234")).hits[0].text == "query w1234"
        # Every one of the large project's passages is nearer than any of these, and no word matches.
        assert {hit.source for hit in (await small.search("big.md h query")).hits} == {*FACTS}


def test_the_command_line_adds_lists_and_forgets(home, tmp_path):
    save(tmp_path, {"rota.txt": "Ana waters the plants.", ".env": "KEY=1"})
    project = ("--project", new_name())
    refused = home.cli("knowledge", "add", tmp_path / "rota.txt", tmp_path / ".env", *project, status=2)
    assert "has the name of a secret. Nothing was added." in refused.stderr
    [added] = home.json("knowledge", "add", tmp_path / "rota.txt", *project)
    assert "rota.txt" in home.cli("knowledge", "list", "notes", *project).stdout
    home.cli("knowledge", "forget", added["source"]["id"], *project)
    assert [(one["name"], one["passages"]) for one in home.json("knowledge", "list", *project)] == [("notes", 0)]


def test_a_scoped_token_reaches_only_its_projects_knowledge(api):
    ours, theirs = (api.post("/api/projects", json={"name": new_name()}).json() for _ in range(2))
    mine, other = (f"/api/projects/{project['id']}/knowledge" for project in (ours, theirs))
    note = api.post(f"{other}/sources", json={"title": "Plan", "content": "Buy the\x00 rival."}).json()["source"]
    [collection] = everything(api, f"{other}/collections")
    token = api.post("/api/tokens", json={"name": new_name(), "projects": [ours["name"]]}).json()["token"]
    readers = {"projects": [ours["name"]]}
    with as_holder_of(token, str(api.base_url)) as guest:
        assert guest.post(f"{other}/search", json={"query": "rival"}).status_code == 404
        assert guest.post(f"{mine}/search", json={"query": "rival", "filters": ["*"]}).json()["hits"] == []
        assert guest.put(f"{mine}/collections/{collection['id']}/readers", json=readers).status_code == 403
        api.put(f"{other}/collections/{collection['id']}/readers", json=readers).raise_for_status()
        assert guest.post(f"{mine}/search", json={"query": "rival"}).json()["hits"][0]["text"] == "Buy the rival."
        assert guest.delete(f"{mine}/sources/{note['id']}").status_code == 404
        assert guest.delete(f"{mine}/collections/{collection['id']}").status_code == 404
        assert guest.post(f"{mine}/seed-jobs", json={"folders": ["docs"]}).status_code == 409


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({}, ["shell", "sql", "house"]),
        ({"base_image": "node:22"}, ["shell", "sql", "web", "house"]),
        ({"knowledge_packs": []}, []),
        ({"knowledge_packs": ["web"]}, ["web"]),
        ({"knowledge_packs": ["web", "sql"], "auto_detect_knowledge": True}, ["web", "sql", "shell", "house"]),
    ],
)
def test_packs_are_detected_listed_or_both(library, tmp_path, fields, names):
    save(tmp_path / "knowledge", {"house/pack.json": '{"words": ["house style"]}', "plain/a.md": "No manifest."})
    packs = Library.load(library.tool_groups, tmp_path).packs
    nodes = [{"tools": ["run_command"], "system_prompt": "Write SQL in the House Style, for the pipeline."}]
    assert [pack.name for pack in packs_of(TeamConfig(nodes=nodes, **fields), packs)] == names
    save(tmp_path / "knowledge", {"house/pack.json": '{"word": []}'})
    with pytest.raises(BadInput, match=r"pack\.json: word: unknown key"):
        Library.load(library.tool_groups, tmp_path)


@given(st.lists(st.one_of(st.text("ab <>/#`\n\f'\\.é", max_size=40), st.just("word " * 300), st.just("x" * 2000))))
def test_passages_are_bounded_lose_nothing_and_know_their_lines(pieces):
    text = "".join(pieces)
    passages, lines = passages_of("a.txt", text.encode()), storable(text).split("\n")
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(text.split())
    for passage in passages:
        assert "".join(passage.text.split()) in "".join(
            "".join(lines[passage.first_line - 1 : passage.last_line]).split()
        )
    for name in ("a.txt", "a.md", "a.html"):
        assert all(0 < len(passage.text) <= LONGEST for passage in passages_of(name, text.encode()))
    assert not {*"'\\"} & {*plain_words(text), *identifiers(text)}
