"""Reading a Maven project's modules from its `pom.xml` files, without starting Maven."""

import hashlib
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from xml.etree.ElementTree import Element, ParseError, fromstring

from mendline.values.layout import within
from mendline.values.tree import Tree

POM = "pom.xml"
_SUREFIRE = "{*}build//{*}plugin[{*}artifactId='maven-surefire-plugin']//"
_INCLUDED = ("**/Test*", "**/*Test", "**/*Tests", "**/*TestCase")
_PROJECT_FOLDER = re.compile(r"^\$\{(?:project\.)?basedir\}/")


@dataclass(frozen=True)
class Module:
    """One `pom.xml`. `poms` holds it, then those of the modules above it, from which it most likely inherits."""

    folder: str
    poms: tuple[Element, ...]
    always_built: bool
    """False if only a profile lists it."""

    def values(self, path: str) -> list[str]:
        """What the nearest POM that has this path of elements gives for it."""
        found = ([each.text.strip() for each in pom.iterfind(path) if each.text] for pom in self.poms)
        return next(filter(None, found), [])

    @property
    def has_code(self) -> bool:
        return self.poms[0].findtext("{*}packaging") != "pom"

    @property
    def test_folder(self) -> str:
        return self._folder("testSourceDirectory", "src/test/java")

    @property
    def target(self) -> str:
        return self._folder("directory", "target")

    @property
    def report_folders(self) -> list[str]:
        """The names of the folders that the POM sends reports to in place of the usual one."""
        return [posixpath.basename(each.rstrip("/")) for each in self.values(_SUREFIRE + "{*}reportsDirectory")]

    def runs(self, name: str) -> bool:
        """Whether Surefire takes the file at `name`, under the folder of tests, for a test."""
        included = self.values(_SUREFIRE + "{*}include") or _INCLUDED
        excluded = self.values(_SUREFIRE + "{*}exclude")
        return any(_matches(name, each) for each in included) and not any(_matches(name, each) for each in excluded)

    def _folder(self, setting: str, default: str) -> str:
        written = _PROJECT_FOLDER.sub("", next(iter(self.values(f"{{*}}build/{{*}}{setting}")), default))
        usable = written and "$" not in written and not written.startswith("/")
        return posixpath.normpath(posixpath.join(self.folder, written if usable else default))


def read_modules(tree: Tree, top: str = POM) -> list[Module]:
    """The POM at `top` and all the modules that it lists. One that cannot be parsed is left for Maven to report."""
    modules: dict[str, Module] = {}
    pending: list[tuple[str, tuple[Element, ...], bool]] = [(top, (), True)]
    for path, parents, always in pending:
        folder = posixpath.dirname(path)
        if folder in modules or not (blob := tree.read(path)):
            continue
        try:
            pom = fromstring(blob.data.lstrip())
        except (ParseError, ValueError, LookupError):
            pom = Element("project")
        modules[folder] = Module(folder, (pom, *parents), always)
        for where, sure in (("{*}modules/{*}module", always), ("{*}profiles/*/{*}modules/{*}module", False)):
            for listed in pom.iterfind(where):
                pending.append((pom_at(posixpath.join(folder, (listed.text or "").strip())), (pom, *parents), sure))
    return list(modules.values())


def pom_at(path: str) -> str:
    """Maven takes a folder for the `pom.xml` in it."""
    return posixpath.normpath(path if path.endswith(".xml") else posixpath.join(path, POM))


def source_digests(modules: list[Module], tree: Tree) -> Mapping[str, str]:
    """For each module's folder, a digest of all that may decide its compiled classes.

    That is every file but tests, in the module itself, in the modules that it names, and outside all modules of code.
    """
    own = {module.folder: hashlib.sha256() for module in modules if module.has_code}
    shared, deepest_first = hashlib.sha256(), sorted(own, key=len, reverse=True)
    tests = tuple(f"{module.test_folder}/" for module in modules if module.test_folder.endswith("src/test/java"))
    for path, id in sorted(tree.files.items()):
        if not path.startswith(tests):
            home = next((own[folder] for folder in deepest_first if within(path, folder)), shared)
            (shared if path.endswith(POM) else home).update(f"{id} {path}\0".encode(errors="surrogateescape"))
    coded = {module.folder: module for module in modules if module.has_code}
    digests = {}
    for folder in coded:
        needed = [folder]
        for each in needed:
            needed += [other for other in _named_by(coded[each], coded) if other not in needed]
        parts = [folder, shared.hexdigest(), *(own[each].hexdigest() for each in needed)]
        digests[folder] = hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]
    return digests


def _named_by(module: Module, others: Mapping[str, Module]) -> list[str]:
    """A name that holds a property could be any module's."""
    names = {(each.text or "").strip() for pom in module.poms for each in pom.iterfind(".//{*}artifactId")}
    if any("$" in name for name in names):
        return list(others)
    return [folder for folder, other in others.items() if other.poms[0].findtext("{*}artifactId", "").strip() in names]


def _matches(name: str, patterns: str) -> bool:
    """Surefire's patterns may name the source or the class, with dots or slashes, at any depth."""
    stem = name.rpartition(".")[0]
    if patterns.startswith("%regex["):
        try:
            return bool(re.fullmatch(patterns[7:-1], f"{stem}.class"))
        except re.error:
            return True
    globs = (re.sub(r"\.(java|class|kt|\*)$", "", each.strip()).replace(".", "/") for each in patterns.split(","))
    depth = stem.count("/")
    endings = [stem.split("/", cut)[-1] for cut in range(depth + 1)]
    return any(
        fnmatchcase(ending, glob.replace("**/", "*") if "**" in glob else glob)
        for glob in (each.removeprefix("**/") for each in globs)
        for ending in endings
        if "**" in glob or ending.count("/") == glob.count("/")
    )
