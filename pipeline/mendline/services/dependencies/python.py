"""Python's ecosystem: environments with chosen releases, and look-ups of the index, all through uv."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.requirements import Requirement

from mendline.services.dependencies.ecosystem import (
    ANSWER,
    Package,
    Versions,
    Wanted,
    ask_probe,
    brought_by,
    reached_from,
)
from mendline.services.dependencies.python_bounds import bound_edits
from mendline.services.dependencies.python_locking import lock_files, relock_script
from mendline.services.dependencies.ranges import Bound, Edit, order
from mendline.services.environments.planner import Source
from mendline.services.environments.python.declarations import PROJECT_FILES, Declarations, Kind
from mendline.services.environments.python.needs import Chooser, name_of
from mendline.services.environments.python.plan import (
    Install,
    Plan,
    first_plan,
    installs,
    read_project,
    recipe_for,
)
from mendline.services.runners.executor import TestExecutor
from mendline.values.recipe import DOWNLOADS, ENVIRONMENT, Recipe, Step
from mendline.values.tree import Tree

_DECLARING = (*PROJECT_FILES, "Pipfile", "tox.ini", "tox.toml", "noxfile.py", "hatch.toml")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from|import) +(\w+)")
_MOST_RELEASES = 400
# uv keeps the versions that its output file already holds wherever it can. A user's environment may break some
# package's own range, and so have no resolution. Then its versions are installed as they are, unless a chosen
# release would lack a package that it needs: its tests would fail for that, and the release would be blamed.
# Installing the project and compiling bytecode take most of a build's time. So the first build of a search is set
# aside, and the others start from a copy of it.
_INSTALL_CHOSEN = """\
here=${0%/*} first=$1/first-trial
key="$2 $PWD $here $(cat "$VIRTUAL_ENV/pyvenv.cfg")"
shift 2
as_is=
uv pip compile --quiet --no-header --no-annotate "$here/roots.txt" --constraint "$here/limits.txt" \\
  --output-file "$here/preferred.txt" $DATED || { as_is=1; cp "$here/exact.txt" "$here/preferred.txt" 2>/dev/null; } ||
  exit
install() {
  uv pip install --no-deps --requirement "$here/preferred.txt" || exit
  if [ "$as_is" ] && uv pip check 2>&1 | grep 'not installed' | grep -Ff "$here/chosen.txt"; then exit 1; fi
}
if [ "$(cat "$first/key" 2>/dev/null)" = "$key" ]; then
  rm -rf "$VIRTUAL_ENV" && cp -RPp "$first/venv" "$VIRTUAL_ENV" && tar -xf "$first/project.tar" || exit
  uv pip freeze | grep == | grep -vxFf "$here/preferred.txt" | uv pip uninstall --requirements -
  install
  exit
fi
install
for folder; do uv pip install --no-deps --editable "$folder" || uv pip install --no-deps "$folder"; done
timeout 45 python -m pytest --collect-only -qq -p no:cacheprovider >/dev/null 2>&1
new=$(mktemp -d "$first.XXXXXX") && cp -RPp "$VIRTUAL_ENV" "$new/venv" && echo "$key" > "$new/key" &&
  git ls-files -z --others --exclude=__pycache__ | tar -cf "$new/project.tar" --null -T - &&
  rm -rf "$first" && mv "$new" "$first" || rm -rf "$new"
"""
# uv has no command that lists releases, so it is asked for the newest one below the last, from its cache.
_LIST_RELEASES = f"""\
newest() {{ echo "$package$below" | uv pip compile --quiet --no-deps --no-header --no-annotate - "$@"; }}
package=$1 oldest=$2 below=
mkdir "$3" && newest >/dev/null || exit
for _ in $(seq {_MOST_RELEASES}); do
  pin=$(newest --offline 2>/dev/null || newest 2>/dev/null) || break
  echo "${{pin#*==}}" >> "$3/releases"
  below=">=$oldest,<${{pin#*==}}"
done
"""
# Only source releases hold a changelog. uv unpacks one in its cache, and then cannot build it in the empty venv.
_FETCH_CHANGELOG = """\
cache=$(mktemp -d)
uv pip install --no-deps --no-binary :all: --no-build-isolation --cache-dir "$cache" "$1" >/dev/null 2>&1
mkdir "$2" && cd "$cache"/sdists*/ || exit 0
find . -type f -size -2000k | grep -iE '/src/(docs?/(source/)?)?[^/]*(change|history|news|release)[^/]*$' |
  grep -viE '\\.(py|sh|html)$' | while read -r file; do cat "$file" >> "$2/${file##*/}"; done
"""


@dataclass(frozen=True)
class PythonEcosystem:
    today: Tree
    usual: TestExecutor
    commands: tuple[str, ...]
    """The test command and the checks, which may start programs that the project does not declare."""

    @cached_property
    def packages(self) -> Mapping[str, Package]:
        described = ask_probe(self.usual, self.usual.python or "python", "distributions.py")
        return {name: Package(**facts) for name, facts in described.items()}

    @cached_property
    def direct(self) -> Sequence[str]:
        project = self._unlocked(self.today)
        return list(dict.fromkeys([*map(name_of, project.runtime.requirements), *Chooser(project).declared]))

    def versions(self, executor: TestExecutor) -> Versions:
        return {name: version for name, version in executor.packages.items() if version and name != self._project.name}

    def has_lock(self, tree: Tree) -> bool:
        project = read_project(tree)
        used = {project.path(each.name) for each in Chooser(project).needs().listings}
        return any(path in used or not path.endswith(".txt") for path in lock_files(project))

    def locked(self, tree: Tree) -> Versions:
        plan = self._plan(read_project(tree))
        return _pins(map(Requirement, (*plan.required, *plan.pins)))

    def declaration_files(self, tree: Tree) -> Sequence[str]:
        project = read_project(tree)
        names = [*_DECLARING, *(name for kind, name in project.listings if kind is Kind.FILE)]
        paths = dict.fromkeys([*map(project.path, names), *lock_files(project)])
        return [path for path in paths if path in tree.files]

    def trial(self, wanted: Wanted) -> Recipe:
        return self._trial(wanted, self._project, ())

    def declared(self, tree: Tree, *, upgrade: bool, once: bool) -> Sequence[Recipe]:
        project = self._unlocked(tree) if upgrade else read_project(tree)
        plan = self._plan(project)
        named = [name_of(Requirement(line)) for line in (*plan.required, *plan.optional)]
        reached = reached_from([*named, *self._own_requirements], self.packages)
        # What the tests use and the project does not declare stays as it is installed.
        kept = [
            name if name in Chooser(project).declared else f"{name}=={self.packages[name].version}"
            for name in self._roots
            if name not in reached
        ]
        plan = plan.model_copy(update={"required": (*plan.required, *kept)})
        ways = [way for way in installs(project, None) if way is not Install.DEVELOP]
        recipes = [recipe_for(plan.model_copy(update={"install": way}), project) for way in ways]
        return [*map(_without_bytecode, recipes)] if once else recipes

    def for_commit(self, tree: Tree) -> tuple[Hashable, Recipe] | None:
        """Only what the commit's own files force is changed, so that no other difference is put down to it."""
        project = read_project(tree)
        plan, today = self._plan(project), self._todays_plan
        installed, known = self.versions(self.usual), {*today.required, *today.optional, *today.pins}

        def unmet(lines: Iterable[str]) -> list[Requirement]:
            new = filter(self._applies, (Requirement(line) for line in lines if line not in known))
            return [r for r in new if r.url or name_of(r) not in installed or not _fits(r, installed)]

        required = unmet(plan.required)
        limits = [each for each in unmet((*plan.optional, *plan.pins)) if name_of(each) in installed]
        if not (required or limits):
            return None
        limits += [each for each in unmet(plan.pins) if each not in limits]
        recipe = self._trial(Wanted(installed, _pins([*required, *limits])), project, required, limits)
        return tuple(map(str, (*required, *limits))), recipe

    def releases(self, package: str, oldest: str) -> Recipe:
        return self._look_up(_LIST_RELEASES, package, oldest, ANSWER)

    def changelog(self, package: str, version: str) -> Recipe:
        return self._look_up(_FETCH_CHANGELOG, f"{package}=={version}", ANSWER)

    def files_of(self, package: str, executor: TestExecutor) -> Mapping[str, str]:
        return dict(ask_probe(executor, executor.python or "python", "distributions.py", package))

    def edits(self, tree: Tree, bound: Bound) -> Sequence[Edit] | None:
        project = self._unlocked(tree)
        neighbours = [*brought_by(bound.package, self.direct, self.packages), *self.direct]
        return bound_edits(project, self.declaration_files(project.tree), bound, neighbours)

    def relock(self, tree: Tree, packages: Sequence[str], *, upgrade: bool) -> Mapping[str, Recipe | None]:
        project, recipes = read_project(tree), dict[str, Recipe | None]()
        spelled = "|".join(package.replace("-", "[-_.]") for package in packages)
        for path in lock_files(project):
            if path.endswith(".txt") and not re.search(rf"(?im)^({spelled})[=\[]", tree.text(path) or ""):
                continue
            script = relock_script(project, path, packages, upgrade)
            whole = f'(cd "./$1" && {script}) && mkdir "$3" && cp "$2" "$3/lock"'
            recipe = self._look_up(whole, project.folder, path, ANSWER)
            recipes[path] = replace(recipe, files=tuple(self.declaration_files(tree))) if script else None
        return recipes

    @cached_property
    def _project(self) -> Declarations:
        return read_project(self.today)

    @cached_property
    def _todays_plan(self) -> Plan:
        return self._plan(self._project)

    def _unlocked(self, tree: Tree) -> Declarations:
        return read_project(tree.without(lock_files(read_project(tree))))

    def _plan(self, project: Declarations) -> Plan:
        """The planner's own plan, for the Python that the tests usually run on."""
        assert self.usual.python_version
        plan = first_plan(project, Source(project.tree, test_cmd=self.usual.test_command))
        # The planner adds pytest for tests that look like pytest's, which here may well run without it.
        required = tuple(line for line in plan.required if line != "pytest" or "pytest" in self.usual.packages)
        pythons = {"pythons": (self.usual.python_version[1],), "other_pythons": plan.pythons}
        return plan.model_copy(update={**pythons, "required": required})

    def _applies(self, requirement: Requirement) -> bool:
        version = "{}.{}".format(*self.usual.python_version or (3, 0))
        facts = {"python_version": version, "python_full_version": f"{version}.99", "extra": ""}
        return not requirement.marker or requirement.marker.evaluate(facts)

    @property
    def _own_requirements(self) -> Sequence[str]:
        """As the project's build gave them, for a `setup.py` that computes them."""
        own = self.packages.get(self._project.name)
        return own.requires if own else ()

    @cached_property
    def _roots(self) -> list[str]:
        """The installed packages that the tests stand on. An environment may hold many more, for other work."""
        plan = self._plan(self._unlocked(self.today))
        named = [*(name_of(Requirement(line)) for line in (*plan.required, *plan.optional)), *self._own_requirements]
        texts = (self.today.text(path) or "" for path in self.today.files if path.endswith(".py"))
        words = {name for text in texts for name in _IMPORT.findall(text)}
        words.update(re.findall(r"[\w-]+", " ".join(self.commands)))
        plugins = "pytest" in words and "PYTEST_DISABLE_PLUGIN_AUTOLOAD" not in self.usual.environment.variables
        used = [
            name
            for name, package in self.packages.items()
            if words.intersection([name, *package.modules]) or (plugins and package.plugin)
        ]
        # One that another package brings is no root, or its being dropped by a release would go unseen.
        brought = reached_from(named, self.packages)
        roots = dict.fromkeys([*named, *(name for name in used if name not in brought)])
        own = (self._project.name, "pip")
        return [name for name in roots if name in self.packages and not self.packages[name].local and name not in own]

    def _trial(
        self, wanted: Wanted, project: Declarations, required: Sequence[Requirement], limits: Sequence[Requirement] = ()
    ) -> Recipe:
        extras = {name_of(each): each.extras for each in map(Requirement, self._todays_plan.required) if each.extras}
        present = [name for name in self._roots if name in wanted.preferred or wanted.as_of]
        roots = [f"{name}[{','.join(sorted(extras[name]))}]" if name in extras else name for name in present]
        caps = {
            name: version
            for name, version in wanted.newest.items()
            if order(version) >= order(wanted.preferred.get(name, "0")) and not order(version).local
        }
        exact = {**wanted.preferred, **wanted.chosen}
        unused = self.packages.keys() - reached_from(self._roots, self.packages)
        inputs = {
            "roots.txt": [*roots, *map(str, required)],
            "limits.txt": [
                *_lines(wanted.chosen, "=="),
                *_lines({name: cap for name, cap in caps.items() if name not in wanted.chosen}, "<="),
                *(f"{each.name}{each.specifier}" for each in limits),
            ],
            "chosen.txt": [f"package `{name}` requires" for name in wanted.chosen],
            "preferred.txt": _lines(exact, "=="),
            **({"exact.txt": _lines({n: v for n, v in exact.items() if n not in unused}, "==")} if exact else {}),
        }
        own = [project.folder] if project.installable and project.name in (*self.packages, "") else []
        folders = [f"./{folder}" for folder in (*self._plan(project).folders, *own)]
        step = Step(
            ("sh", f"{ENVIRONMENT}/install-chosen.sh", DOWNLOADS, project.tree.cache_key, *folders),
            {"DATED": f"--exclude-newer={wanted.as_of:%Y-%m-%dT%H:%M:%SZ}"} if wanted.as_of else {},
        )
        start = self._venv(project)
        texts = {name: "".join(f"{line}\n" for line in lines) for name, lines in inputs.items()}
        inputs_now = {**start.inputs, **texts, "install-chosen.sh": _INSTALL_CHOSEN}
        return replace(start, steps=(*start.steps, step), inputs=inputs_now)

    def _venv(self, project: Declarations) -> Recipe:
        """The planner's recipe, cut down to its empty venv."""
        recipe = recipe_for(self._plan(project), project)
        inputs = {name: text for name, text in recipe.inputs.items() if name.endswith(".sh")}
        return replace(recipe, steps=recipe.steps[:1], inputs=inputs, warm=())

    def _look_up(self, script: str, *arguments: str) -> Recipe:
        start = self._venv(self._project)
        step = Step(("sh", f"{ENVIRONMENT}/look-up.sh", *arguments))
        return replace(start, steps=(*start.steps, step), inputs={**start.inputs, "look-up.sh": script}, sources=())


def _without_bytecode(recipe: Recipe) -> Recipe:
    compiling = ("--collect-only", "compileall")
    return replace(recipe, steps=tuple(s for s in recipe.steps if not any(w in s.argv for w in compiling)), warm=())


def _pins(requirements: Iterable[Requirement]) -> dict[str, str]:
    pinned = ((name_of(each), one) for each in requirements for one in each.specifier)
    return {name: one.version for name, one in pinned if one.operator == "==" and "*" not in one.version}


def _fits(requirement: Requirement, installed: Versions) -> bool:
    return requirement.specifier.contains(order(installed[name_of(requirement)]), prereleases=True)


def _lines(versions: Versions, operator: str) -> list[str]:
    return [f"{name}{operator}{order(version)}" for name, version in sorted(versions.items())]
