"""How well and how fast knowledge is searched: `python -m bench.knowledge`. It reads the PostgreSQL 15 manual."""

import argparse
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import asyncpg
import numpy
import uvloop

from longshift.activities.knowledge.retrieval import Reach, Retriever
from longshift.ontology.knowledge import Hit, Passage
from longshift.settings import Settings
from longshift.starter.client import Longshift
from longshift.starter.knowledge import Knowledge, reindex
from longshift.store.knowledge.searching import WORDS_WEIGHT
from longshift.store.knowledge.sources import Document

_PACKAGE = "postgresql-doc-15"
# Left out to save time: release notes, the index, and references for the server's internals.
_LEFT_OUT = re.compile(
    r"release|bookindex|catalog|infoschema|ecpg|spi|view-|protocol|sql-keywords|features|unsupported"
)
_WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.2)
_DEPTH = 10
_PER_FILLER = 500


class Question(NamedTuple):
    kind: str
    text: str
    pages: list[str]

    def rank_in(self, hits: list[Hit]) -> float:
        for rank, hit in enumerate(hits, 1):
            has_name = self.kind != "name" or self.text.lower() in f"{hit.heading} {hit.text}".lower()
            if Path(hit.source).stem in self.pages and has_name:
                return rank
        return float("inf")


def _questions() -> list[Question]:
    lines = Path(__file__).with_name("knowledge-questions.tsv").read_text().splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return [Question(kind, text, pages.split()) for kind, text, pages in rows]


def _fetch_manual(folder: Path) -> Path:
    subprocess.run(["apt-get", "-qq", "download", _PACKAGE], cwd=folder, check=True, capture_output=True)
    subprocess.run(["dpkg", "-x", next(folder.glob("*.deb")), folder], check=True)
    return folder / "usr/share/doc" / _PACKAGE / "html"


def _mrr(ranks: list[float]) -> float:
    return statistics.mean(1 / rank for rank in ranks)


async def _quality(client: Longshift, project: int, questions: list[Question]) -> None:
    store = await client.store()
    retriever, best = Retriever(store, client.settings), store.knowledge.searches.best
    scope = await retriever.scope(Reach(project))

    async def ranks(asked: list[Question], words: bool, meaning: bool, weight: float = WORDS_WEIGHT) -> list[float]:
        return [
            one.rank_in(
                await best(
                    scope, one.text * words, await retriever.meaning(one.text) if meaning else None, _DEPTH, weight
                )
            )
            for one in asked
        ]

    tuning, held_out = questions[::2], questions[1::2]
    tuned = [f"{weight}: {_mrr(await ranks(tuning, True, True, weight)):.3f}" for weight in _WEIGHTS]
    print(f"\nMRR on the {len(tuning)} tuning questions, by the weight of words ({WORDS_WEIGHT} is in use):", *tuned)
    kinds = list(dict.fromkeys(one.kind for one in held_out))
    print(f"\n| {len(held_out)} held-out questions | MRR@10 | First | In the first 5 | MRR: {' | '.join(kinds)} |")
    print("|---" * (4 + len(kinds)) + "|")
    results = {}
    for name, halves in {"Words": (True, False), "Meaning": (False, True), "Combined": (True, True)}.items():
        found = results[name] = await ranks(held_out, *halves)
        by_kind = (_mrr([r for r, one in zip(found, held_out, strict=True) if one.kind == kind]) for kind in kinds)
        counts = " | ".join(str(sum(rank <= most for rank in found)) for most in (1, 5))
        print(f"| {name} | {_mrr(found):.3f} | {counts} | {' | '.join(f'{mrr:.2f}' for mrr in by_kind)} |")
    for half in ("Words", "Meaning"):
        gains = 1 / numpy.array(results["Combined"]) - 1 / numpy.array(results[half])
        low, high = numpy.percentile(numpy.random.default_rng(0).choice(gains, (5000, len(gains))).mean(1), [2.5, 97.5])
        print(f"MRR gained over {half.lower()}: {gains.mean():+.3f} (95% bootstrap interval {low:+.3f} to {high:+.3f})")


async def _fill(client: Longshift, db: asyncpg.Connection, project: int, passages: int) -> None:
    """A filler is the halves of two real passages. Its vector is the sum of theirs, with noise."""
    store, chance, noise = await client.store(), random.Random(0), numpy.random.default_rng(0)
    [collection] = await store.knowledge.collections.readable(project)
    space = (await Retriever(store, client.settings).meaning("any")).space
    real = await db.fetch(f"SELECT text, embedding::real[] FROM knowledge_chunks JOIN {space.table} ON chunk_id = id")
    texts, vectors = [row[0] for row in real], numpy.array([row[1] for row in real])
    for start in range(len(real), passages, _PER_FILLER):
        pairs = [chance.sample(range(len(real)), 2) for _ in range(min(_PER_FILLER, passages - start))]
        made = [Passage(text=f"{texts[a][: len(texts[a]) // 2]} {texts[b][len(texts[b]) // 2 :]}") for a, b in pairs]
        source = await store.knowledge.sources.put(collection.id, Document("upload", str(start), "filler", "", made))
        mixed = vectors[numpy.array(pairs)].sum(axis=1) + noise.normal(0, 0.03, (len(pairs), space.dimensions))
        mixed /= numpy.linalg.norm(mixed, axis=1, keepdims=True)
        ids = await db.fetch("SELECT id FROM knowledge_chunks WHERE source_id = $1 ORDER BY position", source.id)
        await store.knowledge.vectors.add(
            space, collection.id, {r[0]: v for r, v in zip(ids, mixed.tolist(), strict=True)}
        )


