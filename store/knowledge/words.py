"""Text as full-text search sees it, and ranking by it."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import combinations

_TOKEN = re.compile(r"\w+(?:[.-]\w+)*")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]{2,}")
_LONGEST_WORD = 100
_MOST_TERMS = 12
_MOST_PAIRED = 5
_USUAL_LENGTH = 45  # Different words in a passage.

# How many passages a search ranks by words. Beyond this, common words only count in those that rarer ones found.
CANDIDATES = 1200


def plain_words(text: str) -> str:
    """For Postgres to stem. Left to itself it would drop `<tags>`, and keep paths and camelCase in one piece."""
    text = unicodedata.normalize("NFKC", text)
    text = _UNSPACED.sub(lambda run: "".join(f" {run[0][n : n + 2]} " for n in range(len(run[0]) - 1)), text)
    words = re.findall(r"[^\W_]+", text)
    parts = [part for word in words if len(split := _HUMP.split(word)) > 1 for part in split]
    return " ".join(word for word in (*words, *parts) if len(word) <= _LONGEST_WORD).casefold()


def identifiers(text: str) -> str:
    """Names such as `max_wal_size` or `os.path`, which are also indexed whole."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    names = {name for token in tokens for name in (token, *token.split("."))}
    return " ".join(sorted(name for name in names if not name.isalnum() and len(name) <= _LONGEST_WORD))


def lexemes(words: str, names: str) -> str:
    """SQL for the tsvector of two SQL expressions, which hold the results of the functions above."""
    return f"(to_tsvector('english', {words}) || array_to_tsvector(string_to_array({names}, ' ')))"


def _quoted(word: str) -> str:
    return f"'{word}'"  # Neither function above lets a quote or a backslash through.


class Terms:
    """A query's words, weighted by how rare they are among the passages that are searched, as in BM25."""

    def __init__(self, counts: Mapping[str, int], passages: int) -> None:
        rarest = sorted((word for word in counts if counts[word]), key=lambda word: (counts[word], word))
        self._counts = {word: counts[word] for word in rarest[:_MOST_TERMS]}
        self._passages = max([passages, *counts.values()])
        # A word that no passage has still counts toward the whole, so that matching the rest is not a full match.
        whole = sum(map(self._rarity, [*self._counts.values(), *(1 for count in counts.values() if not count)]))
        self.weights = [self._rarity(count) / whole for count in self._counts.values()]
        self.queries = list(map(_quoted, self._counts))

    def _rarity(self, count: int) -> float:
        return math.log(1 + (max(self._passages - count, 0) + 0.5) / (count + 0.5))

    def score(self, queries: str, weights: str) -> str:
        """SQL for a passage's score, given that for the two arrays. It is about 1 with each word once."""
        # `ts_rank` levels off as a word is repeated, and gives 0.304 for one use. A heading's words count more.
        ranks = (
            f"({weights}::float8[])[{n}] * ts_rank('{{0.5, 0, 0, 0.8}}', words, ({queries}::text[]::tsquery[])[{n}])"
            for n in range(1, len(self.queries) + 1)
        )
        unused = f"0::float8 * cardinality({queries}::text[]) * cardinality({weights}::float8[])"
        return f"({' + '.join(ranks) or unused}) / 0.304 / (0.8 + 0.2 * length(words) / {_USUAL_LENGTH})"

    def nets(self) -> Iterator[str]:
        """Queries that together catch the likely passages: any rare word, or several common ones together."""
        common, rare, caught = list(self._counts), [], 0
        while common and (caught := caught + self._counts[common[0]]) <= CANDIDATES:
            rare.append(common.pop(0))
        if rare:
            yield " | ".join(map(_quoted, rare))
        if not (common := common[:_MOST_PAIRED]) or (rare and len(common) == 1):
            return
        for size in range(min(2, len(common)), len(common) + 1):
            groups = list(combinations(common, size))
            if size == len(common) or sum(map(self._expected, groups)) <= CANDIDATES / 3:  # Words come in clusters.
                yield " | ".join(" & ".join(map(_quoted, group)) for group in groups)
                return

    def _expected(self, words: tuple[str, ...]) -> float:
        return self._passages * math.prod(self._counts[word] / self._passages for word in words)
