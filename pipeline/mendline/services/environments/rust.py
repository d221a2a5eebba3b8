"""Planning the environment of a Rust project: its crates are fetched, and its tests compiled once."""

import posixpath
import re
import shlex

from mendline.services.environments.planner import Failure, Planner, Source
from mendline.services.runners.cargo.project import workspace_folder
from mendline.services.runners.cargo.runner import CargoRunner
from mendline.services.runners.commands import parse_command
from mendline.services.runners.runner import Project
from mendline.values.recipe import BUILD_CACHE, ENVIRONMENT, Recipe, Step, Tool

_GET_RUST = "Install Rust with rustup (https://rustup.rs), and put `cargo` on PATH."
_GET_LINKER = "Rust links with a C compiler, `cc`. Install gcc or clang (`apt install build-essential`)."
_EXPLANATIONS = (
    (
        r"toolchain '([^']+)' is not installed",
        "The project needs the Rust toolchain {}. Run `rustup toolchain install {}`.",
    ),
    (r"requires rustc (\d[\d.]*\d)", "The project needs Rust {} or later. Run `rustup update`."),
    (
        r"feature `(edition\d+)` is required|(lock file version \d+)",
        "This Cargo is too old for the project's {}. Run `rustup update`.",
    ),
    (
        r"(`#!\[feature\]`) may not be used",
        "The project uses {}, which needs a nightly Rust. Give --test-cmd 'cargo +nightly test'.",
    ),
    (
        r"rustup could not choose a version of (\w+)",
        "rustup has no default toolchain for {}. Run `rustup default stable`.",
    ),
    (
        r"linker `([^`]+)` not found",
        "The linker `{}` is missing. Install it (`apt install build-essential` gives `cc`).",
    ),
    (
        r"system library `([^`]+)`|(?:cannot find|unable to find library) -l(\S+)|directory of (OpenSSL) installation",
        "The system library {} is missing. Install its development package, and pkg-config.",
    ),
    (
        r"failed to get `([^`]+)` as a dependency|failed to download (?:from )?`([^`]+)`",
        "Cargo could not fetch {}. Name a registry that has it in ~/.cargo/config.toml, or run `cargo vendor`.",
    ),
)


class RustPlanner(Planner):
    languages = ("Rust",)
    builds_first = True

    def plan(self, source: Source) -> Recipe | None:
        tree = source.tree
        command = parse_command(source.test_cmd or "")
        runner = (command and CargoRunner.from_command(command, Project(tree))) or CargoRunner.for_tree(tree)
        if not runner:
            return None
        locked = posixpath.join(workspace_folder(runner.folder, tree), "Cargo.lock") in tree.files
        # Cargo looks for its configuration, and rustup for the toolchain file, from the folder that it starts in.
        enter = f"cd {shlex.quote(f'./{runner.folder}')} && " if runner.folder else ""
        fetch = shlex.join([*runner.program, "fetch"])
        compile_tests = shlex.join(
            [*runner.program, "test", *runner.options, *(each for each in runner.picks if each != "--doc"), "--no-run"]
        )
        crates = "that Cargo.lock pins" if locked else "that Cargo.toml allows, since there is no Cargo.lock"
        return Recipe(
            summary=f"Fetches the crates {crates}, and compiles the tests.",
            steps=(Step(("/bin/sh", "-c", enter + fetch), {"CARGO_NET_OFFLINE": "false"}),),
            files=("*Cargo.toml", "*Cargo.lock", "*rust-toolchain", "*rust-toolchain.toml", "*.cargo/config*"),
            tools=(
                Tool(runner.program[0], _GET_RUST),
                Tool("rustc", _GET_RUST),
                Tool("rustdoc", _GET_RUST),
                Tool("cc", _GET_LINKER),
            ),
            variables={
                "CARGO_HOME": f"{ENVIRONMENT}/cargo",
                "CARGO_TARGET_DIR": f"{BUILD_CACHE}/target",
                "CARGO_NET_OFFLINE": "true",
                # With no lock file, versions that this compiler can build are preferred to the newest.
                "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback",
            },
            warm=(Step(("/bin/sh", "-c", enter + compile_tests), dict(runner.env), optional=True),),
        )

    def explain(self, source: Source, recipe: Recipe, failure: Failure) -> str | None:
        for pattern, sentence in _EXPLANATIONS:
            if found := re.search(pattern, failure.output):
                return sentence.replace("{}", next(filter(None, found.groups())))
        return None
