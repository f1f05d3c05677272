"""A fingerprint for each member of a struct or an OBJECT that the SQL builds.

A reader of one member takes that fingerprint, so a change to the other members does not reach it.
"""

from collections.abc import Callable, Mapping, Sequence

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.values import Value
from callisto_dagster.sql.records import Members

Path = tuple[str, ...]

MISSING = digest("missing key")
_MAX_MEMBERS = 1000


def members_of(value: Value) -> dict[Path, str]:
    """Empty if they are not known."""
    members = value.members
    return dict(members.values) if members and members.of == value.fp else {}


def as_members(fp: str, by_path: Mapping[Path, str]) -> Members | None:
    return Members(fp, tuple(by_path.items())) if 0 < len(by_path) <= _MAX_MEMBERS else None


def nested_under(key: str, value: Value) -> dict[Path, str]:
    """A member, followed by its own members."""
    return {(key,): value.fp} | {(key, *path): fp for path, fp in members_of(value).items()}


def below(members: Mapping[Path, str], key: str) -> dict[Path, str]:
    return {path[1:]: fp for path, fp in members.items() if path[0] == key and path[1:]}


def united_members(fp: str, values: Sequence[Value], unite: Callable[[list[str]], str]) -> Members | None:
    """The members of a union's column, if each branch has the same ones in the same order."""
    if values[0].members is None:
        return None
    first, *others = every = [members_of(value) for value in values]
    if any(list(members) != list(first) for members in others):
        return None
    return as_members(fp, {path: unite([members[path] for members in every]) for path in first})
