"""Builds the acceptance, and a base tree that shows nothing of it."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from mendline.services.git.diffs import apply_diff
from mendline.services.runners.ids import file_for
from mendline.stages.intake.submission import Submission
from mendline.stages.intake.testfiles import PlacedFile, normalize_test_id
from mendline.values.acceptance import Acceptance
from mendline.values.errors import UsageError
from mendline.values.layout import belongs_to_tests, in_test_folder, is_test_file, main_test_folder
from mendline.values.python import find_definition, lines_of, python_tree
from mendline.values.results import file_of
from mendline.values.text import decode, split_lines
from mendline.values.tree import Blob, Overlay, Tree

_DEFINES_TESTS = re.compile(rb"^\s*(?:(?:async )?def test|(?:test|it|describe)\(|#\[test\])", re.MULTILINE)
_RUST_SOURCE = re.compile(r"(.*/)?src/.*\.rs")
TestHomes = Mapping[str, str | None]
"""The file of each test."""
_DefinitionName = tuple[str, ...]


def seal(submission: Submission, placed: Sequence[PlacedFile], tree: Tree) -> tuple[Tree, Acceptance]:
    """Returns the tree with the sealed tests hidden, and the acceptance. `placed` is `submission.accept`, read."""
    files = _acceptance_files(submission.accept_diff, placed, tree)
    targets = _targets(files, placed) or ([] if submission.accept_cmds else [each.path for each in placed])
    whole = tree.changed(files)
    tests = tuple(normalize_test_id(test, whole, submission.repo, placed) for test in submission.accept_tests)
    sealed = {test: _home(test, whole, targets) for test in tests}
    failing = {test: file_for(test, tree) for test in submission.failing}

    # A diff says what it seals. A bare id or command seals tests that the repository already holds.
    named = [*sealed.values(), *_named_by(_words(submission.accept_cmds), tree, failing.values())]
    hidden = [each.source for each in placed if each.source]
    hidden += [] if submission.accept_diff else [path for path in named if path not in files]
    for path in hidden:
        if _RUST_SOURCE.fullmatch(path) and not belongs_to_tests(path):
            raise UsageError(
                f"{path} holds code as well as tests, so it cannot be hidden. Keep the copy that has the sealed tests "
                f"outside the repository, and give --accept COPY:{path}."
            )
    base = tree.without(hidden).changed(_partly_hidden(hidden, sealed, failing, tree))
    restored = {path: tree.read(path) for path in hidden if path not in files}
    to_run = tuple(dict.fromkeys([*targets, *sealed.values()]))
    return base, Acceptance({**files, **restored}, to_run, tests, submission.accept_cmds)


def _acceptance_files(diff: str, placed: Sequence[PlacedFile], tree: Tree) -> Overlay:
    by_path: dict[str, PlacedFile] = {}
    for each in placed:
        if (first := by_path.setdefault(each.path, each)).blob != each.blob:
            raise UsageError(
                f"--accept {first.file} and {each.file} would both go to {each.path}. Place one with FILE:DEST."
            )
    patched = apply_diff(diff.encode(), tree).overlay if diff else {}
    return {**patched, **{path: each.blob for path, each in by_path.items()}}


def _targets(files: Overlay, placed: Sequence[PlacedFile]) -> list[str]:
    """Tests by their name or by their content. What a `conftest.py` calls `test_client` is a fixture."""
    by_name = [path for path, blob in files.items() if blob and is_test_file(path)]
    by_content = [each.path for each in placed if _DEFINES_TESTS.search(each.blob.data)]
    return by_name + [path for path in by_content if posixpath.basename(path) != "conftest.py"]


def _home(test: str, tree: Tree, targets: Sequence[str]) -> str:
    path = file_for(test, tree, targets) or (targets[0] if targets and "::" not in test else None)
    if path is None:
        raise UsageError(f"--accept-test {test}: no test file holds it. Spell it as path/to/test_file.py::test_name.")
    return path


def _words(commands: Sequence[str]) -> list[str]:
    if not all(map(str.strip, commands)):
        raise UsageError("An --accept-cmd is empty. Give a shell command that exits 0 once the bug is fixed.")
    try:
        return [word for command in commands for word in shlex.split(command)]
    except ValueError as error:
        raise UsageError(f"--accept-cmd cannot be read as a shell command: {error}. Check its quotes.") from None


def _named_by(words: Iterable[str], tree: Tree, failing: Collection[str | None]) -> Iterator[str]:
    """Test files by path, by dotted name or by folder. The main test folder stands for the suite, which stays."""
    for word in words:
        path = posixpath.normpath(file_of(word).removeprefix(f"{tree.root}/"))
        parts = word.split(".")
        modules = [f"{'/'.join(parts[:depth])}.py" for depth in range(2, len(parts) + 1)]
        yield from (file for file in (path, *modules) if file in tree.files and is_test_file(file))
        if in_test_folder(f"{path}/") and path != main_test_folder(tree.files):
            under = (file for file in tree.files if file.startswith(f"{path}/"))
            yield from (file for file in under if is_test_file(file) and file not in failing)


def _partly_hidden(hidden: Collection[str], sealed: TestHomes, failing: TestHomes, tree: Tree) -> dict[str, Blob]:
    """A file that also holds `--failing` tests must stay, so only its sealed definitions are cut out."""
    overlay = {}
    for test, path in failing.items():
        if any(test == name or test.startswith((f"{name}::", f"{name}[")) for name in sealed):
            raise UsageError(f"{test} is given both as failing and as sealed. Give it as one of them.")
        if path is None or path not in hidden:
            continue
        names = [_definition_name(name) for name, home in sealed.items() if home == path]
        blob = tree.read(path)
        if not blob or not (cut := _without_definitions(blob, names)):
            raise UsageError(
                f"{path} is sealed, so --failing cannot name a test in it. "
                f"Seal single Python tests with --accept-test {path}::NAME, or use another file."
            )
        if _definition_name(test) in names:
            raise UsageError(f"--failing {test} shares its function with a sealed test. Seal another function.")
        overlay[path] = cut
    return overlay


def _definition_name(test: str) -> _DefinitionName:
    """The classes and the function of a test id, without parameters. Empty for any other spelling."""
    return tuple(test.partition("::")[2].partition("[")[0].split("::")) if "::" in test else ()


def _without_definitions(blob: Blob, names: Collection[_DefinitionName]) -> Blob | None:
    """Cuts the named tests out of a Python file, keeping line numbers. None if the file lacks one of them."""
    decoded, module = decode(blob.data), python_tree(blob.data)
    if not (decoded and module and names):
        return None
    lines = split_lines(decoded.text)
    # A method goes before its class, which then covers what it left behind.
    for name in sorted(set(names), key=len, reverse=True):
        if not name or not (node := find_definition(module, name)):
            return None
        first, last = lines_of(node)[0], lines_of(node)[-1]
        lines[first - 1 : last] = [f"{lines[node.lineno - 1][: node.col_offset]}pass\n"] + ["\n"] * (last - first)
    return Blob(decoded.encode("".join(lines)), blob.mode)
