"""Migrations as Flyway and schemachange name them, and other numbered files in a folder of migrations."""

import re
from collections.abc import Iterable, Mapping

from callisto_dagster.repo.sandbox.messages import HOLE_END, HOLE_START

_VERSIONED = re.compile(r"(?:^|/)[VB](\d[\d._]*?)__[^/]*$", re.IGNORECASE)
_NUMBERED = re.compile(
    r"(?:^|/)(?:migrations?|migrate|changelogs?)/(?:[^/]+/)*(\d[\d._-]*)[^/]*$", re.IGNORECASE
)
# These run only when someone rolls back.
_UNDO = re.compile(r"(?:^|/)U\d[\d._]*__[^/]*$|[./_](?:down|rollback|undo)\.sql$", re.IGNORECASE)
_DOWN_SECTION = re.compile(
    r"^--\s*(?:migrate:down|\+goose down|\+migrate down)\b", re.IGNORECASE | re.MULTILINE
)
_PLACEHOLDER = re.compile(r"\$\{([\w:.-]+)\}")


def is_undo(path: str) -> bool:
    return _UNDO.search(path) is not None and (_NUMBERED.search(path) is not None or "__" in path)


def sequence(paths: Iterable[str]) -> dict[str, int]:
    """Each migration's place in the order in which they run."""
    versions = {
        path: [int(number[:30]) for number in re.findall(r"\d+", found[1])]
        for path in paths
        if (found := _VERSIONED.search(path) or _NUMBERED.search(path))
    }
    return {path: at for at, path in enumerate(sorted(versions, key=lambda path: (versions[path], path)))}


def forward_part(sql: str) -> str:
    return _DOWN_SECTION.split(sql, maxsplit=1)[0]


def with_placeholders(sql: str, variables: Mapping[str, object]) -> str:
    """Flyway's `${name}`, filled in or left as a hole."""
    return _PLACEHOLDER.sub(
        lambda found: str(variables.get(found[1], f"{HOLE_START}{found[1]}{HOLE_END}")), sql
    )
