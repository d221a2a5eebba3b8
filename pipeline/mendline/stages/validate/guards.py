"""The guards: checks that a candidate must pass before any test runs, cheapest first.

Each returns a refusal or None, and blames a patch only for what it adds. Scope, size, syntax and undefined names are
checked here; ast-grep rules are in `rules`, and the user's own commands in `commands`.
"""

import ast
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ast_grep_py import SgNode
from pyflakes.checker import Checker
from pyflakes.messages import UndefinedLocal, UndefinedName

from mendline.services.git.patches import changed_lines
from mendline.services.runners.executor import TestExecutor
from mendline.stages.validate.commands import check_command
from mendline.stages.validate.rules import check_rules, load_rules
from mendline.stages.validate.source import Finding, function_edit, language_of, syntax_tree
from mendline.values.evidence import Candidate, Refusal
from mendline.values.formats import FormatError, format_of, load
from mendline.values.python import python_error, python_tree, top_level_names
from mendline.values.receipt import Fate
from mendline.values.scope import (
    InlineTests,
    Protected,
    changed_inline_tests,
    matches,
    no_inline_tests,
    protected_change,
    unlocked,
    write_problem,
)
from mendline.values.settings import Settings
from mendline.values.steps import Step
from mendline.values.task import Scope
from mendline.values.tree import Blob, FileChange, Mode, Patch, Tree, text_of

_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|(ba|z|da)?sh|node|ruby|perl|env|uv|run|poetry)|\w+=.*|-[a-lA-Z]+")
_MOST_BYTES_A_LINE = 2000

# Runs in the project's Python, which may be as old as 3.5.
_COMPILE = """
import sys
try:
    compile(open(sys.argv[1], "rb").read(), "file", "exec", dont_inherit=True)
    print("syntax 0 fine")
except (SyntaxError, ValueError) as error:
    print("syntax %d %s" % (getattr(error, "lineno", 0) or 1, ascii(getattr(error, "msg", "null byte"))[1:-1]))
"""
_ANSWER = re.compile(r"^syntax (\d+) (.*)", re.MULTILINE)

# The project's Python may be newer than ours.
_NEWER_BUILTINS = ("PythonFinalizationError",)


class Guards:
    """Raises UsageError for a bad rule file. Without an executor, only the guards that run no command apply."""

    def __init__(self, tree: Tree, scope: Scope, settings: Settings, executor: TestExecutor | None) -> None:
        self._tree = tree
        self._scope = scope
        self._settings = settings
        self._executor = executor
        self._rules = load_rules(settings.rules) if settings.on(Step.GUARDS) else ()

    def check(self, candidate: Candidate) -> Refusal | None:
        """The first refusal. Raises SetupError if one of the user's commands cannot run at all."""
        return candidate.refusal or next(filter(None, self._results(candidate.patch)), None)

    def _results(self, patch: Patch) -> Iterator[Refusal | None]:
        settings, tree, executor = self._settings, self._tree, self._executor
        commands = filter(None, (settings.test_cmd, *settings.check))
        yield check_scope(
            patch, tree, self._scope, commands, executor.runner.inline_tests if executor else no_inline_tests
        )
        if not settings.on(Step.GUARDS):
            yield check_syntax(patch, tree, executor)
            return
        yield _check_size(patch, self._scope)
        yield check_syntax(patch, tree, executor)
        yield _check_names(patch)
        yield check_rules(patch, self._rules)
        if executor:
            yield from (check_command(command, patch, tree, executor) for command in settings.check)


def check_scope(
    patch: Patch, tree: Tree, scope: Scope, commands: Iterable[str] = (), inline_tests: InlineTests = no_inline_tests
) -> Refusal | None:
    """Refuses a write outside the scope. The scripts that `commands` start are protected like test settings."""
    check_scripts = {script for command in commands for script in _scripts(command)}
    overlay, with_tests = patch.overlay, changed_inline_tests(patch, inline_tests)
    for change in patch.changes:
        if problem := write_problem(change.path, tree, overlay):
            return _refuse(f"{change.path!r} {problem}.", "Change only the repository's own source files.")
        kind = Protected.TEST_SETTING if change.path in check_scripts else protected_change(change, tree)
        kind = kind or (Protected.INLINE_TEST if change.path in with_tests else None)
        if refusal := _check_change(change, kind, scope):
            return refusal
    return None


def _check_change(change: FileChange, kind: Protected | None, scope: Scope) -> Refusal | None:
    path = change.path
    if matches(scope.deny, path):
        return _refuse(f"{path} is denied.", f"Leave alone the paths that match: {', '.join(scope.deny)}")
    if kind and not unlocked(path, scope):
        advice = "Fix the code under test. Tests, their settings and CI files have to stay as they are."
        return _refuse(f"It changes {kind}: {path}.", advice)
    if scope.allow and not matches(scope.allow, path) and not (kind is Protected.TEST and scope.allow_tests):
        advice = f"Change only paths that match: {', '.join(scope.allow)}"
        return _refuse(f"{path} is not an allowed path. The `allow` setting lists those.", advice)
    return None


def _scripts(command: str) -> Iterator[str]:
    """The program of each part of a shell command, looking past interpreters."""
    for part in re.split(r"[;&|\n]+", command):
        words = (word.strip("'\"") for word in part.split())
        program = next((word for word in words if not _INTERPRETER.fullmatch(word)), "")
        yield from ("Makefile", "makefile", "GNUmakefile") if program == "make" else (program.removeprefix("./"),)


