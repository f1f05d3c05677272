"""Changes to `.avsc` files: their compatibility, and the datasets whose fields they change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.units.unit import Output, TableLookup, Unit, rehashed
from callisto_dagster.model.avro.changes import AvroChange, changes_between, compatibility
from callisto_dagster.model.avro.defaults import new_bad_defaults
from callisto_dagster.model.avro.schema import AvroSchema, SchemaFiles
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Caution, Unanalysed
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.reader import Change
from callisto_dagster.sql import declare

# Maps a schema file's path and the full names of its records to the datasets that hold them.
AvroDatasets = Callable[[str, Sequence[str]], Sequence[Dataset]]

_VERDICTS = {
    "full": "is fully compatible",
    "backward": "is backward compatible only: readers with the old schema cannot read new data",
    "forward": "is forward compatible only: readers with the new schema cannot read old data",
    "none": "is neither backward nor forward compatible",
}
_LISTED = 5


class AvroUnit(Unit):
    """Sets the columns of some datasets to the fields of one version of a schema."""

    kind = "schema"
    differs = True

    def __init__(
        self, file: str, tables: Sequence[str], old: AvroSchema, new: AvroSchema | None = None
    ) -> None:
        self.id = self.name = self.file = file
        self.writes = tuple(tables)
        self._old, self._schema = old, new or old
        self.changes = changes_between(old, new) if new else []

    def creates(self, table: str) -> bool:
        return True

    def run(self, lookup: TableLookup) -> list[Output]:
        return [self._output(table, lookup) for table in self.writes]

    @cached_property
    def _old_names(self) -> dict[str, str]:
        """New field name to old, for a field with an alias, or with a removed one's position and type."""
        olds, news = ({found.name for found in schema.fields} for schema in (self._old, self._schema))
        in_place = {
            new.name: old.name
            for old, new in zip(self._old.fields, self._schema.fields, strict=False)
            if old.type == new.type and old.name not in news and new.name not in olds
        }
        return in_place | {change.renamed_to: change.field for change in self.changes if change.renamed_to}

    def _output(self, table: str, lookup: TableLookup) -> Output:
        old = by_name(declare(table, [(found.name, found.sql_type) for found in self._old.fields]))
        relation = declare(table, [(found.name, found.sql_type) for found in self._schema.fields])
        renamed = self._old_names
        fields = [
            replace(c, value=old[renamed[c.name]].value) if renamed.get(c.name) in old else c
            for c in relation.columns
        ]
        # Columns that no schema file lists, such as partition keys, are kept.
        others = [c for c in lookup.relation(table).columns if c.name not in old | by_name(relation)]
        altered = [c.field for c in self.changes if c.kind in ("retyped", "nullability", "symbols")]
        relation = rehashed(replace(relation, columns=(*fields, *others)), "altered", altered)
        return Output(
            self, table, relation, frozenset({"table"}), code=repr((self._schema.fields, self.changes))
        )


@dataclass
class AvroReview:
    base: list[Unit] = field(default_factory=list)
    head: list[Unit] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    unanalysed: list[Unanalysed] = field(default_factory=list)


def review_avro(change: Change, names: Names, datasets_of: AvroDatasets) -> AvroReview:
    review = AvroReview()
    edited = {found.file for found in change.edited if found.kind == "avro"}
    if not edited:
        return review
    (before, _), (after, errors) = _read_all(change.base), _read_all(change.head)
    review.unanalysed += [Unanalysed(file=path, reason=why) for path, why in errors.items() if path in edited]
    for path, new in after.items():
        old = before.get(path) or next(
            (s for s in reversed(before.values()) if s.records == new.records), None
        )
        if edited.isdisjoint([path, *new.uses, *(old.uses if old else ())]):
            continue
        tables = [names.key(dataset) for dataset in datasets_of(path, [*new.records, *(old or new).records])]
        try:
            _compare(review, path, old, new, tables, names.key(new.records[0] if new.records else path))
        except InputError as error:
            review.unanalysed.append(Unanalysed(file=path, reason=str(error)))
    kept = {record for schema in after.values() for record in schema.records}
    for path in sorted(edited & before.keys() - after.keys() - errors.keys()):
        if records := [record for record in before[path].records if record not in kept]:
            review.base.append(AvroUnit(path, [names.key(records[0])], before[path]))
    return review


def _compare(
    review: AvroReview, path: str, old: AvroSchema | None, new: AvroSchema, tables: list[str], own: str
) -> None:
    if new.gaps:
        reason = f"{new.gaps[0]}. Add the file that defines it, or review the schema yourself."
        review.unanalysed.append(Unanalysed(file=path, reason=reason))
    refused = [fault for fault in new_bad_defaults(old.root if old else None, new.root) if fault.is_refused]
    for name, detail, _ in refused[:_LISTED]:
        reason = f"{_subject(name)} {detail}. Correct it, or readers and writers may refuse the schema."
        review.unanalysed.append(Unanalysed(file=path, reason=reason))
    if old is None:
        review.head.append(AvroUnit(path, [own], new))
        return
    head = AvroUnit(path, tables or [own], old, new)
    review.base.append(AvroUnit(path, tables or [own], old))
    review.head.append(head)
    if head.changes:
        words = f"{code(path)} {_VERDICTS[compatibility(head.changes)]}. {_listed(head.changes)}"
        if not tables:
            words += (
                " No known dataset holds these records: tie the file to one under `[[avro]]` to follow them."
            )
        review.cautions.append(Caution(kind="avro", words=words, file=path))


def _listed(changes: list[AvroChange]) -> str:
    worst = sorted(changes, key=lambda change: change.backward + change.forward)
    said = [f"{_subject(change.field)} {change.detail}" for change in worst[:_LISTED]]
    return "; ".join(said) + (f"; and {len(changes) - _LISTED} more." if changes[_LISTED:] else ".")


def _subject(field: str) -> str:
    return code(field) if field else "It"


def _read_all(codebase: Codebase) -> tuple[dict[str, AvroSchema], dict[str, str]]:
    """The schemas by path, and the error of each file that cannot be read."""
    texts, schemas, errors = {}, {}, {}
    for definition in (found for found in codebase.definitions.values() if found.kind == "avro"):
        rendering = codebase.render(definition, lambda _: None)
        if rendering.variants:
            texts[definition.file] = rendering.variants[0].sql
        else:
            errors[definition.file] = str(rendering.unreadable)
    files = SchemaFiles(texts)
    for path in sorted(texts):
        try:
            schemas[path] = files.read(path)
        except InputError as error:
            errors[path] = f"{error.problem}. {error.next_step or ''}".strip()
    return schemas, errors
