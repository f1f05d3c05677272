"""Who owns a file, by the tree's CODEOWNERS as GitHub reads it."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import codeowners

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tree import Tree
from callisto_dagster.model.units import plural

# In the order in which GitHub looks.
_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
_COMMENT = re.compile(r"(?<![^\s])#.*")
_WORD = re.compile(r"(?:\\.|\S)+")
_OWNER = re.compile(r"@[\w.-]+(?:/[\w.-]+)*|[\w.+%'-]+@[\w.-]+")
# GitLab's heading of a group of rules.
_SECTION = re.compile(r"\^?\[[^\]]*\](?:\[\d+\])?(?:\s|$)")


@dataclass(frozen=True)
class _Rule:
    pattern: re.Pattern[str]
    owners: tuple[str, ...]


@dataclass
class _OwnersFile:
    rules: list[_Rule] = field(default_factory=list)
    problem: str | None = None


class CodeOwners:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def of(self, path: str) -> tuple[str, ...]:
        return next((rule.owners for rule in reversed(self._file.rules) if rule.pattern.search(path)), ())

    @property
    def problem(self) -> str | None:
        """Why some or all of the file gives no owners, and what to do, in a sentence."""
        return self._file.problem

    @cached_property
    def _file(self) -> _OwnersFile:
        if not (place := next((place for place in _PLACES if place in self._tree.files), None)):
            return _OwnersFile()
        try:
            content = self._tree.read(place)
        except InputError as error:
            return _OwnersFile(problem=f"`{place}` gives no owners: {error.problem}.")
        if b"\0" in content:
            return _OwnersFile(
                problem=f"`{place}` gives no owners, since it is not UTF-8 text. Save it as UTF-8."
            )
        found, skipped = _OwnersFile(), []
        for number, line in enumerate(content.splitlines(), 1):
            text = _COMMENT.sub("", line.decode("utf-8-sig", errors="replace")).strip()
            try:
                found.rules += [_rule(text)] if text and not _SECTION.match(text) else []
            except ValueError as error:
                skipped.append(f"Line {number} of `{place}` gives no owners: {error}.")
        if skipped:
            others = f" The same goes for {plural(len(skipped) - 1, 'other line')}." if skipped[1:] else ""
            found.problem = skipped[0] + others
        return found


def _rule(line: str) -> _Rule:
    """Raises ValueError, with the reason and the remedy, for a line that GitHub skips."""
    if "\N{REPLACEMENT CHARACTER}" in line:
        raise ValueError("it is not UTF-8 text. Save the file as UTF-8")
    pattern, *owners = _WORD.findall(line)
    if not all(map(_OWNER.fullmatch, owners)):
        raise ValueError("write each as `@user`, `@org/team` or an e-mail address, with spaces between them")
    if pattern.startswith("!") or re.search(r"(?<!\\)\[", pattern):
        raise ValueError("GitHub allows neither `!` nor `[ ]` in a pattern. Write it without them")
    return _Rule(codeowners.path_to_regex(pattern), tuple(map(handle, owners)))


def handle(owner: str) -> str:
    """An e-mail address is cut at its `@`, since owners appear in comments."""
    return re.sub(r"(?<=[\w.+-])@[\w-]+\.[\w.-]+", "", owner)
