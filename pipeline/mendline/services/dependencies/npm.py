"""npm's ecosystem: environments with chosen releases, look-ups of the registry, and bounds in `package.json`.

Scratch environments are built with npm whichever manager the project uses, and lock files with the project's own.
"""

import json
import posixpath
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mendline.services.dependencies.ecosystem import ANSWER, Package, Versions, Wanted, ask_probe
from mendline.services.dependencies.ranges import Bound, Clause, Edit, clauses_of, line_end, narrowed
from mendline.services.environments.node import NodePlanner
from mendline.services.environments.planner import Failure, Source
from mendline.services.runners.executor import TestExecutor
from mendline.services.runners.node import packages as node_packages
from mendline.services.runners.node.packages import MANIFEST, lock_file, package_manager, workspaces
from mendline.values.recipe import ENVIRONMENT, Recipe, Step
from mendline.values.tree import Blob, Tree

_LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")
_INSTALLED = ("dependencies", "devDependencies", "optionalDependencies")
_TABLE = re.compile(r'(?P<indent>[ \t]*)"(?:dependencies|(?:dev|optional|peer)Dependencies)"\s*:\s*\{[^{}]*\}')
_UNLOCK = Step(("rm", "-f", *_LOCKS))


@dataclass(frozen=True)
class NpmEcosystem:
    """A second copy of a package in `node_modules` has a key such as `name@2`, which stands for its name here."""

    today: Tree
    usual: TestExecutor

    @cached_property
    def packages(self) -> Mapping[str, Package]:
        return {key: Package(**facts) for key, facts in ask_probe(self.usual, "node", "modules.cjs").items()}

    @cached_property
    def direct(self) -> Sequence[str]:
        return list(dict.fromkeys(name for each in _manifests(self.today).values() for name in each.dependencies))

    def versions(self, executor: TestExecutor) -> Versions:
        return {key: facts["version"] for key, facts in ask_probe(executor, "node", "modules.cjs").items()}

    def has_lock(self, tree: Tree) -> bool:
        return bool(lock_file(tree, package_manager(tree)))

    def locked(self, tree: Tree) -> Versions:
        """npm's lock is read. Of another manager's, it is only asked whether it names the installed version."""
        text = tree.text(lock_file(tree, package_manager(tree)) or "") or ""
        if listed := re.findall(r'"node_modules/((?:@[^/"]+/)?[^/"]+)":\s*\{\s*"version":\s*"([^"]+)"', text):
            return dict(listed)
        return {key: package.version for key, package in self.packages.items() if package.version in text}

    def declaration_files(self, tree: Tree) -> Sequence[str]:
        return [*_manifests(tree), *(name for name in _LOCKS if name in tree.files)]

    def trial(self, wanted: Wanted) -> Recipe:
        """An override for `name@version` applies only where that version is allowed, which makes it a preference."""
        versions = {**wanted.preferred, **wanted.chosen}
        own = {each.text("name") for each in _manifests(self.today).values()}
        manifests = {path: dict(each.fields) for path, each in _manifests(self.today).items()}
        for fields in manifests.values():
            fields.pop("packageManager", None)
            for kind in (kind for kind in _INSTALLED if isinstance(fields.get(kind), dict)):
                ranges = node_packages.Package("", fields).table(kind).items()
                fields[kind] = {
                    name: "*" if name in own else versions.get(name, range) if _is_range(range) else range
                    for name, range in ranges
                }
        overrides = {
            f"{_name(key)}@{version}": version
            for each in (wanted.chosen, versions, {} if wanted.as_of else wanted.newest)
            for key, version in each.items()
            if key not in self.direct or versions.get(key) == version
        }
        members = [each.folder for each in workspaces(self.today)]
        manifests[MANIFEST] |= {"overrides": overrides, **({"workspaces": members} if members else {})}
        texts = {path: json.dumps(fields, indent=1) for path, fields in manifests.items()}
        tree = self.today.changed({path: Blob(text.encode()) for path, text in texts.items()})
        recipe = _planned(Source(tree.without([*_LOCKS, "pnpm-workspace.yaml", ".yarnrc.yml"]), wanted.as_of))
        return replace(
            recipe,
            steps=(_UNLOCK, Step(("cp", "-R", f"{ENVIRONMENT}/manifests/.", ".")), *recipe.steps),
            inputs={f"manifests/{path}": text for path, text in texts.items()},
            variables={**recipe.variables, "npm_config_force": "true"},  # a mix of versions may break a peer's range
        )

    def declared(self, tree: Tree, *, upgrade: bool, once: bool) -> Sequence[Recipe]:
        source = Source(tree.without(_LOCKS) if upgrade and package_manager(tree) == "npm" else tree)
        first = _planned(source)
        stale = NodePlanner().repair(source, first, Failure(built=False, output="npm ci"))
        recipes = [*([] if upgrade and stale else [first]), *([stale] if stale else [])]
        recipes += filter(None, [NodePlanner().repair(source, recipes[-1], Failure(built=False, output="ERESOLVE"))])
        return [replace(each, steps=(_UNLOCK, *each.steps)) if upgrade else each for each in recipes]

    def for_commit(self, tree: Tree) -> tuple[Hashable, Recipe] | None:
        key = _dependencies(tree)
        return None if key == _dependencies(self.today) or MANIFEST not in tree.files else (key, _planned(Source(tree)))

    def releases(self, package: str, oldest: str) -> Recipe:
        script = 'mkdir "$2" && npm view "$1" versions --json > "$2/releases"'
        return self._look_up(self.today, Step(("sh", "-c", script, "sh", _name(package), ANSWER)))

    def changelog(self, package: str, version: str) -> None:
        return None

    def files_of(self, package: str, executor: TestExecutor) -> Mapping[str, str]:
        files = ask_probe(executor, "node", "modules.cjs", package)
        return {f"{_name(package)}/{path}": text for path, text in files.items()}

    def edits(self, tree: Tree, bound: Bound) -> Sequence[Edit] | None:
        found = [edit for path in _manifests(tree) for edit in _declared_ranges(path, tree.text(path) or "", bound)]
        if found and bound.package == _name(bound.package):
            return [edit for edit in found if edit.new != edit.old]
        text, manager, name = tree.text(MANIFEST) or "", package_manager(tree), _name(bound.package)
        # An override applies to every copy of a package, unless its key names a range.
        several = manager != "yarn" and sum(_name(key) == name for key in self.packages) > 1
        entry = f'"{name}@^{bound.working}"' if several else f'"{name}"'
        return _override(text, "overrides" if manager == "npm" else "resolutions", entry, bound)

    def relock(self, tree: Tree, packages: Sequence[str], *, upgrade: bool) -> Mapping[str, Recipe | None]:
        manager, names = package_manager(tree), [*map(_name, packages)]
        if not (path := lock_file(tree, manager)):
            return {}
        classic = "__metadata" not in (tree.text(path) or "")[:2000]
        options, update = {
            "npm": (("--package-lock-only", "--ignore-scripts"), ("update",)),
            "pnpm": (("--lockfile-only", "--no-frozen-lockfile", "--ignore-scripts"), ("update", "--no-save")),
            "yarn": (("--ignore-scripts",), ("upgrade",)) if classic else (("--mode=update-lockfile",), ("up", "-R")),
        }[manager]
        mutable = {"YARN_ENABLE_IMMUTABLE_INSTALLS": "false"}
        steps = [step for step in _planned(Source(tree)).steps if step.argv[:3] == ("npm", "install", "--prefix")]
        steps.append(Step((manager, "install", *options), mutable))
        # npm applies a new override to what is locked only when it updates that package.
        if upgrade or (manager == "npm" and not set(names) <= set(self.direct)):
            steps.append(Step((manager, *update, *(each for each in options if "frozen" not in each), *names), mutable))
        steps.append(Step(("sh", "-c", 'mkdir "$2" && cp "$1" "$2/lock"', "sh", path, ANSWER)))
        return {path: self._look_up(tree, *steps)}

    def _look_up(self, tree: Tree, *steps: Step) -> Recipe:
        return replace(_planned(Source(tree)), steps=steps, warm=(), discard=("node_modules",))


