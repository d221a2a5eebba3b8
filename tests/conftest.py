import gc
import os
import re

import pytest
from hypothesis import settings

from tests.repos import write_repo

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# With the default, looking for garbage among what is imported takes nearly as long as importing it.
gc.set_threshold(50_000)

# Each file runs on one worker, so its fixtures are built once. So does each of these folders, whose files share a slow
# import or a container image.
TOGETHER = ("tests/services/models/", "tests/services/sandbox/")
# These start first, or one would end the run alone.
LONGEST = (
    *("test_gradle.py", "tests/services/sandbox/", "test_node_runner.py", "test_releases.py", "test_maven.py"),
    *("test_readme.py", "test_go_runner.py", "tests/services/models/", "tests/services/environments/"),
    *("tests/modes/", "tests/workflow/", "tests/services/runners/", "tests/formats/"),
)
# These tests are about what Mendline makes of results. The others, of how tests run and of the promises, run them all.
REUSING_RUNS = re.compile(
    r"tests/(cli|formats|report|test_oracle|stages/(?!preflight)|workflow/(?!test_promises|test_sealed)"
    r"|modes/(?!eval/test_harnesses))"
)


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    def group_of(item):
        return next(filter(item.nodeid.startswith, TOGETHER), item.nodeid.partition("::")[0])

    items.sort(key=lambda item: [part not in group_of(item) for part in LONGEST])
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))


@pytest.fixture(autouse=True, scope="session")
def own_user_folders(tmp_path_factory):
    """No test reads the developer's caches, state, settings or git config."""
    home = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("MENDLINE_") or name == "VIRTUAL_ENV"]:
            patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setenv("HF_HUB_OFFLINE", "1")  # so no embedding model is downloaded
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        yield


@pytest.fixture(autouse=True, scope="module")
def same_runs_once(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if REUSING_RUNS.match(request.node.nodeid):
            from tests import same_runs

            own, is_worker = tmp_path_factory.getbasetemp(), hasattr(request.config, "workerinput")
            folder = (own.parent if is_worker else own) / "same-runs"
            folder.mkdir(exist_ok=True)
            patch.setenv(same_runs.FOLDER, str(folder))
            patch.setenv(same_runs.SESSION, str(os.getppid() if is_worker else os.getpid()))
            same_runs.install()
        yield


@pytest.fixture
def no_plugins(monkeypatch):
    """A project that borrows this Python's pytest starts without the plugins that are installed beside it."""
    monkeypatch.setenv("MENDLINE_ENV", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")


@pytest.fixture
def make_repo(tmp_path):
    """Builds a git repository with one commit from {path: text or bytes}."""
    return lambda files, name="repo": write_repo(tmp_path / name, files)


@pytest.fixture
def project(tmp_path):
    from tests.project import Project

    return Project(tmp_path)
