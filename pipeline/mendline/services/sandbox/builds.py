"""Builds a job's recipe into the cache, and turns the job into one that runs on what was built.

There are two kinds of entry. An *environment* holds what the recipe's steps installed, and serves every commit that
agrees in the deciding files. A *base* holds one tree's files and what `warm` compiled from them. A job runs on these
and not on the checkout, so neither the checkout's own build products nor its file times can mislead a tool.
"""

import mmap
import os
import re
import shlex
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from fnmatch import translate
from pathlib import Path
from typing import Protocol

from mendline.services.sandbox.cache import Entry, Record, cached
from mendline.services.sandbox.history import add_tag, history_of
from mendline.services.sandbox.indexes import IndexSettings, named_paths, read_index_settings
from mendline.services.sandbox.jobs import EXCHANGE, Job, JobResult, Source
from mendline.services.sandbox.workspace import copy_into, remove_folder, walk, write_files
from mendline.values.formats import digest
from mendline.values.recipe import (
    BUILD_CACHE,
    DOWNLOADS,
    ENVIRONMENT,
    PROJECT,
    BuildError,
    MissingToolError,
    Recipe,
    Step,
)
from mendline.values.tree import Blob, Tree
from mendline.version import __version__

STEP_SECONDS = 1800
MOUNTED_AT = {
    PROJECT: Path("/run/workspace/project"),
    ENVIRONMENT: Path("/run/workspace/environment"),
    BUILD_CACHE: Path("/run/workspace/build-cache"),
    DOWNLOADS: Path("/run/workspace/downloads"),
}
"""Where an isolated job finds each folder. Builds record these paths, so they are the same for every checkout."""

_OUTPUT_KEPT = 20_000
_BUILD_VARIABLES = {
    "HOME": f"{EXCHANGE}/home",
    "JAVA_TOOL_OPTIONS": f"-Duser.home={EXCHANGE}/home",  # Java ignores HOME
    "UV_CACHE_DIR": f"{DOWNLOADS}/uv",
    "UV_LINK_MODE": "copy",
    "UV_PYTHON_INSTALL_DIR": f"{ENVIRONMENT}/.pythons",
    "PIP_CACHE_DIR": f"{DOWNLOADS}/pip",
    "npm_config_cache": f"{DOWNLOADS}/npm",
    "GIT_TERMINAL_PROMPT": "0",
}
_LEAD_PATH = 'PATH=${MENDLINE_PATH:+$MENDLINE_PATH:}$PATH; unset MENDLINE_PATH; exec "$@"'
# Credentials travel in a file, because any user of the machine can read a command line.
_LOAD_SETTINGS = '. "$MENDLINE_EXCHANGE/settings"'
_LIST_MISSING = 'for tool; do command -v "$tool" >/dev/null || echo "$tool"; done'


@dataclass(frozen=True)
class Workspace:
    """The folders that a job gets beside its tree. What it writes is thrown away, except in those that are `kept`."""

    history: Path | None = None
    folders: Mapping[str, Path] = field(default_factory=dict)
    """Folders of this machine by placeholder. With none, the job runs on the checkout."""
    installed: tuple[Path, ...] = ()
    """Layers that lie under the project's folder."""
    kept: Collection[str] = ()
    shown: Sequence[Path] = ()
    """More files and folders of this machine, read-only."""

    @property
    def is_build(self) -> bool:
        """A build, and no other job, has the network."""
        return bool(self.kept)

    @property
    def thrown_away(self) -> dict[str, Path]:
        """The folders, beside the project's, that must outlast the job unchanged."""
        return {name: path for name, path in self.folders.items() if name != PROJECT and name not in self.kept}


class Builder(Protocol):
    """A sandbox on this machine."""

    stacks_layers: bool
    """Whether it can take `Workspace.installed`. If not, each base gets a copy."""

    def toolchain(self, recipe: Recipe) -> object:
        """All that tells this sandbox's builds from another's: the image or the tools' versions, and the variables."""

    def run_in(self, job: Job, workspace: Workspace) -> JobResult: ...