def _planned(source: Source) -> Recipe:
    recipe = NodePlanner().plan(source)
    assert recipe, "the project has a package.json"
    return recipe


def _manifests(tree: Tree) -> dict[str, node_packages.Package]:
    found = (node_packages.Package.at(tree), *workspaces(tree))
    return {posixpath.join(each.folder, MANIFEST): each for each in found}


def _dependencies(tree: Tree) -> Hashable:
    """All that decides what is installed, and so not the project's own version or scripts."""
    tables = [
        [each.fields.get(kind) for kind in (*_INSTALLED, "overrides", "resolutions")]
        for each in _manifests(tree).values()
    ]
    locks = [
        re.sub(r'(?m)^(  |      )"version": .*', "", text, count=2) for text in filter(None, map(tree.text, _LOCKS))
    ]
    return json.dumps([tables, locks])


def _name(key: str) -> str:
    return key[0] + key[1:].partition("@")[0]


def _is_range(text: str) -> bool:
    """False for a path, an address or an alias."""
    return not re.search(r"[:/]", text)


def _declared_ranges(path: str, text: str, bound: Bound) -> Iterator[Edit]:
    entry = re.compile(rf'("{re.escape(bound.package)}"\s*:\s*)"([^"]*)"')
    for table in _TABLE.finditer(text):
        if (found := entry.search(text, table.start(), table.end())) and _is_range(found[2]):
            yield Edit(path, found.start(), found[0], f'{found[1]}"{_narrowed_range(found[2], bound)}"')


