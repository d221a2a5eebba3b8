"""Reading the JUnit reports, stack traces and compile errors of a JVM's tests into results."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from xml.etree.ElementTree import Element, ParseError, fromstring

from mendline.services.runners.java.project import SOURCES, classes_in, package_of
from mendline.services.runners.runner import Cause, Symptom
from mendline.values.layout import within
from mendline.values.results import Frame, Outcome, TestResult
from mendline.values.tree import Tree

COMPILE_ERROR = "CompilationError"
_FRAME = re.compile(r"\s*at (?:\S*/)?(?P<owner>[\w.$]+)\.(?P<method>[^.(]+)\((?P<file>[^:)]*):?(?P<line>\d+)?\).*")
_MACHINERY = re.compile(
    r"\s*(?:at (?:\S*/)?(?:org\.(?:junit|testng|gradle|apache\.maven\.surefire)|junit|worker\.org|"
    r"(?:sun|jdk\.internal|java\.lang)\.reflect|jdk\.proxy\d*|java\.util\.(?:stream|\S*(?:[sS]pliterator|forEach)))\b"
    r"|\.\.\. \d+ more)"
)
_IN_SET_UP = re.compile(r"intercept(?:Before|After)(?:Each|All)Method|Run(?:Befores|Afters)\.invokeMethod")
_WHOLE_CLASS = ("", "initializationError", "classMethod", "executionError")
_ARGUMENT_TYPES = re.compile(r"^([\w$]+)[({][\w$.,\[\] ]*[)}](?=\[|$)")
_IDENTITY_HASH = re.compile(r"(?<=[\w;]@)[0-9a-f]{6,8}\b|(?<=\$\$Lambda)[$\d]*/0x[0-9a-f]+")
# XML forbids them, yet reporters copy them from a test's message.
_CONTROLS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:[0-8]|1[124-9]|2\d|3[01]);")
_COMPILER_SAYS = re.compile(
    r"^(?:\[ERROR\] |e: (?:file://)?)(?P<a>[^\n:]+\.(?:java|kt)):(?:\[| ?\(|)(?P<b>\d+)[,: \d]*[\])]?:? ?(?P<c>.*)"
    r"(?P<d>(?:\n(?:\[ERROR\])? {2,}\S.*)*)"
    r"|^(?P<e>[^\s:][^\n:]*\.java):(?P<f>\d+): error: (?P<g>.*)(?P<h>(?:\n.*\n *\^)?(?:\n {2,}\S.*)*)",
    re.MULTILINE,
)
_MISSING_SYMBOL = re.compile(r"symbol: +\w+ (\w+).*\n\s*location: (.*)")
_MISSING_PACKAGE = re.compile(r"package ([\w.]+) does not exist")


@dataclass(frozen=True)
class Report:
    """One JUnit XML file, and the module whose tests wrote it."""

    module: str
    data: bytes


class Classes:
    """Finds the file that defines a class. Two modules may each have a class of one name."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for path in sorted(tree.files):
            if path.endswith(SOURCES):
                self._by_stem[posixpath.basename(path).partition(".")[0]].append(path)
        self._packages: dict[str, str] = {}

    def by_file(self, package: str, stem: str, module: str) -> str | None:
        return _nearest([path for path in self._by_stem.get(stem, ()) if self._package(path) == package], module)

    def by_name(self, name: str, module: str) -> str | None:
        top = name.partition("$")[0]
        package, _, stem = top.rpartition(".")
        return self.by_file(package, stem, module) or _nearest(self._declared.get(top, ()), module)

    def _package(self, path: str) -> str:
        if path not in self._packages:
            self._packages[path] = package_of(path, self._tree)
        return self._packages[path]

    @cached_property
    def _declared(self) -> Mapping[str, Sequence[str]]:
        """This reads every test, so it is only for a class that is not named like its file."""
        declared = defaultdict(list)
        for path in (path for paths in self._by_stem.values() for path in paths if "test" in path.lower()):
            for name in classes_in(path, self._tree):
                declared[name].append(path)
        return declared


def _nearest(paths: Sequence[str], module: str) -> str | None:
    return min(paths, key=lambda path: (not within(path, module), path.count("/")), default=None)


def read_report(report: Report, classes: Classes) -> list[TestResult] | None:
    try:
        root = fromstring(_CONTROLS.sub(b"", report.data))
    except (ParseError, ValueError, LookupError):
        return None
    results, seen = [], Counter[str]()
    for case in root.iter("testcase"):
        result = _result(case, root.get("name", ""), report.module, classes)
        # Gradle gives only display names, such as `[1] 2`, which the cases of two methods may share.
        seen[result.id] += "::" in result.id
        results.append(replace(result, id=f"{result.id}[{seen[result.id]}]") if seen[result.id] > 1 else result)
    return results


