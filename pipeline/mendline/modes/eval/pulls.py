"""Pulls the images that a run lacks and, to bound their disk use, removes them once their rows are done."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from mendline.modes.eval.checkouts import exports_of, image_of, refusal
from mendline.modes.eval.dataset import Instance
from mendline.services.sandbox.images import EngineError, Image, MissingImageError, find_image
from mendline.services.session import Session
from mendline.services.store.files import json_bytes, read_if_present
from mendline.values.errors import MendlineError
from mendline.values.events import Event, EventKind
from mendline.values.formats import json_object

_PULLED = "pulled.json"
_GB = 10**9


@dataclass
class Group:
    """Rows whose images are on the machine at the same time."""

    instances: list[Instance] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why the image of a row could not be pulled, by the row's id."""


class Puller:
    """The run folder lists what was pulled, so that a run that was killed still knows which images are its own."""

    def __init__(self, session: Session, most_gb: float | None) -> None:
        self._session = session
        self._most = None if most_gb is None else most_gb * _GB
        self._pulled = dict(json_object(read_if_present(session.run.path / _PULLED)) or {})

    def groups(self, instances: Sequence[Instance]) -> Iterator[Group]:
        """Pulls until the bound is reached, yields those rows, removes what it pulled for them, and goes on.

        An image's size is known only once it is pulled, so a group can pass the bound by one image.
        """
        rows = self._by_image(instances)
        group, held = Group(rows.pop(None, [])), list[Image]()
        for number, (name, its_rows) in enumerate(rows.items(), start=1):
            try:
                image = self._fetch(str(name), f"image {number} of {len(rows)}")
            except MendlineError as error:
                group.failures |= {instance.id: str(error) for instance in its_rows}
                continue
            group.instances += its_rows
            held += [image] if self._pulled.get(image.name) == image.id else []
            if self._most is not None and sum(each.size for each in held) >= self._most:
                yield group
                self._remove(held)
                group, held = Group(), []
        yield group
        if self._most is not None:
            self._remove(held)

    def _by_image(self, instances: Sequence[Instance]) -> dict[str | None, list[Instance]]:
        settings, rows = self._session.settings, dict[str | None, list[Instance]]()
        for instance in instances:
            name = None if refusal(instance, settings) else image_of(instance, settings, pulls=True)
            own = {**instance.submission.settings, **({"image": name} if name else {})}
            rows.setdefault(name, []).append(replace(instance, submission=replace(instance.submission, settings=own)))
        return rows

    def _fetch(self, name: str, which: str) -> Image:
        settings = self._session.settings.model_copy(update={"image": name})
        try:
            return find_image(settings)
        except MissingImageError as missing:
            engine, started = missing.engine, time.monotonic()
        self._say(name, f"Pulling {which}.")
        engine.pull(name, lambda line: self._say(name, line))
        image = find_image(settings)
        self._pulled[name] = image.id
        self._session.run.write(_PULLED, json_bytes(self._pulled))
        self._say(name, f"Pulled {which}: {image.size / _GB:.2f} GB in {time.monotonic() - started:.0f} s.")
        return image

    def _remove(self, images: Sequence[Image]) -> None:
        """By name and without force, so that an image that has another name or a container stays."""
        for image in images:
            try:
                image.engine.call("rmi", "--no-prune", "--", image.engine.address(image.name))
            except EngineError as error:
                self._say(image.name, f"{image.name} could not be removed ({error.reason}).")
                continue
            for folder in exports_of(image):
                shutil.rmtree(folder, ignore_errors=True)
            del self._pulled[image.name]
            self._session.run.write(_PULLED, json_bytes(self._pulled))
            self._say(image.name, f"Removed {image.name}, to keep within --max-image-gb.")

    def _say(self, image: str, message: str) -> None:
        if self._session.listener:
            self._session.listener(Event(image, time.time(), EventKind.NOTE, message, {"lasting": True}))
