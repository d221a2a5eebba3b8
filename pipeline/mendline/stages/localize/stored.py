"""Ranks with what lies outside the tree, its history and an embedding model, and stores the ranking.

Either may differ on a later pass over a task, as when a clone was deepened or the network is back. Prompts follow from
the ranking, so a task keeps its first one, and no reply is paid for twice.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from mendline.services.git.log import PastCommit, commits_before
from mendline.services.models.embeddings import open_embedder
from mendline.services.repomap.build import RepoMap
from mendline.services.store.files import json_bytes
from mendline.services.store.task import COMMITS_READ, TaskFolder
from mendline.stages.localize.ranking import rank
from mendline.values.formats import json_object
from mendline.values.results import TestRun
from mendline.values.settings import Settings
from mendline.values.suspects import Signal, Suspects
from mendline.values.tree import Span

_SUSPECTS = TypeAdapter(Suspects)


def rank_afresh(text: str, repomap: RepoMap, settings: Settings, say: Callable[[str], None]) -> Suspects:
    """For a command that has no run folder."""
    commits, embedder = _history(repomap, settings), open_embedder(settings, say)
    return rank(text, repomap, off=settings.off, commits=commits, embedder=embedder)


def rank_once(
    text: str,
    repomap: RepoMap,
    settings: Settings,
    folder: TaskFolder,
    say: Callable[[str], None],
    leads: Sequence[Span] = (),
    run: TestRun | None = None,
) -> Suspects:
    """The ranking that the folder holds for these inputs, or a new one. The commits that were read are recorded."""
    tests = [(each.id, each.outcome, each.frames, sorted(each.lines)) for each in run.results] if run else None
    inputs = (text, repomap.tree.head, repomap.tree.digest, leads, tests, sorted(settings.off))
    name = f"rankings/{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]}.json"
    with suppress(ValidationError):
        if stored := json_object(folder.read(name)):
            return _SUSPECTS.validate_python(stored)
    commits, embedder = _history(repomap, settings), open_embedder(settings, say)
    suspects = rank(text, repomap, off=settings.off, leads=leads, run=run, commits=commits, embedder=embedder)
    folder.write(COMMITS_READ, "".join(f"{each.id}\n" for each in commits).encode())
    folder.write(name, json_bytes(_SUSPECTS.dump_python(suspects)))
    return suspects


def _history(repomap: RepoMap, settings: Settings) -> list[PastCommit]:
    wanted = settings.on(Signal.HISTORY) or settings.on(Signal.CO_CHANGE)
    return commits_before(repomap.tree) if wanted else []
