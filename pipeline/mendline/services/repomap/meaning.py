"""How close texts are in meaning: by an embedding model, whose vectors are cached by content, or else by words."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Protocol

from mendline.services.repomap.bm25 import plain_words, query_of
from mendline.services.repomap.build import RepoMap
from mendline.services.repomap.cache import load_cached, save_cached
from mendline.services.repomap.outline import Symbol

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

_DEFINITION_WORDS = 48
_DEFINITION_LINES = 60
_LONGEST_TEXT = 2000


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Equal only for models that give the same vectors."""

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]] | None:
        """A vector for each text. None if the model cannot be used, which the embedder has then said."""


def definition_cosines(
    queries: Sequence[str], symbols: Sequence[Symbol], repomap: RepoMap, embedder: Embedder
) -> dict[Symbol, float]:
    """How close each definition is to the queries, on average. Empty if the model cannot be used."""
    lines = cache(repomap.lines)
    found = _vectors([*queries, *(describe(symbol, lines(symbol.path)) for symbol in symbols)], embedder)
    if found is None:
        return {}
    return dict(zip(symbols, (found[len(queries) :] @ found[: len(queries)].mean(axis=0)).tolist(), strict=True))


def describe(symbol: Symbol, lines: Sequence[str]) -> str:
    """A definition as plain words, each once. Punctuation and repeats would take most of a small model's time."""
    place = plain_words(" ".join([*symbol.path.rpartition(".")[0].split("/")[-2:], symbol.name]))
    body = plain_words("\n".join(lines[symbol.start - 1 : symbol.end][:_DEFINITION_LINES]))
    return " ".join(list(dict.fromkeys([*place, *body]))[:_DEFINITION_WORDS])


def closeness(texts: Sequence[str], embedder: Embedder | None = None) -> list[list[float]]:
    """For each pair of texts, from 0 for nothing in common to 1 for the same.

    It is the cosine of their words, where those that few of the texts have weigh more. With an embedding model, it is
    the mean of that and the cosine of their vectors.
    """
    queries = [query_of(text) for text in texts]
    holders = Counter(term for query in queries for term in query)
    weighted = [{term: count * math.log(1 + len(texts) / holders[term]) for term, count in q.items()} for q in queries]
    words = [
        {term: weight / norm for term, weight in w.items()} for w in weighted for norm in [math.hypot(*w.values())]
    ]
    rows = [[sum(weight * other.get(term, 0) for term, weight in one.items()) for other in words] for one in words]
    if embedder and texts and (found := _vectors(texts, embedder)) is not None:
        rows = (((found @ found.T).clip(0) + rows) / 2).tolist()
    return [[round(value, 3) for value in row] for row in rows]


def _vectors(texts: Sequence[str], embedder: Embedder) -> "NDArray[float32] | None":
    """A row of length 1 for each text. The model gets only the texts that it has never seen."""
    import numpy

    texts = [text[:_LONGEST_TEXT].encode(errors="replace").decode().strip() or "." for text in texts]
    keys = {text: f"vector {embedder.name} {hashlib.sha256(text.encode()).hexdigest()}" for text in texts}
    known = load_cached(list(keys.values()))
    if missing := [text for text, key in keys.items() if key not in known]:
        if (made := embedder.embed(missing)) is None:
            return None
        new = {keys[text]: numpy.array(row, "<f4").tobytes() for text, row in zip(missing, made, strict=True)}
        save_cached(new)
        known |= new
    rows = numpy.stack([numpy.frombuffer(known[keys[text]], "<f4") for text in texts])
    unit: NDArray[float32] = rows / numpy.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
    return unit
