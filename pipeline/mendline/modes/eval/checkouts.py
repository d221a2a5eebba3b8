"""Where an instance's code comes from: its own `repo_path`, its image, or a clone."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from mendline.modes.eval.dataset import Instance
from mendline.modes.eval.harnesses import MINED, PRO, SWE_SMITH
from mendline.services.config import override
from mendline.services.git.clones import check_clonable, clone_at
from mendline.services.git.diffs import DiffError, apply_diff
from mendline.services.git.git import GitError, git
from mendline.services.git.patches import render_diff
from mendline.services.git.snapshot import snapshot
from mendline.services.sandbox.images import ENGINES, Image, export_checkout, find_image
from mendline.services.sandbox.workspace import write_files
from mendline.services.store.files import cache_folder, text_bytes
from mendline.values.errors import SetupError, UsageError
from mendline.values.settings import SandboxKind, Settings
from mendline.values.tree import Patch, Tree

_COMMITTER = ("-c", "user.name=Mendline", "-c", "user.email=mendline@localhost", "-c", "commit.gpgsign=false")


def check_source(instance: Instance, settings: Settings) -> None:
    """Finds bad rows before anything is fetched or spent."""
    try:
        override(settings, instance.submission.settings, "its columns")
        if not (instance.laid_out or image_of(instance, settings) or refusal(instance, settings)):
            check_clonable(instance.repository, instance.submission.commit or "")
    except UsageError as error:
        raise UsageError(f"{instance.id}: {error}") from None


def refusal(instance: Instance, settings: Settings) -> str | None:
    """Why the row cannot be graded. With a test command of their own, the user takes that on."""
    overruled = instance.fail_to_pass and (settings.test_cmd or "test_cmd" in instance.submission.settings)
    if overruled or not instance.harness.refusal:
        return None
    return f"This row cannot be graded. {instance.harness.refusal} Leave it out, or grade it with its own harness."


def with_checkout(instance: Instance, settings: Settings, git_base: str, clones: Sequence[Path] = ()) -> Instance:
    """An image's checkout is taken as it stands: its HEAD is not `base_commit`, and it holds build products."""
    if reason := refusal(instance, settings):
        raise SetupError(reason)
    submission, image, benchmark = instance.submission, image_of(instance, settings), instance.harness.name
    own = {**submission.settings, "image": image}
    from_image = bool(image) and not instance.laid_out and benchmark != MINED
    commit = None
    if instance.laid_out:
        repo = submission.repo
    elif from_image:
        given = override(settings, own, "its columns")
        repo = _exported(given)
        if not given.setup_cmd and "no_setup" not in given.model_fields_set:
            own["no_setup"] = True  # the image is the environment, for solving as for grading
        commit = submission.commit if benchmark == PRO else None  # its harness checks that commit out
    else:
        repo = _cloned(instance, git_base, clones)
    submission = replace(submission, repo=repo, commit=commit, settings=own)
    instance = replace(instance, submission=submission, from_image=from_image)
    return _with_bug(instance) if benchmark == SWE_SMITH else instance


def image_of(instance: Instance, settings: Settings, pulls: bool = False) -> str | None:
    """Newer rows all name an image, so naming a Python or another sandbox is the way to do without it."""
    own, harness = instance.submission.settings, instance.harness
    named = str(own["image"]) if "image" in own else None
    if harness.needs_image and (harness.name == SWE_SMITH or not (named or instance.laid_out)):
        named = harness.image or named
    if settings.image or settings.sandbox in ENGINES:
        return settings.image or named or harness.image
    on_host = settings.python or "python" in own or settings.sandbox is not SandboxKind.AUTO
    return None if on_host else named or (harness.image if pulls and not instance.laid_out else None)


def exports_of(image: Image) -> list[Path]:
    """The copies that were made of the image's checkout."""
    export = _export_folder(image)
    return [path for path in (export, _bugs_folder(export)) if path.exists()]


def _cloned(instance: Instance, git_base: str, clones: Sequence[Path]) -> Path:
    commit, nearby = (
        instance.submission.commit or "",
        [*clones, *([instance.clone, Path.cwd()] if instance.clone else [])],
    )
    try:
        return clone_at(instance.repository, commit, nearby, git_base, cache_folder("clones"))
    except GitError as error:
        reason = error.stderr.strip().partition("\n")[0]
        remedy = "Check the network and --git-base."
        if instance.clone:
            flaw = "lacks it" if instance.clone.is_dir() else "is not there"
            remedy = f"The row's clone, {instance.clone}, {flaw}. Give a clone that has it with --repo DIR."
        raise SetupError(f"Cannot fetch commit {commit[:12]} ({reason}). {remedy}") from None


def _export_folder(image: Image) -> Path:
    return cache_folder("image-checkouts") / image.id.rpartition(":")[2][:16]


def _bugs_folder(repo: Path) -> Path:
    return cache_folder("bug-checkouts") / hashlib.sha256(os.fsencode(repo)).hexdigest()[:16]


def _exported(settings: Settings) -> Path:
    checkout = _export_folder(find_image(settings))
    with FileLock(f"{checkout}.lock"):
        return checkout if checkout.exists() else export_checkout(settings, checkout)


def _with_bug(instance: Instance) -> Instance:
    """A SWE-smith row's `patch` puts the bug into working code, so the true fix is its reverse."""
    clean, bug = snapshot(instance.submission.repo), text_bytes(instance.gold)
    try:
        patch = apply_diff(bug, clean)
    except DiffError as error:
        raise SetupError(f"Its patch, which is the bug, does not apply to the working code. {error}") from None
    fix = Patch.onto(clean.changed(patch.overlay), {path: clean.read(path) for path in patch.paths})
    checkout = _bugs_folder(instance.submission.repo) / hashlib.sha256(clean.digest.encode() + bug).hexdigest()[:16]
    checkout.parent.mkdir(exist_ok=True)
    with FileLock(f"{checkout}.lock"):
        if not checkout.exists():
            with TemporaryDirectory(dir=checkout.parent) as scratch:
                _copy_with(patch, clean, Path(scratch, "copy"), link=instance.from_image).rename(checkout)
    return replace(instance, submission=replace(instance.submission, repo=checkout), gold=render_diff(fix))


def _copy_with(patch: Patch, tree: Tree, copy: Path, link: bool) -> Path:
    """The copy gets a history of one commit, because any earlier one would hold the fix."""
    ignore = shutil.ignore_patterns(".git", "__pycache__", ".mendline")
    shutil.copytree(tree.root, copy, symlinks=True, ignore=ignore, copy_function=os.link if link else shutil.copy2)
    for path in patch.paths:
        (copy / path).unlink(missing_ok=True)
    write_files({path: blob for path, blob in patch.overlay.items() if blob}, copy, tree.root)
    files = (path for path in tree.changed(patch.overlay).files if os.path.lexists(copy / path))
    git(copy, "init", "-q")
    git(copy, "update-index", "--add", "-z", "--stdin", stdin=b"".join(os.fsencode(path) + b"\0" for path in files))
    git(copy, *_COMMITTER, "commit", "-q", "--no-verify", "-m", "Base")
    return copy
