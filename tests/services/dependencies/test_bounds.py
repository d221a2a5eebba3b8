from datetime import UTC, datetime
from pathlib import Path

import pytest

from mendline.services.dependencies.ecosystem import Wanted
from mendline.services.dependencies.npm import NpmEcosystem
from mendline.services.dependencies.python_bounds import bound_edits
from mendline.services.dependencies.python_locking import lock_files, relock_script
from mendline.services.dependencies.ranges import Bound, clauses_of, edited, reverted
from mendline.services.environments.python.declarations import Declarations
from mendline.values.tree import Blob, Tree

PEP621 = '[project]\nname = "shop"\nkeywords = ["a-b"]\ndependencies = [{}]\n'
POETRY = '[tool.poetry]\nname = "shop"\n\n[tool.poetry.dependencies]\n{}\n'
SETUP = (
    "from setuptools import setup\n\nsetup(\n    name='shop',\n    packages=['a_b'],\n    install_requires=[{}],\n)\n"
)
CFG = "[options]\ninstall_requires ={}\n"


def tree_of(files):
    return Tree(Path("/nowhere"), "", {}).changed({path: Blob(text.encode()) for path, text in files.items()})


def bounded(files, range="<2.0", working="1.9"):
    tree = tree_of(files)
    edits = bound_edits(Declarations(tree), list(files), Bound("a-b", tuple(clauses_of(range)), working), ["parent"])
    result = edited(tree, edits)
    assert reverted(result, edits).files == tree.files
    return {path: result.text(path) for path in files}


@pytest.mark.parametrize(
    ("path", "frame", "before", "after"),
    [
        ("requirements.txt", "{}\r\na-b-c\r\n", "A_B", "A_B<2.0"),
        ("requirements.txt", "{}  # why\n", "a-b[x]>=1,<3 ; os_name=='posix'", "a-b[x]>=1,<2.0 ; os_name=='posix'"),
        ("requirements.txt", "{}\n", "a-b==2.1", "a-b==1.9"),
        ("requirements.txt", "{}\n", "a-b>=2.1", "a-b>=1.9,<2.0"),
        ("requirements.txt", "{}\n", "a-b<1.5", "a-b<1.5"),
        ("requirements.txt", "other >= 1\n{}\n", "a-b", "a-b < 2.0"),
        ("requirements.txt", "{}", "parent", "parent\na-b<2.0"),
        ("pyproject.toml", PEP621, '"a-b>=1, !=1.2"', '"a-b>=1, !=1.2, <2.0"'),
        ("pyproject.toml", PEP621, '"a-b (>=1,<3)"', '"a-b (>=1,<2.0)"'),
        ("pyproject.toml", PEP621, '"parent"', '"a-b<2.0", "parent"'),
        ("pyproject.toml", PEP621, '\n  "parent"\n', '\n  "a-b<2.0",\n  "parent"\n'),
        ("pyproject.toml", POETRY, 'a-b = "*"', 'a-b = "<2.0"'),
        (
            "pyproject.toml",
            POETRY,
            'a_b = {version = "^2.1", extras = []}',
            'a_b = {version = ">=1.9,<2.0", extras = []}',
        ),
        ("pyproject.toml", POETRY, 'parent = "^1"', 'a-b = "<2.0"\nparent = "^1"'),
        ("Pipfile", "[packages]\n{}\n", 'a-b = ">=1"', 'a-b = ">=1,<2.0"'),
        ("setup.py", SETUP, "'a_b'", "'a_b<2.0'"),
        ("setup.cfg", CFG, "\n    a-b>=1\n    other", "\n    a-b>=1,<2.0\n    other"),
        ("setup.cfg", CFG, " parent", " parent\n    a-b<2.0"),
        ("tox.ini", "[testenv]\ndeps =\n  old: a-b==1.0\n  {}\n", "a-b", "a-b<2.0"),
    ],
)
def test_a_python_bound_is_written_in_the_style_of_the_file(path, frame, before, after):
    assert bounded({path: frame.replace("{}", before)}) == {path: frame.replace("{}", after)}


@pytest.mark.parametrize(
    ("before", "range", "after"),
    [("~=1.2", "<1.10", ">=1.2,<1.10"), (">=1,<3", ">=1.5", ">=1.5,<3"), (">=1", "!=1.5,!=1.6", ">=1,!=1.5,!=1.6")],
)
def test_a_range_keeps_what_the_bound_leaves_of_it(before, range, after):
    assert bounded({"requirements.txt": f"a-b{before}\n"}, range) == {"requirements.txt": f"a-b{after}\n"}


def test_only_the_main_list_and_those_that_contradict_the_bound_change():
    files = {"setup.py": SETUP.format("'a-b'"), "requirements-test.txt": "a-b==2.1\n", "requirements-docs.txt": "a-b\n"}
    assert list(bounded(files).values()) == [SETUP.format("'a-b<2.0'"), "a-b==1.9\n", "a-b\n"]
    assert bound_edits(Declarations(tree_of({})), [], Bound("a-b", (), ""), ["parent"]) is None


def test_a_compiled_requirements_file_is_a_lock_and_is_compiled_as_before():
    compiled = "#    pip-compile --generate-hashes --output-file=requirements.txt base.in\na-b==2.1\n"
    project = Declarations(
        tree_of({"requirements.txt": compiled, "base.in": "a-b\n", "dev-requirements.txt": "c==1\n"})
    )
    assert lock_files(project) == ["requirements.txt"]
    assert "--no-header base.in --generate-hashes" in relock_script(project, "requirements.txt", ["a-b"], False)


@pytest.mark.parametrize(
    ("before", "range", "after"),
    [
        ("^1.2.0", "<1.5.0", ">=1.2.0 <1.5.0"),
        ("*", "<1.5.0", "<1.5.0"),
        ("latest", "<1.5.0", "<1.5.0"),
        ("1.x", "<1.5.0", ">=1 <1.5.0"),
        ("1.6.0", "<1.5.0", "1.4.0"),
        ("^2.0.0", "<1.5.0", ">=1.4.0 <1.5.0"),
        ("^0.9.0 || ^1.0.0 || ^2.0.0", "<1.5.0", "^0.9.0 || >=1.0.0 <1.5.0"),
        ("~1.4.0", "<1.5.0", "~1.4.0"),
        ("^1.0.0", ">=1.3.0", "^1.3.0"),
        ("^1.0.0", "!=1.2.0", "^1.0.0 <1.2.0 || ^1.0.0 >1.2.0"),
    ],
)
def test_an_npm_range_is_narrowed(before, range, after):
    manifest = '{\n\t"keywords": ["a"],\n\t"devDependencies": {\n\t\t"a" : "RANGE"\n\t}\n}\n'
    tree = tree_of({"package.json": manifest.replace("RANGE", before)})
    edits = NpmEcosystem(tree, None).edits(tree, Bound("a", tuple(clauses_of(range)), "1.4.0"))
    assert edited(tree, edits).text("package.json") == manifest.replace("RANGE", after)


def test_an_npm_build_of_an_earlier_day_is_not_held_to_todays_versions():
    tree = tree_of({"package.json": '{"dependencies": {"parent": "*"}}'})
    wanted = Wanted(newest={"parent": "2.0.0", "child": "2.0.0"}, as_of=datetime(2020, 1, 1, tzinfo=UTC))
    recipe = NpmEcosystem(tree, None).trial(wanted)
    assert "2.0.0" not in recipe.inputs["manifests/package.json"] and "--before=2020-01-01" in str(recipe.steps)
