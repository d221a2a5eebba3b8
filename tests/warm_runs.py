"""Runs a tiny project's tests in a fork of a Python that has already imported the test framework.

Starting Python is nine tenths of such a run. The real probe still runs the real framework, on a copy of the tree, and
the real runner reads its records. Only the sandbox is missing, so `conftest.py` leaves out the tests that are about it.
"""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from filelock import FileLock

from mendline.services.runners.records import RECORDS, probe_files
from mendline.services.sandbox.jobs import JobResult
from mendline.services.sandbox.processes import StopSignal
from mendline.services.sandbox.workspace import write_copy
from tests.repos import write_files


def can_run(environment, launch):
    """Only a probe's run with no flag or variable that Python would have read as it started."""
    is_plain = not launch.env and set(environment.variables) <= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD"}
    return is_plain and launch.argv[1:2] == ("-c",) and "plan.json" in launch.inputs


def run(folder, session, environment, tree, launch, timeout, attempt):
    """Stands in for `Environment.start`. The servers live in `folder`, until the process `session` ends."""
    plan = launch.inputs["plan.json"]
    with tempfile.TemporaryDirectory(dir=folder) as scratch, socket.socket(socket.AF_UNIX) as connection:
        root, exchange, output = (Path(scratch, name) for name in ("repository", "exchange", "output"))
        write_copy(tree, root, [tree.root])
        write_files(Path(scratch), {"exchange/plan.json": plan, f"exchange/out/{RECORDS}": b"", "output": b""})
        first = [str(root / each) for each in environment.import_first]
        places = {"MENDLINE_ROOT": str(root), "MENDLINE_EXCHANGE": str(exchange), "TMPDIR": scratch, "HOME": scratch}
        env = {**environment.variables, **places, "PYTHONPATH": os.pathsep.join(first)}
        job = {"env": env, "import_first": first, "output": str(output), "timeout": timeout}
        connection.connect(_server(folder, session, json.loads(plan)["probe"], attempt))
        stop, start = StopSignal(), time.monotonic()
        connection.sendall(json.dumps(job).encode() + b"\n")
        while not select.select([connection], [], [], 0.1)[0]:
            stop.check()
        with connection.makefile() as answer:
            code, timed_out = json.loads(answer.readline())
        outputs = {RECORDS: (exchange / "out" / RECORDS).read_bytes(), "places": "\n".join(places.values()).encode()}
        return JobResult(code, output.read_text(errors="replace"), timed_out, time.monotonic() - start, outputs)


def _server(folder, session, probe, hash_seed):
    """Its address. All workers share it, and the first one that needs it starts it."""
    home = folder / f"{probe}-{hash_seed}"
    address = str(home / "socket")
    with FileLock(f"{home}.lock"):
        if not home.exists():
            write_files(home, probe_files())
            path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
            env = {"PATH": path, "LANG": "C.UTF-8", "PYTHONHASHSEED": str(hash_seed)}
            command = [sys.executable, "-Bu", Path(__file__).with_name("warm_python.py"), home, probe, session]
            with socket.create_server(address, family=socket.AF_UNIX) as listener, (home / "log").open("w") as log:
                subprocess.Popen(command, cwd=home, env=env, stdin=listener, stdout=log, stderr=log)
    return address
