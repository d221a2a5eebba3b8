"""Items that are not bugs end early, and nothing that may be a bug does."""

import pytest

from mendline.report.wording import progress_label
from mendline.stages.localize.triage import read_triage
from tests.project import REPRODUCTION, RIGHT, Project, checks, fenced

QUESTION = "KIND: question\nREASON: It asks why.\n\n```\nstats.py: median\n```\n\n"
QUESTION += "REPLY: It takes the upper one.\n\nSee the docs."
PASSING = checks("median([1, 2, 3]) == 2").removesuffix("\n")
QUICK = {"suite_budget": 0, "effort": "low"}


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("stats.py: median", "bug"),
        ("**KIND:** Feature request.\n**Reason:** It is new.", "feature"),
        ("- Kind: needs_information", "needs_information"),
        ("KIND: bug or question", "bug"),
        ("KIND: <bug, feature, question or needs information>", "bug"),
        ("<think>KIND: question</think>KIND: bug", "bug"),
        ("```\nKIND: question\n```", "bug"),
    ],
)
def test_only_a_plain_answer_makes_it_anything_but_a_bug(reply, kind):
    assert read_triage(reply).kind == kind


def test_a_question_ends_after_one_call_unless_a_test_fails(project):
    asked = project.repair(RIGHT, stages={"localize": [QUESTION]}, **QUICK)
    shown = project.repair(
        RIGHT, stages={"localize": [QUESTION]}, repro=project.file("test_a.py", REPRODUCTION), **QUICK
    )

    assert (asked.verdict, asked.triage.kind, asked.cost.calls) == ("no_patch", "question", 1)
    assert (asked.triage.reason, asked.triage.reply) == ("It asks why.", "It takes the upper one.\n\nSee the docs.")
    assert (shown.verdict, shown.triage.kind) == ("plausible", "bug")
    assert (progress_label(asked), progress_label(shown)) == ("question", "")


@pytest.mark.parametrize(
    ("report", "reply", "verdict", "calls"),
    [
        ("Why is median([1, 2]) 2?", QUESTION, "no_patch", 1),
        ("median([1, 2]) is 2. Is that right?", "KIND: bug", "error", 1),
        ("median([1, 2]) is 2.", QUESTION, "error", 0),
    ],
    ids=["question", "bug", "asks nothing"],
)
def test_a_question_is_answered_although_the_tests_cannot_run(tmp_path, report, reply, verdict, calls):
    project = Project(tmp_path, {"tests/__init__.py": "import not_installed\n"})
    project.issue.write_text(report)
    receipt = project.fix(model=project.replies(localize=[reply]), no_setup=True)

    assert (receipt.verdict, receipt.cost.calls) == (verdict, calls)
    assert ("upper one" in receipt.triage.reply) if verdict == "no_patch" else ("not_installed" in receipt.summary)


def test_triage_only_runs_the_example_and_a_later_run_goes_on_from_there(project):
    options = {"model": project.replies(repair=[RIGHT], reproduce=[fenced(REPRODUCTION)]), **QUICK}
    first = project.fix(triage_only=True, **options)

    assert (progress_label(first), first.reproductions[0].fate, first.candidates) == ("skipped bug", "kept", ())
    assert project.fix(out=project.out, **options).verdict == "plausible"


def test_only_bugs_skips_a_feature(project):
    receipt = project.repair(RIGHT, stages={"localize": ["KIND: feature\nREASON: New."]}, only_bugs=True)

    assert (receipt.verdict, receipt.triage.kind, receipt.cost.calls) == ("skipped", "feature", 1)


def test_an_example_that_passes_is_not_reproduced_and_nothing_is_repaired(project):
    receipt = project.repair(RIGHT, reproduce=[PASSING], stages={"reproduce_retry": ["It is faithful."]})

    assert (receipt.verdict, receipt.triage.kind, receipt.candidates) == ("no_patch", "not_reproduced", ())
    assert (receipt.reproductions[0].fate, receipt.reproductions[0].code) == ("passes_on_base", PASSING)
    assert PASSING in receipt.triage.reply
    assert "so that it fails" not in project.prompts()["reproduce_retry", 0]


@pytest.mark.parametrize(
    ("retry", "verdict"), [(fenced(REPRODUCTION), "plausible"), ("UNTESTABLE: It needs Windows.", "unverified")]
)
def test_an_unfaithful_or_impossible_test_dismisses_no_bug(project, retry, verdict):
    receipt = project.repair(RIGHT, reproduce=[PASSING], stages={"reproduce_retry": [retry]}, **QUICK)

    assert (receipt.verdict, receipt.triage.kind) == (verdict, "bug")
    assert ("no test could show that it works" in receipt.triage.reply) == (verdict == "unverified")
