"""What a tree's files say about a Java project: its classes, its folders of tests and their frameworks."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from mendline.values.layout import within
from mendline.values.tree import Tree

SOURCES = (".java", ".kt", ".groovy", ".scala")
_PACKAGE = re.compile(r"^\s*package\s+([\w.]+)", re.MULTILINE)
_TOP_CLASS = re.compile(r"^(?:(?:public|final|internal|open)\s+)*class\s+(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Framework:
    """A test framework. `sign` matches its name in a test's imports or in a build file."""

    name: str
    sign: str
    annotation: str
    assertions: str


FRAMEWORKS = (
    Framework("JUnit 5", r"junit[.-]jupiter", "org.junit.jupiter.api.Test", "org.junit.jupiter.api.Assertions"),
    Framework("TestNG", r"org\.testng", "org.testng.annotations.Test", "org.testng.Assert"),
    Framework(
        "JUnit 4", r"org\.junit\.Test\b|org\.junit\.\*|>junit<|junit:junit", "org.junit.Test", "org.junit.Assert"
    ),
)


@dataclass(frozen=True)
class TestRoot:
    """A folder of test sources, whose subfolders are packages. `module` is the folder of its build file."""

    module: str
    folder: str
    framework: Framework


def is_disposable(folder: str, tree: Tree) -> bool:
    """Whether a folder lies in the repository and holds none of its files."""
    return not folder.startswith(("..", "/")) and folder != "." and not any(within(p, folder) for p in tree.files)


def package_of(path: str, tree: Tree) -> str:
    return match[1] if (match := _PACKAGE.search(tree.text(path) or "")) else ""


def classes_in(path: str, tree: Tree) -> list[str]:
    """The full names of a file's top-level classes."""
    names = [posixpath.basename(path).partition(".")[0], *_TOP_CLASS.findall(tree.text(path) or "")]
    package = package_of(path, tree)
    return [f"{package}.{name}".lstrip(".") for name in dict.fromkeys(names)]


def find_test_roots(module: str, folder: str, build_text: str, tree: Tree) -> Iterator[TestRoot]:
    """A module's folder of tests, and the folders for other JVM languages beside it.

    The framework is the one that most of a sample of its tests import, or else the one that `build_text` names.
    """
    folders = [folder]
    if folder.endswith("/java"):
        folders += (folder.removesuffix("java") + language for language in ("kotlin", "groovy", "scala"))
    prefixes = tuple(f"{each}/" for each in folders)
    files = sorted(path for path in tree.files if path.startswith(prefixes) and path.endswith(SOURCES))
    used = Counter(filter(None, (_framework(tree.text(path) or "") for path in files[:: len(files) // 20 + 1])))
    framework = used.most_common(1)[0][0] if used else _framework(build_text) or FRAMEWORKS[0]
    for each in folders:
        if each == folder or any(within(path, each) for path in files):
            yield TestRoot(module, each, framework)


def _framework(text: str) -> Framework | None:
    return next((framework for framework in FRAMEWORKS if re.search(framework.sign, text)), None)
