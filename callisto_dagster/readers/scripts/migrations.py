"""Migrations as Flyway and schemachange name them, and other numbered files in a folder of migrations."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import WORD, skim
from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START
from callisto_dagster.readers.sql_text import without_layout

_VERSIONED = re.compile(r"(?:^|/)[VB](\d[\d._]*?)__[^/]*$", re.IGNORECASE)
_NUMBERED = re.compile(
    r"(?:^|/)(?:migrations?|migrate|changelogs?)/(?:[^/]+/)*(\d[\d._-]*)[^/]*$", re.IGNORECASE
)
_UNIQUE = re.compile(r"(?:^|/)V\d[\d._]*?__[^/]*$|\.up\.sql$", re.IGNORECASE)
# These run only when someone rolls back.
_UNDO = re.compile(r"(?:^|/)U\d[\d._]*__[^/]*$|[./_](?:down|rollback|undo)\.sql$", re.IGNORECASE)
_DOWN_SECTION = re.compile(
    r"^--\s*(?:migrate:down|\+goose down|\+migrate down)\b", re.IGNORECASE | re.MULTILINE
)
_TEMPLATE_LITERAL = re.compile(r"`[^`]*+`")
# Its first name was snowchange.
_SCHEMACHANGE = re.compile(r"schemachange|snowchange")
_PLACEHOLDER = re.compile(r"\$\{([\w:.-]+)\}")


def _is_numbered(path: str) -> bool:
    lowered = path.lower()
    return ("migrat" in lowered or "changelog" in lowered) and _NUMBERED.search(path) is not None


def is_undo(path: str) -> bool:
    return ("__" in path or _is_numbered(path)) and _UNDO.search(path) is not None


class MigrationHistory:
    """A tree's migrations. Those of a change's base are taken to have been applied."""

    def __init__(self, tree: Tree, paths: Iterable[str], base: "MigrationHistory | None") -> None:
        self._tree, self._base = tree, base
        self._versions = {
            path: _version(found[1])
            for path in paths
            if ("__" in path or _is_numbered(path))
            and (found := _VERSIONED.search(path) or _NUMBERED.search(path))
        }
        ordered = sorted(self._versions, key=lambda path: (self._versions[path], path))
        self.sequence = {path: at for at, path in enumerate(ordered)}

    def violations(self) -> Iterator[Unreadable]:
        """What makes the migration tool stop before it applies anything."""
        for path in self._added:
            if twin := next((other for other in self._twins(path) if _is_scanned_with(path, other)), None):
                reason = f"it has the same version as {code(_name(twin))}, so no migration is applied"
                yield Unreadable(path, reason, "Give it the next free version.")
        for path in filter(self._is_flyway, self._edited):
            reason = "it was already applied, and Flyway refuses a migration whose checksum has changed"
            yield Unreadable(path, reason, "Restore it, and make the change in a new migration.")

    def doubts(self) -> Iterator[Unreadable]:
        """What the migration tool may refuse or skip, depending on its settings."""
        base = self._base
        if base is None:
            return
        for path in self._edited:
            before, after = (without_layout(forward_part(skim(side._tree, path))) for side in (base, self))
            if before != after and not self._is_flyway(path):
                reason = "it was already applied, so production will not run the edit"
                yield Unreadable(path, reason, "Make the change in a new migration.")
        names = set(map(_name, self._versions))
        for path in base._versions:
            if _name(path) not in names and base._is_flyway(path):
                reason = "it was already applied, and by default Flyway refuses to run without it"
                yield Unreadable(path, reason, "Restore it, or check `ignoreMigrationPatterns`.")
        for path in filter(_VERSIONED.search, self._added):
            applied = [found for other, found in base._versions.items() if _folder(other) == _folder(path)]
            if applied and self._versions[path] < max(applied) and not any(self._twins(path)):
                reason = (
                    "a later version was already applied, so by default this one is refused or passed over"
                )
                yield Unreadable(path, reason, "Give it the next free version.")

    @property
    def _added(self) -> list[str]:
        if self._base is None:
            return []
        moved = {_name(path) for path in self._base._versions if path not in self._versions}
        return [
            path for path in self._versions if path not in self._base._versions and _name(path) not in moved
        ]

    @property
    def _edited(self) -> list[str]:
        """The migrations whose Flyway checksum changes. It ignores only line endings and a BOM."""
        base = self._base
        if base is None:
            return []
        return [
            path
            for path in self._versions
            if base._tree.files.get(path, self._tree.files[path]) != self._tree.files[path]
            and len({"".join(skim(side._tree, path).lstrip("\ufeff").splitlines()) for side in (base, self)})
            > 1
        ]

    def _twins(self, path: str) -> Iterator[str]:
        """The other migrations with this version. Only tools that need unique versions are considered."""
        for other, version in self._versions.items():
            if other != path and version == self._versions[path] and all(map(_UNIQUE.search, (path, other))):
                yield other

    def _is_flyway(self, path: str) -> bool:
        """Whether it is Flyway's. schemachange names its files the same way, but only warns of an edit."""
        if not _VERSIONED.search(path):
            return False
        is_schemachange = any(_SCHEMACHANGE.search(other.lower()) for other in self._tree.files)
        return not (is_schemachange or "{{" in skim(self._tree, path))


def _version(written: str) -> list[int]:
    """
    >>> _version("1.0") == _version("01") != _version("1_1")
    True
    """
    numbers = [int(number[:30]) for number in re.findall(r"\d+", written)]
    while numbers[1:] and not numbers[-1]:
        numbers.pop()
    return numbers


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _folder(path: str) -> str:
    return path.removesuffix(_name(path))


def _is_scanned_with(path: str, other: str) -> bool:
    """Whether one file's folder contains the other's. Sibling folders may be for different databases."""
    return path.startswith(_folder(other)) or other.startswith(_folder(path))


def forward_part(sql: str) -> str:
    return _DOWN_SECTION.split(sql, maxsplit=1)[0]


def with_placeholders(sql: str, variables: Mapping[str, object]) -> str:
    """Flyway's `${name}`, filled in or left as a hole. JavaScript's own `${name}` stays."""
    in_javascript = "${" in sql and "javascript" in sql.lower()
    elsewhere = set(WORD.findall(_PLACEHOLDER.sub("", sql).lower())) if in_javascript else set()
    templates = [found.span() for found in _TEMPLATE_LITERAL.finditer(sql)] if in_javascript else []

    def filled(found: re.Match[str]) -> str:
        at = bisect(templates, found.span())
        is_in_template = at > 0 and found.start() < templates[at - 1][1]
        if found[1] not in variables and is_in_template and found[1].partition(".")[0].lower() in elsewhere:
            return found[0]
        return str(variables.get(found[1], f"{HOLE_START}{found[1]}{HOLE_END}"))

    return _PLACEHOLDER.sub(filled, sql)
