import pytest

from mendline.values.errors import SetupError, UsageError
from mendline.values.events import EventKind
from tests.repos import run_git, write_files
from tests.services.runners.executors import bare_python, open_executor, site_packages, with_files

TEST = """
    import subprocess, sys, pkg

    def test_value():
        assert pkg.VALUE == "patched"
        subprocess.check_call([sys.executable, "-c", "import pkg; assert pkg.VALUE == 'patched'"], cwd="/")
"""
PROJECT = {"src/pkg/__init__.py": "VALUE = 'base'", "tests/test_pkg.py": TEST}
FINDER = """
    import sys, importlib.util
    MAPPING = {{'pkg': {place!r}}}
    class Finder:
        def find_spec(name, path=None, target=None):
            if name in MAPPING:
                return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
    sys.meta_path.insert({position}, Finder)
"""


def finder(place, position):
    source = FINDER.format(place=str(place), position=position)
    return {"__editable___pkg_finder.py": source, "pkg.pth": "import __editable___pkg_finder"}


INSTALLS = {
    "not installed": lambda repo: {},
    "path file": lambda repo: {"pkg.pth": str(repo / "src")},
    "finder": lambda repo: finder(repo / "src/pkg", position=9),
    "copy": lambda repo: {"pkg/__init__.py": "VALUE = 'installed'"},
}


@pytest.fixture
def python(tmp_path):
    return bare_python(tmp_path / "venv")


def refusal(error, repo, **settings):
    with pytest.raises(error) as raised:
        open_executor(repo, **settings)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("sandbox", ["auto", "process"])
@pytest.mark.parametrize("install", INSTALLS)
def test_tests_and_their_children_import_the_patched_code(make_repo, python, install, sandbox):
    repo = make_repo(PROJECT)
    write_files(site_packages(python), INSTALLS[install](repo))
    executor, tree = open_executor(repo, python=python, sandbox=sandbox)
    patched = with_files(tree, {"src/pkg/__init__.py": "VALUE = 'patched'"})
    assert executor.run_suite(patched, label="suite").passed == {"tests/test_pkg.py::test_value"}


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("", {}),
        ("code/", {"setup.py": "setup(package_dir={'': 'code'})"}),
        ("packages/core/src/", {"packages/core/pyproject.toml": ""}),
    ],
)
def test_other_layouts_are_found(make_repo, python, folder, files):
    repo = make_repo({f"{folder}pkg/__init__.py": "VALUE = 'patched'", "tests/test_pkg.py": TEST, **files})
    executor, tree = open_executor(repo, python=python)
    assert executor.run_suite(tree, label="suite").passed


def test_an_install_that_the_checkout_cannot_replace_is_explained(make_repo, python):
    repo = make_repo(PROJECT)
    write_files(site_packages(python), {"pkg/__init__.py": "", "pkg/fast.so": ""})
    assert "lacks its compiled fast.so" in refusal(SetupError, repo, python=python)


def test_an_import_hook_that_overrides_the_checkout_is_explained(make_repo, python):
    site = site_packages(python)
    write_files(site, {"pkg/__init__.py": "", **finder(site / "pkg", position=0)})
    assert "pkg from <site-packages>/pkg/__init__.py, not" in refusal(SetupError, make_repo(PROJECT), python=python)


def test_a_python_that_is_absent_or_broken(make_repo, tmp_path):
    repo = make_repo(PROJECT)
    assert "no Python at /no/python" in refusal(UsageError, repo, python="/no/python")
    broken = write_files(repo, {"bin/python": "#!/bin/sh\necho 'libpython is missing'; exit 1"}) / "bin/python"
    assert "not executable" in refusal(SetupError, repo, python=str(broken))
    broken.chmod(0o755)
    assert "libpython is missing" in refusal(SetupError, repo, python=str(broken))


def test_pytest_is_missing_where_tests_need_it(make_repo, python):
    assert "need pytest" in refusal(SetupError, make_repo({"test_a.py": "import pytest"}), python=python)


def test_a_suite_that_cannot_be_collected_is_an_error_unless_it_is_known_to_be_red(make_repo, python):
    repo = make_repo({f"tests/test_{n}.py": "import absent" for n in range(5)})
    assert "No module named 'absent'" in refusal(SetupError, repo, python=python)
    executor, tree = open_executor(repo, python=python, red=True)
    assert len(executor.run_suite(tree, label="suite").failures) == 5


