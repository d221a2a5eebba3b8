"""What a path's name says about its role in a repository, and about its language."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

PYTHON = "Python"
_LANGUAGES = {
    PYTHON: "py",
    "JavaScript": "js mjs cjs jsx",
    "TypeScript": "ts mts cts tsx",
    "Go": "go",
    "Rust": "rs",
    "Java": "java",
    "C": "c",
    "C++": "cc cpp cxx",
    "Ruby": "rb",
}
_TEST_FOLDERS = frozenset({"tests", "__tests__", "spec"})
# Libraries ship packages with these names (django/test, numpy/testing), so they count only near the top.
_TOP_TEST_FOLDERS = ("test/", "testing/", "src/test/")
_TEST_NAME = re.compile(
    r"test_.*\.(py|rb|c|cc|cpp|cxx)|tests\.(py|rs)|.*_(test|tests|spec)\.(py|go|rb|rs|c|cc|cpp|cxx)"
    r"|.*\.(test|spec)\.[cm]?[jt]sx?|.*Tests?\.(java|kt)|.*([_-]unittest|-test|Tests?)\.(cc|cpp|cxx)"
)
_TEST_NAME_IN_TEST_FOLDER = re.compile(r"(unit)?test.*\.py|.*\.([cm]?[jt]sx?|rs)|(Test[A-Z].*|.*TestCase)\.java")
_SECRET_NAME = re.compile(
    r"\.env|\.env\.(?!example$|sample$|template$|dist$).*|.*\.env|\.envrc|\.netrc|\.npmrc|\.pypirc|\.git-credentials"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.aws|\.ssh|\.secrets?|secrets\.toml"
)
_TOOL_FOLDERS = frozenset({".git", ".pytest_cache", ".mendline"})


def within(path: str, folder: str) -> bool:
    """The root folder is the empty string."""
    return not folder or path.startswith(f"{folder}/")


def in_test_folder(path: str) -> bool:
    in_a_module = "/src/test/" in path  # Maven's and Gradle's layout
    return path.startswith(_TOP_TEST_FOLDERS) or in_a_module or not _TEST_FOLDERS.isdisjoint(path.split("/")[:-1])


def is_test_file(path: str) -> bool:
    """Whether a runner would look for tests in it."""
    name = path.rpartition("/")[2]
    return bool(_TEST_NAME.fullmatch(name) or (_TEST_NAME_IN_TEST_FOLDER.fullmatch(name) and in_test_folder(path)))


def belongs_to_tests(path: str) -> bool:
    """A test file, or a fixture, helper or `conftest.py` that tests stand on."""
    *folders, name = path.split("/")
    return is_test_file(path) or in_test_folder(path) or name == "conftest.py" or "testdata" in folders


def is_private(name: str) -> bool:
    """Whether a file or folder of this name is kept from every sandbox and prompt."""
    return name in _TOOL_FOLDERS or bool(_SECRET_NAME.fullmatch(name))


def secrets_among_tests(paths: Iterable[str]) -> list[str]:
    """Those that are named like a file of secrets but lie in a test folder, where tests may read them."""
    return sorted(path for path in paths if in_test_folder(path) and _SECRET_NAME.fullmatch(path.rpartition("/")[2]))


def main_test_folder(paths: Iterable[str]) -> str:
    """Where a new test file goes: the folder with the most tests under it. The root is the empty string."""
    counts = Counter(_test_root(path) for path in paths if is_test_file(path))
    return min(counts, key=lambda folder: (-counts[folder], folder), default="")


def language_of(files: Collection[str]) -> str | None:
    """The language of most test files, or with no tests, of most files."""
    by_suffix = {suffix: name for name, suffixes in _LANGUAGES.items() for suffix in suffixes.split()}
    for paths in (filter(is_test_file, files), files):
        if counts := Counter(filter(None, (by_suffix.get(path.rpartition(".")[2]) for path in paths))):
            return max(_LANGUAGES, key=lambda name: counts[name])
    return None


def _test_root(path: str) -> str:
    folders = path.split("/")[:-1]
    for depth in range(1, len(folders) + 1):
        if in_test_folder("/".join([*folders[:depth], ""])):
            return "/".join(folders[:depth])
    return "/".join(folders)
