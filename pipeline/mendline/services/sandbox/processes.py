"""Runs a sandbox's launcher process to its end, within limits on time, memory, processes and output.

`stop_all` ends every running job, which is how Ctrl-C reaches the jobs of other threads.
"""

import mmap
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mendline.values.errors import SetupError

MIB = 2**20
MAX_PROCESSES = 512
MAX_THREADS = 4096
MAX_FILE_BYTES = 1024 * MIB
KEPT_OUTPUT = 2 * MIB
KILLED = 137
_TICK = 0.1
_stopping = threading.Event()
_stops: list[None] = []
_abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)


@dataclass(frozen=True)
class Launch:
    """How to start a launcher: the program that sets up a sandbox and runs the job in it.

    The launcher must end the job when its standard input gives a line, or closes because Mendline has died.
    It then has `grace` seconds to clean up before it is killed.
    """

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path = Path("/")
    grace: float = 0


@dataclass(frozen=True)
class ProcessResult:
    exit_code: int
    output: bytes
    timed_out: bool
    seconds: float


@dataclass(frozen=True)
class Limits:
    """What a job may use. The kernel limits each process, and `supervise` checks their total ten times a second."""

    memory_mb: int

    def shell(self, own_users: bool) -> str:
        """Shell commands that set the limits. One fails only if its limit is already lower, or does not exist here.

        The kernel counts threads by user, so that limit is safe only with `own_users`: in a user namespace.
        """
        lines = ["ulimit -c 0", f"ulimit -d {self.memory_mb * 1024}", f"ulimit -f {MAX_FILE_BYTES // 512}"]
        if own_users:
            lines.append(f"ulimit -u {MAX_THREADS} || ulimit -p {MAX_THREADS}")  # bash's name, then dash's
        return "\n".join([*lines, "echo 1000 >/proc/self/oom_score_adj"])

    def exceeded_by(self, pid: int) -> str | None:
        """The limit that `pid` and its descendants exceed, if any. The kernel's limits miss root and shared memory."""
        family = _process_tree(pid)
        if len(family) > MAX_PROCESSES:
            return f"{MAX_PROCESSES} processes"
        # Resident sizes are cheap to read but count shared pages many times, so they only raise the suspicion.
        if all(sum(map(size, family)) > self.memory_mb * MIB for size in (_resident, _proportional)):
            return f"{self.memory_mb} MB of memory (the memory_mb setting)"
        return None


def supervise(launch: Launch, timeout: float, limits: Limits) -> ProcessResult:
    """Runs the launcher until it ends, times out or exceeds a limit. Raises KeyboardInterrupt after `stop_all`."""
    stop, capture, start = StopSignal(), _Capture(), time.monotonic()
    timed_out, exceeded, next_check = False, None, start + _TICK
    with _start(launch) as process, selectors.DefaultSelector() as selector:
        try:
            assert process.stdout
            selector.register(process.stdout, selectors.EVENT_READ)
            while not (timed_out or exceeded) and _pump(process, selector, capture):
                stop.check()
                timed_out = (now := time.monotonic()) - start > timeout
                if now > next_check:
                    exceeded, next_check = limits.exceeded_by(process.pid), now + _TICK
        finally:
            _end(process, launch.grace, partial(_pump, process, selector, capture))
    if exceeded:
        capture.add(f"\nmendline: stopped at the limit of {exceeded}\n".encode())
    code = KILLED if timed_out or exceeded else process.returncode
    return ProcessResult(code if code >= 0 else 128 - code, capture.value(), timed_out, time.monotonic() - start)


def stop_all() -> None:
    """Ends every running job of this process. They and all new ones raise KeyboardInterrupt until `resume_all`."""
    _stopping.set()
    _stops.append(None)


def resume_all() -> None:
    _stopping.clear()


@contextmanager
def job_threads(count: int, on_stop: Callable[[], None] = lambda: None) -> Iterator[ThreadPoolExecutor]:
    """Work runs off the main thread, which stays free to take Ctrl-C, call `on_stop` and end every job."""
    threads = ThreadPoolExecutor(count)
    try:
        yield threads
    except BaseException:
        on_stop()
        stop_all()
        raise
    finally:
        threads.shutdown(cancel_futures=True)
        resume_all()


@contextmanager
def stop_when(abandoned: Callable[[], bool]) -> Iterator[None]:
    """Inside the block, this thread's jobs stop as after `stop_all` once `abandoned` returns True."""
    token = _abandoned.set(abandoned)
    try:
        yield
    finally:
        _abandoned.reset(token)


class StopSignal:
    """Remembers a `stop_all` made during one job, even if `resume_all` follows before the job looks."""

    def __init__(self) -> None:
        self._earlier = len(_stops)
        self.check()

    def check(self) -> None:
        if _stopping.is_set() or len(_stops) > self._earlier or _abandoned.get()():
            raise KeyboardInterrupt


def _process_tree(pid: int) -> list[int]:
    family = [pid]
    for member in family:
        with suppress(OSError):
            for thread in Path(f"/proc/{member}/task").iterdir():
                family += map(int, (thread / "children").read_bytes().split())
        if len(family) > MAX_PROCESSES:
            break
    return family


def _resident(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except (OSError, IndexError):
        return 0


def _proportional(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/smaps_rollup").read_bytes().partition(b"Pss:")[2].split()[0]) * 1024
    except (OSError, IndexError):
        return _resident(pid)


class _Capture:
    """Keeps the start and the end of a stream."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = False

    def add(self, data: bytes) -> None:
        self._kept += data
        if (extra := len(self._kept) - KEPT_OUTPUT) > 0:
            del self._kept[KEPT_OUTPUT // 2 : KEPT_OUTPUT // 2 + extra]
            self._dropped = True

    def value(self) -> bytes:
        gap = b"\n[output left out]\n" if self._dropped else b""
        return bytes(self._kept[: KEPT_OUTPUT // 2] + gap + self._kept[KEPT_OUTPUT // 2 :])


def _start(launch: Launch) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            launch.argv,
            env=launch.env,
            cwd=launch.cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise SetupError(f"The sandbox could not start ({error}). Check the test command and env settings.") from None


def _pump(process: subprocess.Popen[bytes], selector: selectors.BaseSelector, capture: _Capture) -> bool:
    """Waits up to one tick for output. False once the launcher has ended and nothing is left to read."""
    if not selector.get_map():
        with suppress(subprocess.TimeoutExpired):
            process.wait(_TICK)
    elif ready := selector.select(_TICK):
        key = ready[0][0]
        if data := os.read(key.fd, MIB):
            capture.add(data)
        else:
            selector.unregister(key.fileobj)
        return True
    return process.poll() is None


def _end(process: subprocess.Popen[bytes], grace: float, pump: Callable[[], bool]) -> None:
    """Asks the launcher to end, and kills it after `grace` seconds. Output that is still on its way is kept."""
    assert process.stdin
    # A line is sent as well, because a fork of Mendline may be holding the pipe open.
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(b"\n")
    deadline = time.monotonic() + grace
    try:
        while time.monotonic() < deadline and pump():
            pass
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    pump()  # one read empties the pipe
