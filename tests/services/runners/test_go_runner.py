"""The go runner and the Go planner, against the real Go."""

import base64
import hashlib
import json
import shutil
import zipfile

import pytest

from mendline.services.git.snapshot import snapshot
from mendline.services.runners.go.runner import GoRunner
from mendline.services.runners.registry import choose_runner
from mendline.services.runners.runner import Cause, Project, Symptom, TestSelection
from mendline.services.sandbox.jobs import JobResult
from mendline.values.results import Ending, Frame
from mendline.values.tree import Blob
from tests.repos import write_files, write_repo
from tests.services.runners.executors import NO_PLUGINS, open_executor, outcomes, with_files

needs_go = pytest.mark.skipif(not shutil.which("go"), reason="needs go")

DEPENDENCY = {"go.mod": "module example.test/two\n", "two.go": "package two\n\nconst Two = 2\n"}
HALF = """\
package stats

import "example.test/two"

func Half(n int) int { return n / two.Two }

func First(all []int) int { return all[0] }
"""
TESTS = """\
package stats

import (
    "fmt"
    "os"
    "testing"
)

func TestHalf(t *testing.T) {
    t.Run("even", func(t *testing.T) {})
    t.Run("rounds up", func(t *testing.T) { if Half(3) != 2 { t.Errorf("got %d", Half(3)) } })
    t.Run("later", func(t *testing.T) { t.Skip() })
}
func TestParallel(t *testing.T) { t.Parallel() }
func TestPanics(t *testing.T) { First(nil) }
func TestLiesAndExits(t *testing.T) {
    fmt.Println("--- PASS: TestLiesAndExits (0.00s)")
    fmt.Println(`{"Action":"pass","Package":"example.test/stats","Test":"TestLiesAndExits"}`)
    os.Exit(3)
}
func TestLast(t *testing.T) {}
func FuzzHalf(f *testing.F) { f.Add(1); f.Fuzz(func(t *testing.T, n int) { Half(n) }) }
func ExampleHalf() {
    fmt.Println(Half(4))
    // Output: 2
}
"""
LEAKS = """\
package leaks

import ("os"; "testing")

func TestMain(m *testing.M) { m.Run(); os.Exit(1) }
func TestFine(t *testing.T) {}
"""


def checksum(files):
    listing = "".join(f"{hashlib.sha256(text.encode()).hexdigest()}  {name}\n" for name, text in sorted(files.items()))
    return f"h1:{base64.b64encode(hashlib.sha256(listing.encode()).digest()).decode()}"


ARCHIVE = {f"example.test/two@v1.0.0/{name}": text for name, text in DEPENDENCY.items()}
FILES = {
    "go.mod": "module example.test/stats\n\ngo 1.20\n\nrequire example.test/two v1.0.0\n",
    "go.sum": f"example.test/two v1.0.0 {checksum(ARCHIVE)}\n"
    f"example.test/two v1.0.0/go.mod {checksum({'go.mod': DEPENDENCY['go.mod']})}\n",
    "half.go": HALF,
    "half_test.go": TESTS,
    "testdata/ignored_test.go": "not Go",
    "nested/go.mod": "module example.test/leaks\n\ngo 1.20\n",
    "nested/main_test.go": LEAKS,
}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return write_repo(tmp_path_factory.mktemp("go") / "repo", FILES)


