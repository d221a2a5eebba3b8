import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from mendline.cli.app import build_app
from mendline.values.settings import Settings
from scripts import reference
from tests.command import mendline

ROOT = Path(__file__).parents[2]


def imported_by(code, cwd):
    script = f"import atexit, sys; atexit.register(lambda: print('\\n' + ' '.join(sys.modules))); {code}"
    done = subprocess.run([sys.executable, "-c", script], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy(tmp_path):
    modules = imported_by("sys.argv[1:] = ['--help']; from mendline.cli.app import main; main()", tmp_path)

    assert "mendline.cli.fix" in modules
    assert not modules & {"litellm", "numpy", "networkx", "pydantic", "jinja2", "tree_sitter", "httpx"}


def test_demo_shows_wrong_candidates_losing_and_says_that_it_replays(tmp_path):
    done = mendline("demo", "--json", cwd=tmp_path)

    receipt = json.loads(done.stdout)
    assert (done.returncode, receipt["verdict"], receipt["winner"]) == (0, "accepted", "refine-0")
    assert (receipt["candidates"][0]["id"], receipt["candidates"][0]["fate"]) == ("repair-0", "demoted")
    assert "challenge tests" in receipt["candidates"][0]["reason"]
    assert "replayed" in done.stderr


def test_every_setting_has_an_option():
    commands = get_command(build_app()).commands
    flags = {flag for name in ("fix", "apply") for parameter in commands[name].params for flag in parameter.opts}

    assert flags >= {f"--{name.replace('_', '-')}" for name in Settings.model_fields}


def test_reference_has_not_drifted():
    assert reference.PAGE.read_text() == reference.reference(), "run: python scripts/reference.py"


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []
