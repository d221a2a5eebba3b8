"""The map as people read it: the signatures that the rest of the code depends on most, within a token allowance."""

import marshal
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mendline.services.repomap.build import RepoMap
from mendline.services.repomap.cache import load_cached, save_cached, source_digest
from mendline.services.repomap.graph import pagerank, spread
from mendline.services.repomap.languages import language_of
from mendline.services.repomap.outline import Kind, Place, Symbol
from mendline.values.errors import UsageError
from mendline.values.text import CHARS_PER_TOKEN

_LONGEST_SIGNATURE = 140
_FOCUS_STEPS = 2


@dataclass(frozen=True)
class MappedFile:
    path: str
    signatures: Mapping[Symbol, str]
    """In source order."""

    @property
    def text(self) -> str:
        return "\n".join([self.path, *(f"  {line}" for line in self.signatures.values())])


def signature(symbol: Symbol, lines: Sequence[str]) -> str:
    """A definition's signature on one line, indented as in the file."""
    first, *rest = lines[symbol.head_start - 1 : symbol.head_end] or [symbol.short_name]
    text = re.sub(r"(?<=\() |,? (?=\))", "", " ".join([first.strip(), *map(str.strip, rest)])).rstrip(" {:")
    longest = _LONGEST_SIGNATURE // 2 if symbol.kind is Kind.VARIABLE else _LONGEST_SIGNATURE
    indent = first[: len(first) - len(first.lstrip())]
    return indent + (text if len(text) <= longest else f"{text[:longest]}...")


def overview(repomap: RepoMap, tokens: int, focus: Sequence[str] = ()) -> list[MappedFile]:
    """The files to show, most important first.

    `focus` holds files, folders or symbols' names, and limits the map to those and what they depend on.
    """
    room = tokens * CHARS_PER_TOKEN
    shown: dict[str, dict[Symbol, str]] = {}
    lines: dict[str, list[str]] = {}
    for symbol in _best_first(_focused_scores(repomap, focus)) if focus else _ranking(repomap):
        path, known = symbol.path, shown.get(symbol.path, {})
        lines[path] = lines.get(path) or repomap.lines(path)
        needed = [each for each in (*repomap.outlines[path].around(symbol), symbol) if each not in known]
        new = {each: signature(each, lines[path]) for each in needed}
        room -= sum(len(text) + 3 for text in new.values()) + (0 if known else len(path) + 1)
        if room < 0:
            break
        shown[path] = known | new
    files = [MappedFile(path, dict(sorted(found.items(), key=_source_order))) for path, found in shown.items()]
    for path in () if focus else repomap.product:
        if path not in shown and (room := room - len(path) - 1) >= 0:
            files.append(MappedFile(path, {}))
    return files


def _source_order(item: tuple[Symbol, str]) -> tuple[int, int]:
    return item[0].head_start, -item[0].end


def _best_first(scores: Mapping[Symbol, float]) -> list[Symbol]:
    return sorted(scores, key=lambda symbol: -round(scores[symbol], 12))


def _ranking(repomap: RepoMap) -> Iterator[Symbol]:
    """Every symbol, best first. It is cached by tree, because it rests on every file's imports and calls."""
    key = f"ranking {source_digest('graph.py', 'overview.py')} {repomap.tree.digest}"
    if (packed := load_cached([key]).get(key)) is None:
        packed = marshal.dumps([(s.path, s.name, s.kind.value, s[3:]) for s in _best_first(_scores(repomap))])
        save_cached({key: packed})
    return (Symbol(path, name, Kind(kind), *lines) for path, name, kind, lines in marshal.loads(packed))


def _scores(repomap: RepoMap) -> dict[Symbol, float]:
    """Files are ranked on their imports. A file's rank goes to its symbols by how often each is imported or called."""
    links = repomap.links
    paths = [path for path in repomap.product if language_of(path)] or list(filter(language_of, repomap.outlines))
    ranks = pagerank(links.file_graph(paths))
    imported = Counter(place for path in paths for place in links.imports(path))
    scores = {}
    for path in paths:
        for symbol in repomap.outlines[path].symbols:
            name = symbol.short_name
            calls = len(links.calling.get(name, ())) / len(links.named.get(name, [symbol]))
            weight = 0.2 if name.startswith("_") or symbol.kind is Kind.VARIABLE else 1
            uses = 0.2 + imported[symbol] + math.sqrt(calls) / (3 if symbol.owner else 1)
            scores[symbol] = weight * math.sqrt(ranks[path]) * uses
    return scores


def _focused_scores(repomap: RepoMap, focus: Sequence[str]) -> dict[Symbol, float]:
    seeds: dict[Place, float] = {symbol: 1 for wanted in focus for symbol in _find(repomap, wanted)}
    ranks = spread(repomap.links.graph_from(seeds, _FOCUS_STEPS), seeds)
    return {place: rank + (place in seeds) for place, rank in ranks.items() if isinstance(place, Symbol)}


def _find(repomap: RepoMap, wanted: str) -> list[Symbol]:
    prefix = f"{wanted}/".removeprefix("./").replace("//", "/")
    paths = [path for path in repomap.outlines if f"{path}/".startswith(prefix)]
    found = [symbol for path in paths for symbol in repomap.outlines[path].symbols]
    if not found:
        namesakes = repomap.links.named.get(wanted.rpartition(".")[2], ())
        found = [symbol for symbol in namesakes if f".{symbol.name}".endswith(f".{wanted}")]
    if not found:
        raise UsageError(f"The map has no definitions for {wanted!r}. Give a source file, a folder or a symbol's name.")
    return found
