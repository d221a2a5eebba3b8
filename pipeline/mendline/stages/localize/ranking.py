"""Ranks files and symbols with no model.

A score is a weighted sum of the signals' clues and of a few priors, read as log-odds.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import islice

from mendline.services.git.log import PastCommit
from mendline.services.repomap.build import RepoMap
from mendline.services.repomap.languages import language_of
from mendline.services.repomap.meaning import Embedder
from mendline.services.repomap.outline import TOP_LEVEL, Kind, Outline, Place, Symbol, path_of
from mendline.stages.localize.clues import Clue, Evidence, strongest
from mendline.stages.localize.history import co_change_clues
from mendline.stages.localize.pagerank import pagerank_clues
from mendline.stages.localize.signals import gather, meaning_clues
from mendline.values.layout import belongs_to_tests
from mendline.values.results import TestRun
from mendline.values.suspects import FileSuspect, Signal, Suspects, SymbolSuspect
from mendline.values.tree import Span

_MOST_FILES = 50
_MOST_SYMBOLS = 200
_SEEDS = 15
_MOST_REASONS = 4
_FAINT = 0.15
_LEAD = "holds lines that were already under suspicion"
_LEAD_BONUS = 10.0
_LONG_DEFINITION = 200
_FEW_SYMBOLS = 30

_Evidence = Mapping[Signal, Evidence]
_Clues = Mapping[Place, Mapping[Signal, Clue]]


class Prior(StrEnum):
    """What counts towards a score whatever the report says."""

    SIZE = "size"
    """The logarithm of a function's number of lines."""
    CALLS_MADE = "calls made"
    """The logarithm of the number of names that a symbol calls."""
    CROWD = "crowd"
    """The logarithm of how many times more than a few symbols share the odds of a symbol's file."""
    NOT_CODE = "not code"
    """A file with no grammar, or a symbol that is not a function."""
    ASIDE = "aside"
    """Documentation, examples and copies of other projects."""
    FILE = "file"
    """For a symbol, its file's score."""


Features = Mapping[Signal | Prior, float]

# Fitted by benchmarks/localization_tuning.py, which also says which are set by hand.
FILE_WEIGHTS: Features = {
    Signal.TRACEBACK: 0.8,
    Signal.PATHS: 1.6,
    Signal.PATH_WORDS: 2.1,
    Signal.NAMES: 0.5,
    Signal.NAME_WORDS: 1.9,
    Signal.MESSAGES: 2.2,
    Signal.BM25_DEFINITIONS: 1.6,
    Signal.TITLE: 3.4,
    Signal.PROSE: 3.0,
    Signal.CALLS: 1.8,
    Signal.PAGERANK: 1.4,
    Signal.OCHIAI: 4.0,
    Signal.MEANING: 1.0,
    Signal.HISTORY: 2.0,
    Signal.CO_CHANGE: 2.0,
    Prior.NOT_CODE: -1.0,
    Prior.ASIDE: -2.0,
}
SYMBOL_WEIGHTS: Features = {
    Signal.TRACEBACK: 1.5,
    Signal.PATHS: 2.0,
    Signal.NAMES: 0.5,
    Signal.NAME_WORDS: 1.5,
    Signal.MESSAGES: 2.3,
    Signal.BM25_DEFINITIONS: 1.9,
    Signal.TITLE: 1.5,
    Signal.PROSE: 1.7,
    Signal.CALLS: 0.9,
    Signal.PAGERANK: 1.7,
    Signal.OCHIAI: 4.0,
    Signal.MEANING: 1.0,
    Prior.SIZE: 0.2,
    Prior.CALLS_MADE: 0.6,
    Prior.CROWD: -0.6,
    Prior.NOT_CODE: -1.2,
    Prior.FILE: 0.7,
}
_OWN_SHARE = {Signal.TITLE: 0.5, Signal.PROSE: 0.5, Signal.PAGERANK: 1.0}
"""For the signals that judge both files and symbols: how much of a file's strength is that of its own clue."""
_ASIDE = re.compile(
    r"^(?:docs?|examples?|samples?|benchmarks?|tutorials?|galleries)/|(?:^|/)(?:_?vendor(?:ed)?|third_party|extern)/"
    r"|\.(?:md|rst)$|^(?:CHANGE|HISTORY|NEWS|AUTHORS|LICEN[CS]E|README)[^/]*$"
)


