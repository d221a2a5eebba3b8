"""Finding the winner's changed files that no test builds or loads, such as C behind a prebuilt extension.

Each file is made unusable, and the tests run again. If none of them notices, they said nothing about the change.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from mendline.services.runners.compare import TreePair, patched_timeout, regressions
from mendline.services.runners.reproductions import run_reproductions
from mendline.values.acceptance import Acceptance
from mendline.values.evidence import Findings, Reproduction, Selection
from mendline.values.formats import json_object, toml_table
from mendline.values.layout import language_of
from mendline.values.results import TestRun
from mendline.values.tree import Blob, FileChange, Tree, text_of

_PROSE = re.compile(
    r"(?i)(?!.*(requirements|constraints|cmakelists))"
    r"(.*/)?(.*\.(md|rst|adoc|txt|png|jpe?g|gif|svg|pyi|d\.ts)|\.git\w+|change\w*|news|history|authors|licen[cs]e)"
    r"|(docs?|changelog\.d|changes|news|newsfragments|\.changeset|\.github)/.*"
)
_COMPILED = re.compile(r".*\.(c|cc|cpp|cxx|h|hh|hpp|pyx|pxd|pxi|f|f90|cu|rs|zig)", re.IGNORECASE)
_MANIFESTS = ("pyproject.toml", "package.json")
_GARBAGE = b"\n) ] } no language parses this ( [ {\n"
_SLOW_SUITE = 30

Check = Callable[[Tree], TestRun]


def is_compiled(path: str) -> bool:
    return bool(_COMPILED.fullmatch(path))


def untested_files(
    selection: Selection, findings: Findings, sealed: Acceptance, pair: TreePair, own: TreePair
) -> tuple[str, ...]:
    """`pair` has all the sealed files, and `own` only those of the repository's suite."""
    winner, executor = selection.winner, pair.executor
    assert winner
    patch = winner.candidate.patch
    fixed = [each for each in selection.pool.kept if winner.fixed([each])]
    changed_a_result = fixed or findings.regression.broke or any(record.shows_fix for record in findings.sealed)
    uninstalled = [change.path for change in patch.changes if changes_dependencies(change)]
    if len(patch.changes) == 1 and changed_a_result:
        return ()
    replaced = {path for path, blob in sealed.files.items() if pair.patched.read(path) == blob}
    paths = [
        change.path
        for change in patch.changes
        if change.after and not _PROSE.fullmatch(change.path) and change.path not in replaced
    ]
    if findings.suite_seconds > _SLOW_SUITE or not findings.whole_suite:
        # Each file may cost a run of the suite, so only those in another language than the tests are tried.
        paths = [path for path in paths if language_of([path]) != language_of(findings.test_files)]
    limit = patched_timeout(findings.suite_seconds, pair.timeout) if findings.whole_suite else pair.timeout
    label = "with changed files made unusable"

    def run_reproduction(reproduction: Reproduction, tree: Tree) -> TestRun:
        return run_reproductions(executor, tree, [reproduction], label, limit)[reproduction.id]

    def checks() -> Iterator[tuple[Check, Tree]]:
        """All that ran on the winner, the quickest first, each with the tree that it ran on."""
        yield from ((partial(run_reproduction, each), own.patched) for each in fixed)
        if sealed.targets:
            yield partial(executor.run, targets=sealed.targets, label=label, timeout=limit), pair.patched
        yield from ((partial(executor.command, command=each, label=label), pair.patched) for each in sealed.commands)
        if findings.whole_suite:
            yield partial(executor.run_suite, label=label, timeout=limit), own.patched
        else:
            yield partial(executor.run, targets=sorted(findings.regression.files), label=label), own.patched

    for check, tree in checks():
        paths = _unnoticed(paths, check, tree)
    return tuple(dict.fromkeys([*paths, *uninstalled]))


def changes_dependencies(change: FileChange) -> bool:
    """The tests run with the base's packages, even if they read the same manifest for its other settings."""
    if posixpath.basename(change.path) not in _MANIFESTS:
        return False

    def declared(blob: Blob | None) -> dict[str, object]:
        read = json_object if change.path.endswith(".json") else toml_table
        return dict(_dependencies(read(text_of(blob))))

    return declared(change.before) != declared(change.after)


def _dependencies(table: object, place: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items() if isinstance(table, dict) else ():
        if "dependenc" in key.lower():
            yield f"{place}.{key}", value
        else:
            yield from _dependencies(value, f"{place}.{key}")


def _unnoticed(paths: Sequence[str], check: Check, tree: Tree) -> list[str]:
    if not paths or not regressions(check(tree), check(tree.changed({path: _spoilt(path, tree) for path in paths}))):
        return list(paths)
    halves = (paths[: len(paths) // 2], paths[len(paths) // 2 :]) if len(paths) > 1 else ()
    return [path for half in halves for path in _unnoticed(half, check, tree)]


def _spoilt(path: str, tree: Tree) -> Blob | None:
    """A build may pass over a missing source file, and a template takes any text. So only data is removed."""
    blob = tree.read(path)
    return Blob(blob.data + _GARBAGE, blob.mode) if blob and (language_of([path]) or is_compiled(path)) else None
