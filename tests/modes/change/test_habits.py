import re

import pytest

from mendline.modes.change.fragments import News, fragment
from mendline.modes.change.messages import Purpose, account, message, subject
from mendline.modes.change.proposal import Proposal
from mendline.modes.change.tidy import on_own_lines
from mendline.modes.change.tools import declared_tools
from mendline.services.git.snapshot import snapshot
from mendline.services.session import read_guidance
from mendline.values.tree import Blob, Tree
from tests.report.receipts import receipt
from tests.repos import commit


def tree_of(files):
    return Tree(None, "", {}).changed({path: Blob(text.encode()) for path, text in files.items()})


@pytest.mark.parametrize(
    ("title", "history", "expected"),
    [
        ("[BUG] Totals go negative", ["Start"], "Fix: Totals go negative"),
        ("Feature request: Add a floor", ["Start"], "Feature: Add a floor"),
        ("Fix the total", ["Release 2.", "Mend it."], "Fix the total."),
        ("Bug: Totals go negative", ["fix(cart): round", "chore: bump", "Start"], "fix: totals go negative"),
        ("[Feature] TTL for carts", ["feat: round", "docs: tidy"], "feat: TTL for carts"),
        ("Totals go negative", ["BUG: Round", "DOC: Tidy"], "BUG: Totals go negative"),
        ("Totals go negative", ["cart: round", "net/http: tidy"], "shop: fix totals go negative"),
    ],
)
def test_the_subject_says_fix_or_feature_in_the_projects_habit(title, history, expected):
    proposal = Proposal(receipt(title=title), None)
    assert subject(proposal.topic, Purpose.FEATURE if proposal.is_feature else Purpose.FIX, history, "shop") == expected


def test_only_our_own_line_closes_an_issue_and_nobody_is_notified():
    theirs = "@ada closes #3, fixes acme/shop#4, resolves GH-5, fixes https://github.com/a/b/issues/6 [skip ci]"
    proposal = Proposal(receipt(title=theirs, summary=theirs, explanation=f"{theirs}\n\n{theirs}"), None)
    text = message(subject(theirs, Purpose.FIX, [], ""), account(proposal, [theirs]), ["#17"])
    assert re.findall(r"@\w+|#\d+|GH-\d|issues/\d|\[skip", text) == ["#17"]
    assert "In the model's words: " in text and text.endswith("\n\nFixes #17")


def test_the_models_words_are_one_paragraph_with_one_label():
    words = "Cause: It rounds twice.\n\nRemedy: It rounds once.\n\nOutdated test: test_old pins the bug."
    first = account(Proposal(receipt(explanation=words), None), [])[0]
    assert first == "In the model's words: It rounds twice. It rounds once. Outdated test: test_old pins the bug."


def test_a_formatter_changes_our_lines_and_leaves_their_neighbours():
    before = b"import b\nx=1\ny=f('a')\n"
    ours = b"import b\nimport a\nx=1\nz=[1,2]\ny=f('a')\n"
    theirs = b'import a\nimport b\nx = 1\nz = [\n    1,\n    2,\n]\ny = f("a")\n'
    assert on_own_lines(before, ours, theirs) == b"import b\nimport a\nx=1\nz = [\n    1,\n    2,\n]\ny=f('a')\n"


@pytest.mark.parametrize(
    ("files", "path", "expected"),
    [
        ({"pyproject.toml": "[tool.ruff.lint.isort]\n# flake8-bugbear, black\n"}, "a.py", ["ruff", "ruff format?"]),
        ({"setup.cfg": "[isort]\nprofile = black\n[flake8]\n"}, "a.py", ["isort", "flake8"]),
        ({".pre-commit-config.yaml": "- id: ruff-format\n- id: black\n"}, "a.js", []),
        ({"package.json": '{"devDependencies": {"prettier": "3"}}', ".eslintrc": ""}, "a.ts", ["eslint", "prettier"]),
        ({"go.mod": ""}, "a.go", ["gofmt"]),
        ({"README.md": "A black box."}, "a.py", []),
    ],
)
def test_only_declared_tools_are_chosen(files, path, expected):
    assert [tool.name + "?" * (not tool.is_certain) for tool in declared_tools(tree_of(files), [path])] == expected


@pytest.mark.parametrize(
    ("files", "issue", "path", "text"),
    [
        ({"pyproject.toml": "[tool.towncrier]\ndirectory = 'notes/'\n"}, None, "notes/+it-works.bugfix.rst", None),
        ({"changelog.d/README": "", "changelog.d/3.fixed.md": "Old."}, 17, "changelog.d/17.fixed.md", None),
        (
            {"changelog.d/scriv.ini": "[scriv]\nformat = md\n"},
            17,
            "changelog.d/it-works.md",
            "### Fixed\n\n- It works.\n",
        ),
        (
            {".changeset/config.json": "{}", "package.json": '{"name": "@a/b"}'},
            17,
            ".changeset/it-works.md",
            '---\n"@a/b": patch\n---\n\nIt works.\n',
        ),
        ({"docs/news/2020.md": "A blog.", "CHANGELOG.md": ""}, 17, None, None),
    ],
)
def test_a_fragment_takes_the_form_that_the_project_has_used(make_repo, files, issue, path, text):
    repo = make_repo(files)
    commit(repo, {name: None for name in files if name.endswith("fixed.md")}, "Release")
    made = fragment(News("It works.", False, issue, ["src/a.js"]), snapshot(repo))
    assert made == ({path: Blob((text or "It works.\n").encode())} if path else {})


def test_other_tools_notes_are_read_only_where_there_is_no_agents_file():
    others = {"CLAUDE.md": "Use tabs.", ".github/copilot-instructions.md": "Be brief."}
    assert read_guidance(tree_of(others)) == "Use tabs.\n\nBe brief."
    assert read_guidance(tree_of({**others, "AGENTS.md": "Ours."})) == "Ours."