def _result(case: Element, suite: str, module: str, classes: Classes) -> TestResult:
    owner, written = case.get("classname") or suite, case.get("name", "")
    if not (path := classes.by_name(owner, module)) and (path := classes.by_name(suite, module)):
        owner, written = suite, written if written in _WHOLE_CLASS else f"{written}[{owner}]"  # a display name
    name = "" if written in (*_WHOLE_CLASS, owner) else _ARGUMENT_TYPES.sub(r"\1", written)
    short = owner.rpartition(".")[2]
    nesting = short.split("$")
    if path and nesting[0] == posixpath.basename(path).partition(".")[0]:
        nesting = nesting[1:]
    id = "::".join(filter(None, [path, *nesting, name] if path else [owner, name]))
    aliases = tuple(dict.fromkeys([f"{owner}#{name}", f"{short}#{name}", f"{owner}.{name}", f"{owner}.{written}"]))
    time = case.get("time", "").replace(",", "")
    result = TestResult(id, Outcome.PASSED, seconds=float(time) if re.fullmatch(r"\d+\.?\d*", time) else 0.0)
    result = replace(result, aliases=aliases if name else (owner, short))
    problem = next((child for child in case if child.tag in ("failure", "error")), None)
    if problem is None:
        return result if case.find("skipped") is None else replace(result, outcome=Outcome.SKIPPED)
    trace = problem.text or problem.get("message", "")
    outcome = Outcome.FAILED if name and not _IN_SET_UP.search(trace) else Outcome.ERROR
    exception = re.split(r"[.$]", problem.get("type", "").partition(":")[0])[-1]
    detail, frames = _read_trace(trace, module, classes)
    return replace(result, outcome=outcome, exception=exception, detail=detail, frames=frames)


def _read_trace(trace: str, module: str, classes: Classes) -> tuple[str, tuple[Frame, ...]]:
    """The trace with repository paths and without the framework's own calls, and its frames, outermost first."""
    lines: list[str] = []
    stacks: list[list[Frame]] = [[]]
    for line in trace.strip().splitlines():
        at = _FRAME.fullmatch(line)
        path = at and classes.by_file(at["owner"].rpartition(".")[0], at["file"].partition(".")[0], module)
        if at and path and at["line"]:
            stacks[-1].append(Frame(path, int(at["line"]), at["method"]))
            lines.append(f"\tat {at['owner']}.{at['method']}({path}:{at['line']})")
        elif not _MACHINERY.match(line):
            lines.append(_IDENTITY_HASH.sub("...", line))
            if line.startswith("Caused by:"):
                stacks.append([])
    return "\n".join(lines), tuple(dict.fromkeys(frame for stack in stacks for frame in reversed(stack)))


def compile_errors(output: str, tree: Tree) -> dict[Frame, str]:
    """The first message for each line that the compiler refused. Build tools print them twice."""
    errors: dict[Frame, str] = {}
    for match in _COMPILER_SAYS.finditer(output):
        written, line, message, more = (group for group in match.groups() if group is not None)
        endings = (written.split("/", depth)[-1] for depth in range(written.count("/") + 1))
        path = next((ending for ending in endings if ending in tree.files), written)
        errors.setdefault(Frame(path, int(line)), f"{path}:{line}: error: {message}{more.replace('[ERROR]', '')}")
    return errors


def uncompiled(path: str, errors: Mapping[Frame, str]) -> TestResult:
    """A file's own errors, or if it has none, those that kept its module from being compiled."""
    own = {frame: message for frame, message in errors.items() if frame.path == path} or errors
    return TestResult(path, Outcome.ERROR, COMPILE_ERROR, "\n\n".join(own.values()), tuple(own)[:1])


def compile_symptom(error: str, own_class: str) -> Symptom:
    """A name that the compiler looked for in the test's own class is a forgotten import or variable."""
    if (symbol := _MISSING_SYMBOL.search(error)) and not re.search(rf"\b{re.escape(own_class)}\b", symbol[2]):
        return Symptom(Cause.MISSING_NAME, symbol[1])
    if (package := _MISSING_PACKAGE.search(error)) and package[1].islower():
        return Symptom(Cause.MISSING_MODULE, package[1])
    return Symptom(Cause.INVALID_CODE)