def _narrowed_range(text: str, bound: Bound) -> str:
    alternatives = [[_as_npm_reads(each) for each in clauses_of(part)] for part in text.split("||")]
    if bound.clauses[0].operator == "!=" and not any(each.is_pin for part in alternatives for each in part):
        around = Clause("<", bound.clauses[0].version), Clause(">", bound.clauses[-1].version)
        new = [*alternatives[:-1], *([*alternatives[-1], each] for each in around)]
    else:
        # An alternative that holds no good release is dropped, unless it is the only one.
        usable = [part for part in alternatives if not part or bound.admits(part[0].lowest)]
        usable += [part for part in alternatives if all(each.admits(bound.working) for each in part)]
        new = [narrowed(part, bound) for part in [each for each in alternatives if each in usable] or alternatives[-1:]]
    return text if new == alternatives else " || ".join(" ".join(map(str, part)) for part in new)


def _as_npm_reads(clause: Clause) -> Clause:
    """To npm, `1.2` is not a pin but any `1.2.x`."""
    return Clause("", f"{clause.version}.x") if clause.is_pin and clause.version.count(".") < 2 else clause


def _override(text: str, table: str, key: str, bound: Bound) -> list[Edit] | None:
    """The edit that bounds a package which the project does not depend on itself."""
    if not (beside := _TABLE.search(text)):
        return None
    line, indent = (line_end(text), beside["indent"]) if "\n" in text.strip() else (" ", "")
    entry = f'{line}{indent * 2}{key}: "{_narrowed_range("", bound)}"'
    if not (there := re.search(rf'"{table}"\s*:\s*\{{(?=(\s*\}})?)', text)):
        return [Edit(MANIFEST, beside.end(), "", f',{line}{indent}"{table}": {{{entry}{line}{indent}}}')]
    if old := re.compile(rf'[^{{}}]*?(({re.escape(key)}\s*:\s*)"([^"]*)")').match(text, there.end()):
        new = f'{old[2]}"{_narrowed_range(old[3], bound)}"'
        return [Edit(MANIFEST, old.start(1), old[1], new)] if new != old[1] else []
    return [Edit(MANIFEST, there.end(), "", entry + (line + indent if there[1] else ","))]
