"""Planning the environment of a JavaScript or TypeScript project, with the package manager that it uses."""

import re
import shutil
import subprocess
from dataclasses import replace

from mendline.services.environments.planner import Failure, Planner, Source
from mendline.services.runners.node.packages import MANIFEST, Package, lock_file, package_manager
from mendline.services.runners.node.runner import warm_up
from mendline.services.runners.node.tools import JEST_CACHE
from mendline.values.recipe import BUILD_CACHE, DOWNLOADS, ENVIRONMENT, Recipe, Step, Tool
from mendline.values.tree import Tree

_GET_NODE = "from https://nodejs.org/en/download or with a version manager such as nvm, and put it first on PATH"
_MANAGER_FOLDER = f"{ENVIRONMENT}/manager"
_FILES = (
    *(MANIFEST, f"*/{MANIFEST}", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock"),
    *("pnpm-workspace.yaml", ".pnpmfile.cjs", ".yarnrc", ".yarnrc.yml", ".yarn/patches/*", "patches/*"),
)
_PNPM_FOR_LOCK = (("5.4", "7"), ("5", "6"), ("6", "8"))
_BERRY_FOR_LOCK = {"4": "2", "5": "3", "6": "3"}
_STALE_LOCK = re.compile(
    r"npm ci|OUTDATED_LOCKFILE|LOCKFILE_CONFIG_MISMATCH|FROZEN_LOCKFILE|lockfile needs to be updated|YN0028"
)
_NEEDS_A_NEWER_NODE = re.compile(r"(?:requires at least|requires) Node(?:\.js)? (?:version )?v?(\d+(?:\.\d+)?)")
_GIT_HOOKS = re.compile(r"husky|simple-git-hooks|lefthook")


class NodePlanner(Planner):
    languages = ("JavaScript", "TypeScript")

    def plan(self, source: Source) -> Recipe | None:
        return _recipe(source, frozen=True) if MANIFEST in source.tree.files else None

    def repair(self, source: Source, recipe: Recipe, failure: Failure) -> Recipe | None:
        if failure.built:
            return None
        if "ERESOLVE" in failure.output and "npm_config_legacy_peer_deps" not in recipe.variables:
            summary = f"{recipe.summary} Conflicts between peer dependencies are allowed, as they were before npm 7."
            return replace(
                recipe, summary=summary, variables={**recipe.variables, "npm_config_legacy_peer_deps": "true"}
            )
        if _STALE_LOCK.search(failure.output):
            repaired = _recipe(source, frozen=False)
        elif re.search(r"ETARGET|ENOVERSIONS", failure.output):
            repaired = _recipe(replace(source, as_of=None), frozen=False)
        else:
            return None
        return replace(repaired, variables=recipe.variables) if repaired.steps != recipe.steps else None

    def explain(self, source: Source, recipe: Recipe, failure: Failure) -> str | None:
        declared = [
            Package.at(source.tree).table("engines").get("node", ""),
            *_NEEDS_A_NEWER_NODE.findall(failure.output),
        ]
        needed, found = max(map(_lowest_version, declared)), () if source.image else _node_version()
        if found and found < needed:
            wanted, have = (".".join(map(str, version)) for version in (needed, found))
            return f"The project needs Node {wanted} or later, and this machine has {have}. Install it {_GET_NODE}."
        if re.search(r"(?i)unsupported.engine|engine \"node\" is incompatible", failure.output) and not failure.built:
            return f"A package needs another version of Node, which the output names. Install it {_GET_NODE}."
        if "gyp ERR!" in failure.output:
            return (
                "A package has a native part, which needs Python, make and a C++ compiler. "
                "On Debian or Ubuntu: `apt install build-essential python3`."
            )
        return None


def _recipe(source: Source, frozen: bool) -> Recipe:
    """With `frozen`, a lock file that no longer agrees with `package.json` is a failure."""
    tree, root = source.tree, Package.at(source.tree)
    manager = package_manager(tree)
    lock = lock_file(tree, manager)
    date = source.as_of if lock is None else None
    if (
        date
        and manager != "npm"
        and "workspace:" not in "".join(tree.text(path) or "" for path in tree.files if path.endswith(MANIFEST))
    ):
        manager = "npm"  # only npm resolves as of a date, and with no lock the choice changes little else
    package = _manager_package(tree, manager)
    settings: dict[str, str] = {}
    steps = [Step(("npm", "install", "--prefix", _MANAGER_FOLDER, package))] if package else []
    strict = frozen and lock is not None
    # The project's own scripts may build its sources, which must not be kept for other commits, so they run later.
    if manager == "npm":
        before = (f"--before={date.isoformat()}",) if date else ()
        steps.append(Step(("npm", "ci" if strict else "install", "--include=dev", "--ignore-scripts", *before)))
    elif manager == "pnpm":
        store = (f"--store-dir={DOWNLOADS}/pnpm", "--config.package-import-method=copy")
        lock_option = "--frozen-lockfile" if strict else "--no-frozen-lockfile"
        steps.append(Step(("pnpm", "install", lock_option, "--ignore-scripts", *store)))
        steps.append(Step(("pnpm", "rebuild", "--pending", "--recursive", store[0]), optional=True))
    elif package.startswith("yarn@"):
        options = ("--non-interactive", "--ignore-engines", "--ignore-scripts", f"--cache-folder={DOWNLOADS}/yarn")
        # Yarn gives up on a download after 30 s, which large packages exceed on a slow line.
        patient = {"YARN_NETWORK_TIMEOUT": "300000"}
        steps.append(Step(("yarn", "install", *(("--frozen-lockfile",) if strict else ()), *options), patient))
    else:
        # Tests get a plain node_modules in place of Plug'n'Play, whose archives lie in a cache that they lack.
        settings |= {"YARN_NODE_LINKER": "node-modules", "YARN_ENABLE_TELEMETRY": "0"}
        berry = {"YARN_ENABLE_IMMUTABLE_INSTALLS": str(strict).lower(), "YARN_GLOBAL_FOLDER": f"{DOWNLOADS}/berry"}
        steps.append(Step(("yarn", "install"), berry))
    if manager == "npm" or package.startswith("yarn@"):
        steps.append(Step(("npm", "rebuild"), optional=True))
    own = {
        name: Step((manager, "run", name), optional=True)
        for name, text in root.scripts.items()
        if not _GIT_HOOKS.search(text)
    }
    warm = [own[name] for name in ("prepare",) if name in own]
    if caches := warm_up(tree):
        warm.append(Step(("/bin/sh", "-c", caches), optional=True))
    origin = f"from {lock}" if strict else f"from {MANIFEST}"
    dated = f", as they were on {date:%Y-%m-%d}" if date and manager == "npm" else ""
    stale = f", because {lock} does not agree with it" if lock and not strict else ""
    quiet = {"npm_config_audit": "false", "npm_config_fund": "false", "npm_config_update_notifier": "false"}
    return Recipe(
        f"The project's packages are installed with {package or 'npm'} {origin}{dated}{stale}.",
        steps=(*steps, *(own[name] for name in ("install", "postinstall") if name in own)),
        files=_FILES,
        tools=(Tool("node", f"Install Node.js {_GET_NODE}."), Tool("npm", f"It comes with Node.js, {_GET_NODE}.")),
        variables={**quiet, **settings, "HUSKY": "0", JEST_CACHE: f"{BUILD_CACHE}/jest"},
        path=(f"{_MANAGER_FOLDER}/node_modules/.bin",) if package else (),
        warm=tuple(warm),
    )


def _manager_package(tree: Tree, manager: str) -> str:
    """The registry's package for the version that `packageManager` pins, or else for one that reads the lock file.

    The machine's own pnpm or yarn is not used: it may be another version, or a stub that downloads one when it starts.
    """
    if manager == "npm":
        return ""
    pinned = re.match(rf"{manager}@(\d[\w.-]*)", Package.at(tree).text("packageManager"))
    lock = (tree.text(lock_file(tree, manager) or "") or "")[:2000]
    if manager == "pnpm":
        written = match[1] if (match := re.search(r"lockfileVersion: '?([\d.]+)", lock)) else ""
        reader = next((version for start, version in _PNPM_FOR_LOCK if written.startswith(start)), "10")
        return f"pnpm@{pinned[1] if pinned else reader}"
    berry = re.search(r"__metadata:\s+version: (\d+)", lock)
    version = pinned[1] if pinned else _BERRY_FOR_LOCK.get(berry[1], "4") if berry else "1"
    return f"yarn@{version}" if version.partition(".")[0] == "1" else f"@yarnpkg/cli-dist@{version}"


def _lowest_version(wanted: str) -> tuple[int, ...]:
    """The oldest version that a range such as `^18.17 || >=20` admits. Empty if it admits any."""
    starts = [re.match(r"[\s>=^~v]*(\d+(?:\.\d+)*)", part) for part in wanted.split("||")]
    return min(tuple(map(int, start[1].split("."))) if start else () for start in starts)


def _node_version() -> tuple[int, ...]:
    if not (node := shutil.which("node")):
        return ()
    return _lowest_version(subprocess.run([node, "--version"], capture_output=True, text=True, check=False).stdout)