def run_job(sandbox: Builder, job: Job) -> JobResult:
    with history_of(job.base) as history:
        if not job.recipe:
            return sandbox.run_in(job, Workspace(history))
        assert job.base, "only the base is ever built"
        build = _Build(sandbox, job.recipe, job.base, job.source or Source(str(job.root)), history)
        with build.entries() as (environment, base):
            folders = {PROJECT: base.folder / "project", BUILD_CACHE: base.folder / "build-cache"}
            folders[ENVIRONMENT] = environment.folder / "environment"
            installed = () if base.record["whole"] else (environment.folder / "project",)
            shown = [Path(path) for path in environment.record["shown"]]
            workspace = Workspace(history, folders, installed, shown=shown)
            done = sandbox.run_in(build.test_job(job, folders[PROJECT]), workspace)
            return replace(done, built=environment.is_new, environment=environment.record["id"])


def with_paths(job: Job, paths: Mapping[str, Path]) -> Job:
    """The job with each placeholder replaced by the path at which the job sees that folder."""

    def fill(text: str) -> str:
        for placeholder, path in paths.items():
            text = text.replace(placeholder, str(path))
        return text

    return replace(job, argv=tuple(map(fill, job.argv)), env={name: fill(value) for name, value in job.env.items()})


@dataclass(frozen=True)
class _Build:
    sandbox: Builder
    recipe: Recipe
    base: Tree
    source: Source
    history: Path | None

    @contextmanager
    def entries(self) -> Iterator[tuple[Entry, Entry]]:
        """The environment and the base, built if need be."""
        with cached("environments", self._identity(), self._install) as environment:
            identity = (environment.folder.name, environment.record["time"], self.base.cache_key)
            warm = [asdict(step) for step in self.recipe.warm]
            with cached("bases", (identity, warm), lambda folder: self._warm(folder, environment)) as base:
                yield environment, base

    def test_job(self, job: Job, project: Path) -> Job:
        """The job as changes to the built base."""
        tree, base = job.tree, self.base
        changes: dict[str, Blob | None] = dict.fromkeys(base.files.keys() - tree.files.keys())
        changes |= {path: tree.read(path) for path, id in tree.files.items() if base.files.get(path) != id}
        changes |= {path: new for path, new in tree.overlay.items() if new and tree.read(path) != base.read(path)}
        stale = bool(_matching(changes, self.recipe.sources))
        script = "".join(map(_quietly, self.recipe.rebuild if stale else ()))
        argv = ("/bin/sh", "-c", f'{script}exec "$@"', "sh", *job.argv)
        hidden = {path: None for path, blob in tree.overlay.items() if blob is None and path not in base.overlay}
        moved = Tree(project, tree.head, tree.files, {**hidden, **changes})
        return self._with_recipe(replace(job, tree=moved, argv=argv, origin=MOUNTED_AT[PROJECT]))

    def _with_recipe(self, job: Job) -> Job:
        env = {**self.recipe.variables, **job.env, "MENDLINE_PATH": os.pathsep.join(self.recipe.path)}
        programs = (*job.programs, *(tool.program for tool in self.recipe.tools))
        return replace(job, argv=("/bin/sh", "-c", _LEAD_PATH, "sh", *job.argv), env=env, programs=programs)

    def _identity(self) -> tuple[object, ...]:
        recipe, files = self.recipe, self.base.files
        deciding = {path: files[path] for path in _matching(files, (*recipe.files, *recipe.sources))}
        decisive = asdict(replace(recipe, summary="", warm=(), rebuild=()))
        # A build can leave anything behind, so one repository's never serves another.
        return __version__, decisive, deciding, asdict(self.source), self.sandbox.toolchain(recipe)

    def _install(self, folder: Path) -> Record:
        project, environment, scratch = folder / "project", folder / "environment", folder / "build-cache"
        for path in (project, environment, scratch):
            path.mkdir()
        settings, started = read_index_settings(self.recipe, self.source.npmrc), int(time.time()) - 1
        inputs, sources = dict(self.recipe.inputs), settings.cargo_sources()
        if sources and (home := self.recipe.variables.get("CARGO_HOME", "")).startswith(ENVIRONMENT):
            inputs.setdefault(f"{home.removeprefix(ENVIRONMENT)}/config.toml".lstrip("/"), sources)
        write_files({name: Blob(text.encode()) for name, text in inputs.items()}, environment, environment)
        self._write_sources(project, self.base.files, started)
        folders = {PROJECT: project, ENVIRONMENT: environment, BUILD_CACHE: scratch}
        self._run(self.recipe.steps, folders, {PROJECT, ENVIRONMENT, BUILD_CACHE}, settings)
        remove_folder(scratch)
        _keep_untracked(project, self.base.files, {"__pycache__", *self.recipe.discard})
        _overwrite(folder, settings.unmistakable)
        sizes = sorted((name, entry.stat().st_size) for name, entry in walk(folder) if _is_file(entry))
        return {
            "id": digest(folder.name, sizes),
            "time": time.time(),
            "started": started,
            "files": dict(self.base.files),
            "shown": [str(path) for path in named_paths(sources.splitlines()) if path.is_dir()],
        }

    def _warm(self, folder: Path, environment: Entry) -> Record:
        project, files = folder / "project", self.base.files
        (folder / "build-cache").mkdir()
        project.mkdir()
        if whole := bool(self.recipe.warm) or not self.sandbox.stacks_layers:
            copy_into(environment.folder / "project", project)
        same = {path for path, id in files.items() if environment.record["files"].get(path) == id}
        self._write_sources(project, same, environment.record["started"])
        self._write_sources(project, files.keys() - same, None)
        if self.recipe.warm:
            before = _stamps(project, files)
            settings = read_index_settings(self.recipe, self.source.npmrc)
            folders = {PROJECT: project, BUILD_CACHE: folder / "build-cache"}
            self._run(self.recipe.warm, {**folders, ENVIRONMENT: environment.folder / "environment"}, folders, settings)
            _overwrite(folder, settings.unmistakable)
            after = _stamps(project, files)
            self._write_sources(project, [path for path in before if before[path] != after.get(path)], None)
        return {"whole": whole}

    def _write_sources(self, project: Path, paths: Collection[str], modified: int | None) -> None:
        """Writes files of the base over whatever lies there. With no time given, they are newer than all else."""
        for path in paths:
            if blob := self.base.read(path):
                _make_room(project, path)
                write_files({path: blob}, project, project)
                if modified:
                    os.utime(project / path, (modified, modified), follow_symlinks=False)

    def _run(
        self, steps: Sequence[Step], folders: Mapping[str, Path], kept: Collection[str], settings: IndexSettings
    ) -> None:
        project = folders[PROJECT]
        if self.history:
            copy_into(self.history / ".git", project / ".git")
            if self.source.tag:
                add_tag(project, self.source.tag)
        identity = (self.source.repository, type(self.sandbox).__name__)
        with cached("downloads", identity, lambda folder: {}) as downloads:
            (downloads.folder / "files").mkdir(exist_ok=True)
            folders = {**folders, DOWNLOADS: downloads.folder / "files"}
            workspace = Workspace(folders=folders, kept={*kept, DOWNLOADS}, shown=settings.paths)
            if ENVIRONMENT in kept:
                self._check_tools(workspace, settings)
            for step in steps:
                done = self._run_step(step, workspace, settings)
                if done.exit_code and not step.optional:
                    raise _failure(step, done, settings)
        _delete(project / ".git")

    def _check_tools(self, workspace: Workspace, settings: IndexSettings) -> None:
        programs = [tool.program for tool in self.recipe.tools]
        step = Step(("/bin/sh", "-c", _LIST_MISSING, "sh", *programs))
        missing = self._run_step(step, workspace, settings).output.splitlines() if programs else []
        for tool in self.recipe.tools:
            if tool.program in missing:
                remedy = tool.remedy or "Install it."
                raise MissingToolError(f"The project needs {tool.program}, which is not where tests run. {remedy}")

    def _run_step(self, step: Step, workspace: Workspace, settings: IndexSettings) -> JobResult:
        own = {*self.recipe.variables, *step.env}
        passed = {name: value for name, value in settings.variables.items() if name not in own}
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in passed.items() if name.isidentifier())
        inputs = {"settings": os.fsencode("".join(lines)), "home/.keep": b""}
        inputs |= {f"home/{name}": text.encode() for name, text in settings.files.items()}
        argv = ("/bin/sh", "-c", f'{_LOAD_SETTINGS}; exec "$@"', "sh", *step.argv)
        env = {**_BUILD_VARIABLES, **self.recipe.variables, **step.env}
        tree = Tree(workspace.folders[PROJECT], self.base.head, self.base.files)
        job = Job(tree, argv, STEP_SECONDS, env, inputs, origin=MOUNTED_AT[PROJECT], recipe=self.recipe)
        return self.sandbox.run_in(self._with_recipe(job), workspace)


