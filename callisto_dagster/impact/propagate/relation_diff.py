"""How a relation at the head differs from the same one at the base."""

from dataclasses import dataclass

from callisto_dagster.sql import Column, Relation
from callisto_dagster.sql.records import BORROWED_NAMES, GENERATED


@dataclass(frozen=True)
class RelationDiff:
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    # Columns whose expression or type differs, regardless of the rows.
    changed: tuple[str, ...] = ()
    rows: bool = False
    # The unknown columns behind a `*` may hold other values.
    unlisted: bool = False
    gone: bool = False


def by_name(relation: Relation) -> dict[str, Column]:
    return {column.name: column for column in relation.columns}


def compare(base: Relation, head: Relation) -> RelationDiff:
    if base is head or base.gone:
        return RelationDiff()
    if head.gone:
        return RelationDiff(gone=True)
    before, after = by_name(base), by_name(head)
    removed, added, changed = [], [], []
    for name in before | after:
        old = before.get(name) or _unlisted(base, name)
        new = after.get(name) or _unlisted(head, name)
        if new is None:
            removed.append(name)
        elif old is None or (name not in before and _is_appended(new, old, head)):
            added.append(name)
        elif old.value != new.value or retyped(old, new):
            changed.append(name)
    if base.open and head.open:
        removed += sorted(head.lacks - base.lacks - before.keys())
        added += sorted(base.lacks - head.lacks - after.keys())
    rest = base.open and (head.open or has_generated(base)) and _rest(base, base) != _rest(head, base)
    return RelationDiff(tuple(removed), tuple(added), tuple(changed), base.rows != head.rows, rest)


def has_generated(relation: Relation) -> bool:
    """Whether some of its columns are named after values that a template fetches."""
    return any(GENERATED in part.tags for part in relation.unlisted)


def retyped(old: Column, new: Column) -> bool:
    if old.declared and new.declared:
        return old.declared != new.declared
    return old.type != new.type and "unknown" not in (old.type, new.type)


def without_dropped(base: Relation, head: Relation) -> Relation:
    """Marks as missing the columns that the base selected beside a `*` and the head no longer selects.

    The `*` cannot bring them: the base would have had them twice.
    """
    if not (base.open and head.open) or any(BORROWED_NAMES in part.tags for part in base.unlisted):
        return head
    listed = {column.name for column in head.columns}
    tables = {part.table for part in head.unlisted}
    # Other values than the base's may give a column of any name.
    seeds = {part.seed for part in base.unlisted}
    fetched = [part for part in head.unlisted if GENERATED in part.tags and part.seed not in seeds]
    dropped = [
        column.name
        for column in base.columns
        if column.name not in listed
        and not any(part.may_have(column.name) for part in fetched)
        and tables <= {part.table for part in base.unlisted if column.name not in part.lacks}
        and any(part.value_of(column.name) != column.value for part in base.unlisted)
    ]
    return head.lacking(dropped) if dropped else head


def _is_appended(new: Column, unlisted: Column, head: Relation) -> bool:
    """True if the head selects this column beside a `*` over an unknown schema.

    If the source had that name the result would hold it twice, so it counts as added, not changed.
    """
    return new.value != unlisted.value and any(part.may_have(new.name) for part in head.unlisted)


def _unlisted(relation: Relation, name: str) -> Column | None:
    return relation.column(name) if relation.open else None


def _rest(relation: Relation, base: Relation) -> list[tuple[str, tuple[str, ...]]]:
    """The unlisted columns, less those with a start or an end that none had at the base: they are new."""
    known = {("", ""), *(part.affixes for part in base.unlisted)}
    return [(part.seed, part.tags) for part in relation.unlisted if part.affixes in known]