def rank(
    text: str,
    repomap: RepoMap,
    *,
    off: Collection[object] = (),
    leads: Sequence[Span] = (),
    run: TestRun | None = None,
    commits: Sequence[PastCommit] = (),
    embedder: Embedder | None = None,
) -> Suspects:
    """The files and symbols where the fix for a report most likely goes.

    `run` holds failing and passing tests with their lines and frames. `leads` are lines that are already under
    suspicion, and outweigh all but strong evidence. `commits` are those before the base.
    """
    evidence = gather(text, repomap, run, off, commits)
    return fuse(with_second_round(evidence, text, repomap, off, commits, embedder), repomap, leads)


def fuse(evidence: _Evidence, repomap: RepoMap, leads: Sequence[Span] = ()) -> Suspects:
    """Scores files and symbols by the weighted sum of their clues, and gives each suspect its reasons."""
    leads = [lead for lead in leads if lead.path in repomap.tree.files and not belongs_to_tests(lead.path)]
    led = {lead.path for lead in leads}
    file_clues, clues = clues_by_file(evidence), clues_by_symbol(evidence)
    file_scores = _file_scores(file_clues, repomap, led)
    files = []
    for path, score in file_scores.items():
        reasons = _reasons(file_clues.get(path, {}), FILE_WEIGHTS)
        files.append(FileSuspect(path, round(score, 3), (_LEAD, *reasons) if path in led else reasons))
    scores = _symbol_scores(clues, file_scores, repomap)
    symbols = [_suspect(symbol, score, clues) for symbol, score in islice(scores.items(), _MOST_SYMBOLS)]
    held = [suspect for lead in leads for suspect in _holding(lead, scores, clues, repomap)]
    names = {(each.path, each.name) for each in held}
    symbols = [*dict.fromkeys(held), *(each for each in symbols if (each.path, each.name) not in names)]
    return Suspects(tuple(files), tuple(sorted(symbols, key=lambda each: -each.score)))


def _holding(lead: Span, scores: Mapping[Symbol, float], clues: _Clues, repomap: RepoMap) -> Iterator[SymbolSuspect]:
    """The definitions that hold a lead. Where there is none, or it is long, the suspect is the lead's own lines."""
    holders = repomap.outline(lead.path).holding(lead)
    for symbol in holders:
        suspect = _suspect(symbol, scores.get(symbol, 0) + _LEAD_BONUS, clues)
        if len(symbol.lines) > _LONG_DEFINITION:
            suspect = replace(suspect, start=max(lead.start, symbol.start), end=min(lead.end, symbol.end))
        yield replace(suspect, reasons=(_LEAD, *suspect.reasons))
    if not holders:
        score = _LEAD_BONUS * (1 + SYMBOL_WEIGHTS[Prior.FILE])
        yield SymbolSuspect(lead.path, TOP_LEVEL, lead.start, lead.end, score, (_LEAD,))


def _file_scores(
    clues: Mapping[str, Mapping[Signal, Clue]], repomap: RepoMap, led: Collection[str]
) -> dict[str, float]:
    """The best files, in order. In a small repository, source files that nothing points at fill the list."""
    source = [path for path in repomap.product if language_of(path)] if len(clues) < _MOST_FILES else []
    scores = {
        path: _weighted_sum(file_features(path, clues.get(path, {})), FILE_WEIGHTS) + _LEAD_BONUS * (path in led)
        for path in sorted({*clues, *led, *source})
    }
    return dict(sorted(scores.items(), key=lambda item: -item[1])[:_MOST_FILES])


def _symbol_scores(clues: _Clues, files: Mapping[str, float], repomap: RepoMap) -> dict[Symbol, float]:
    scores = {}
    for path, file_score in files.items():
        outline = repomap.outline(path)
        for symbol in outline.symbols:
            features = symbol_features(symbol, outline, clues[symbol], file_score)
            scores[symbol] = _weighted_sum(features, SYMBOL_WEIGHTS)
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def _suspect(symbol: Symbol, score: float, clues: _Clues) -> SymbolSuspect:
    reasons = _reasons(clues[symbol], SYMBOL_WEIGHTS) or ("its file is a suspect",)
    return SymbolSuspect(symbol.path, symbol.name, symbol.start, symbol.end, round(score, 3), reasons)


def _reasons(clues: Mapping[Signal, Clue], weights: Features) -> tuple[str, ...]:
    """The reasons of the clues that add most to the score, each after its signal's name."""
    shares = {signal: clue.strength * weights.get(signal, 0) for signal, clue in clues.items()}
    best = sorted(shares, key=lambda signal: -shares[signal])[:_MOST_REASONS]
    return tuple(f"{signal}: {clues[signal].reason}" for signal in best if shares[signal] >= _FAINT * shares[best[0]])


