import json
import shutil
import threading
from datetime import UTC, datetime
from pathlib import Path
from textwrap import dedent

import jinja2
import pytest

from mendline.services.environments.planner import Failure, Source
from mendline.services.environments.python.plan import NO_PYTHON, Install, Plan
from mendline.services.environments.python.planner import PythonPlanner
from mendline.services.git.snapshot import snapshot
from mendline.services.store.task import TaskFolder
from mendline.services.store.trace import Trace
from mendline.stages.preflight.check import preflight
from mendline.values.errors import SetupError
from mendline.values.settings import Settings
from mendline.values.tree import Blob, Tree
from tests.repos import run_git, write_repo

PLANNER = PythonPlanner()
PROMPTS = Path(__file__).parents[3] / "prompts"
TEST = {"tests/test_a.py": "def test_a(): pass"}
PROJECT = '[project]\nname = "shop"\nversion = "1"\n'


def source(files, year=2025, **options):
    blobs = {path: Blob(dedent(text).encode()) for path, text in {**TEST, **files}.items()}
    return Source(Tree(Path("/nowhere"), "", {}).changed(blobs), datetime(year, 6, 1, tzinfo=UTC), **options)


def plan(files, **options):
    return Plan.of(PLANNER.plan(source(files, **options)))


def repaired(given, output, built=False):
    recipe = PLANNER.repair(given, PLANNER.plan(given), Failure(built, output))
    return recipe and Plan.of(recipe)


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PROJECT + '[project.optional-dependencies]\ntest=["pytest","trio>=1"]\ndocs=["numpy"]'},
        {"pyproject.toml": PROJECT + '[project.optional-dependencies]\nio=["trio>=1"]\ntests=["shop[io]","pytest"]'},
        {"pyproject.toml": '[dependency-groups]\nio=["trio>=1"]\ntests=[{include-group="io"},"pytest"]\ndev=["numpy"]'},
        {"pyproject.toml": '[dependency-groups]\ndev=["trio>=1", "pytest", "ruff", "sphinx-rtd-theme", "types-six"]'},
        {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\ntrio={version=">=1"}\npytest="*"\nmypy="1"'},
        {"pyproject.toml": '[tool.pdm.dev-dependencies]\ntest=["trio>=1"]\nlint=["numpy"]'},
        {"pyproject.toml": '[tool.hatch.envs.test]\ndependencies=["trio>=1"]\n[tool.hatch.envs.x]\ndependencies=["z"]'},
        {"pyproject.toml": '[tool.tox.env_run_base]\ndeps=["trio>=1"]'},
        {"setup.cfg": "[options.extras_require]\ntesting =\n  trio>=1  # for io\n  pytest"},
        {"setup.py": "base = ['trio>=1']\nmore = {}\nmore['test'] = base + ['pytest']\nsetup(extras_require=more)"},
        {"setup.py": "options = dict(tests_require=['trio>=1'])\nsetuptools.setup(**options)"},
        {"tox.ini": "[base]\ndeps = trio>=1\n[testenv]\ndeps =\n  {[base]deps}\n  py{39,310}: pytest\n  old: numpy"},
        {"tox.ini": "[testenv]\ndeps = -r{toxinidir}/ci/pins.txt", "ci/pins.txt": "trio>=1 \\\r\n  --hash=sha256:0"},
        {"noxfile.py": "def tests(session):\n    session.install('-e', '.', '-r', 'x.txt')", "x.txt": "trio>=1"},
        {"requirements/test.txt": "\ufeff-i https://example.invalid\n-r base.txt", "requirements/base.txt": "trio>=1"},
        {"Pipfile": '[dev-packages]\ntrio = ">=1"'},
        {"server/requirements.txt": "trio>=1", "server/app.py": "", "docs/requirements.txt": "numpy"},
    ],
)
def test_each_way_to_declare_test_requirements_gives_those_and_no_tooling(files):
    made = plan(files)
    assert (sorted(made.required), made.optional) == (["pytest", "trio>=1"], ())


def test_a_package_from_another_list_is_taken_if_tests_use_it():
    extras = '[project.optional-dependencies]\nx=["PyYAML>5","numpy","torch","pytest-mock"]\ncli=["click"]'
    test = "import yaml, torch\nimport stranger\ndef test_b(mocker): pass"
    made = plan({"pyproject.toml": PROJECT + extras, "tests/test_cli.py": test})
    assert set(made.optional) == {"PyYAML>5", "pytest-mock", "click"}


def test_pytest_settings_bring_their_plugins_and_unittest_alone_needs_no_pytest():
    settings = "[pytest]\naddopts = --cov=shop -p no:randomly\nfilterwarnings = ignore::coverage.exceptions.Warning"
    made = plan({"pytest.ini": settings}, test_cmd="pytest -n 2")
    assert set(made.required) == {"pytest", "pytest-cov", "pytest-xdist", "coverage"}
    assert PLANNER.plan(source({"tests/test_a.py": "class A(unittest.TestCase): pass"})) is None


