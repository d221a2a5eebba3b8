"""The builds that one command has tried, so that its tasks do not each wait for the same failure."""

import threading
from collections.abc import Callable
from fnmatch import fnmatchcase

from mendline.values.formats import digest
from mendline.values.recipe import BuildError, Recipe
from mendline.values.settings import Settings
from mendline.values.tree import Tree


class Attempts:
    """Nothing is stored: the user may mend the machine, and the next command must try again."""

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = {}
        self._failures: dict[str, BuildError] = {}
        self._built: set[str] = set()

    def build(self, recipe: Recipe, tree: Tree, settings: Settings, build: Callable[[], None]) -> None:
        """Calls `build`, unless the same installation has failed. Tasks wait for the first that tries it."""
        patterns = (*recipe.files, *recipe.sources)
        files = {path: id for path, id in tree.files.items() if any(fnmatchcase(path, each) for each in patterns)}
        key = digest(recipe, recipe.inputs, files, settings.image, settings.sandbox, settings.env)
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._failures:
                raise self._failures[key]
            if key not in self._built:
                try:
                    build()
                except BuildError as error:
                    # A step that warms one commit's sources says nothing of another commit.
                    if error.step in recipe.steps:
                        self._failures[key] = error
                    raise
                self._built.add(key)
                return
        build()
