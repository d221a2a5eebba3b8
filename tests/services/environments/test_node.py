import json
import shutil
from datetime import UTC, datetime

import pytest

from mendline.services.environments.node import NodePlanner
from mendline.services.environments.planner import Failure, Source
from mendline.values.tree import Blob, Tree
from tests.repos import run_git
from tests.services.runners.executors import open_executor, outcomes, with_files

needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="Node is not installed")

OLD = datetime(2021, 3, 4, tzinfo=UTC)
PLANNER = NodePlanner()


def source_of(folder, files, as_of=None, **manifest):
    files = {"package.json": json.dumps(manifest), **files}
    return Source(Tree(folder, "", {}).changed({path: Blob(text.encode()) for path, text in files.items()}), as_of)


def commands(recipe):
    return "\n".join(" ".join(step.argv) for step in recipe.steps)


@pytest.mark.parametrize(
    ("files", "manifest", "expected"),
    [
        ({"package-lock.json": "{}"}, {}, ["npm ci"]),
        ({}, {}, ["npm install", "--before=2021-03-04"]),
        ({}, {"packageManager": "yarn@1.22.1"}, ["npm install", "--before=2021-03-04"]),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, {}, ["pnpm@8", "pnpm install --frozen-lockfile"]),
        ({"pnpm-lock.yaml": "", "yarn.lock": ""}, {"packageManager": "pnpm@9.1.0+sha512.ab"}, ["pnpm@9.1.0\n"]),
        ({"yarn.lock": "# yarn lockfile v1"}, {}, ["yarn@1\n", "yarn install --frozen-lockfile"]),
        ({"yarn.lock": "__metadata:\n  version: 6"}, {}, ["@yarnpkg/cli-dist@3\n"]),
    ],
)
def test_the_lock_file_comes_first_and_else_the_date(tmp_path, files, manifest, expected):
    text = commands(PLANNER.plan(source_of(tmp_path, files, OLD, **manifest)))
    assert [part for part in expected if part not in text] == []
    assert ("--before" in text) == (not files)


def test_a_stale_lock_and_a_peer_conflict_are_each_repaired_once(tmp_path):
    source = source_of(tmp_path, {"package-lock.json": "{}"})
    stale, conflict = Failure(False, "`npm ci` can only install packages when"), Failure(False, "code ERESOLVE")
    recipe = PLANNER.repair(source, PLANNER.repair(source, PLANNER.plan(source), conflict), stale)
    assert ("npm install" in commands(recipe), recipe.variables["npm_config_legacy_peer_deps"]) == (True, "true")
    assert "package-lock.json does not agree" in recipe.summary
    assert [PLANNER.repair(source, recipe, failure) for failure in (stale, conflict)] == [None, None]


@needs_node
@pytest.mark.parametrize(("wanted", "blamed"), [(">=99.1", True), ("^12 || >=99", False), ("*", False)])
def test_a_node_that_is_too_old_is_named_with_the_remedy(tmp_path, wanted, blamed):
    source = source_of(tmp_path, {}, engines={"node": wanted})
    advice = PLANNER.explain(source, PLANNER.plan(source), Failure(True, "SyntaxError")) or ""
    assert ("needs Node 99.1 or later" in advice and "nodejs.org" in advice) == blamed


@needs_node
@pytest.mark.parametrize("manager", [None, "pnpm@9.15.9", "yarn@1.22.22", "yarn@4.5.3"])
def test_a_fresh_clone_of_workspaces_gets_its_packages_and_a_patch_takes_effect(make_repo, manager):
    link = "workspace:*" if manager and not manager.startswith("yarn@1") else "*"
    root = {
        "private": True,
        "workspaces": ["packages/*"],
        "scripts": {"test": "node --test"},
        "devDependencies": {"own": link},
        **({"packageManager": manager} if manager else {}),
    }
    files = {
        "package.json": json.dumps(root),
        "pnpm-workspace.yaml": "packages:\n  - 'packages/*'\n" if manager == "pnpm@9.15.9" else "",
        "packages/own/package.json": '{"name": "own", "version": "1.0.0", "dependencies": {"ms": "2.1.3"}}',
        "packages/own/index.js": 'module.exports = require("ms")("1s");',
        "test/a.test.js": """
            const own = require("own");
            require("node:test")("is patched", () => require("assert").equal(own, 2000));
        """,
    }
    repo = make_repo({path: text for path, text in files.items() if text})
    executor, tree = open_executor(repo, python=None)
    patched = with_files(tree, {"packages/own/index.js": 'module.exports = require("ms")("2s");'})
    assert outcomes(executor.run_suite(patched, label="patch")) == {"test/a.test.js::is patched": "passed"}
    assert run_git(repo, "status", "--porcelain", "--ignored") == ""