def test_tox_sets_the_variables_of_a_run_that_needs_no_server():
    tox = (
        "[testenv]\nsetenv =\n  TZ=UTC\n  PYTHONPATH=x\n  DIR={envdir}\n  pg: DB=pg\n[testenv:sqlite]\nsetenv = DB=lite"
    )
    variables = dict(PLANNER.plan(source({"tox.ini": tox})).variables)
    del variables["VIRTUAL_ENV"]
    assert variables == {"TZ": "UTC", "DB": "lite"}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("^1.2", "<2,>=1.2"),
        ("^0.2.3", "<0.3,>=0.2.3"),
        ("~1.2", "<1.3,>=1.2"),
        ("1.*", "==1.*"),
        ("^1 || ^2", "<3,>=2"),
    ],
)
def test_poetry_ranges(written, meant):
    assert f"trio{meant}" in plan({"pyproject.toml": f'[tool.poetry.dependencies]\ntrio = "{written}"'}).required


@pytest.mark.parametrize(
    ("name", "lock"),
    [
        ("uv.lock", '[[package]]\nname="trio"\nversion="1.0"\nsource={registry="https://example.invalid"}'),
        ("poetry.lock", '[[package]]\nname="Trio"\nversion="1.0"\nsource={type="legacy",url="//example.invalid"}'),
        ("pdm.lock", '[[package]]\nname="trio"\nversion="1.0+cpu"\nfiles=[{url="https://example.invalid"}]'),
        ("Pipfile.lock", '{"develop": {"trio": {"version": "==1.0", "index": "example.invalid"}}}'),
    ],
)
def test_a_lock_pins_versions_and_its_hosts_are_left_out(name, lock):
    recipe = PLANNER.plan(source({name: lock}))
    assert recipe.inputs["constraints.txt"] == "trio==1.0\n"
    assert name in recipe.summary
    assert "example.invalid" not in repr((recipe, recipe.inputs))


def test_a_package_that_is_locked_twice_keeps_each_version_for_its_pythons():
    entry = '[[package]]\nname="trio"\nversion="{}"\nresolution-markers=["python_version {} \'3.10\'"]\n'
    pins = plan({"uv.lock": entry.format(1, "<") + entry.format(2, ">=")}).pins
    assert pins == ("trio==1; (python_version < '3.10')", "trio==2; (python_version >= '3.10')")


def test_an_old_commit_gets_the_python_the_versions_and_the_install_of_its_time():
    files = {"setup.py": "setup(name='shop', python_requires='>=3.7')"}
    old = plan(files, year=2020)
    assert (old.pythons, old.other_pythons[0], old.install) == ((8, 7), 9, Install.DEVELOP)
    assert "2020-06-01T23:59:59Z" in PLANNER.plan(source(files, year=2020)).steps[1].argv
    assert (plan(files).pythons[0], plan(files).install) == (13, Install.EDITABLE)
    assert plan({**files, ".python-version": "3.10.4\n"}).pythons[0] == 10
    assert plan({"pyproject.toml": PROJECT + 'requires-python = ">=3.9.2,<3.11"'}).pythons == (10, 9)