def test_a_broken_conftest_is_an_error_unless_the_suite_is_known_to_be_red(make_repo):
    repo = make_repo({"tests/conftest.py": "import absent", "tests/test_a.py": "def test_a(): pass"})
    assert "No module named 'absent'" in refusal(SetupError, repo)
    assert open_executor(repo, red=True)


def test_an_option_that_pytest_rejects_is_an_error_even_when_red(make_repo):
    repo = make_repo({"pytest.ini": "[pytest]\naddopts = --unheard-of", "test_a.py": "def test_a(): pass"})
    assert "unrecognized arguments: --unheard-of" in refusal(SetupError, repo, red=True)


def test_a_missing_program_is_named(make_repo):
    assert "no program `absent`" in refusal(SetupError, make_repo({"a.js": ""}), python=None, test_cmd="absent -v")


def test_one_good_file_among_bad_ones_is_enough(make_repo, python):
    files = {f"tests/test_{n}.py": "import absent" for n in range(1, 6)} | {"tests/test_0.py": "def test_a(): pass"}
    executor, tree = open_executor(make_repo(files), python=python)
    assert len(executor.test_files(tree)) == 6


def test_a_repository_with_no_tests_and_no_pytest_runs_a_new_test(make_repo, python):
    executor, tree = open_executor(make_repo({"calc.py": "ONE = 1"}), python=python)
    assert executor.run_suite(tree, label="suite").results == ()
    tree = with_files(tree, {"test_new.py": "import calc\ndef test_one(): assert calc.ONE"})
    assert executor.run(tree, ["test_new.py"], label="new").passed == {"test_new.py::test_one"}


def test_a_fixture_that_is_hidden_for_its_name_is_pointed_out(make_repo, python):
    executor, tree = open_executor(make_repo({**PROJECT, "tests/.env": "A=1", ".env": "KEY=1"}), python=python)
    [note] = [event.message for event in executor.folder.events() if event.message.startswith("Hidden")]
    assert note.startswith("Hidden from the tests: tests/.env. ")
    assert "tests/.env" not in tree.files


def test_a_second_task_on_the_tree_reuses_the_proof(make_repo, python):
    repo = make_repo(PROJECT)
    executors = [open_executor(repo, python=python)[0] for _ in range(2)]
    stored = [
        [e.data["stored"] for e in executor.folder.events() if e.kind is EventKind.TEST_RUN] for executor in executors
    ]
    assert stored == [[False], [True]]


@pytest.mark.parametrize("imports", ["import src.app", "sys.path.append('src'); import app"])
def test_a_source_folder_that_would_hide_a_standard_module_is_not_put_first(make_repo, python, imports):
    files = {"src/app.py": "", "src/json.py": "1 / 0", "test_a.py": f"import sys\n{imports}\ndef test_a(): pass"}
    executor, tree = open_executor(make_repo(files), python=python)
    assert executor.run_suite(tree, label="suite").passed == {"test_a.py::test_a"}


@pytest.mark.parametrize("prefix", ["test", "check"])
def test_the_proof_runs_beneath_an_autouse_fixture_with_parameters(make_repo, prefix):
    fixture = "import pytest\n\n@pytest.fixture(autouse=True, params=[1, 2])\ndef backend(): pass\n"
    files = {"tests/conftest.py": fixture, "pytest.ini": f"[pytest]\npython_functions = {prefix}_*\n"}
    executor, tree = open_executor(make_repo({**PROJECT, **files}))
    assert executor.test_files(tree) == ("tests/test_pkg.py",)

    files["tests/conftest.py"] += "\nimport pkg\npkg.__file__ = '/elsewhere/pkg/__init__.py'\n"
    assert "Tests import pkg from /elsewhere" in refusal(SetupError, make_repo({**PROJECT, **files}, "shadowed"))


def test_a_submodule_that_the_tests_need_is_named(make_repo):
    repo = make_repo({**PROJECT, "conftest.py": "import os; os.listdir('tests/cases/valid')"})
    for folder in ("docs/theme", "tests/cases"):
        (repo / folder).mkdir(parents=True)
        run_git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{folder}")
    run_git(repo, "commit", "-qm", "Add submodules")
    message = refusal(SetupError, repo)
    assert "The submodule tests/cases is not checked out. Run `git submodule update" in message
