"""The jobs that a run has at a provider's batch service. Each is a file until its replies are stored."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from mendline.services.store.files import json_bytes, read_if_present, remove_file, write_atomic
from mendline.values.errors import UsageError
from mendline.values.formats import json_object


class Job(BaseModel):
    format: Literal[1] = 1
    label: str
    """Our name for it, chosen before it is submitted."""
    model: str
    requests: dict[str, tuple[str, str]]
    """By custom id, the task and the name of its pending prompt."""
    newest_before: str | None
    """The account's newest job just before this one was submitted."""
    at: float = Field(default_factory=time.time)
    id: str | None = None
    """The service's name for it. None while it is not known to have arrived."""
    is_guess: bool = False
    """The id is that of a job which merely looks like this one."""
    not_ours: list[str] = []


@dataclass(frozen=True)
class JobFolder:
    run: Path

    @property
    def path(self) -> Path:
        # No task's folder starts with a dot.
        return self.run / ".jobs"

    def jobs(self) -> list[Job]:
        """Oldest first."""
        return sorted(map(_read, self.path.glob("*.json")), key=lambda job: job.at)

    def save(self, job: Job) -> None:
        write_atomic(self.path / f"{job.label}.json", json_bytes(job.model_dump(), indent=2))

    def remove(self, job: Job) -> None:
        remove_file(self.path / f"{job.label}.json")


def _read(file: Path) -> Job:
    try:
        return Job.model_validate(json_object(read_if_present(file)))
    except ValidationError:
        raise UsageError(
            f"{file} is damaged, or was written by a newer Mendline. Restore it, or remove it to submit its job again."
        ) from None
