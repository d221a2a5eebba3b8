"""The guard that runs ast-grep rules, bundled and the user's, on the code that a patch adds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, cast

import yaml
from ast_grep_py import Config, SgNode
from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, ValidationError, field_validator

from mendline.stages.validate.source import LANGUAGES, Finding, language_of, syntax_tree
from mendline.values.errors import UsageError
from mendline.values.evidence import Refusal
from mendline.values.layout import belongs_to_tests
from mendline.values.scope import matches
from mendline.values.tree import Blob, FileChange, Patch, text_of

_Query = dict[str, JsonValue]
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # much faster, where PyYAML was built with it


class _Metadata(BaseModel):
    unless_base_has: _Query | None = None
    """Exempts a file, other than a test, whose base matches this rule: such code is its job."""


class Rule(BaseModel):
    """One document of an ast-grep rule file. Its other keys, such as `fix`, play no part here."""

    model_config = ConfigDict(frozen=True)

    id: str
    language: Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
    rule: _Query
    constraints: _Query = {}
    utils: _Query = {}
    message: str = "the patch adds code that a rule forbids"
    note: str = "Fix the cause without such code."
    severity: str = "error"
    files: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    metadata: _Metadata = _Metadata()

    @field_validator("language")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        languages = tuple(LANGUAGES.get(name.lower(), name.lower()) for name in names)
        if not set(languages) <= set(LANGUAGES.values()):
            raise ValueError(f"use one of {', '.join(sorted(set(LANGUAGES.values())))}")
        return languages

    def find(self, path: str, blob: Blob | None) -> list[SgNode]:
        language, text = language_of(path), text_of(blob) if self._covers(path) else None
        return syntax_tree(text, language).find_all(self._config(self.rule)) if text and language else []

    def exempts(self, change: FileChange) -> bool:
        query, language, text = self.metadata.unless_base_has, language_of(change.path), text_of(change.before)
        if not (query and language and text) or belongs_to_tests(change.path):
            return False
        return syntax_tree(text, language).find(self._config(query)) is not None

    def validate_queries(self) -> None:
        """ast-grep checks a rule only when it runs it."""
        for language in self.language:
            for query in (self.rule, self.metadata.unless_base_has or self.rule):
                syntax_tree("", language).find(self._config(query))

    def _covers(self, path: str) -> bool:
        chosen = not self.files or matches(self.files, path)
        return language_of(path) in self.language and chosen and not matches(self.ignores, path)

    def _config(self, query: _Query) -> Config:
        return cast(Config, {"rule": query, "constraints": self.constraints, "utils": self.utils})


def check_rules(patch: Patch, rules: Sequence[Rule]) -> Refusal | None:
    """Refuses a new match: its file has more matches than before, and the patch did not just move the code there."""
    for rule in rules:
        after = {change: found for change in patch.changes if (found := rule.find(change.path, change.after))}
        before = {change: rule.find(change.path, change.before) for change in patch.changes} if after else {}
        spare = Counter(_words(node) for found in before.values() for node in found)
        # Files that gained nothing take their own matches first.
        for change, found in sorted(after.items(), key=lambda item: len(item[1]) > len(before[item[0]])):
            for node in found:
                spare[_words(node)] -= 1
                if spare[_words(node)] < 0 and len(found) > len(before[change]) and not rule.exempts(change):
                    finding = Finding(node.range().start.line + 1, f"{rule.message} ({rule.id})")
                    return finding.refusal(change, rule.note)
    return None


def _words(node: SgNode) -> str:
    return "".join(node.text().split())


def load_rules(paths: Sequence[Path]) -> tuple[Rule, ...]:
    """Ours, then those of the given files and folders. A user's rule replaces any of ours that has its id."""
    theirs = [rule for path in paths for rule in _read(path)]
    replaced = {rule.id for rule in theirs}
    ours = [rule for rule in _bundled() if rule.id not in replaced]
    return tuple(rule for rule in (*ours, *theirs) if rule.severity != "off")


@cache
def _bundled() -> tuple[Rule, ...]:
    return tuple(_read(Path(__file__).with_name("bundled_rules")))


def _read(path: Path) -> Iterator[Rule]:
    for file in sorted([*path.rglob("*.yml"), *path.rglob("*.yaml")]) if path.is_dir() else [path]:
        try:
            for document in filter(None, yaml.load_all(file.read_bytes(), _LOADER)):
                rule = Rule.model_validate(_completed(document))
                rule.validate_queries()
                yield rule
        except OSError as error:
            raise UsageError(f"Cannot read the rules in {file}: {error.strerror}. Check the rules setting.") from None
        except ValidationError as error:
            first = error.errors()[0]
            raise _bad_rule(file, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        except UsageError:
            raise
        except Exception as error:  # ast-grep raises bare exceptions for a rule that it cannot read.
            raise _bad_rule(file, str(error)) from None


def _completed(document: object) -> object:
    """A rule that is switched off needs only its id. YAML reads a bare `off` as false."""
    if isinstance(document, dict) and document.get("severity") in ("off", False):
        return {**document, "severity": "off", "language": (), "rule": {}}
    return document


def _bad_rule(file: Path, why: str) -> UsageError:
    return UsageError(f"{file} is not a valid ast-grep rule ({' '.join(why.split())}). Give id, language and rule.")
