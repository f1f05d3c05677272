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
# Stands for all the keys that are not listed, in an object whose keys are only partly known.
_OTHERS = "\0others"


def members_of(value: Value) -> dict[Path, str]:
    """Empty if they are not known."""
    members = value.members
    return dict(members.values) if members and members.of == value.fp else {}


def as_members(fp: str, by_path: Mapping[Path, str]) -> Members | None:
    return Members(fp, tuple(by_path.items())) if 0 < len(by_path) <= _MAX_MEMBERS else None


def member(members: Mapping[Path, str], key: str) -> str:
    """The fingerprint of one key of an OBJECT, listed or not."""
    others = members.get((_OTHERS,))
    return members.get((key,)) or (digest(others, key) if others else MISSING)


def merged_members(fp: str, parts: Sequence[Value], tag: str = "") -> Members | None:
    """The top-level keys of a column that several writes fill. `tag` says which rows the last one sets."""
    if not any(map(members_of, parts)):
        return None
    every = [members_of(part) or {(_OTHERS,): part.fp} for part in parts]
    keys = sorted({path[0] for members in every for path in members} - {_OTHERS})
    others = digest(tag, *[members.get((_OTHERS,), MISSING) for members in every])
    listed: dict[Path, str] = {(key,): digest(tag, *[member(one, key) for one in every]) for key in keys}
    return as_members(fp, listed | {(_OTHERS,): others})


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
