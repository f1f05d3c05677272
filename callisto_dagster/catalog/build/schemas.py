"""Each dataset's columns over time, from every source that reports them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from msgspec import Struct

from callisto_dagster.catalog.build.job_spec import LONG_AGO
from callisto_dagster.identity.naming import dialect_of
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import SchemaSource

_METADATA = ("snowflake", "avro")


class SchemaField(Struct, frozen=True, array_like=True, gc=False):
    name: str
    type: str | None = None
    description: str | None = None
    nested: bool = False


@dataclass
class Schema:
    """`id` differs whenever the columns do, so that they are loaded only when something has changed."""

    id: str
    source: SchemaSource
    closed: bool
    load: Callable[[], Sequence[SchemaField]]
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    # Reported by a job that writes the dataset. A reader may list only the columns that it uses.
    by_writer: bool = True
    # Pieced together from runs that list only the columns that they used, so it replaces no other list.
    is_partial: bool = False


@dataclass
class Columns:
    """A schema's columns, for finding one under the spelling of another platform."""

    dataset: Dataset
    fields: Sequence[SchemaField] = ()
    closed: bool = False

    def __post_init__(self) -> None:
        self.closed = self.closed and bool(self.fields)
        self._names = {one.name: one.name for one in self.fields}

    @cached_property
    def _loose_names(self) -> dict[str, str]:
        return {_loose(one.name): one.name for one in reversed(self.fields)} | self._names

    def find(self, name: str) -> str | None:
        folded = name.lower() if name.isupper() else name
        if found := self._names.get(folded):
            return found
        names = self._loose_names
        return names.get(folded) or names.get(name) or names.get(_loose(name))

    def spell(self, name: str) -> str:
        """The schema's spelling, else the one that the platform would give the name."""
        return self.find(name) or reported_column(self.dataset, name)

    @property
    def top_level(self) -> list[str]:
        return [one.name for one in self.fields if not one.nested]


def _loose(name: str) -> str:
    return name.strip('"`').lower()


def reported_column(dataset: Dataset, name: str) -> str:
    """Our spelling of a column that a producer names. Files and topics keep their letter case."""
    return _loose(name) if dialect_of(dataset.namespace) else name


class Schemas:
    def __init__(self) -> None:
        self._offers: dict[Dataset, list[Schema]] = defaultdict(list)

    def offer(self, dataset: Dataset, schema: Schema) -> None:
        self._offers[dataset].append(schema)

    def copy(self) -> "Schemas":
        copied = Schemas()
        copied._offers.update((dataset, list(offers)) for dataset, offers in self._offers.items())
        return copied

    def is_listed(self, dataset: Dataset, time: datetime | None) -> bool:
        """Whether a platform lists all its columns, so that no SQL that builds it changes what `at` gives."""
        schema = self.at(dataset, time)
        if not (schema and schema.source in _METADATA and schema.closed):
            return False
        return time is None or (schema.first_seen or LONG_AGO) <= time

    def at(self, dataset: Dataset, time: datetime | None = None) -> Schema | None:
        """The most trusted of each source's latest schemas, now or at an earlier time."""
        offers = self._offers.get(dataset, [])
        if len(offers) < 2:
            return offers[0] if offers else None
        if time is not None:
            offers = [one for one in offers if (one.first_seen or LONG_AGO) <= time] or offers
        latest = {(one.source, one.by_writer, one.is_partial): one for one in sorted(offers, key=_recency)}
        return max(latest.values(), key=_trust, default=None)

    def is_superseded(self, dataset: Dataset, schema_id: str, closed: bool, since: datetime) -> bool:
        """Whether SQL has built the dataset with other columns at that time or later."""
        return any(
            one.source == "sql"
            and (one.id, one.closed) != (schema_id, closed)
            and (one.last_seen or LONG_AGO) >= since
            for one in self._offers.get(dataset, ())
        )

    def columns(self, dataset: Dataset, time: datetime | None = None) -> Columns:
        schema = self.at(dataset, time)
        return Columns(dataset, schema.load(), schema.closed) if schema else Columns(dataset)

    def history(self) -> Iterator[tuple[Dataset, Schema]]:
        """Each schema that differs from what the same source said before it."""
        for dataset, offers in self._offers.items():
            last: dict[str, str] = {}
            written = {one.source for one in offers if one.by_writer}
            lists = [one for one in offers if not one.is_partial] or offers
            for schema in sorted(lists, key=lambda one: (one.first_seen or LONG_AGO, one.id)):
                counts = schema.by_writer or schema.source not in written
                if counts and last.get(schema.source) != schema.id:
                    last[schema.source] = schema.id
                    yield dataset, schema


def _recency(schema: Schema) -> tuple[datetime, datetime, str]:
    return schema.last_seen or LONG_AGO, schema.first_seen or LONG_AGO, schema.id


def _trust(schema: Schema) -> tuple[bool, bool, bool, bool, bool, bool, datetime]:
    # A warehouse's own list first. Then a complete list, and what ran before what is only in code.
    # A producer's facet may be left over from an earlier build, so the SQL that built the table beats it.
    return (
        schema.source in _METADATA and schema.closed,
        schema.closed,
        schema.source != "code",
        schema.by_writer,
        schema.source == "sql",
        not schema.is_partial,
        schema.last_seen or LONG_AGO,
    )
