"""Finds the test files nearest to some lines of code."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from mendline.services.repomap.bm25 import terms
from mendline.services.repomap.build import RepoMap
from mendline.services.repomap.languages import shared_depth
from mendline.services.repomap.outline import Outline, Symbol, path_of
from mendline.values.tree import Span

_WEIGHTS = {
    "name": 3.0,
    "folder": 2.0,
    "imports": 2.0,
    "uses": 1.0,
    "mentions": 2.0,
    "callers": 1.0,
    "beside": 1.0,
    "titles": 3.0,
}
_FILLER = frozenset({"test", "spec", "init", "index", "mod", "src", "lib", "main", "unittest"})
_MOST_CALLERS = 12


def nearest_tests(repomap: RepoMap, spans: Sequence[Span], among: Sequence[str]) -> list[str]:
    """All of `among`, nearest first. With spans in several files, each file's nearest tests take turns."""
    order: dict[str, tuple[int, float]] = dict.fromkeys(among, (len(among), 0.0))
    for path in dict.fromkeys(span.path for span in spans):
        measures = _nearness(repomap, [span for span in spans if span.path == path], among)
        scores = {test: sum(_WEIGHTS[name] * found.get(test, 0) for name, found in measures.items()) for test in order}
        for place, test in enumerate(sorted(scores, key=lambda test: (test != path, -scores[test], test))):
            if scores[test] or test == path:
                order[test] = min(order[test], (place, -scores[test]))
    return sorted(order, key=lambda test: (order[test], test))


def _nearness(repomap: RepoMap, spans: Sequence[Span], among: Sequence[str]) -> dict[str, dict[str, float]]:
    """Each measure of `_WEIGHTS`, from 0 to 1 by test file, for spans of one file."""
    path, links = spans[0].path, repomap.links
    changed = list(dict.fromkeys(symbol for span in spans for symbol in repomap.outline(path).holding(span)))
    callers = [caller for symbol in changed for caller in links.callers(symbol)[:_MOST_CALLERS]]
    indexed = [test for test in among if test in repomap.outlines]
    used = {test: repomap.outlines[test].used_names for test in indexed}
    imported = {test: [each for each in links.imports(test) if path_of(each) == path] for test in indexed}
    folders, stem = _path_words(path)
    words = {test: _path_words(test) for test in among}
    defined = [symbol.short_name for symbol in repomap.outline(path).symbols]
    own_names = [name for name in defined if len(links.named.get(name, ())) <= 2]
    here = path.split("/")[:-1]
    subject = [*(stem or folders[-1:]), *terms(" ".join(_names(changed)))]
    return {
        "name": _alike(stem or folders[-1:], {test: own or outer[-1:] for test, (outer, own) in words.items()}),
        "folder": _alike([*folders, *stem], {test: [*outer, *own] for test, (outer, own) in words.items()}),
        "imports": {test: 1.0 for test, places in imported.items() if places},
        "uses": _overlap(own_names, used),
        "mentions": _overlap(_names(changed), used),
        "callers": _overlap(_names(callers), used),
        "beside": {test: shared_depth(here, test.split("/")) / len(here) for test in among if here},
        "titles": _overlap(subject, {test: _title_words(repomap.outlines[test]) for test in indexed}),
    }


def _title_words(outline: Outline) -> Counter[str]:
    """A test's name tells its subject even where no call does, as when a command or a plugin is named in a string."""
    titles = (symbol.short_name for symbol in outline.symbols if "test" in symbol.short_name.lower())
    return Counter(word for title in titles for word in set(terms(title)))


def _names(symbols: Iterable[Symbol]) -> list[str]:
    return [part for symbol in symbols for part in symbol.name.split(".") if not part.startswith("__")]


def _path_words(path: str) -> tuple[list[str], list[str]]:
    """The terms of the folders, then of the file's stem."""
    folder, _, name = path.rpartition("/")
    outer, own = (terms(text.replace("_", " ")) for text in (folder, name.partition(".")[0]))
    return [term for term in outer if term not in _FILLER], [term for term in own if term not in _FILLER]


def _alike(wanted: Sequence[str], words: Mapping[str, Sequence[str]]) -> dict[str, float]:
    """The cosine between sets of words, where a word that few tests have weighs more."""
    counts = Counter(word for found in words.values() for word in set(found))

    def weight(some: Iterable[str]) -> float:
        return sum(math.log(1 + len(words) / (1 + counts[word])) ** 2 for word in sorted(set(some)))

    shared = {test: common for test, found in words.items() if (common := set(wanted).intersection(found))}
    return {test: weight(common) / math.sqrt(weight(wanted) * weight(words[test])) for test, common in shared.items()}


def _overlap(names: Iterable[str], used: Mapping[str, Counter[str]]) -> dict[str, float]:
    scores = dict.fromkeys(used, 0.0)
    for name in sorted(set(names)):
        users = [test for test, counts in used.items() if name in counts]
        for test in users:
            scores[test] += math.log(1 + len(used) / len(users)) * math.log(1 + used[test][name])
    best = max(scores.values(), default=0)
    return {test: score / best for test, score in scores.items() if score}
