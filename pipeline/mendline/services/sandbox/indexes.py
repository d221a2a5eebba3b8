"""What a build learns of the user's machine: the index, proxy and certificate settings of its package managers.

Settings pass by a list of names, never wholesale. Their credentials are noted, so that they can be taken out of
what the build prints and keeps.
"""

import configparser
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from mendline.values.formats import toml_table
from mendline.values.recipe import Recipe


@dataclass(frozen=True)
class _Manager:
    """`files` maps a path in the build's home folder to its sources: `$VARIABLE`s and paths, the weakest first."""

    programs: str
    variables: str
    files: Mapping[str, tuple[str, ...]]


_EVERY_BUILD = r"(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|NODE_EXTRA_CA_CERTS"
_PIP = ".config/pip/pip.conf"
_UV = ".config/uv/uv.toml"
_CARGO = ".cargo/config.toml"
_MANAGERS = (
    _Manager(
        r"uv|pip.*|python.*|poetry|pdm",
        r"PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|TRUSTED_HOST|(CLIENT_)?CERT|PROXY|(DEFAULT_)?TIMEOUT|RETRIES)"
        r"|UV_((DEFAULT_|EXTRA_)?INDEX.*|FIND_LINKS|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|HTTP_.*|OFFLINE"
        r"|PYTHON_(DOWNLOADS|INSTALL_MIRROR))|SSL_CLIENT_CERT|POETRY_(HTTP_BASIC|CERTIFICATES)_.*",
        {
            _PIP: (
                "/etc/pip.conf",
                "~/.pip/pip.conf",
                f"~/{_PIP}",
                "$XDG_CONFIG_HOME/pip/pip.conf",
                "$PIP_CONFIG_FILE",
            ),
            _UV: ("/etc/uv/uv.toml", f"~/{_UV}", "$XDG_CONFIG_HOME/uv/uv.toml", "$UV_CONFIG_FILE"),
        },
    ),
    _Manager(
        r"node|npm|npx|pnpm|yarn|corepack",
        r"p?npm_config_(.*registry|.*proxy|ca|cafile|strict.ssl|.*_auth.*|fetch.*)"
        r"|YARN_(REGISTRY|NPM_(REGISTRY_SERVER|AUTH_.*|ALWAYS_AUTH)|HTTPS?_.*)|COREPACK_(NPM_.*|INTEGRITY_KEYS)",
        {
            ".npmrc": ("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "~/.npmrc", "$NPM_CONFIG_USERCONFIG"),
            ".yarnrc": ("~/.yarnrc",),
            ".yarnrc.yml": ("~/.yarnrc.yml",),
        },
    ),
    _Manager(
        r"go",
        r"GO(PROXY|NOPROXY|PRIVATE|SUMDB|NOSUMDB|INSECURE)",
        {".config/go/env": ("~/Library/Application Support/go/env", "~/.config/go/env", "$GOENV")},
    ),
    _Manager(
        r"cargo",
        r"CARGO_(REGISTRIES|HTTP|NET)_.*",
        {_CARGO: ("~/.cargo/config", f"~/{_CARGO}", "$CARGO_HOME/config.toml")},
    ),
    _Manager(
        r"mvn|java",
        r"MAVEN_OPTS|MVNW_.*",
        {name: (f"~/{name}",) for name in (".m2/settings.xml", ".m2/settings-security.xml")},
    ),
)
# In these, a later line overrides an earlier one, so their sources can be joined. Of the rest, the strongest is used.
_JOINED = (_PIP, ".npmrc")
_WITHHELD = re.compile(r".*_API_KEY|(ANTHROPIC|OPENAI|MENDLINE)_.*(KEY|TOKEN)|(GITHUB|GH)_(.*_)?TOKEN")
_GITHUB_TOKEN = re.compile(r"\b(gh[pousr]|github_pat)_\w{20,}")
_REFERENCE = re.compile(r"\$\{(?:env\.)?(\w+)")
_LOGIN = re.compile(r"://([^/\s@]+)@")
_SECRET = re.compile(r"(?:token|password|_auth|authident)[\"']?[ \t]*[=:> ][ \t]*[\"']?([^\s\"'<]+)", re.IGNORECASE)
_NAMES_A_PATH = re.compile(r"cert|ca_?(file|info|bundle)|find.links|index|registry|directory|file:", re.IGNORECASE)
_PATH = re.compile(r"(?:file://|(?<=[\s=\"',]))(/[^/\s\"'<,][^\s\"'<,]*)")
_SHORTEST_SECRET = 4
_SHORTEST_UNMISTAKABLE = 16


@dataclass(frozen=True)
class IndexSettings:
    variables: Mapping[str, str]
    files: Mapping[str, str]
    """Text by path in the build's home folder."""
    paths: list[Path]
    """The certificates and local indexes that the settings name."""

    @property
    def credentials(self) -> list[str]:
        """Passwords and tokens, longest first."""
        text = "\n".join(_lines(self.variables, self.files))
        found = {*(login.rpartition(":")[2] for login in _LOGIN.findall(text)), *_SECRET.findall(text)}
        found |= {self.variables.get(name, "") for name in _REFERENCE.findall(" ".join(found))}
        found |= set(map(unquote, found))
        return sorted((word for word in found if len(word) >= _SHORTEST_SECRET), key=len, reverse=True)

    @property
    def unmistakable(self) -> list[str]:
        """The credentials in forms that are safe to overwrite in any file. A short password may also be a word."""
        logins = [
            f"{login}@" for login in _LOGIN.findall("\n".join(_lines(self.variables, self.files))) if login != "git"
        ]
        return [*logins, *(word for word in self.credentials if len(word) >= _SHORTEST_UNMISTAKABLE)]

    def redact(self, text: str) -> str:
        for word in self.credentials:
            text = text.replace(word, "****")
        return text

    def cargo_sources(self) -> str:
        """Cargo's settings for where crates come from, with no token. Even offline, it needs them to find a crate."""
        config = toml_table(self.files.get(_CARGO))
        return "".join(_dotted({name: config.get(name, {}) for name in ("source", "registries", "http", "net")}))


def _lines(variables: Mapping[str, str], files: Mapping[str, str]) -> list[str]:
    lines = [line for text in files.values() for line in text.splitlines() if not line.startswith(("#", ";"))]
    return [*(f"{name}={value}" for name, value in variables.items()), *lines]


def read_index_settings(recipe: Recipe, npmrc: str) -> IndexSettings:
    """The settings for the recipe's tools. The project's own `npmrc` is joined to the user's."""
    programs = [Path(tool.program).name for tool in recipe.tools]
    managers = [manager for manager in _MANAGERS if any(re.fullmatch(manager.programs, name) for name in programs)]
    files = {name: _joined(name, sources) for manager in managers for name, sources in manager.files.items()}
    wanted = re.compile("|".join([_EVERY_BUILD, *(manager.variables for manager in managers)]), re.IGNORECASE)
    named = {*recipe.passed, *_REFERENCE.findall("\n".join(files.values()))} - {"HOME", "PATH"}
    variables = {name: value for name, value in os.environ.items() if wanted.fullmatch(name) or name in named}
    variables = {**_pip_settings_for_uv(variables, files), **_cargo_tokens(files), **variables}
    if _UV in files:
        files[_UV] = _pip_folders_for_uv(variables, files) + files[_UV]
    files[".netrc"] = _netrc_for("\n".join([*variables.values(), *files.values()]))
    # Only the user's own settings may ask for a variable, a login or a file of this machine.
    paths = named_paths(_lines(variables, files))
    if ".npmrc" in files:
        files[".npmrc"] += f"\n{npmrc}"
    keys = [value for name, value in os.environ.items() if _WITHHELD.fullmatch(name) and len(value) >= 8]

    def is_harmless(text: str) -> bool:
        return not (_GITHUB_TOKEN.search(text) or any(key in text for key in keys))

    def harmless_lines(name: str, text: str) -> str:
        """In XML, one line may hold much else, so there the token alone goes."""
        if name.endswith(".xml"):
            return re.sub("|".join([_GITHUB_TOKEN.pattern, *map(re.escape, keys)]), "", text)
        return "".join(filter(is_harmless, text.splitlines(True)))

    return IndexSettings(
        {name: value for name, value in variables.items() if not _WITHHELD.fullmatch(name) and is_harmless(value)},
        {name: harmless_lines(name, text) for name, text in files.items() if text.strip()},
        paths,
    )


def project_npmrc(project: Path) -> str:
    return "" if (project / ".npmrc").is_symlink() else _text(project / ".npmrc")


def without_credentials(settings: str) -> str:
    return "".join(line for line in settings.splitlines(True) if not (_SECRET.search(line) or _LOGIN.search(line)))


def named_paths(lines: Iterable[str]) -> list[Path]:
    found = (Path(path) for line in lines if _NAMES_A_PATH.search(line) for path in _PATH.findall(line))
    paths = [path for named in found for path in (named, *_package_folders(named))]
    return [path for path in dict.fromkeys(paths) if os.access(path, os.R_OK)]


def _package_folders(index: Path) -> Iterator[Path]:
    """A Python index on disk may link to files beside it, as in `../../packages/`. One page shows where."""
    for page in islice(index.glob("*/index.html"), 1):
        yield from (index.parent / name for name in re.findall(r'href="\.\./\.\./(\w[^/"]*)/', _text(page)))


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def _joined(name: str, sources: Iterable[str]) -> str:
    paths = (Path(os.path.expandvars(source)).expanduser() for source in sources)
    texts = [text for path in paths if path.is_absolute() and (text := _text(path))]
    if name != _PIP:
        return "\n".join(texts if name in _JOINED else texts[-1:])
    sections = _pip_sections("\n".join(texts))  # pip refuses a file that holds a section twice
    return "".join(
        f"[{section}]\n" + "".join(f"{key} = {' '.join(value.split())}\n" for key, value in options.items())
        for section, options in sections.items()
    )


def _pip_sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _pip_settings(variables: Mapping[str, str], files: Mapping[str, str]) -> dict[str, str]:
    """By the names of their variables."""
    sections = _pip_sections(files.get(_PIP, ""))
    options = {**sections.get("global", {}), **sections.get("install", {})}
    return {f"PIP_{key.upper().replace('-', '_')}": value for key, value in options.items()} | dict(variables)


def _pip_folders_for_uv(variables: Mapping[str, str], files: Mapping[str, str]) -> str:
    """pip's `find-links` and `no-index`, as lines of uv's settings. uv has no variable for the second."""
    pip = _pip_settings(variables, files)
    if re.search("index|find-links", files[_UV]) or variables.keys() & {"UV_INDEX", "UV_DEFAULT_INDEX"}:
        return ""
    links = pip.get("PIP_FIND_LINKS", "").split()
    no_index = pip.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on")
    return "no-index = true\n" * no_index + f"find-links = {json.dumps(links)}\n" * bool(links)


def _pip_settings_for_uv(variables: Mapping[str, str], files: Mapping[str, str]) -> dict[str, str]:
    """uv reads none of pip's settings, and most users have only those."""
    pip = _pip_settings(variables, files)
    names = {"PIP_CERT": "SSL_CERT_FILE", "PIP_TRUSTED_HOST": "UV_INSECURE_HOST", "PIP_PROXY": "ALL_PROXY"}
    if "index" not in files.get(_UV, "") and not variables.keys() & {"UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL"}:
        names |= {"PIP_INDEX_URL": "UV_INDEX_URL", "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL"}
    for_uv = {ours: pip[theirs] for theirs, ours in names.items() if theirs in pip}
    if "UV_EXTRA_INDEX_URL" in for_uv:  # pip takes the best version in any index; uv would stop at the first
        for_uv["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return for_uv


def _cargo_tokens(files: Mapping[str, str]) -> dict[str, str]:
    """The tokens of private registries. The public one's is only for publishing, and stays behind."""
    tokens = {}
    if _CARGO in files:
        stored = _joined("", ("~/.cargo/credentials.toml", "$CARGO_HOME/credentials.toml"))
        for text in (files[_CARGO], stored):
            for name, registry in toml_table(text).get("registries", {}).items():
                if "token" in registry:
                    tokens[f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_TOKEN"] = registry["token"]
    return tokens


def _netrc_for(settings: str) -> str:
    """The entries of `~/.netrc` for the hosts that the settings name."""
    hosts = set(re.findall(r"://(?:[^/\s@]*@)?([\w.-]+)", settings))
    entries = re.split(r"\b(?=machine\s|default\s)", _joined("", ("~/.netrc", "$NETRC")))
    wanted = (entry.split() for entry in entries if entry.startswith("machine"))
    return "".join(f"{' '.join(words)}\n" for words in wanted if hosts & {*words[1:2]} and "github" not in words[1])


def _dotted(table: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{json.dumps(key)}.")
        elif key != "token":
            yield f"{prefix}{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}\n"
