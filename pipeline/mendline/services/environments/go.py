"""Planning the environment of a Go project: its modules are downloaded, and its packages compiled once."""

import posixpath
import re
import shlex
from dataclasses import replace

from mendline.services.environments.planner import Failure, Planner, Source
from mendline.services.runners.commands import parse_command
from mendline.services.runners.go.runner import GoRunner
from mendline.services.runners.runner import Project, TestSelection
from mendline.values.recipe import BUILD_CACHE, ENVIRONMENT, Recipe, Step, Tool
from mendline.values.text import plural

_GET_GO = "Install Go from https://go.dev/dl/, and put `go` on PATH."
_DEPENDENCY_CACHE = f"{ENVIRONMENT}/go-build"
_FOREIGN = (
    "{{if not (or .ForTest .Error)}}{{if or .Standard (and .Module (not .Module.Main))}}{{.ImportPath}}{{end}}{{end}}"
)
# Go touches each entry that it uses once that is an hour old, which would copy it into every job's overlay.
_KEEP_FRESH = ("/bin/sh", "-c", 'find "$GOCACHE" -type f -exec touch -t 203712310000 {} +')
_BUILD_OPTION = re.compile(r"-(race|[ma]san|trimpath|tags|mod|modfile|gcflags|asmflags)(=.*)?")
_TOO_OLD = re.compile(
    r"requires go >= ([\d.]+\w*)|download go([\d.]+\w*)|module requires Go ([\d.]+)|go version '([\d.]+)'"
)


class GoPlanner(Planner):
    languages = ("Go",)
    builds_first = True

    def plan(self, source: Source) -> Recipe | None:
        """The standard library and the dependencies are compiled in the first stage, which commits share."""
        tree = source.tree
        command = parse_command(source.test_cmd or "")
        runner = (command and GoRunner.from_command(command, Project(tree))) or GoRunner()
        if not (invocations := runner.invocations(TestSelection(tree, None))):
            return None
        go, options = shlex.quote(runner.program), shlex.join(filter(_BUILD_OPTION.fullmatch, runner.options))
        steps: list[Step] = []
        warm = [Step(("cp", "-Rs", _DEPENDENCY_CACHE, f"{BUILD_CACHE}/go-build"), optional=True)]
        vendored = 0
        for number, (module, folder, packages) in enumerate(invocations):
            env = {**dict(runner.env), **({"GOWORK": "off"} if module.outside_workspace else {})}
            first_stage = {**env, "GOCACHE": _DEPENDENCY_CACHE}
            has_vendor = not tree.files.keys().isdisjoint(
                {"vendor/modules.txt", posixpath.join(module.folder, "vendor/modules.txt")}
            )
            vendored += has_vendor
            # With a vendor folder there is nothing to download but the toolchain that go.mod may ask for.
            download = f"{go} version" if has_vendor else f"{go} mod download"
            listing = f"{go} list -e -deps -test {options} -f {shlex.quote(_FOREIGN)} {shlex.join(packages)}"
            steps += [
                _in_folder(folder, download, first_stage, optional=number > 0),
                _in_folder(folder, f"{listing} | xargs {go} build {options}", first_stage),
            ]
            # `-exec=true` compiles, vets and links each package's tests, and runs none of them.
            warm.append(
                _in_folder(folder, shlex.join([runner.program, "test", *runner.options, "-exec=true", *packages]), env)
            )
        how = "Uses the vendor folder" if vendored == len(invocations) else "Downloads what go.mod requires"
        return Recipe(
            summary=f"{how}, and compiles the tests of {plural(len(invocations), 'Go module')}.",
            steps=(*steps, Step(_KEEP_FRESH, {"GOCACHE": _DEPENDENCY_CACHE}, optional=True)),
            files=("*go.mod", "*go.sum", "*go.work", "*go.work.sum", "*vendor/modules.txt"),
            tools=(Tool(runner.program, _GET_GO),),
            variables={"GOPATH": f"{ENVIRONMENT}/go", "GOCACHE": f"{BUILD_CACHE}/go-build"},
            warm=(*warm, Step(_KEEP_FRESH, optional=True)),
        )

    def repair(self, source: Source, recipe: Recipe, failure: Failure) -> Recipe | None:
        """A `toolchain` line is only a preference, so the installed Go gets a try if that one cannot be downloaded."""
        if "download go1" not in failure.output or "GOTOOLCHAIN" in recipe.variables:
            return None
        summary = f"{recipe.summary} The toolchain that the project names is out of reach, so the installed Go is used."
        return replace(recipe, summary=summary, variables={**recipe.variables, "GOTOOLCHAIN": "local"})

    def explain(self, source: Source, recipe: Recipe, failure: Failure) -> str | None:
        if old := _TOO_OLD.search(failure.output):
            return f"The project needs Go {next(filter(None, old.groups()))} or later. {_GET_GO}"
        if re.search(r"C compiler \S+ not found|requires cgo", failure.output):
            return "The project needs cgo, and so a C compiler. Install gcc (`apt install build-essential`)."
        if library := re.search(
            r"fatal error: (\S+\.h): No such file|Package '?([\w.+-]+)'?,? (?:was )?not found", failure.output
        ):
            return f"cgo cannot find {library[1] or library[2]}. Install the development package of that C library."
        if re.search(r"dial tcp|GOPROXY|reading (https?|file)://", failure.output):
            return "Go could not download a module. Set GOPROXY to a proxy that has it, or run `go mod vendor`."
        return None


def _in_folder(folder: str, script: str, env: dict[str, str], optional: bool = True) -> Step:
    return Step(("/bin/sh", "-c", f"cd {shlex.quote(f'./{folder}')} && {script}" if folder else script), env, optional)
