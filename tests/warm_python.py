"""The server behind `warm_runs.py`. It imports one probe and its test framework, then forks for each test run.

It is a script that imports nothing of Mendline or of these tests, whose names the tested project may use too.
"""

import gc
import importlib
import json
import os
import select
import signal
import socket
import socketserver
import sys
import traceback
from contextlib import suppress
from pathlib import Path


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    def service_actions(self):
        super().service_actions()
        if not Path("/proc", session).exists():
            sys.exit()


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        job = json.loads(self.rfile.readline())
        if not (child := os.fork()):
            os._exit(run(job))
        # The connection becomes readable only when its other end has closed, which stops the run.
        ended, _, _ = select.select([os.pidfd_open(child), self.connection], [], [], job["timeout"])
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
        os.kill(child, signal.SIGKILL)  # in case it has not made its group yet
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        self.wfile.write(json.dumps([code if code >= 0 else 128 - code, not ended]).encode() + b"\n")


def run(job):
    os.setsid()
    os.chdir(job["env"]["MENDLINE_ROOT"])
    os.environ.update(job["env"])
    output = os.open(job["output"], os.O_WRONLY | os.O_APPEND)
    for source, stream in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
        os.dup2(source, stream)
    sys.path[1:1] = job["import_first"]
    try:
        launch.main()
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        traceback.print_exc()
        return 1


if __name__ == "__main__":
    sys.path[0], probe, session = sys.argv[1:]
    launch = importlib.import_module("mendline_probes.launch")
    for name in (probe, "calls"):
        importlib.import_module(f"mendline_probes.{name}")
    if pytest := sys.modules.get("pytest"):
        pytest.main(["--collect-only", "--disable-plugin-autoload", "-p", "no:cacheprovider", "-c", os.devnull, "."])
    gc.freeze()
    server = Server(None, Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=os.dup(0))
    server.serve_forever()