def test_files_that_do_not_parse_declare_nothing():
    broken = dict.fromkeys(["pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "uv.lock", "Pipfile.lock"], "[(\0")
    assert plan(broken).required == ("pytest",)


DECLARED = {
    "pyproject.toml": PROJECT
    + 'dependencies=["lxml"]\n[dependency-groups]\ntest=["pytest","psycopg2"]\nx=["pillow>9"]',
    "uv.lock": '[[package]]\nname="pytest"\nversion="8.0"',
}


def test_a_missing_module_is_added_only_if_the_project_or_the_user_names_it():
    given = source(DECLARED)
    assert "pillow>9" in repaired(given, "No module named 'PIL'", built=True).required
    assert repaired(given, "No module named 'yaml'", built=True) is None
    assert "--allow-package" in PLANNER.explain(given, PLANNER.plan(given), Failure(True, "No module named 'yaml'"))
    consenting = source(DECLARED, allowed_packages=("PyYAML",))
    assert "pyyaml" in repaired(consenting, "No module named 'yaml'", built=True).required


def test_a_failed_build_gives_way_where_it_costs_least():
    given = source(DECLARED)
    assert "psycopg2" not in repaired(given, "Failed to build `psycopg2==2.9`").required
    assert repaired(given, "Using Python 3.12.1\nFailed to build `lxml==4.0`").pythons[0] == 11
    assert repaired(given, "No module named 'imp'", built=True).pythons[0] == 11
    assert repaired(given, "No solution found: pytest==8.0 was not found").pins == ()
    assert repaired(given, "Failed to build `shop @ file:///shop`").install is Install.COPY
    withdrawn = repaired(given, "No solution found: pytest needs old\nhint: `old` was filtered by `exclude-newer`")
    assert (withdrawn.undated, withdrawn.as_of.year, withdrawn.pins) == (("old",), 2025, ("pytest==8.0",))
    assert repaired(given, "Failed to fetch: connection refused") is None


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("error: command 'x86_64-linux-gnu-gcc' failed: No such file or directory", "a C compiler. Install it with"),
        ("error: [Errno 2] No such file or directory: 'g++'", "a C++ compiler"),
        ("a.c:1:10: fatal error: Python.h: No such file or directory", "apt install python3-dev"),
        ("a.c:1:10: fatal error: sasl/sasl.h: No such file or directory", "apt-file search sasl/sasl.h"),
        ("/usr/bin/ld: cannot find -lsnappy", "libsnappy.so"),
        (NO_PYTHON, "uv python install 3.13"),
    ],
)
def test_what_the_system_lacks_is_named_and_no_model_is_asked(output, advice):
    given, failure = source(DECLARED), Failure(False, f"Failed to build `lxml==4.0`\n{output}")
    recipe = PLANNER.plan(given)
    assert advice in PLANNER.explain(given, recipe, failure)
    assert (PLANNER.repair(given, recipe, failure), PLANNER.question(given, recipe, failure)) == (None, None)


def test_a_model_proposes_only_data_and_a_stranger_needs_consent():
    def adopt(reply, **options):
        given = source(DECLARED, **options)
        return PLANNER.adopt(given, PLANNER.plan(given), f"Try this:\n```json\n{json.dumps(reply)}\n```")

    made = Plan.of(adopt({"python": "3.9", "extras": ["x"], "packages": ["pytest<7"]}))
    assert (made.pythons[0], made.pins, made.required) == (9, (), ("lxml", "psycopg2", "pytest<7", "pillow>9"))
    for line in ("lxml @ https://example.invalid/a.whl", "--index-url=x", "lxml; touch x"):
        assert adopt({"packages": [line]}) is None
    assert adopt({"python": "3.9; touch x", "command": "touch x"}) is None
    with pytest.raises(SetupError, match="--allow-package stranger"):
        adopt({"packages": ["stranger"]})
    assert "stranger" in Plan.of(adopt({"packages": ["stranger"]}, allowed_packages=("strange*",))).required


EXTENSION = """
#include <Python.h>
static PyObject *answer(PyObject *self, PyObject *none) { return PyLong_FromLong(41); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_c", 0, -1, methods};
PyMODINIT_FUNC PyInit__c(void) { return PyModule_Create(&module); }
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")
def test_a_fresh_clone_is_built_with_its_version_and_a_changed_extension_is_compiled_again(tmp_path):
    files = {
        "pyproject.toml": """
            [build-system]
            requires = ["setuptools", "setuptools-scm"]
            build-backend = "setuptools.build_meta"
            [project]
            name = "shop"
            dynamic = ["version"]
            [dependency-groups]
            test = ["iniconfig"]
            [tool.setuptools_scm]
            version_file = "src/shop/_version.py"
        """,
        "setup.py": """
            from setuptools import Extension, setup
            setup(ext_modules=[Extension("shop._c", ["src/shop/_c.c"], optional=True)])
        """,
        "src/shop/__init__.py": "from shop._version import version",
        "src/shop/_c.c": EXTENSION,
        "tests/test_shop.py": """
            import unittest, iniconfig, shop, shop._c
            class Shop(unittest.TestCase):
                def test_version(self): self.assertEqual(shop.version, "2.5")
                def test_answer(self): self.assertEqual(shop._c.answer(), 42)
        """,
    }
    repo = write_repo(tmp_path / "repo", files)
    run_git(repo, "tag", "v2.5")
    tree, folder = snapshot(repo), TaskFolder(tmp_path / "task", "task")
    executor = preflight(tree, Settings(), folder, Trace(folder, None), threading.Semaphore(1))

    def passed(number):
        changed = tree.changed({"src/shop/_c.c": Blob(EXTENSION.lstrip().replace("41", number).encode())})
        return {id.rpartition("::")[2] for id in executor.run_suite(changed, label="suite").passed}

    assert passed("41") == {"test_version"}
    assert passed("42") == {"test_version", "test_answer"}
    assert passed("not C") == set()
    assert run_git(repo, "status", "--porcelain", "--ignored") == ""


def test_the_prompt_shows_the_declarations_and_the_failure():
    given = source(DECLARED)
    values = PLANNER.question(given, PLANNER.plan(given), Failure(True, "No module named 'yaml'"))
    prompt = jinja2.Template((PROMPTS / "setup.jinja").read_text(), undefined=jinja2.StrictUndefined).render(values)
    assert DECLARED["pyproject.toml"] in prompt
    assert "No module named 'yaml'" in prompt
