"""Nightly on real dependency breaks. It resumes: each finished step of a case is kept in SCRATCH.

With `--rounds`, it also asks a model through batch files. Run it again after each round of replies.
"""

import argparse
import csv
import json
import os
import re
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from unittest import mock

import mendline
from benchmarks.common import Row, table, write_result
from benchmarks.nightly_reference import NodeProject, PythonProject, Versions, check_out, kept, run, share, tuned_on
from mendline.modes.eval.run import prompt_only
from mendline.modes.nightly.run import Options, nightly
from mendline.services.session import open_session
from mendline.values.receipt import Receipt, ReleaseRecord, Remedy, Verdict
from mendline.values.settings import Settings

CASES = Path(__file__).with_suffix(".csv")
_OFF = ("localize", "checks")
_ADDED_REQUIREMENT = re.compile(r"(?m)^\+\s*([\w.-]+ ?(?:[<>]|[=!]=)[\w.,<>=! ]*)$")


@dataclass(frozen=True)
class Case:
    facts: Row
    work: Path
    clones: Path

    @cached_property
    def project(self) -> PythonProject | NodeProject:
        if self.facts["python"] == "node":
            return NodeProject(self.work / "repo")
        return PythonProject(self.work / "repo", self.work / "venv", tuple(self.facts["also"].split()))

    @property
    def own_settings(self) -> Row:
        return {"python": str(self.project.python)} if isinstance(self.project, PythonProject) else {}

    @property
    def has_green_night(self) -> bool:
        return int(self.facts["commit"], 16) % 2 == 0

    def prepare(self) -> Row:
        """Leaves the user's environment as a fresh install on the red day gives it."""
        project = self.project
        check_out(self.clones, self.facts["repo"], self.facts["commit"], project.repo)
        (project.repo / ".git/info/exclude").write_text("*.egg-info\n__pycache__\nnode_modules\n.coverage\n")
        if isinstance(project, PythonProject):
            project.create(self.facts["python"])
            project.install_project()
        project.install_as_of(self.facts["green"])
        green, passing = project.installed(), project.passing()
        if self.has_green_night:
            with self._on_the_red_day():
                nightly(Options(project.repo, self.work / "green", self.work / "state"), Settings(**self.own_settings))
        project.install_as_of(self.facts["red"])
        broken = passing - project.passing()
        return {"green": green, "red": project.installed(), "passing": sorted(passing), "broken": sorted(broken)}

    def night(self, name: str, **given: object) -> Receipt | None:
        """The receipt with the most to say. Every night starts from what the green night remembered."""
        settings, out, state = Settings(**self.own_settings, **given), self.work / name, self.work / f"{name}-state"
        shutil.rmtree(state, ignore_errors=True)
        if self.has_green_night:
            shutil.copytree(self.work / "state", state)
        with self._on_the_red_day():
            if given and not out.exists():  # it would repeat the test runs of the night that had no model
                with open_session(settings, out, "nightly"):
                    skipped = shutil.ignore_patterns("run.json", "night.json", "receipt.*", "*.diff", "*.lock")
                    shutil.copytree(self.work / "plain", out, ignore=skipped, dirs_exist_ok=True)
            receipts = nightly(Options(self.project.repo, out, state), settings).receipts
        return max(receipts, key=lambda each: bool(each.cause and each.cause.releases), default=None)

    def without_model(self) -> Row:
        shutil.rmtree(self.work / "plain", ignore_errors=True)
        started, receipt = time.monotonic(), self.night("plain")
        return {"seconds": round(time.monotonic() - started), "receipt": receipt and receipt.model_dump(mode="json")}

    def check(self, before: Row, receipt: Receipt) -> Row:
        """Holds the receipt against the reference."""
        named = receipt.cause.releases if receipt.cause else ()
        truth = [self._first_bad(release, before) for release in named]
        bounded = receipt.verdict is Verdict.PLAUSIBLE and self._passes(receipt.patch, before, reinstall=True)
        self.project.restore(before["red"])
        return {
            "named": " ".join(f"{each.package}@{each.first_bad}" for each in named),
            "scanned": " ".join(f"{each.package}@{true}" for each, true in zip(named, truth, strict=True)),
            "right": bool(named) and truth == [each.first_bad for each in named],
            "green_bound": bounded,
        }

    def with_model(self, before: Row, rounds: Path) -> Row | None:
        """None while a reply is missing."""
        receipt = self.night("model", model=f"batch:{rounds / self.work.name}", effort="low", off=_OFF)
        if receipt and receipt.verdict is Verdict.WAITING:
            return None
        cause = receipt and receipt.cause
        claimed = bool(
            receipt and cause and cause.remedy is Remedy.FORWARD_FIX and receipt.verdict is Verdict.PLAUSIBLE
        )
        return {
            "forward_claimed": claimed,
            "forward": bool(claimed and receipt and self._passes(receipt.patch, before)),
            "on_both": bool(claimed and cause and all(each.fix_works_on_both for each in cause.releases)),
            "calls": receipt.cost.calls if receipt else 0,
        }

    def with_one_prompt(self, before: Row, plain: Receipt, rounds: Path) -> Row | None:
        """The failing tests are named, or preflight would refuse a suite that cannot be collected."""
        traceback, failing = plain.objective, plain.cause.tests if plain.cause else ()
        text = f"The tests fail. Change the code so that they pass.\n\n```\n{traceback}\n```\n"
        preset = prompt_only(Settings()).model_dump(include={"candidates", "off"})
        options = {"model": f"batch:{rounds / self.work.name}-one", "suite_budget": 0, **preset, **self.own_settings}
        with self._on_the_red_day():
            receipt = mendline.fix(text=text, failing=failing, repo=self.project.repo, out=self.work / "one", **options)
        if receipt.verdict is Verdict.WAITING:
            return None
        return {"one_prompt": self._passes(receipt.patch, before), "one_prompt_calls": receipt.cost.calls}

    def _first_bad(self, release: ReleaseRecord, before: Row) -> str | None:
        """Tries every release in turn. None if none breaks a test, or if what it brings along does so without it."""
        project, name, green, red = self.project, release.package, before["green"], before["red"]
        held = {other: red[other] for other in release.together_with}

        def breaks(chosen: Versions) -> bool:
            project.restore(green)
            project.upgrade(chosen, red)
            return not project.passing().issuperset(before["broken"])

        for version in project.releases(name, green[name], red[name]) if name in green and name in red else ():
            if breaks({**held, name: version}):
                moved = {
                    n: v for n, v in project.installed().items() if green.get(n, v) != v and n not in (name, *held)
                }
                innocent = moved and breaks(moved) and project.installed().get(name) == green[name]
                return None if innocent else version
        return None

    def _passes(self, patch: str | None, before: Row, reinstall: bool = False) -> bool:
        """Whether every test of the green day passes with the patch."""
        project = self.project
        if not patch or run(project.repo, "git", "apply", stdin=patch, check=False).returncode:
            return False
        try:
            if reinstall:
                project.install_project()
                project.install_as_of(self.facts["red"], _ADDED_REQUIREMENT.findall(patch))
            return project.passing().issuperset(before["passing"])
        finally:
            run(project.repo, "git", "apply", "--reverse", stdin=patch)

    @contextmanager
    def _on_the_red_day(self) -> Iterator[None]:
        """The user's settings hide every later release, and the search goes back from that day.

        Mendline's cache holds nothing but this case's builds.
        """
        moment = f"{self.facts['red']}T23:59:59Z"
        backend = 'exclude-newer-package = { setuptools = "2025-01-01T00:00:00Z" }'  # for editable installs
        (self.work / "index.toml").write_text(f'exclude-newer = "{moment}"\n{backend}\n')
        own = Path("~/.npmrc").expanduser()
        (self.work / "npmrc").write_text(f"{own.read_text() if own.exists() else ''}\nbefore={moment}\n")
        files = {"UV_CONFIG_FILE": "index.toml", "NPM_CONFIG_USERCONFIG": "npmrc", "XDG_CACHE_HOME": "cache"}
        with (
            mock.patch.dict(os.environ, {name: str(self.work / file) for name, file in files.items()}),
            mock.patch("mendline.modes.nightly.releases.datetime", now=lambda zone: datetime.fromisoformat(moment)),
        ):
            yield


