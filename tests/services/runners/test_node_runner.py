"""Jest, Vitest and Mocha, each installed from the registry and run in the real sandbox."""

import json
import shutil
import subprocess

import pytest

from mendline.services.git.snapshot import snapshot
from mendline.services.runners.environment import Environment
from mendline.services.runners.registry import choose_runner
from mendline.services.runners.runner import Cause, Project, Symptom, TestSelection
from mendline.services.sandbox.choose import open_sandbox
from mendline.values.errors import SetupError
from mendline.values.results import Ending
from mendline.values.settings import Settings
from mendline.values.tree import Blob, Span, Tree
from tests.repos import write_repo
from tests.services.runners.executors import open_executor, outcomes, with_files

needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="Node is not installed")

TOOLS = {"jest": "29.7.0", "vitest": "3.2.4", "vite": "6.4.6", "mocha": "10.8.2"}
SOURCE = "exports.add = (a, b) => a.valueOf() + b;\n"
CASES = """
    describe("group", () => {
      it("adds", () => assert.equal(add(1, 1), 2));
      it("twin", () => assert.equal(add(1, 1), 3));
      it("twin", () => console.log("ok 9 - ghost"));
      it("raises", () => add(null));
      it("lacks", () => add.absent());
      it.skip("skips", () => {});
    });
    describe("bad start", () => { BEFORE(() => { throw new Error("no"); }); it("waits", () => {}); });
"""
REQUIRES = 'const assert = require("assert"); const { add } = require("../add.js");'
EXPECTED = {
    "group::adds": "passed",
    "group::twin": "failed",
    "group::twin[2]": "passed",
    "group::raises": "failed",
    "group::lacks": "failed",
    "group::skips": "skipped",
}


def manifest(test, **scripts):
    return json.dumps({"scripts": {"test": test, **scripts}})


def tree_of(files, tmp_path):
    return Tree(tmp_path, "", {}).changed({path: Blob(text.encode()) for path, text in files.items()})


