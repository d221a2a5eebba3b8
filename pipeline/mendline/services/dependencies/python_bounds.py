"""Writes a bound into the files in which a Python project declares its dependencies, in each file's own style.

A place that looks like a requirement counts only if reading the project's declarations again, with a mark put there,
finds the mark. That also says which list the place belongs to.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from mendline.services.dependencies.ranges import Bound, Clause, Edit, clauses_of, edited, line_end, narrowed
from mendline.services.environments.python.declarations import Declarations, Kind
from mendline.services.environments.python.needs import Chooser

_MARK = "0.0.777"
_COMPARISON = r"(?:[<>]=?|[=!~]==?) *[\w.*+!-]+"
# As in `"name[extra]>=1,<2; marker"`, or the same alone on a line, perhaps behind a key or one of tox's conditions.
_REQUIREMENT = (
    r"""(?:(?P<quote>["'])|^(?P<indent>[ \t]*)(?:[\w!{},. -]+(?::[ \t]+|=[ \t]*))??)(?P<name>NAME(?:\[[^]]*\])?)"""
    rf"""(?P<range>(?: *\(? *{_COMPARISON}(?: *, *{_COMPARISON})* *?\)?)?)(?=[ \t]*(?:["';#]|\r?$))"""
)
# As in Poetry's and Pipenv's `name = "^1.2"` and `name = {version = "^1.2"}`.
_TABLE_ENTRY = (
    r"""^(?P<indent>[ \t]*)["']?(?P<name>NAME)["']?\s*=\s*(?:\{[^}\n]*?\bversion\s*=\s*)?"""
    r"""(?P<quote>["'])(?P<range>[^"'\n]*)["']"""
)


class Use(IntEnum):
    """What the list that holds a requirement is for. A bound goes into the first kind that names the package."""

    RUNNING = 0
    TESTS = 1
    OTHER = 2


@dataclass(frozen=True)
class _Place:
    path: str
    match: re.Match[str]
    in_table: bool

    def with_range(self, clauses: Sequence[Clause]) -> Edit:
        match, start = self.match, self.match.start("name")
        written = match.string[start : match.start("range")] + self._written(clauses, match["range"])
        closing = match["quote"] if self.in_table else ""
        return Edit(self.path, start, match.string[start : match.end("range")] + closing, written + closing)

    def with_neighbour(self, package: str, clauses: Sequence[Clause]) -> Edit:
        """A new requirement beside this one."""
        match, text = self.match, self.match.string
        quote, newline, range = match["quote"], line_end(text), self._written(clauses, "")
        line_start = text.rfind("\n", 0, match.start("name")) + 1
        before = text[line_start : match.start()]
        if self.in_table:
            name = f'"{package}"' if "." in package else package
            return Edit(self.path, line_start, "", f"{match['indent']}{name} = {quote}{range}{quote}{newline}")
        if quote:
            gap = " " if before.strip() else newline + before
            return Edit(self.path, match.start(), "", f"{quote}{package}{range}{quote},{gap}")
        follows_a_key = match.start("name") > match.end("indent")
        line = re.compile(r"[^\r\n]*").match(text, line_start)
        assert line
        return Edit(self.path, line.end(), "", f"{newline}{match['indent'] or '    ' * follows_a_key}{package}{range}")

    def _written(self, clauses: Sequence[Clause], old: str) -> str:
        """Spaced like the old range, or else like the file's other requirements."""
        text = self.match.string
        others = re.findall(r"""(?m)(?:["']|^[ \t]*)[\w.\[\]-]+( ?[<>~=]= ?\d[^"';#\n]*)""", text)
        model = old if clauses_of(old) or self.in_table else next(iter(others), "")
        gap = " " if re.search(r"[<>=] ", model) else ""
        comma = ", " if ", " in model or (gap and "," not in model) else ","
        written = comma.join(f"{operator}{gap * bool(operator)}{version}" for operator, version in clauses)
        lead = " " if model.startswith(" ") and not self.in_table else ""
        return f"{lead}({written})" if "(" in old else lead + written


def bound_edits(
    project: Declarations, files: Sequence[str], bound: Bound, neighbours: Sequence[str]
) -> list[Edit] | None:
    """A package that is not declared is added beside the first of `neighbours` that is."""
    if places := _declarations(project, files, bound.package):
        first, edits = min(places.values()), []
        for place, use in places.items():
            *others, old = place.match["range"].split("||")
            clauses, new = clauses_of(old), narrowed(clauses_of(old), bound)
            # Another list is touched only where it would contradict the bound.
            contradicts = not all(clause.admits(bound.working) for clause in clauses) and use is not Use.OTHER
            if new != clauses and (use is first or contradicts):
                edit = place.with_range(new)
                edits.append(_keeping(others, edit, place) if others else edit)
        return edits
    for neighbour in neighbours:
        places = _declarations(project, files, neighbour)
        for place in sorted(places, key=places.__getitem__):
            if _use_of(project, place.with_neighbour(bound.package, [Clause("==", _MARK)])) is not None:
                return [place.with_neighbour(bound.package, bound.clauses)]
    return None


def _keeping(alternatives: Sequence[str], edit: Edit, place: _Place) -> Edit:
    """Of Poetry's alternatives, as in `^1 || ^2`, only the last is narrowed."""
    cut = place.match.start("range") - edit.start
    return Edit(edit.path, edit.start, edit.old, f"{edit.new[:cut]}{'||'.join(alternatives)}|| {edit.new[cut:]}")


def _declarations(project: Declarations, files: Sequence[str], package: str) -> dict[_Place, Use]:
    found = {}
    for place in _lookalikes(project, files, package):
        use = _use_of(project, place.with_range([Clause("==", _MARK)]))
        # setup.py may compute its lists in ways that reading it cannot follow.
        if use is None and place.path.endswith("setup.py") and place.match["quote"] and place.match["range"]:
            use = Use.OTHER
        if use is not None:
            found[place] = use
    return found


def _lookalikes(project: Declarations, files: Sequence[str], package: str) -> Iterator[_Place]:
    name = "[-_.]+".join(map(re.escape, package.split("-")))
    for path in files:
        text, is_toml = project.tree.text(path) or "", path.endswith((".toml", "Pipfile"))
        for pattern in (_REQUIREMENT, _TABLE_ENTRY) if is_toml else (_REQUIREMENT,):
            for match in re.finditer(pattern.replace("NAME", name), text, re.IGNORECASE | re.MULTILINE):
                yield _Place(path, match, pattern is _TABLE_ENTRY)


def _use_of(project: Declarations, marking: Edit) -> Use | None:
    marked = Declarations(edited(project.tree, [marking]), project.folder)
    lists = [each for each in (marked.runtime, *marked.listings.values()) if each.kind is not Kind.VARIANT]
    holding = [each for each in lists if any(_MARK in str(line.specifier) for line in each.requirements)]
    if not holding:
        return None
    if holding[0] is marked.runtime:
        return Use.RUNNING
    for_tests = Chooser(marked).needs().listings
    pins = any(_MARK in str(line.specifier) for each in for_tests for line in each.constraints)
    return Use.TESTS if pins or any(each in for_tests for each in holding) else Use.OTHER
