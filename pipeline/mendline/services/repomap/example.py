"""Cuts an existing test down to an example that shows a model how the repository's tests are written."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mendline.services.repomap.bm25 import query_of, terms
from mendline.services.repomap.build import RepoMap
from mendline.services.repomap.context import NAMED_BY_MODEL, Excerpts, header_lines, import_lines
from mendline.services.repomap.nearest import nearest_tests
from mendline.services.repomap.outline import Kind, Place, Symbol
from mendline.values.suspects import Suspects
from mendline.values.tree import Span

_FILES_COMPARED = 30
_LONGEST_SUPPORT = 400
_OPENING_LINES = 14
_SMALL_FILE = 600
_TOPIC_WEIGHT = 2
_SET_UP = re.compile(r"set_?up.*|before.*", re.IGNORECASE)


@dataclass(frozen=True)
class Example:
    path: str
    text: str


def example_test(
    repomap: RepoMap, suspects: Suspects, among: Sequence[str], objective: str, tokens: int
) -> Example | None:
    """The nearest test file's imports, set-up and one or two tests. None if there is no test file to show."""
    leading = [each for each in suspects.symbols if NAMED_BY_MODEL in each.reasons] or suspects.symbols[:2]
    spans = [Span(each.path, each.start, each.end) for each in leading]
    spans = spans or [Span(each.path, 1, 1) for each in suspects.files[:1]]
    excerpts = Excerpts(repomap, tokens)
    nearest = [path for path in nearest_tests(repomap, spans, among) if path in repomap.outlines][:_FILES_COMPARED]
    if not nearest:
        return None
    title = objective.strip().partition("\n")[0]
    tests = _most_relevant(repomap, nearest, objective, " ".join([title, *(each.name for each in leading)]))
    path = tests[0].path if tests else nearest[0]
    whole = excerpts.whole(path)
    if excerpts.tokens(path, whole) > _SMALL_FILE or not excerpts.add(path, whole):
        _add_tests(excerpts, path, [test for test in tests if test.path == path])
    return Example(path, excerpts.body(path)) if excerpts.paths else None


def _most_relevant(repomap: RepoMap, paths: Sequence[str], objective: str, topic: str) -> list[Symbol]:
    """The files' tests, by how much they and their files read like the objective, and by how near those files are."""
    query = query_of(objective)
    query |= {term: query.get(term, 0) + _TOPIC_WEIGHT for term in terms(topic)}
    files, definitions = repomap.corpora(paths, query.keys())
    of_file, of_test = (_shares(corpus.search(query, len(corpus.places))) for corpus in (files, definitions))
    nearness = {path: 1 / math.sqrt(1 + place) for place, path in enumerate(paths)}
    functions = [each for path in paths for each in repomap.outline(path).symbols if each.kind is Kind.FUNCTION]
    tests = [each for each in functions if each.short_name.lower().startswith("test")]
    tests = tests or [each for each in functions if not _SET_UP.fullmatch(each.short_name)]
    return sorted(tests, key=lambda test: -(of_test.get(test, 0) + of_file.get(test.path, 0) + nearness[test.path]))


def _shares(scores: Mapping[Place, float]) -> dict[Place, float]:
    best = max(scores.values(), default=1)
    return {place: score / best for place, score in scores.items()}


def _add_tests(excerpts: Excerpts, path: str, tests: Sequence[Symbol]) -> None:
    repomap = excerpts.repomap
    imports = import_lines(repomap, path)
    if excerpts.tokens(path, imports) <= excerpts.tokens_left // 2:
        excerpts.add(path, imports)
    first = next((test for test in tests if excerpts.add(path, [*_openings(repomap, test), *test.lines])), None)
    if first is None:
        for line in excerpts.whole(path):
            if not excerpts.add(path, [line]):
                break
        return
    # A test of the same class shares the set-up.
    others = [test for test in tests if test.owner == first.owner and test != first]
    for symbol in [*_support(excerpts, first), *others[:1]]:
        long = excerpts.tokens(path, symbol.lines) > _LONGEST_SUPPORT
        excerpts.add(path, [*header_lines(repomap, symbol), *symbol.lines[: _OPENING_LINES if long else None]])


def _openings(repomap: RepoMap, test: Symbol) -> list[int]:
    """The enclosing classes' signatures with their decorators, which often hold settings."""
    outers = repomap.outline(test.path).around(test)
    return [line for outer in outers for line in range(outer.start, outer.head_end + 1)]


def _support(excerpts: Excerpts, test: Symbol) -> list[Symbol]:
    """The test's set-up, and the fixtures, helpers and constants of its file that it names."""
    names = set(re.findall(r"\w+", _source(excerpts, test)))
    in_scope = [each for each in excerpts.repomap.outline(test.path).symbols if each.owner in ("", test.owner)]
    set_up = [each for each in in_scope if _SET_UP.fullmatch(each.short_name)]
    return [*set_up, *(each for each in in_scope if each.short_name in names and each.name != test.owner)]


def _source(excerpts: Excerpts, symbol: Symbol) -> str:
    return "\n".join(excerpts.lines(symbol.path)[symbol.start - 1 : symbol.end])