def _failure(step: Step, done: JobResult, settings: IndexSettings) -> BuildError:
    output = settings.redact(done.output)[-_OUTPUT_KEPT:]
    command = " ".join(re.sub(r"\{mendline-([a-z-]+)\}", r"<\1>", " ".join(step.argv)).split())[:200]
    ending = f"did not end within {STEP_SECONDS} s" if done.timed_out else f"exited with code {done.exit_code}"
    remedy = "Fix what its output names, or set setup_cmd in mendline.toml."
    return BuildError(f"The environment could not be built: `{command}` {ending}. {remedy}", step, output)


def _quietly(step: Step) -> str:
    """A line of shell that shows the step's output only if it fails, and then ends the job."""
    command = shlex.join(["env", *(f"{name}={value}" for name, value in step.env.items()), *step.argv])
    failed = ":" if step.optional else '{ printf "%s\\n" "$printed"; exit 1; }'
    return f"printed=$({command} 2>&1) || {failed}\n"


def _matching(paths: Collection[str], patterns: Sequence[str]) -> list[str]:
    expression = re.compile("|".join(f"{translate(pattern)}|{re.escape(pattern)}" for pattern in patterns))
    return list(filter(expression.fullmatch, paths)) if patterns else []


def _is_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False)


def _stamps(project: Path, files: Collection[str]) -> dict[str, int]:
    return {name: entry.stat(follow_symlinks=False).st_ctime_ns for name, entry in walk(project) if name in files}


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)


