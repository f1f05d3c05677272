"""Turns the consumers that a tree defines into rows of the store."""

from collections.abc import Iterator

from msgspec import json
from msgspec.structs import replace

from callisto_dagster.model.code import ChosenDialect, ConsumerField, ConsumerSql
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables.code import CodeConsumerRow
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.sql.fields import FieldScript


def consumer_rows(repository: str, codebase: Codebase) -> Iterator[CodeConsumerRow]:
    for found in codebase.definitions.values():
        if not (consumer := found.consumer):
            continue
        rendering = codebase.render(found, lambda _: None)
        sql, problem = rendering.consumer or ConsumerSql(()), rendering.unreadable or rendering.broken
        script = FieldScript(sql, found.dialect, found.default_db, found.default_schema)
        stored = ConsumerSql(tuple(map(_scrubbed, sql.fields)), tuple(map(_scrubbed, sql.shared)))
        yield CodeConsumerRow(
            repository=repository,
            id=found.id,
            name=found.name,
            other_names=list(consumer.other_names),
            signatures=list(consumer.signatures),
            tool=consumer.tool,
            kind=consumer.kind,
            file=found.file,
            line=found.line,
            connection=consumer.connection and scrub(consumer.connection),
            namespace=consumer.namespace and scrub(consumer.namespace),
            dialect=found.dialect,
            is_dialect_stated=not ChosenDialect(found.dialect, found.dialect_source).is_guessed,
            default_db=found.default_db,
            default_schema=found.default_schema,
            depends_on=sorted({*found.depends_on, *script.reads}),
            owners=list(codebase.owners(found)),
            url=consumer.url and scrub(consumer.url),
            fields=json.encode(stored).decode(),
            problem=scrub(str(problem)) if problem else None,
        )


def _scrubbed(field: ConsumerField) -> ConsumerField:
    """A stored field is compared only with itself, so it needs no settings."""
    return replace(field, sql=scrub(field.sql), settings="")
