import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from mendline.services.git.snapshot import snapshot
from mendline.services.runners.environment import Environment
from mendline.services.runners.runner import Launch
from mendline.services.sandbox.choose import open_sandbox
from mendline.services.sandbox.processes import resume_all, stop_all
from mendline.values.errors import SetupError
from mendline.values.recipe import BuildError, Recipe, Step
from mendline.values.settings import Settings
from mendline.values.tree import Blob
from tests.repos import write_files
from tests.services.sandbox.cluster import local_cluster, wait_until
from tests.services.sandbox.projects import FILES, PRICE, make_venv, python_job, shell_job, sleepers, unique_sleep

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("cluster"), threads=2) as cluster:
        yield cluster


@pytest.fixture
def sandbox(cluster, python):
    return open_sandbox(Settings(scheduler=cluster.address), python)


def shipped(folder, name):
    return list(folder.glob(f"dask-scratch-space*/*/mendline/*/{name}"))


def test_candidates_share_one_shipment_per_worker_without_hidden_files(cluster, sandbox, tree):
    trees = [tree.changed({"src/shop/price.py": Blob(b"VALUE = %d\n" % number)}) for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        outputs = [done.output for done in pool.map(sandbox.run, (python_job(tree, PRICE) for tree in trees))]
    assert outputs == [f"{number}\n" for number in range(8)]
    assert max(len(shipped(folder, "src/shop/built.py")) for folder in cluster.folders) == 1
    for name in (".git", ".env", "tests/**/test_sealed*"):
        assert not any(shipped(folder, name) for folder in cluster.folders)


def test_workers_need_no_shared_disk_and_see_later_edits(cluster, make_repo, tmp_path):
    repo = make_repo(FILES)
    python = make_venv(tmp_path / "env", repo / "src")
    sandbox = open_sandbox(Settings(scheduler=cluster.address, env={"A": "set"}), python)
    assert sandbox.run(python_job(snapshot(repo), PRICE)).output == "1\n"
    tree = snapshot(write_files(repo, {"src/shop/price.py": "VALUE = 7\n"}))
    done = sandbox.run(shell_job(tree, f"pwd; echo $A; python -c '{PRICE}' >$MENDLINE_EXCHANGE/out/value"))
    assert (done.output, done.outputs) == (f"{repo}\nset\n", {"value": b"7\n"})
    assert sandbox.kind == open_sandbox(Settings(), None).kind


def test_a_worker_builds_a_recipe_in_its_own_cache(cluster, make_repo):
    base = snapshot(make_repo({"deps.txt": "one\n", "a.txt": "a\n"}))
    recipe = Recipe("", (Step(("sh", "-c", "cat deps.txt a.txt >installed")),))
    environment = Environment(open_sandbox(Settings(scheduler=cluster.address), None), base=base, recipe=recipe)
    patched = base.changed({"a.txt": Blob(b"b\n"), "deps.txt": None})
    launch = Launch(("sh", "-c", "cat installed a.txt; git ls-files"))
    assert environment.start(patched, launch, 60).output == "one\na\nb\na.txt\ndeps.txt\n"
    assert any(list(folder.glob("cache/mendline/environments/*/project/installed")) for folder in cluster.folders)
    with pytest.raises(BuildError, match="On the worker") as caught:
        replace(environment, recipe=Recipe("", (Step(("sh", "-c", "echo broken; false")),))).build()
    assert caught.value.output == "broken\n"


def test_a_python_that_the_worker_lacks_is_named(cluster, tmp_path):
    with pytest.raises(SetupError, match=r"On the worker tcp://127\.0\.0\.1:\d+: There is no Python at"):
        open_sandbox(Settings(scheduler=cluster.address), tmp_path / "python")


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr("mendline.services.sandbox.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match="No Dask scheduler answers"):
            open_sandbox(Settings(scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}"), None)


def test_stop_all_reaches_the_worker(sandbox, tree):
    duration = unique_sleep()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandbox.run, shell_job(tree, f"sleep {duration}", timeout=200))
        wait_until(lambda: sleepers(duration))
        stop_all()
        resume_all()
        assert isinstance(running.exception(), KeyboardInterrupt)
    wait_until(lambda: not sleepers(duration))


def test_a_lost_workers_job_runs_on_the_other_and_losing_both_is_an_error(cluster, sandbox, tree, monkeypatch):
    """It comes last, as it leaves the cluster with no workers."""
    script = "touch $MENDLINE_EXCHANGE/waiting; until [ -e $MENDLINE_EXCHANGE/go ]; do sleep 0.05; done; cat notes.txt"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandbox.run, shell_job(tree, script))
        (first,) = wait_until(lambda: list(cluster.folders[0].parent.glob("worker*/mendline-*/exchange/waiting")))
        lost = cluster.folders.index(first.parents[2])
        cluster.workers[lost].kill()
        (second,) = wait_until(lambda: list(cluster.folders[1 - lost].glob("mendline-*/exchange/waiting")))
        second.with_name("go").touch()
        assert running.result().output == "notes\n"

        monkeypatch.setattr("mendline.services.sandbox.cluster.NO_WORKER_SECONDS", 0)
        cluster.workers[1 - lost].kill()
        with pytest.raises(SetupError, match="no workers"):
            sandbox.run(shell_job(tree, ":"))
