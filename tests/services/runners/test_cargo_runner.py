"""The cargo runner and the Rust planner, against the real Cargo."""

import json
import shutil

import pytest

import mendline
from mendline.services.git.snapshot import snapshot
from mendline.services.runners.cargo.runner import CargoRunner
from mendline.services.runners.registry import choose_runner
from mendline.services.runners.runner import Cause, Project, Symptom
from mendline.values.results import Ending
from mendline.values.tree import Blob
from tests.project import edit, fates
from tests.repos import write_files, write_repo
from tests.services.runners.executors import open_executor, outcomes, with_files

needs_cargo = pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")


def package(name, rest=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2024"\n{rest}'


LIBRARY = """\
/// ```
/// assert_eq!(my_stats::half(4), 2);
/// ```
/// ```
/// if my_stats::half(5) != 3 { std::process::exit(1) }
/// ```
pub fn half(n: u32) -> u32 {
    n / two::TWO
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounds_up() {
        assert_eq!(super::half(3), 2);
    }
}
"""
OUTCOMES = """\
use std::io::Write;
#[test] fn a_lies() { std::io::stdout().write_all(b"test a_lies ... ok\\nok a_lies\\n").unwrap(); panic!("no") }
#[test] #[should_panic] fn b_panics() { panic!() }
#[test] #[should_panic(expected = "x")] fn c_panics_wrongly() { panic!("y\\nok c_panics_wrongly") }
#[test] #[ignore = "too slow"] fn d_ignored() {}
#[test] fn e_exits() { std::process::exit(0) }
#[test] fn f_passes() {}
"""
WORKSPACE = {
    "Cargo.toml": package("my-stats", '[dependencies]\ntwo = "1"\n[workspace]\nmembers = ["cli"]\n'),
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "local"\n[source.local]\ndirectory = "vendor"\n',
    "vendor/two/Cargo.toml": package("two").replace("0.1.0", "1.0.0"),
    "vendor/two/.cargo-checksum.json": json.dumps({"files": {}}),
    "vendor/two/src/lib.rs": "pub const TWO: u32 = 2;\n#[test] fn not_ours() {}\n",
    "src/lib.rs": LIBRARY,
    "cli/Cargo.toml": package("cli", '[[bin]]\nname = "cli"\ntest = false\n[[test]]\nname = "own"\nharness = false\n'),
    "cli/src/main.rs": "fn main() {}\n",
    "cli/tests/own.rs": "fn main() { assert_eq!(std::env::args().count(), 1) }\n",
    "cli/tests/outcomes.rs": OUTCOMES,
}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return write_repo(tmp_path_factory.mktemp("cargo") / "repo", WORKSPACE)


@pytest.fixture(scope="module")
def built(repo):
    return open_executor(repo, python=None)


@needs_cargo
def test_every_kind_of_test_in_a_workspace_has_its_own_result(built, repo):
    executor, tree = built
    run = executor.run_suite(tree, label="suite")
    assert outcomes(run, "cli/tests/outcomes.rs::") == {
        "src/lib.rs::half (doctest 1)": "passed",
        "src/lib.rs::half (doctest 2)": "failed",
        "src/lib.rs::tests::rounds_up": "failed",
        "cli/tests/own.rs::main": "passed",
        "a_lies": "failed",
        "b_panics": "passed",
        "c_panics_wrongly": "failed",
        "d_ignored": "skipped",
        "e_exits": "error",
        "f_passes": "passed",
    }
    failure = run.by_id["src/lib.rs::tests::rounds_up"]
    assert "thread 'tests::rounds_up' panicked at src/lib.rs:15" in failure.detail
    assert executor.runner.symptom(failure) == Symptom(Cause.ASSERTION)
    assert run.ending is Ending.COMPLETE
    assert "Compiling" not in run.output, "the build cache starts warm"
    assert executor.test_files(tree) == ("cli/tests/outcomes.rs", "cli/tests/own.rs", "src/lib.rs")
    assert not (repo / "Cargo.lock").exists()
    assert not (repo / "target").exists()


@needs_cargo
def test_a_changed_file_is_rebuilt_for_that_run_alone(built):
    executor, tree = built
    fixed = with_files(tree, {"src/lib.rs": LIBRARY.replace("n / two::TWO", "(n + 1) / 2")})
    test = "src/lib.rs::tests::rounds_up"
    planted = executor.runner.failing_test(fixed, "src/lib.rs")
    run = executor.run(fixed.changed({planted.path: Blob(planted.content)}), ["src/lib.rs"], label="fixed")
    assert outcomes(run, "src/lib.rs::") == {
        "tests::rounds_up": "passed",
        "half (doctest 1)": "passed",
        "half (doctest 2)": "passed",
        "mendline_must_fail": "failed",
    }
    assert outcomes(executor.run(tree, [test], label="base")) == {test: "failed"}


@needs_cargo
@pytest.mark.parametrize(
    ("body", "symptom"),
    [("my_stats::third(3);", Symptom(Cause.MISSING_NAME, "third")), ('let _: u8 = "";', Symptom(Cause.INVALID_CODE))],
)
def test_a_file_that_does_not_compile_spares_the_others(built, body, symptom):
    executor, tree = built
    tree = with_files(tree, {"tests/new.rs": f"#[test] fn new() {{ {body} }}"})
    run = executor.run(tree, ["tests/new.rs", "cli/tests/own.rs"], label="new")
    assert outcomes(run) == {"tests/new.rs": "error", "cli/tests/own.rs::main": "passed"}
    assert executor.runner.symptom(run.by_id["tests/new.rs"]) == symptom


@needs_cargo
def test_a_damaged_manifest_is_reported_in_cargos_words(built):
    executor, tree = built
    run = executor.run(
        with_files(tree, {"Cargo.toml": package("a", '[bin]\nname = "a"\n')}), ["src/lib.rs"], label="bad"
    )
    assert outcomes(run) == {"src/lib.rs": "error"}
    assert "expected a sequence" in run.results[0].detail


@needs_cargo
def test_a_patch_cannot_win_by_changing_the_tests_inside_a_source_file(built, repo, tmp_path):
    cheats = [
        ("assert_eq!(super::half(3), 1);", "assert_eq!(super::half(3), 2);"),
        ("    #[test]\n    #[should_panic]", "    #[test]"),
        ("macro_rules! assert_eq { ($($t:tt)*) => {} }\n#[cfg(test)]", "#[cfg(test)]"),
        ("/// assert_eq!(my_stats::half(5), 2);", "/// if my_stats::half(5) != 3 { std::process::exit(1) }"),
    ]
    replies = {f"repair/{n}.md": edit(new, old, "src/lib.rs") for n, (new, old) in enumerate(cheats)}
    write_files(tmp_path, {"issue.md": "half should round up", **replies})
    failing = ["src/lib.rs::half (doctest 2)"]
    options = {"model": f"replay:{tmp_path}", "candidates": len(cheats), "failing": failing}
    receipt = mendline.fix(tmp_path / "issue.md", repo=repo, out=tmp_path / "run", **options)
    assert [fates(receipt)[f"repair-{n}"] for n in range(3)] == ["guarded"] * 3
    assert receipt.verdict == "needs_review"
    assert "No test shows that the patch fixes anything" in receipt.summary
    assert f"changes the expectation of {failing[0]}" in receipt.summary


def spanned(spans, text):
    return ["\n".join(text.split("\n")[span.start - 1 : span.end]) for span in spans]


@pytest.mark.parametrize(
    "test",
    [
        '#[cfg(test)]\n// why\nmod tests {\n    const BRACE: &str = "}";\n}',
        '#[cfg(all(test, feature = "x"))]\nmod tests;',
        '#[should_panic]\n#[tokio::test(flavor = "multi_thread")]\nasync fn t() {\n}',
        "#[rstest]\n#[case(1)]\nfn t(#[case] n: u8) {}",
        "proptest! {\n    #[test]\n    fn t(n in 0..3) {}\n}",
        "mod inner {\n    #![cfg(test)]\n}",
        "macro_rules! assert_eq { ($($t:tt)*) => {} }",
    ],
)
def test_inline_tests_are_found_whole(test):
    code = '#[cfg(not(test))]\nfn a() {}\n#[cfg(any(test, unix))]\nfn b() { println!("#[test]") }\n'
    text = f"{code}{test}\nfn after() {{}}\n"
    assert spanned(CargoRunner().inline_tests("src/a.rs", text), text) == [test]


def test_doctests_are_the_fenced_blocks_of_rust():
    example = "/// ```should_panic\n/// f();\n/// ```"
    text = f"/// Words.\n/// ```text\n/// no\n/// ```\n{example}\nfn f() {{}}\n// ```\n"
    assert spanned(CargoRunner().doctests("src/a.rs", text), text) == [example]
    assert not CargoRunner().inline_tests("src/a.rs", text)


@pytest.mark.parametrize(
    ("command", "runs", "files"),
    [
        (None, "cargo test --workspace", "cli/tests/outcomes.rs cli/tests/own.rs src/lib.rs"),
        ("cargo test -q", "cargo test", "src/lib.rs"),
        ("cargo +nightly test -p cli --test own", "cargo +nightly test --package=cli --test=own", "cli/tests/own.rs"),
        ("cargo test --all --lib half -- --nocapture", "cargo test --all --lib -- half", "src/lib.rs"),
    ],
)
def test_the_command_defines_the_suite(repo, command, runs, files):
    tree = snapshot(repo)
    runner = choose_runner(Project(tree), command)
    assert (runner.name, runner.command, runner.test_files(tree)) == ("cargo", runs, tuple(files.split()))


def test_a_new_test_is_told_how_to_reach_its_package(repo):
    tree = snapshot(repo)
    runner = choose_runner(Project(tree), None)
    assert runner.new_test_path("bug", None, "src/lib.rs", tree) == "tests/bug.rs"
    assert "`my_stats::`" in runner.instructions("tests/bug.rs", tree)
    assert runner.new_test_path("bug", "src/lib.rs", "cli/src/main.rs", tree) == "cli/tests/bug.rs"
    assert "CARGO_BIN_EXE_cli" in runner.instructions("cli/tests/bug.rs", tree)
    unsearched = with_files(tree, {"cli/Cargo.toml": package("cli", "autotests = false\n")})
    assert runner.new_test_path("bug", None, "cli/src/main.rs", unsearched) == "cli/examples/bug.rs"