def _check_size(patch: Patch, scope: Scope) -> Refusal | None:
    """Refuses a patch that changes too much. A file that only moves is not counted."""
    removed = {change.before for change in patch.changes if not change.after}
    moved = removed & {change.after for change in patch.changes if not change.before}
    changes = tuple(c for c in patch.changes if (c.before and c.after) or (c.before or c.after) not in moved)
    limit, advice = scope.max_changed_lines, "Make the smallest change that fixes the bug."
    added = sum(len(c.after.data) - (len(c.before.data) if c.before else 0) for c in changes if c.after)
    if added > limit * _MOST_BYTES_A_LINE:
        return _refuse(f"It adds {added:,} bytes, too many for max_changed_lines = {limit}.", advice)
    if (count := len(changed_lines(Patch(changes)))) > limit:
        return _refuse(f"It changes {count} lines, and max_changed_lines is {limit}.", advice)
    return None


def _refuse(reason: str, advice: str) -> Refusal:
    return Refusal(Fate.GUARDED, reason, advice)


def check_syntax(patch: Patch, tree: Tree, executor: TestExecutor | None) -> Refusal | None:
    """Refuses a patch after which a file no longer parses."""
    # A file that only moves is judged no more than one that stays.
    moved = {change.before for change in patch.changes if not change.after}
    for change in patch.changes:
        if not change.after or change.after.mode is Mode.LINK or change.after in moved:
            continue
        finding = _syntax_error(change.path, change.after, tree, executor)
        if finding and not (change.before and _syntax_error(change.path, change.before, tree, executor)):
            return finding.refusal(change, "The file has to parse. Check brackets and indentation.")
    return None


def _syntax_error(path: str, blob: Blob, tree: Tree, executor: TestExecutor | None) -> Finding | None:
    language, format, text = language_of(path), format_of(path), text_of(blob)
    if language == "python":
        return _python_syntax_error(path, blob, tree, executor)
    if format:
        try:
            load(blob.data.decode("latin-1") if text is None else text, format)
        except FormatError as error:
            return Finding(error.line, f"{format} syntax error: {error}")
    elif language and text and (node := _broken_node(syntax_tree(text, language))):
        return Finding(node.range().start.line + 1, "syntax error")
    return None


def _python_syntax_error(path: str, blob: Blob, tree: Tree, executor: TestExecutor | None) -> Finding | None:
    ours = sys.version_info[:2]
    theirs = (executor.python_version if executor else None) or ours
    if executor and theirs != ours:
        command = shlex.join([executor.python or "python", "-I", "-S", "-c", _COMPILE, path])
        if answer := _ANSWER.search(executor.command(tree.changed({path: blob}), command, label="syntax").output):
            version = ".".join(map(str, theirs))
            return Finding(int(answer[1]), f"syntax error in Python {version}: {answer[2]}") if int(answer[1]) else None
    error = python_error(blob.data, min(ours, theirs))
    return Finding(error.lineno or 1, f"syntax error: {error.msg}") if error else None


def _broken_node(root: SgNode) -> SgNode | None:
    """An error, or a token that the parser had to make up, which has no width."""
    if error := root.find(kind="ERROR"):
        return error
    pending = root.children()
    while pending:
        node = pending.pop()
        pending += (children := node.children())
        if not children and not node.text() and not node.kind().endswith(("content", "body", "fragment")):
            return node
    return None


def _check_names(patch: Patch) -> Refusal | None:
    """Refuses a newly undefined name. One that the base leaves undefined too may be injected, like gettext's `_`."""
    for change in patch.changes:
        if not change.path.endswith(".py") or _function_edit_is_sound(change):
            continue
        if not (after := _undefined(change.path, change.after)):
            continue
        bases = [change.before] if change.before else [other.before for other in patch.changes if not other.after]
        before = [_undefined(change.path, blob) for blob in bases]
        for name, line in after.items():
            if not any(names is None or name in names for names in before):
                return Finding(line, f"undefined name {name!r}").refusal(change, f"Import or define {name}.")
    return None


def _function_edit_is_sound(change: FileChange) -> bool:
    """A shortcut: an edit inside one function cannot undefine a name elsewhere, unless the function used `global`."""
    edit = function_edit(change)
    if not (edit and change.before) or b"global" in edit.old_text:
        return False
    return _undefined_in(edit.tree, change.path, top_level_names(change.before.data)) == {}


@lru_cache(maxsize=64)
def _undefined(path: str, blob: Blob | None) -> dict[str, int] | None:
    tree = python_tree(blob.data) if blob else None
    return _undefined_in(tree, path) if tree else None


def _undefined_in(tree: ast.Module, path: str, given: Iterable[str] = ()) -> dict[str, int] | None:
    """The first line of each name, or None if the code cannot be analysed."""
    try:
        messages = Checker(tree, path, builtins=(*_NEWER_BUILTINS, *given), withDoctest=False).messages
    except RecursionError:
        return None
    names: dict[str, int] = {}
    for message in sorted(messages, key=lambda message: message.lineno):
        if isinstance(message, UndefinedName | UndefinedLocal):
            names.setdefault(message.message_args[0], message.lineno)
    return names
