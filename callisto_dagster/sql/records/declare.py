"""Relations that come from metadata and not from SQL."""

from collections.abc import Iterable, Mapping

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.records import Column, Relation, UnlistedColumns
from callisto_dagster.sql.records.datatypes import read_type
from callisto_dagster.sql.records.scans import with_scans


def declare(
    name: str,
    columns: Mapping[str, str | None] | Iterable[tuple[str, str | None]] = (),
    *,
    closed: bool = True,
    seed: str | None = None,
    keys: Iterable[Iterable[str]] = (),
) -> Relation:
    """A relation with these columns and types, in order. Names must be in our spelling already.

    Its fingerprints depend on `seed` (by default the name) and on each column's name and type.
    A relation with no columns is open.

    >>> declare("shop.orders", {"id": "NUMBER(38, 0)"}).columns[0].type
    'number'
    """
    seed = digest("table", name if seed is None else seed)
    listed = []
    for column, text in columns.items() if isinstance(columns, Mapping) else columns:
        coarse, declared = read_type(text)
        listed.append(Column(column, digest(seed, column, declared or ""), coarse, declared))
    unlisted = () if closed and listed else (UnlistedColumns(None, seed),)
    rows = with_scans(seed, [seed])
    return Relation(name, tuple(listed), rows, keys=tuple(tuple(key) for key in keys), unlisted=unlisted)


def gone(name: str) -> Relation:
    """What a lookup returns for a table that is known not to exist. Reading it is an error."""
    return Relation(name, gone=True)