def _make_room(project: Path, name: str) -> None:
    """A build may have put a link where a file or its folder belongs, and no write may follow it."""
    for parent in reversed(Path(name).parents[:-1]):
        if (project / parent).is_symlink() or (project / parent).is_file():
            (project / parent).unlink()
    _delete(project / name)


def _keep_untracked(project: Path, tracked: Collection[str], discarded: Collection[str]) -> None:
    """Folders of the sources go too, once empty: a later commit may lack one, and Python would still import it."""
    folders = {str(parent) for path in tracked for parent in Path(path).parents}
    for name, entry in reversed(list(walk(project))):
        if name in tracked or (entry.name in discarded and str(Path(name).parent) in folders and name not in folders):
            _delete(Path(entry))
        elif name in folders:
            with suppress(OSError):
                Path(entry).rmdir()


def _overwrite(folder: Path, credentials: Sequence[str]) -> None:
    """Package managers note where a package came from, login included. Lengths are kept, for binary files' sake."""
    if not credentials:
        return
    pattern = re.compile(b"|".join(re.escape(os.fsencode(word)) for word in credentials))
    for _, entry in walk(folder):
        if _is_file(entry) and (status := entry.stat()).st_size and os.access(entry, os.R_OK):
            path = Path(entry)
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                found = any(data.find(os.fsencode(word)) >= 0 for word in credentials)
            if found:
                path.chmod(status.st_mode | 0o200)
                path.write_bytes(pattern.sub(lambda match: re.sub(rb"[^:@]", b"x", match[0]), path.read_bytes()))
                path.chmod(status.st_mode)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
