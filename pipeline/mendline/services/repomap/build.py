"""The repo map of one tree. Everything beyond the list of files is worked out on first use."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from mendline.services.repomap.bm25 import Corpus, FileTerms, corpora
from mendline.services.repomap.graph import Links
from mendline.services.repomap.index import Part, entries
from mendline.services.repomap.languages import language_of
from mendline.services.repomap.outline import Outline
from mendline.services.repomap.skips import Skip, read_small, skip_by_name
from mendline.values.layout import belongs_to_tests
from mendline.values.text import decode, plural, split_lines
from mendline.values.tree import Tree


@dataclass(frozen=True, eq=False)
class RepoMap:
    """What a tree's files define and how they are linked. Threads may share one: all compute the same cached values."""

    tree: Tree
    outlines: Mapping[str, Outline] = field(repr=False)
    """Every text file that was not skipped, in order of path. The outline is empty where no grammar fits."""
    skipped: Mapping[str, Skip] = field(repr=False)

    @cached_property
    def product(self) -> tuple[str, ...]:
        """The indexed files that do not belong to the tests."""
        return tuple(path for path in self.outlines if not belongs_to_tests(path))

    @cached_property
    def links(self) -> Links:
        return Links(self.outlines, self.product)

    def outline(self, path: str) -> Outline:
        """Empty for a file that is not indexed."""
        return self.outlines.get(path) or Outline()

    def corpora(self, paths: Iterable[str], wanted: Collection[str]) -> tuple[Corpus, Corpus]:
        """These files, and their definitions, ready to be searched for the wanted terms."""
        found = entries(self.tree, (path for path in paths if path in self.outlines), Part.TERMS)
        packed = ((path, entry) for path, entry in found.items() if isinstance(entry, bytes))
        return corpora(((path, self.outlines[path], FileTerms.unpack(entry)) for path, entry in packed), wanted)

    def lines(self, path: str) -> list[str]:
        """A file's lines, without line ends. There are none for a file that is missing, binary, huge or a link."""
        blob = read_small(self.tree, path)
        decoded = None if isinstance(blob, Skip) else decode(blob.data)
        return [line.rstrip("\r\n") for line in split_lines(decoded.text)] if decoded else []

    @property
    def skip_counts(self) -> dict[str, int]:
        return {skip.value: count for skip, count in sorted(Counter(self.skipped.values()).items())}

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{count} {reason}" for reason, count in self.skip_counts.items())
        skipped = f"skipped {len(self.skipped)} ({counts})" if counts else "skipped none"
        return f"Indexed {plural(len(self.outlines), 'file')}; {skipped}."


def build_map(tree: Tree, *, tests: bool = True) -> RepoMap:
    """Without `tests`, their outlines are left empty, unless there is no other code. They are often most of it."""
    paths = sorted(tree.files)
    skipped = {path: skip for path in paths if (skip := skip_by_name(path))}
    paths = [path for path in paths if path not in skipped]
    parsed = paths if tests else [path for path in paths if not belongs_to_tests(path)]
    found = entries(tree, parsed if any(map(language_of, parsed)) else paths, Part.OUTLINE)
    found |= entries(tree, (path for path in paths if path not in found), Part.UNPARSED)
    skipped |= {path: entry for path, entry in found.items() if isinstance(entry, Skip)}
    packed = {path: entry for path in paths if isinstance(entry := found[path], bytes)}
    return RepoMap(tree, _LazyOutlines(packed), dict(sorted(skipped.items())))


class _LazyOutlines(Mapping[str, Outline]):
    """Outlines by path. Each is unpacked on first use, because most commands never look at most files."""

    def __init__(self, packed: Mapping[str, bytes]) -> None:
        self._packed = packed
        self._unpacked: dict[str, Outline] = {}

    def __getitem__(self, path: str) -> Outline:
        return self._unpacked.get(path) or self._unpacked.setdefault(path, Outline.unpack(path, self._packed[path]))

    def __contains__(self, path: object) -> bool:
        return path in self._packed

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)