def runner_of(tree, test_cmd=None):
    return choose_runner(Project(tree), test_cmd)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A checkout whose own node_modules has all three tools, and a function that runs tests on changes to it."""
    files = {"package.json": json.dumps({"devDependencies": TOOLS}), ".gitignore": "node_modules\n", "add.js": SOURCE}
    repo = write_repo(tmp_path_factory.mktemp("node") / "repo", files)
    install = ["npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(install, cwd=repo, check=True, capture_output=True)
    base, environment = snapshot(repo), Environment(open_sandbox(Settings(), None))

    def run(files, targets=None, plant=None):
        tree = with_files(base, files)
        runner = runner_of(tree)
        if plant:
            planted = [runner.planted_test(tree, ()), runner.failing_test(tree, plant)]
            tree = tree.changed({test.path: Blob(test.content) for test in planted})
        return runner, environment.execute(runner, TestSelection(tree, targets), 120, 0)

    return run


def check_cases(runner, run, path):
    found = outcomes(run, f"{path}::")
    assert {name: found.get(name) for name in EXPECTED} == EXPECTED, run.output
    assert found["bad start::waits"] in ("failed", "error")
    assert [outcome for name, outcome in found.items() if "must_fail" in name] == ["failed", "failed"]
    assert [outcome for name, outcome in found.items() if "mendline_preflight" in name] == ["passed"]
    raised = run.by_id[f"{path}::group::raises"]
    assert (raised.exception, raised.frames[-1].path, raised.frames[-1].line) == ("TypeError", "add.js", 1)
    symptoms = [runner.symptom(run.by_id[f"{path}::group::{name}"]) for name in ("twin", "raises", "lacks")]
    assert symptoms == [Symptom(Cause.ASSERTION), Symptom(Cause.OTHER), Symptom(Cause.MISSING_NAME, "absent")]


@needs_node
def test_jest_runs_the_whole_suite_despite_bail_and_writes_no_snapshot(installed):
    files = {
        "package.json": manifest("npm run lint && cross-env MODE=on jest -i --bail -u", lint="echo untidy; exit 3"),
        "test/a.test.js": REQUIRES + CASES.replace("BEFORE", "beforeAll"),
        "test/b.test.js": """
            test("snaps", () => expect(1).toMatchSnapshot());
            test("has its variable", () => expect(process.env.MODE).toBe("on"));
        """,
        "test/broken.test.js": "test(",
        "test/lost.test.js": 'require("left-out");',
    }
    runner, run = installed(files, plant="test/a.test.js")
    check_cases(runner, run, "test/a.test.js")
    assert (runner.name, run.ending) == ("jest", Ending.COMPLETE)
    assert outcomes(run).items() >= {
        ("test/b.test.js::snaps", "failed"),
        ("test/b.test.js::has its variable", "passed"),
        ("package.json::exit 3", "failed"),
    }
    assert runner.symptom(run.by_id["test/broken.test.js"]) == Symptom(Cause.INVALID_CODE)
    assert runner.symptom(run.by_id["test/lost.test.js"]) == Symptom(Cause.MISSING_MODULE, "left-out")


@needs_node
def test_a_jest_test_that_ends_the_process_passes_nothing(installed):
    files = {"package.json": manifest("jest"), "a.test.js": 'test("exits", () => process.exit(0));', "b.test.js": "("}
    _, run = installed(files, ["a.test.js"])
    assert (outcomes(run), run.ending) == ({"a.test.js": "error"}, Ending.CRASHED)


@needs_node
def test_vitest_reports_typescript_and_errors_outside_tests(installed):
    imports = 'import assert from "assert"; import { it, describe, beforeAll, expect } from "vitest";'
    files = {
        "package.json": manifest("pnpm vitest --bail 1 --update --no-isolate --no-file-parallelism"),
        "add.js": SOURCE.replace("exports.add", "export const add"),
        "test/a.test.ts": imports + 'import { add } from "../add.js";' + CASES.replace("BEFORE", "beforeAll"),
        "test/b.test.ts": f"""{imports}
            it("snaps", () => expect(1 as number).toMatchSnapshot());
            it("leaks", async () => {{ Promise.reject(new Error("late")); await new Promise((r) => setTimeout(r)); }});
        """,
        "test/broken.test.ts": "it(",
    }
    runner, run = installed(files, plant="test/a.test.ts")
    check_cases(runner, run, "test/a.test.ts")
    assert run.outcome("test/b.test.ts::snaps") == "failed"
    assert "late" in run.by_id["test/b.test.ts"].detail
    assert runner.symptom(run.by_id["test/broken.test.ts"]) == Symptom(Cause.INVALID_CODE)
    _, one = installed(files, ["test/a.test.ts::group::twin"])
    assert outcomes(one, "test/a.test.ts::group::") == {"twin": "failed", "twin[2]": "passed"}


@needs_node
def test_mocha_runs_under_its_wrappers_and_settings(installed):
    files = {
        "package.json": manifest("nyc --reporter text mocha --reporter dot"),
        ".mocharc.yml": "bail: true\nretries: 1\nspec:\n  - qa/*.js\n",
        "qa/a.js": REQUIRES + CASES.replace("BEFORE", "before"),
    }
    check_cases(*installed(files, plant="qa/a.js"), "qa/a.js")
    files |= {
        "qa/hooks.js": "before(() => { global.ready = true; });",
        "qa/b.js": 'it("is ready", () => require("assert").ok(ready));',
        "qa/broken.js": 'it("never", (',
        "qa/exit.js": 'it("first", () => {});\nit("exits", () => process.exit(0));',
    }
    assert outcomes(installed(files, ["qa/b.js"])[1]) == {"qa/b.js::is ready": "passed"}
    runner, run = installed(files, ["qa/broken.js"])
    assert [runner.symptom(failure) for failure in run.results] == [Symptom(Cause.INVALID_CODE)]
    _, run = installed(files, ["qa/exit.js"])
    assert (outcomes(run, "qa/exit.js::"), run.ending) == ({"first": "passed", "exits": "error"}, Ending.CRASHED)


@needs_node
@pytest.mark.parametrize("scripts", [{"pretest": "run-s build:*"}, {"build": "npm run build:lib"}])
def test_a_build_runs_before_the_tests_that_import_its_output(installed, scripts):
    files = {
        "package.json": manifest(
            "mocha", **scripts, **{"build:lib": "node --check add.js && mkdir lib && cp add.js lib"}
        ),
        "test/a.js": 'const { add } = require("../lib/add");\nit("adds", () => require("assert").equal(add(1, 1), 2));',
    }
    assert outcomes(installed(files, ["test/a.js"])[1]) == {"test/a.js::adds": "passed"}
    runner, run = installed(files | {"add.js": "("}, ["test/a.js"])
    assert (outcomes(run), runner.symptom(run.results[0])) == ({".": "error"}, Symptom(Cause.INVALID_CODE))


@needs_node
def test_workspaces_second_runs_and_compiled_tests_keep_ids_of_their_own(installed):
    test = 'it("works", () => require("assert").ok(!process.env.BREAK));'
    files = {
        "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": {"test": "npm test -ws"}}),
        "packages/a/package.json": manifest("mocha && BREAK=1 mocha"),
        "packages/a/test/a.js": test,
        "packages/b/package.json": manifest("mkdir dist && cp src/b.test.ts dist/b.test.js && node --test dist/"),
        "packages/b/src/b.test.ts": f'const {{ it }} = require("node:test");\n{test}\n{test}',
    }
    assert outcomes(installed(files)[1], "packages/") == {
        "a/test/a.js::works": "passed",
        "a/test/a.js::works[run 2]": "failed",
        "b/src/b.test.ts::works": "passed",
        "b/src/b.test.ts::works[2]": "passed",
    }


@pytest.mark.parametrize(
    ("script", "name", "test", "checks"),
    [
        ("pnpm lint && vitest run --typecheck", "vitest", "vitest --typecheck", ["eslint ."]),
        ("tsc --noEmit && npx jest --env node -u src", "jest", "jest --env node src", ["tsc --noEmit"]),
        ("npm-run-all -s lint unit && codecov", "mocha", "mocha -r esm 'qa/**'", ["eslint ."]),
        ("yarn unit --exit", "mocha", "mocha -r esm --exit 'qa/**'", []),
        ("nyc --require ts-node/register mocha -R dot", "mocha", "mocha --require=ts-node/register", []),
        (
            "node --expose-gc node_modules/jest/bin/jest.js",
            "jest",
            "node --expose-gc node_modules/jest/bin/jest.js",
            [],
        ),
        ("react-scripts test --watchAll=false", "jest", "react-scripts test", []),
        ("node --test && karma start", "node", "node --test", ["karma start"]),
    ],
)
def test_the_tool_is_found_inside_a_script(tmp_path, script, name, test, checks):
    tree = tree_of({"package.json": manifest(script, lint="eslint .", unit="c8 mocha -b -r esm 'qa/**'")}, tmp_path)
    for runner in (runner_of(tree), runner_of(tree, "npm test")):
        (found,) = runner.steps
        assert (runner.name, " ".join(found.program + found.paths)) == (name, test)
        assert [check.text for check in runner.checks] == checks


@pytest.mark.parametrize(("files", "is_given"), [({"test/mocha.opts": "--bail"}, False), ({".mocharc.js": "{}"}, True)])
def test_an_old_mocha_gets_no_option_that_it_would_refuse(tmp_path, files, is_given):
    tree = tree_of({"package.json": manifest("mocha"), **files}, tmp_path)
    [step] = runner_of(tree).steps
    assert ("--no-bail" in step.words(tree, "probes", None)) is is_given


@pytest.mark.parametrize("script", ["ava", "jest || true", "npm test", "for f in a b; do jest $f; done", "jest 'open"])
def test_a_script_that_cannot_be_unfolded_is_judged_by_its_exit_code(tmp_path, script):
    assert runner_of(tree_of({"package.json": manifest(script)}, tmp_path)).name == "command"


@pytest.mark.parametrize(
    ("command", "settings", "neighbour", "new"),
    [
        ("jest", {}, "src/__tests__/a.tsx", "src/__tests__/new.test.tsx"),
        ("jest", {"jest.config.js": "x = {testRegex: '-check\\\\.js$|-test\\\\.js$'}"}, "a-check.js", "new-test.js"),
        (
            "jest",
            {"package.json": '{"jest": {"testMatch": ["<rootDir>/qa/*.spec.ts"]}}'},
            "qa/a.spec.ts",
            "qa/new.spec.ts",
        ),
        (
            "npx vitest run",
            {"vite.config.ts": "x = {coverage: {include: ['src/*']}, include: ['qa/**/*.[jt]s?(x)']}"},
            "qa/a.ts",
            "qa/new.test.ts",
        ),
        ("mocha --recursive", {}, "test/deep/a.mjs", "test/deep/new.test.mjs"),
        ("mocha 'qa/test-*.js' {tests}", {}, "qa/test-a.js", "qa/test-new.js"),
        ("mocha", {".mocharc.json": '{"extension": ["ts"]}'}, "test/a_spec.ts", "test/new_spec.ts"),
    ],
)
def test_the_tools_patterns_list_the_tests_and_name_a_new_one(tmp_path, command, settings, neighbour, new):
    tree = tree_of({neighbour: "", "src/a.js": "", **settings}, tmp_path)
    runner = runner_of(tree, command)
    assert (runner.test_files(tree), runner.new_test_path("new", neighbour, None, tree)) == ((neighbour,), new)
    assert new in runner.style(new)


@needs_node
def test_a_clone_that_lacks_its_linter_is_told_to_install_its_packages(make_repo):
    files = {"package.json": manifest("node --test && own-linter"), "a.test.js": 'require("node:test")("a", () => {});'}
    with pytest.raises(SetupError, match=r"not installed: the sandbox has no program `own-linter`.*npm install"):
        open_executor(make_repo(files), python=None, no_setup=True)


def test_a_front_end_does_not_take_over_a_project_in_another_language(tmp_path):
    files = {"package.json": manifest("jest"), "go.mod": "module a\n", "a_test.go": "package a\n"}
    assert runner_of(tree_of(files, tmp_path)).name != "jest"
    assert runner_of(tree_of(files, tmp_path), "npm test").name == "jest"


def test_in_source_tests_are_listed_and_told_from_the_code(tmp_path):
    code = 'export const a = 1;\nif (import.meta.vitest) {\n  it("}", () => {\n  }); // }\n}\nexport const b = 2;\n'
    tree = tree_of({"vitest.config.ts": "x = {includeSource: ['src/*']}", "src/a.ts": code, "src/b.ts": ""}, tmp_path)
    runner = runner_of(tree, "vitest")
    assert (runner.test_files(tree), runner.inline_tests("src/a.ts", code)) == (("src/a.ts",), [Span("src/a.ts", 2, 5)])