def measure(case: Case, rounds: Path | None) -> Row:
    before = kept(case.work / "before.json", case.prepare)
    if not before["broken"]:
        raise SystemExit(f"{case.facts['repo']} is no break: no test passes on its green day and fails on its red day.")
    plain = kept(case.work / "plain.json", case.without_model)
    receipt = Receipt.model_validate(plain.pop("receipt"))
    row = {
        **case.facts,
        "green_night": case.has_green_night,
        "changed": sum(before["green"].get(name, new) != new for name, new in before["red"].items()),
        "builds": receipt.cause.builds if receipt.cause else None,
        **plain,
    }
    row |= kept(case.work / "check.json", partial(case.check, before, receipt))
    row |= kept(case.work / "model.json", lambda: rounds and case.with_model(before, rounds))
    return row | kept(case.work / "one.json", lambda: rounds and case.with_one_prompt(before, receipt, rounds))


def report(rows: Sequence[Row], listed: int) -> list[str]:
    asked = [row for row in rows if "forward" in row and "one_prompt" in row]
    built = [row for row in rows if row["builds"]]
    figures = [
        ("Each package named, and its first bad release, is right", share(rows, "right"), "90%"),
        ("... at the first try", share([{"ok": r["right"] and not r["prompted"]} for r in rows], "ok"), ""),
        ("A green bound, with no model", share(rows, "green_bound"), "85%"),
        ("... at the first try", share([{"ok": r["green_bound"] and not r["prompted"]} for r in rows], "ok"), ""),
        ("A forward fix", share(asked, "forward"), "60%"),
        ("... that works with the old release too", share(asked, "on_both"), ""),
        (
            "Forward fixes called `plausible` that fail the check",
            sum(r["forward_claimed"] > r["forward"] for r in asked) if asked else "not measured",
            "",
        ),
        ("Baseline: one prompt with only the traceback", share(asked, "one_prompt"), ""),
        ("Median builds", statistics.median(row["builds"] for row in built), ""),
        ("Median changed packages", statistics.median(row["changed"] for row in built), ""),
    ]
    columns = {
        "Project": "repo",
        "Green": "green",
        "Red": "red",
        "Green night": "green_night",
        "Changed": "changed",
        "First bad releases": "named",
        "Right": "right",
        "Bound": "green_bound",
        "Forward fix": "forward",
        "One prompt": "one_prompt",
        "Builds": "builds",
        "Seconds": "seconds",
    }
    cells = (
        [
            {True: "yes", False: "no"}[cell] if isinstance(cell, bool) else cell
            for cell in map(row.get, columns.values())
        ]
        for row in rows
    )
    replies = sum(row["calls"] for row in asked), sum(row["one_prompt_calls"] for row in asked)
    return [
        f"**{len(rows)} of the {listed} listed cases were run, and {len(asked)} with a model.** "
        "The targets are for 20.",
        "Each case is a real project's release whose tests pass with the packages of its green day, and not with "
        "those of its red day. A model chose the cases in `benchmarks/nightly_releases.csv` from breaks that it knew "
        "of, in small projects, so they are no random sample, and many are Flask extensions. Mendline gets the red "
        "day's environment and an index that ends on that day, but for setuptools. "
        "A hash of the commit decides whether a green night is "
        "on record. Without one, the search goes back by date.",
        "The checks use uv, pip, pytest and npm, and none of Mendline's code. For each package that a receipt names, "
        "every release is installed in turn, from the green one on, until a test breaks. That must be the release that "
        "the receipt gives, and the packages that it brings along must not break a test without it. A bound is green "
        "if a fresh install of the patched project on the red day passes every test of the green day. A forward fix "
        "must pass them all with the red day's packages.",
        table(("Measure", "Result", "Target"), figures),
        *tuned_on(rows),
        "The forward fixes are model-written replies supplied through batch files: "
        f"{replies[0]} for Mendline at `--effort low --off {','.join(_OFF)}`, and {replies[1]} for "
        "`--preset prompt-only`. So both see the code that Mendline finds with no model, and only the first has what "
        "changed in the dependency, and further tries. A model may know these projects and their later fixes."
        if asked
        else "Forward fixes have not been measured: `--rounds` does that.",
        "Builds count every scratch environment of the night with no model, the bound's included. Each further package "
        "that is to blame takes a search of its own. Seconds are that night's wall time from an empty cache, on a "
        "machine with other work.",
        table(list(columns), ([("" if cell is None else cell) for cell in row] for row in cells)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, metavar="CLONES", help="a folder of clones, each named owner+name")
    parser.add_argument("scratch", type=Path, metavar="SCRATCH")
    parser.add_argument("--rounds", type=Path, metavar="DIR", help="where each case's batch files go")
    parser.add_argument("--only", nargs="*", metavar="COMMIT", help="run these cases, and write no page")
    parser.add_argument("--finished", action="store_true", help="run nothing, and report the cases that are done")
    args = parser.parse_args()
    rows, listed = [], list(csv.DictReader(CASES.read_text().splitlines()))
    for facts in listed:
        work = args.scratch.resolve() / facts["commit"]
        if (work / "check.json").exists() if args.finished else not args.only or facts["commit"] in args.only:
            work.mkdir(parents=True, exist_ok=True)
            rows.append(measure(Case(facts, work, args.clones), args.rounds and args.rounds.resolve()))
            print(json.dumps(rows[-1]), flush=True)
    if not args.only:
        was_asked = any("forward" in row for row in rows)
        command = "python -m benchmarks.nightly_releases CLONES SCRATCH" + " --rounds DIR" * was_asked
        write_result(
            "nightly-releases", "Nightly on real dependency breaks", command, *report(rows, len(listed)), rows=rows
        )


if __name__ == "__main__":
    main()
