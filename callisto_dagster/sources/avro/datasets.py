"""Groups files into datasets: one for each prefix, mapped schema, registry subject or lone file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from posixpath import join

from callisto_dagster.model.avro.schema import AvroField, AvroSchema, SchemaFiles
from callisto_dagster.model.config.sources import AvroSource, mapped_dataset
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.avro import AvroDatasetRow, AvroFileRow
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow, TypedName
from callisto_dagster.sources.avro import layout
from callisto_dagster.sources.avro.header import registry_entries
from callisto_dagster.sources.avro.listing import age_order


@dataclass(frozen=True)
class _FileSchema:
    file: AvroFileRow
    schema: AvroSchema
    mapped: bool = False

    @property
    def order(self) -> tuple[object, ...]:
        """Oldest first. Container files sort after schema files, so the data's own schema wins."""
        version = self.schema.entry.version if self.schema.entry else 0
        return self.file.container, version, age_order(self.file.path, self.file.modified_at)


@dataclass(frozen=True)
class AvroDataset:
    row: AvroDatasetRow
    # Each list of columns that its files show, the current one last.
    versions: list[SchemaHistoryRow]
    gaps: list[str]


def find_datasets(
    files: Sequence[AvroFileRow], texts: Mapping[str, str], sources: Sequence[AvroSource]
) -> list[AvroDataset]:
    groups: dict[Dataset, list[_FileSchema]] = defaultdict(list)
    readable = [(file, texts[file.schema_id]) for file in files if file.schema_id]
    for dataset, described in (*_containers(readable), *_schema_files(readable, sources)):
        groups[dataset].append(described)
    return [
        _found(dataset, sorted(group, key=lambda each: each.order))
        for dataset, group in sorted(groups.items())
    ]


def _containers(files: list[tuple[AvroFileRow, str]]) -> Iterator[tuple[Dataset, _FileSchema]]:
    read = cache(lambda text: SchemaFiles({"": text}).read(""))
    for file, text in files:
        if file.container:
            prefix, _ = layout.split_folder(layout.folder_of(file.path))
            yield Dataset(file.namespace, prefix), _FileSchema(file, read(text))


def _schema_files(
    files: list[tuple[AvroFileRow, str]], sources: Sequence[AvroSource]
) -> Iterator[tuple[Dataset, _FileSchema]]:
    entries = {
        f"{file.namespace}/{file.path}" + (f"#{at}" if at else ""): (file, entry)
        for file, text in files
        if not file.container
        for at, entry in enumerate(registry_entries(text))
    }
    schemas = SchemaFiles({place: text for place, (_, text) in entries.items()})
    for place, (file, _) in entries.items():
        schema = schemas.read(place)
        subject = schema.entry.subject if schema.entry else ""
        name = join(layout.folder_of(file.path), subject) if subject else file.path
        mapped = mapped_dataset(sources, file.path) or mapped_dataset(sources, name)
        yield mapped or Dataset(file.namespace, name), _FileSchema(file, schema, bool(mapped))


def _found(dataset: Dataset, group: list[_FileSchema]) -> AvroDataset:
    """Takes the files oldest first. A topic may carry several types, so the newest of each type counts."""
    by_type = {
        tuple(each.schema.records): each
        for each in group
        if each.schema.entry is None or each is group[-1] or each.mapped
    }
    current = sorted(by_type.values(), key=lambda each: each.order, reverse=True)
    fields: dict[str, AvroField] = {}
    for each in current:
        for field in each.schema.fields:
            fields.setdefault(field.name, field)
    folders = (
        layout.split_folder(layout.folder_of(each.file.path))[1] for each in group if each.file.container
    )
    keys = {segment.partition("=")[0]: None for segments in folders for segment in segments if "=" in segment}
    gaps = [gap for each in current for gap in each.schema.gaps]
    in_bucket = dataset.namespace.startswith(("s3:", "gs:", "abfs", "hdfs:", "file"))
    described = any(each.mapped or each.file.container for each in group)
    row = AvroDatasetRow(
        dataset.namespace,
        dataset.name,
        "schema" if not described else "files" if in_bucket or group[-1].file.container else "topic",
        sorted({record for each in group for record in each.schema.records}),
        list(fields.values()),
        [key for key in keys if key not in fields],
        not gaps,
        sorted({each.file.path for each in current}),
        max(each.file.modified_at for each in current),
    )
    return AvroDataset(row, _versions(row, group if len(current) == 1 else group[-1:]), gaps)


def _versions(row: AvroDatasetRow, group: list[_FileSchema]) -> list[SchemaHistoryRow]:
    """A version dates from the first file that has it."""

    def version(fields: list[AvroField], changed_at: datetime, path: str) -> SchemaHistoryRow:
        columns = [TypedName(field.name, field.type) for field in fields]
        return SchemaHistoryRow(row.namespace, row.name, 0, changed_at, path, columns)

    alike = [each for each in group if each.file.container == group[-1].file.container]
    shown = [version(each.schema.fields, each.file.modified_at, each.file.path) for each in alike[:-1]]
    shown.append(version(row.fields, group[-1].file.modified_at, group[-1].file.path))
    firsts: dict[tuple[TypedName, ...], SchemaHistoryRow] = {}
    for each in shown:
        firsts.setdefault(tuple(each.columns), each)
    current = firsts.pop(tuple(shown[-1].columns))
    return [*firsts.values(), current]
