"""The git history that jobs see: one commit of the base's visible files, and nothing of the real `.git`."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from mendline.services.git.git import GitError, git, git_text
from mendline.services.sandbox.cache import Record, cached
from mendline.services.sandbox.indexes import project_npmrc
from mendline.services.sandbox.jobs import Source
from mendline.values.errors import SetupError
from mendline.values.tree import Tree

# The author and the date are fixed, so that equal trees get the same commit on every machine.
_COMMIT = b"commit refs/heads/main\ncommitter Mendline <mendline@localhost> 946684800 +0000\ndata 5\nBase\n"
_FILES = {
    "HEAD": "ref: refs/heads/main\n",
    "config": "[core]\nrepositoryformatversion = 0\nbare = false\n",
    "info/attributes": "* -text -filter -ident -working-tree-encoding\n",  # files are committed as they lie on disk
}
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@contextmanager
def history_of(base: Tree | None) -> Iterator[Path | None]:
    """A folder that holds the `.git` and nothing else. A job goes without if the cache cannot be written."""
    with ExitStack() as held:
        layer = None
        if base:
            with suppress(SetupError):
                entry = held.enter_context(cached("histories", (base.cache_key,), partial(_commit, base)))
                layer = entry.folder / "layer"
        yield layer


def source_of_base(base: Tree, tagged: bool) -> Source:
    """Asks the checkout's own git, which only the machine that sends a job has."""
    remote = tag = ""
    with suppress(GitError):
        remote = re.sub(r"//[^/]*@", "//", git_text(base.root, "config", "--get", "remote.origin.url"))
    if tagged:
        with suppress(GitError):
            tag = git_text(base.root, "describe", "--tags", "--abbrev=0", "--match=*[0-9]*", base.head)
    return Source(remote or str(base.root), tag, project_npmrc(base.root))


def add_tag(project: Path, tag: str) -> None:
    """The tag is annotated, because a plain `git describe` passes over any other."""
    stream = f"tag {tag}\nfrom refs/heads/main^0\ntagger Mendline <mendline@localhost> 946684800 +0000\ndata 0\n"
    git(project, "fast-import", "--quiet", stdin=stream.encode(), env=_NO_SETTINGS)


def _commit(base: Tree, folder: Path) -> Record:
    layer = folder / "layer"
    for name in ("objects", "refs/tags", "info"):
        (layer / ".git" / name).mkdir(parents=True)
    for name, text in _FILES.items():
        (layer / ".git" / name).write_text(text)
    stream = [_COMMIT]
    for path in base.files:
        # Bytecode that git does not ignore may be that of a sealed test.
        if not path.endswith((".pyc", ".pyo")) and (blob := base.read(path)):
            quoted = re.sub(rb'["\\\n]', lambda match: b"\\%03o" % match[0][0], os.fsencode(path))
            stream += [b'M %s inline "%s"\ndata %d\n' % (blob.mode.encode(), quoted, len(blob.data)), blob.data, b"\n"]
    settings = ("-c", "core.compression=1", "-c", "fastimport.unpackLimit=0", "-c", "core.logAllRefUpdates=false")
    git(layer, *settings, "fast-import", "--quiet", "--depth=0", stdin=b"".join(stream), env=_NO_SETTINGS)
    git(layer, "read-tree", "HEAD", env=_NO_SETTINGS)
    return {}
