"""Runs pytest with a plugin object, which the pytest sessions that tests start themselves never see."""

import sys
from typing import Any, Generator, cast

import pytest

from .channel import Channel
from .failures import cause_of
from .targets import Targets

# By an option that a plugin adds: the arguments that give one process and a fixed order.
_CALMING = (
    ("numprocesses", ["-n0", "--dist=no"]),
    ("randomly_reorganize", ["--randomly-dont-reorganize", "--randomly-seed=0"]),
    ("random_order_bucket", ["--random-order-bucket=none"]),
)
_WRAPPED_ERRORS = ("CollectError", "ConftestImportFailure")


def run(plan: "dict[str, Any]", channel: Channel) -> int:
    targets = None if plan["targets"] is None else Targets(plan["targets"])
    # Our options stand on both sides, so that an option with an optional value cannot swallow a path.
    arguments = ["--continue-on-collection-errors", *plan["arguments"], "--maxfail=0", "--tb=short", "--color=no"]
    arguments += [channel.root + "/" + path for path in targets.files] if targets else []
    sys.argv = ["pytest", *arguments]
    return int(pytest.main(arguments, plugins=[Recorder(channel, targets)]))


class Recorder:
    def __init__(self, channel: Channel, targets: "Targets | None") -> None:
        self._channel = channel
        self._targets = targets
        self._id = ""
        self._aliases = cast("list[str]", [])
        self._body_passed = False
        self._xpassed = False
        self._failed_reports = 0
        self._switched_off = cast("list[str]", [])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any, args: "list[str]") -> "Generator[None, Any, None]":
        options = early_config.known_args_namespace
        args += [argument for option, calming in _CALMING if hasattr(options, option) for argument in calming]
        self._switched_off = _switched_off(options)
        # Coverage can fail the whole suite, and says nothing of a part. pytest-cov starts in this very hook.
        if self._targets and hasattr(options, "no_cov"):
            args.append("--no-cov")
            options.cov_source = []
        outcome = yield
        if outcome.excinfo:
            self._channel.send("fatal", **self._describe(outcome.excinfo[1], ""))

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        config.option.stepwise = config.option.usepdb = False
        if self._targets:  # drops the paths that the command or `addopts` names
            config.args = [self._channel.root + "/" + path for path in self._targets.files]
            config.option.pyargs = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> "Generator[None, Any, None]":
        path = self._path(collector)
        if isinstance(collector, pytest.Module) and not isinstance(collector, getattr(pytest, "Package", ())):
            self._channel.start(path)
        outcome = yield
        if outcome.excinfo:
            self._channel.result(path, "error", **self._describe(outcome.excinfo[1], path))
            return
        report = outcome.get_result()
        if report.failed:
            raised = getattr(getattr(report, "call", None), "excinfo", None)
            failure = self._describe(raised.value, path) if raised else {"detail": report.longreprtext}
            self._channel.result(path, "error", **failure)
        elif report.skipped:
            self._channel.result(path, "skipped", detail=_reason(report))
        self._channel.send("idle")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: "list[Any]") -> "Generator[None, Any, None]":
        yield
        if self._targets:
            placed = [(self._targets.place(self._identify(item)), index) for index, item in enumerate(items)]
            items[:] = [items[index] for _, index in sorted(pair for pair in placed if pair[0] is not None)]

    def pytest_collectreport(self, report: Any) -> None:
        self._failed_reports += report.failed

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> "Generator[None, Any, None]":
        outcome = yield
        if not outcome.excinfo:
            # A plugin fails the session by adding to this count, which shows even when tests fail too.
            verdict = "failed" if session.testsfailed > self._failed_reports else "passed"
            self._channel.send("session", outcome=verdict, switched_off=self._switched_off)
            self._channel.send("end")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> "Generator[None, Any, None]":
        self._id = self._identify(item)
        self._aliases = [item.nodeid] if item.nodeid != self._id else []
        self._body_passed = False
        self._channel.start_test(self._id)
        outcome = yield
        self._channel.stop_test(self._id)
        if self._body_passed and not outcome.excinfo:
            self._channel.result(self._id, "passed", aliases=self._aliases, xpassed=self._xpassed)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> "Generator[None, Any, None]":
        # The record has a traceback of our own. For its one, pytest would parse the source file of every frame.
        style, item.config.option.tbstyle = getattr(item.config.option, "tbstyle", "short"), "line"
        outcome = yield
        item.config.option.tbstyle = style
        report = outcome.get_result()
        if report.failed and call.excinfo:
            report.mendline_failure = self._describe(call.excinfo.value, self._id)
            if hasattr(item, "dtest") or "FixtureLookupError" in report.mendline_failure["exception"]:
                report.mendline_failure["detail"] = report.longreprtext  # these exceptions say nothing themselves

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._failed_reports += 1
            failure = getattr(report, "mendline_failure", None) or {"detail": report.longreprtext}
            outcome = "failed" if report.when == "call" else "error"
            self._channel.result(self._id, outcome, aliases=self._aliases, **failure)
        elif type(report).__name__.lower() == "subtestreport":
            return
        elif report.skipped:
            outcome = "xfailed" if hasattr(report, "wasxfail") else "skipped"
            self._channel.result(self._id, outcome, aliases=self._aliases, detail=_reason(report))
        elif report.passed and report.when == "call":
            self._body_passed = True
            self._xpassed = hasattr(report, "wasxfail")

    def _path(self, node: Any) -> str:
        return self._channel.relative(str(getattr(node, "path", None) or node.fspath)) or "."

    def _identify(self, item: Any) -> str:
        """pytest's own id is relative to its rootdir, which need not be the repository."""
        name = item.nodeid.partition("::")[2].replace("::()::", "::") or item.name
        return self._path(item) + "::" + str(name).replace(self._channel.root + "/", "")

    def _describe(self, error: BaseException, id: str) -> "dict[str, Any]":
        if type(error).__name__ in _WRAPPED_ERRORS:
            error = cause_of(error) or error
        return self._channel.describe(error, id)


def _switched_off(options: Any) -> "list[str]":
    """Which of the calmed options the project has on."""
    used = (
        ("-n", getattr(options, "numprocesses", None)),
        ("pytest-randomly's order", getattr(options, "randomly_reorganize", None)),
        ("--random-order", getattr(options, "random_order_enabled", None)),
    )
    return [name for name, value in used if value]


def _reason(report: Any) -> str:
    return str(report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", ""))
