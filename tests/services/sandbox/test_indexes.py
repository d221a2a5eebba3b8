import os
import tomllib

import pytest

from mendline.services.sandbox.indexes import read_index_settings
from mendline.values.recipe import Recipe, Tool
from tests.repos import write_files

GITHUB = "ghp_" + "a" * 36


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    return tmp_path


def settings_for(program, npmrc=""):
    return read_index_settings(Recipe("", tools=(Tool(program),)), npmrc)


def test_npm_gets_the_users_registry_and_what_only_the_user_asks_for(home):
    npmrc = f"registry=https://npm.invalid/\n//npm.invalid/:_authToken=${{NPM_TOKEN}}\ncafile={home}/ca.pem\n"
    netrc = "machine npm.invalid login me password hunter22\nmachine bank.invalid login me password planted\n"
    write_files(
        home, {".npmrc": f"{npmrc}//gh.invalid/:_authToken={GITHUB}\n", ".netrc": netrc, "ca.pem": "", "key": ""}
    )
    os.environ.update(NPM_TOKEN="npm-secret", AWS_SECRET="planted", GOPROXY="direct")
    settings = settings_for("pnpm", f"node-linker=hoisted\nx=${{AWS_SECRET}}\ncertfile={home}/key\n")
    assert settings.variables == {"NPM_TOKEN": "npm-secret"}
    assert f"{npmrc}\nnode-linker=hoisted\n" in settings.files[".npmrc"]
    assert settings.files[".netrc"] == "machine npm.invalid login me password hunter22\n"
    assert [path.name for path in settings.paths if home in path.parents] == ["ca.pem"]
    assert settings.redact("sent npm-secret and hunter22") == "sent **** and ****"


def test_cargo_keeps_its_sources_for_tests_and_its_tokens_for_the_build(home):
    config = '[source.crates-io]\nreplace-with = "ours"\n[registries.ours]\nindex = "i"\ntoken = "private"\n'
    write_files(home, {".cargo/config.toml": config, ".cargo/credentials.toml": '[registry]\ntoken = "publish"\n'})
    settings = settings_for("cargo")
    assert settings.variables == {"CARGO_REGISTRIES_OURS_TOKEN": "private"}
    kept = {"source": {"crates-io": {"replace-with": "ours"}}, "registries": {"ours": {"index": "i"}}}
    assert tomllib.loads(settings.cargo_sources()) == kept


def test_maven_gets_its_local_mirror_but_no_github_token(home):
    xml = "<settings><url>file://{}/mirror</url><password>{}</password></settings>"
    write_files(home, {".m2/settings.xml": xml.format(home, GITHUB), "mirror/a.pom": ""})
    settings = settings_for("mvn")
    assert (settings.files, settings.paths) == ({".m2/settings.xml": xml.format(home, "")}, [home / "mirror"])


@pytest.mark.parametrize(("line", "more"), [("", {}), ("no-index = yes", {"no-index": True})])
def test_uv_gets_pips_folders_of_wheels(home, line, more):
    write_files(home, {"wheels/a.whl": "", ".config/pip/pip.conf": f"[install]\nfind-links = {home}/wheels\n{line}\n"})
    settings = settings_for("uv")
    given = tomllib.loads(settings.files[".config/uv/uv.toml"])
    assert given.items() >= {"find-links": [f"{home}/wheels"], **more}.items() and ("no-index" in given) == bool(more)
    assert home / "wheels" in settings.paths


def test_uv_follows_pips_extra_index_by_pips_rule(home):
    pages = {"index/simple/a/index.html": '<a href="../../files/a.whl">a.whl</a>', "index/files/a.whl": ""}
    write_files(home, {**pages, ".config/pip/pip.conf": f"[global]\nextra-index-url = file://{home}/index/simple\n"})
    settings = settings_for("uv")
    assert settings.variables["UV_EXTRA_INDEX_URL"] == f"file://{home}/index/simple"
    assert settings.variables["UV_INDEX_STRATEGY"] == "unsafe-best-match"
    assert [path.name for path in settings.paths if home in path.parents] == ["simple", "files"]
