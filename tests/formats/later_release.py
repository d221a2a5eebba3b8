"""Runs `mendline` on relocated fixtures, in a fork for each line of standard input, and answers with the exit code.

A line holds the arguments and the working folder, where the files `stdout` and `stderr` get the output.
"""

import json
import os
import sys
from pathlib import Path

import tests.preload  # noqa: F401
from mendline.cli.app import main
from mendline.modes import batch
from mendline.services.store import manifest
from tests.formats.record import HOME

if __name__ == "__main__":
    # Default folders are named after absolute paths, so the old ones are hashed.
    stable_repr, default_folder = manifest.stable_repr, batch.default_folder
    manifest.stable_repr = lambda value: stable_repr(value).replace(str(Path.cwd()), str(HOME))
    batch.default_folder = lambda source, repo, settings: default_folder(str(HOME / source), HOME / repo, settings)
    for line in sys.stdin:
        if not os.fork():
            sys.argv[1:], folder = json.loads(line)
            os.chdir(folder)
            for number, name in enumerate(("stdout", "stderr"), start=1):
                os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
            sys.exit(main())
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
