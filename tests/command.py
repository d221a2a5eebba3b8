"""Running `mendline` as a user does, in a process of its own.

Imports take most of a short command's time, so the process is forked from one that has done them and nothing else.
The tests of the README, of start-up and of signals start Python anew.
"""

import atexit
import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.preload"])
_READ_AS_PYTHON_STARTS = ("PYTHON", "LANG", "LC_")


def mendline(*arguments, cwd=".", env=None, stdin=""):
    command = [sys.executable, "-m", "mendline", *map(str, arguments)]
    variables = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    if any(name.startswith(_READ_AS_PYTHON_STARTS) for name in env or {}):
        done = subprocess.run(command, cwd=cwd, env=variables, input=stdin, capture_output=True, text=True)
    else:
        done = _run_forked(command, Path(cwd).absolute(), variables, stdin)
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


@cache
def _start_server():
    """It finds `tests.preload` through its working folder."""
    with contextlib.chdir(Path(__file__).parents[1]):
        multiprocessing.forkserver.ensure_running()


def _run_forked(command, cwd, variables, stdin):
    _start_server()
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for stream, text in zip(streams, (stdin, "", ""), strict=True):
            stream.write_text(text)
        process = _FORKS.Process(target=_become_mendline, args=(command[2:], cwd, variables, streams))
        process.start()
        process.join()
        return subprocess.CompletedProcess(command, process.exitcode, *(file.read_text() for file in streams[1:]))


def _become_mendline(argv, cwd, variables, streams):
    import tests.preload  # noqa: F401 - the server ignores an ImportError, and every test would just be slower
    from mendline.cli.app import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv, tempfile.tempdir = argv, None
    for number, stream in enumerate(streams):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
    sys.stdin = os.fdopen(0, closefd=False)
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing ends a fork without them
