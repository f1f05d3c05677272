"""The column edges into each field of a consumer that code defines."""

from collections.abc import Iterator
from functools import partial

from msgspec import json
from msgspec.structs import replace

from callisto_dagster.catalog.build.job_spec import ColumnLink
from callisto_dagster.catalog.build.schemas import Columns
from callisto_dagster.catalog.lineage.sql_links import SqlLineage, SqlReader
from callisto_dagster.model.code import ConsumerSql
from callisto_dagster.sql.fields import BoundField, FieldScript


class FieldReader(SqlReader):
    def read(self) -> SqlLineage:
        spec, sql, found, names = self._spec, self._sql, self._found, self._names
        consumer = json.decode(spec.fields or "", type=ConsumerSql)
        script = FieldScript(consumer, sql.dialect, sql.default_db, sql.default_schema)
        names.datasets = {name: self._lookups.table(name, False) for name in script.reads}
        names.named = {name: dataset for name, dataset in names.datasets.items() if dataset}
        # A field keeps its edges while a schema that we hold lacks its column.
        bound = script.bind(partial(names.relation, trusted=True))
        if bound.errors:
            bound = script.bind(partial(names.relation, trusted=False))
        target = Columns(spec.outputs[0])
        fields = script.by_field(bound)
        found.links = [link for field in fields for link in self._field_links(field, target)]
        found.links += spec.stated
        found.names = names.named
        found.reads = {*found.names.values(), *spec.inputs}
        found.feeds[target.dataset] = set(found.reads)
        found.problem = next(filter(None, map(_problem, fields)), None)
        return found

    def _field_links(self, bound: BoundField, target: Columns) -> Iterator[ColumnLink]:
        into = None if bound.field.is_check else bound.field.name or None
        for source in bound.sources:
            for link in self._source_links(source, target, into):
                yield replace(link, type="INDIRECT") if bound.field.is_check else link


def _problem(bound: BoundField) -> str | None:
    why = bound.why_unbound
    return f"{why.file}:{why.line or bound.field.line}: {why.reason}" if why else None