async def _latency(knowledge: Knowledge, questions: list[Question], label: str) -> None:
    """The whole search as a caller makes it, with the query's embedding. No query has been asked of these rows yet."""
    await knowledge.search("warm up")
    times = []
    for question in questions:
        started = time.perf_counter()
        found = await knowledge.search(question.text)
        times.append((time.perf_counter() - started) * 1000)
        assert found.hits and not found.notice
    median, high = numpy.percentile(times, [50, 95])
    print(f"{label}: median {median:.1f} ms, 95th percentile {high:.1f} ms, slowest {max(times):.1f} ms")


async def _recall(client: Longshift, db: asyncpg.Connection, project: int, questions: list[Question]) -> float:
    store = await client.store()
    retriever, shares = Retriever(store, client.settings), []
    scope = await retriever.scope(Reach(project))
    for question in questions:
        meaning = await retriever.meaning(question.text)
        tenth = await db.fetchval(  # The minus sign keeps the index out of it.
            f"SELECT -(embedding <#> $1::real[]::halfvec) FROM {meaning.space.table} "
            f"WHERE collection_id = $2 ORDER BY 1 DESC OFFSET {_DEPTH - 1} LIMIT 1",
            *(meaning.vector, scope.whole[0].id),
        )
        hits = await store.knowledge.searches.best(scope, "", meaning, _DEPTH)
        shares.append(sum(hit.score >= round(tenth, 4) for hit in hits) / _DEPTH)
    return statistics.mean(shares)


async def _seeded(client: Longshift, name: str, pages: list[Path], workspace: Path) -> tuple[Knowledge, int]:
    (workspace / "manual").mkdir(parents=True)
    for page in pages:
        shutil.copy(page, workspace / "manual")
    knowledge = await Knowledge.begun(client, name, workspace)
    await client.temporal()
    for label in ("Seeded", "Seeded again"):
        started = time.perf_counter()
        job = [now async for now in knowledge.watch((await knowledge.seed(["manual"])).id)][-1]
        assert job.status == "completed" and not job.problems, job
        print(f"{label} {name}: {job.files} pages, {job.passages:,} passages, {time.perf_counter() - started:.1f} s")
    project = await (await client.store()).runs.project_named(name)
    assert project and project.id
    return knowledge, project.id


async def _measure(client: Longshift, manual: Path, folder: Path, passages: int) -> None:
    questions, pages = _questions(), [page for page in sorted(manual.glob("*.html")) if not _LEFT_OUT.match(page.name)]
    assert not (absent := {page for one in questions for page in one.pages} - {page.stem for page in pages}), absent
    large, large_id = await _seeded(client, "large", pages, folder / "large")
    await _quality(client, large_id, questions)
    if not passages:
        return
    print()
    db, started = await asyncpg.connect(client.stack.database_url), time.perf_counter()
    # Building the index once is several times faster than adding each filler to it.
    for row in await db.fetch("SELECT indexname FROM pg_indexes WHERE indexdef LIKE '%USING hnsw%'"):
        await db.execute(f"DROP INDEX {row[0]}")
    await _fill(client, db, large_id, passages)
    async for _ in reindex(client):
        pass
    print(f"Filled to {passages:,} passages and indexed: {time.perf_counter() - started:.0f} s")
    tutorial = [page for page in pages if page.name.startswith("tutorial")]
    small, small_id = await _seeded(client, "small", tutorial, folder / "small")
    await db.execute("VACUUM ANALYZE")  # Or autovacuum would do so during the timing.
    for knowledge, project, label in (
        (large, large_id, f"{passages:,} passages"),
        (small, small_id, "A small project"),
    ):
        await _latency(knowledge, questions, label)
        print(f"  Of the 10 truly nearest vectors it finds {await _recall(client, db, project, questions[::2]):.1%}")
    await db.close()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manual", type=Path, help=f"its HTML pages; by default, Debian's {_PACKAGE} is fetched")
    parser.add_argument("--passages", type=int, default=100_000, help="0 measures quality only")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("LONGSHIFT_", "TEMPORAL_"))]:
        if name != "LONGSHIFT_CACHE":
            del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="longshift-bench-") as scratch:
        folder = Path(scratch)
        os.environ["LONGSHIFT_HOME"] = str(folder / "home")
        async with Longshift.connect(Settings.load()) as client:
            try:
                await _measure(client, options.manual or _fetch_manual(folder), folder, options.passages)
            finally:
                await client.stack.down()


if __name__ == "__main__":
    uvloop.run(main())
