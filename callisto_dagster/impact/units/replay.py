"""A migration that is replayed after its merge meets a table that it has already altered."""

from msgspec.structs import replace

from callisto_dagster.impact.propagate.relation_diff import by_name, compare
from callisto_dagster.sql import Relation, declare


def before_migration(stored: Relation, altered: Relation) -> Relation:
    """The stored table with a migration undone, if it shows all that the migration does to its columns.

    `altered` is what the migration makes of a table whose columns are not known.
    """
    delta = compare(declare(altered.name, [], closed=False), altered)
    present = by_name(stored).keys()
    if not (altered.open and present >= set(delta.added) and present.isdisjoint(delta.removed)):
        return stored
    kept = (column for column in stored.columns if column.name not in delta.added)
    restored = declare(stored.name, [(name, None) for name in delta.removed])
    return replace(stored, columns=(*kept, *restored.columns))