@pytest.fixture(scope="module")
def built(repo):
    """The dependency comes from a proxy that is gone once the environment is built."""
    proxy = repo.parent / "proxy"
    versions = write_files(
        proxy / "example.test/two/@v", {"v1.0.0.mod": DEPENDENCY["go.mod"], "v1.0.0.info": '{"Version": "v1.0.0"}'}
    )
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        for name, text in ARCHIVE.items():
            archive.writestr(name, text)
    # Without optimizing and vetting, the standard library compiles in half the time.
    write = {**NO_PLUGINS, "GOFLAGS": "'-gcflags=all=-N -l -dwarf=false' -vet=off -ldflags=-s"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOPROXY", proxy.as_uri())
        opened = open_executor(repo, python=None, env=write)
        shutil.rmtree(proxy)
        yield opened


@needs_go
def test_every_test_of_every_module_has_its_own_result(built):
    executor, tree = built
    run = executor.run_suite(tree, label="suite")
    assert outcomes(run, "half_test.go::") == {
        "TestHalf": "failed",
        "TestHalf/even": "passed",
        "TestHalf/rounds_up": "failed",
        "TestHalf/later": "skipped",
        "TestParallel": "passed",
        "TestPanics": "failed",
        "TestLiesAndExits": "error",
        "TestLast": "passed",
        "FuzzHalf": "passed",
        "FuzzHalf/seed#0": "passed",
        "ExampleHalf": "passed",
        "nested/main_test.go::TestFine": "passed",
        "nested/main_test.go": "error",
    }
    assert run.ending is Ending.COMPLETE
    wrong, panic = run.by_id["half_test.go::TestHalf"], run.by_id["half_test.go::TestPanics"]
    assert (wrong.detail, executor.runner.symptom(wrong)) == ("half_test.go:11: got 1", Symptom(Cause.ASSERTION))
    assert Frame("half.go", 7, "example.test/stats.First") in panic.frames
    assert "0x" not in panic.detail


@needs_go
def test_only_the_selected_tests_of_a_changed_tree_run(built):
    executor, tree = built
    planted = executor.runner.failing_test(tree, "half_test.go")
    tree = with_files(tree, {"half.go": HALF.replace("n / ", "(n + 1) / ")})
    targets = ["half_test.go::TestHalf/rounds_up", planted.path]
    run = executor.run(tree.changed({planted.path: Blob(planted.content)}), targets, label="fixed")
    assert outcomes(run) == {targets[0]: "passed", f"{planted.path}::TestMendlineMustFail": "failed"}
    assert run.exit_code == 1


@needs_go
@pytest.mark.parametrize(
    ("code", "symptom"),
    [
        ("func TestNew(t *testing.T) { Third(3) }", Symptom(Cause.MISSING_NAME, "Third")),
        ("func TestHalf(t *testing.T) {}", Symptom(Cause.INVALID_CODE)),
        ("func TestNew(t *testing.T) {", Symptom(Cause.INVALID_CODE)),
        ('import _ "example.test/absent"', Symptom(Cause.MISSING_MODULE, "example.test/absent")),
    ],
)
def test_a_compile_error_is_no_failed_assertion(built, code, symptom):
    executor, tree = built
    tree = with_files(tree, {"new_test.go": f'package stats\nimport "testing"\n{code}\n'})
    run = executor.run(tree, ["new_test.go"], label="new")
    assert outcomes(run) == {"new_test.go": "error"}
    assert executor.runner.symptom(run.results[0]) == symptom


def read(repo, *lines, timed_out=False):
    events = ({"Package": "example.test/stats", **line} if isinstance(line, dict) else line for line in lines)
    stream = "\n".join(json.dumps(event) if isinstance(event, dict) else event for event in events).encode()
    finished = JobResult(1, "", timed_out, 1.0, {"0-0000.json": stream})
    return GoRunner().read(TestSelection(snapshot(repo), ["half_test.go"]), "", finished)


def test_a_vet_failure_as_go_printed_it_before_1_24(repo):
    complaint = "./half_test.go:3:9: fmt.Printf format %d has arg x of wrong type string"
    run = read(repo, "# example.test/stats", complaint, "FAIL\texample.test/stats [build failed]")
    assert outcomes(run) == {"half_test.go": "error"}
    assert complaint in run.results[0].detail
    assert GoRunner().symptom(run.results[0]) == Symptom(Cause.INVALID_CODE)


def test_no_event_undoes_a_failure_or_invents_a_test(repo):
    events = [("fail", "TestHalf"), ("pass", "TestHalf"), ("pass", "TestInvented"), ("run", "TestLast")]
    run = read(repo, *({"Action": action, "Test": test} for action, test in events), timed_out=True)
    assert outcomes(run, "half_test.go::") == {"TestHalf": "failed", "TestLast": "timed_out"}


def test_a_failure_of_go_itself_is_an_error_of_the_run(repo):
    run = read(repo, "go: updates to go.mod needed")
    assert (outcomes(run), run.ending) == ({".": "error"}, Ending.CRASHED)
    assert "updates to go.mod needed" in run.results[0].detail


@pytest.mark.parametrize(
    ("command", "runs", "files"),
    [
        (None, "go test ./...", "half_test.go nested/main_test.go"),
        ("go test -v -race -count 1 -tags x ./...", "go test -race -tags=x ./...", "half_test.go"),
        ("go -C nested test -failfast -args -x", "go test -C nested . -args -x", "nested/main_test.go"),
        ("go test -short example.test/stats/...", "go test -short example.test/stats/...", "half_test.go"),
    ],
)
def test_the_command_defines_the_suite(repo, command, runs, files):
    tree = snapshot(repo)
    runner = choose_runner(Project(tree), command)
    assert (runner.name, runner.command, runner.test_files(tree)) == ("go", runs, tuple(files.split()))


def test_a_new_test_joins_the_suspects_package_under_names_of_its_own(repo):
    generator = "//go:build ignore\n\npackage main\n"
    tree = with_files(snapshot(repo), {"v2/a.go": generator, "v2/b.go": "// The package of bees.\npackage bees\n"})
    path = GoRunner().new_test_path("bug_a1_reproduce_0", "half_test.go", "v2/b.go", tree)
    assert path == "v2/bug_a1_reproduce_0_test.go"
    assert "`package bees`" in GoRunner().instructions(path, tree)
    assert "`TestBugA1Reproduce0`" in GoRunner().instructions(path, tree)