def clues_by_file(evidence: Mapping[Signal, Evidence]) -> dict[str, dict[Signal, Clue]]:
    """Each signal's strongest clue about a file or its symbols."""
    found = defaultdict[str, dict[Signal, Clue]](dict)
    for signal, clues in evidence.items():
        for path, clue in _by_file(clues, _OWN_SHARE.get(signal)).items():
            found[path][signal] = clue
    return {path: clues for path, clues in sorted(found.items()) if not belongs_to_tests(path)}


def _by_file(clues: Evidence, own_share: float | None) -> Mapping[str, Clue]:
    best = strongest((path_of(place), clue) for place, clue in clues.items())
    if own_share is None:
        return best
    inner = strongest((place.path, clue) for place, clue in clues.items() if isinstance(place, Symbol))
    mixed = {}
    for path, clue in best.items():
        own = clues.get(path, Clue(0, clue.reason))
        if strength := own_share * own.strength + (1 - own_share) * inner.get(path, own).strength:
            mixed[path] = Clue(strength, own.reason)
    return mixed


def file_features(path: str, clues: Mapping[Signal, Clue]) -> Features:
    features: dict[Signal | Prior, float] = {signal: clue.strength for signal, clue in clues.items()}
    features[Prior.NOT_CODE] = language_of(path) is None
    features[Prior.ASIDE] = bool(_ASIDE.search(path))
    return features


def clues_by_symbol(evidence: Mapping[Signal, Evidence]) -> Mapping[Place, Mapping[Signal, Clue]]:
    """Each signal's clue about each symbol. A symbol that no signal points at has an empty mapping."""
    found = defaultdict[Place, dict[Signal, Clue]](dict)
    for signal, clues in evidence.items():
        for place, clue in clues.items():
            found[place][signal] = clue
    return found


def symbol_features(symbol: Symbol, outline: Outline, clues: Mapping[Signal, Clue], file_score: float) -> Features:
    features: dict[Signal | Prior, float] = {signal: clue.strength for signal, clue in clues.items()}
    features[Prior.SIZE] = 0 if symbol.kind is Kind.CLASS else math.log(len(symbol.lines))
    features[Prior.NOT_CODE] = symbol.kind is not Kind.FUNCTION
    features[Prior.CALLS_MADE] = math.log1p(len(outline.symbols[symbol].calls))
    features[Prior.CROWD] = math.log(max(1, len(outline.symbols) / _FEW_SYMBOLS))
    features[Prior.FILE] = file_score
    return features


def _weighted_sum(features: Features, weights: Features) -> float:
    return sum(weights.get(name, 0) * value for name, value in features.items())


def with_second_round(
    evidence: _Evidence,
    text: str,
    repomap: RepoMap,
    off: Collection[object] = (),
    commits: Sequence[PastCommit] = (),
    embedder: Embedder | None = None,
) -> _Evidence:
    """Adds the evidence of the signals that start from what the others put first."""
    of_files, of_symbols = clues_by_file(evidence), clues_by_symbol(evidence)
    files = _file_scores(of_files, repomap, ())
    first = {path: score for path, score in islice(files.items(), _SEEDS) if path in of_files}
    symbols = _symbol_scores(of_symbols, dict(islice(files.items(), _SEEDS)), repomap)
    seeds = _odds(item for item in symbols.items() if of_symbols[item[0]] and item[0].path in first)
    names = evidence.get(Signal.NAMES, {})
    signals: dict[Signal, Callable[[], Evidence]] = {
        Signal.PAGERANK: lambda: pagerank_clues(seeds, _odds(first.items()), list(files), names, repomap),
        Signal.CO_CHANGE: lambda: co_change_clues(next(iter(first)), commits, repomap) if first else {},
        Signal.MEANING: lambda: meaning_clues(text, list(symbols), repomap, embedder) if embedder else {},
    }
    return {**evidence, **{signal: find() for signal, find in signals.items() if signal not in off}}


def _odds(scores: Iterable[tuple[Place, float]]) -> dict[Place, float]:
    """The odds of the first few places against the first, flattened so that the first does not take all the weight."""
    best = list(islice(scores, _SEEDS))
    return {place: math.exp((score - best[0][1]) / 2) for place, score in best}
