"""The functions, procedures, policies and tags that any job's SQL defines, for the jobs that use them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from callisto_dagster.catalog.build.job_spec import LONG_AGO, JobSpec, JobSql
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.model.account_scripts import MASKING_TAG
from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.objects import ROUTINE_KINDS, object_kind, plain_name
from callisto_dagster.model.spelling import ends_with, last_part
from callisto_dagster.model.tables.catalog import TagRow
from callisto_dagster.sql import Relation, bind, parse
from callisto_dagster.sql.objects.policies.attachments import mask_on

_MAY_DEFINE = re.compile(r"(?:create|alter)\s++(?:\w++\s++){0,5}?(?:function|macro|procedure|policy|tag)\s")


def defining_specs(specs: Iterable[JobSpec]) -> list[JobSpec]:
    """Those whose SQL may define any, the weakest first: code, then what ran, then what a platform lists."""
    lasting = (spec for spec in specs if not spec.ended_at and spec.kind in ("job", "code"))
    defining = (spec for spec in lasting if spec.sql and _MAY_DEFINE.search(spec.sql.text.lower()))
    return sorted(defining, key=lambda one: (not one.in_code, not one.last_seen, one.last_seen or LONG_AGO))


class Routines:
    """The definitions are read without schemas, so they need no order among the jobs."""

    def __init__(self, index: LineageCache, definers: set[Job]) -> None:
        """The jobs whose SQL may define any are added to `definers`."""
        self._index, self._definers = index, definers
        self._by_name: dict[str, dict[Dataset, Relation]] = defaultdict(dict)

    def add(self, specs: Iterable[JobSpec]) -> None:
        for spec in defining_specs(specs):
            assert spec.sql
            self._definers.add(spec.job)
            for relation in self._defined_by(spec.sql):
                same = self._by_name[last_part(relation.name)]
                dataset = Dataset(spec.sql.namespace, relation.name)
                same[dataset] = _joined(same.get(dataset), relation)

    def _defined_by(self, sql: JobSql) -> list[Relation]:
        key = packed_digest("routines", code_version(), sql)
        found = self._index.get(key, list[Relation])
        if found is None:
            script = parse(sql.text, sql.dialect).without_bodies()
            written = bind(
                script, lambda _: None, database=sql.default_db, schema=sql.default_schema
            ).relations
            found = [
                one for name, one in written.items() if object_kind(name) in ROUTINE_KINDS and not one.gone
            ]
            self._index.put(key, found)
        return found

    def find(self, name: str, namespace: str) -> tuple[Dataset, Relation] | None:
        known = self._by_name.get(last_part(name), {})
        fitting = [one for one in known if ends_with(one.name, name) or ends_with(name, one.name)]
        fitting = [one for one in fitting if one.namespace == namespace]
        fitting = [one for one in fitting if one.name == name] or fitting
        return (fitting[0], known[fitting[0]]) if len(fitting) == 1 else None


def tags_on(dataset: Dataset, relation: Relation) -> Iterator[TagRow]:
    """The tags that SQL has set on a table, and a tag for each column that a policy masks."""
    attachments = relation.constraints.policies
    for one in attachments:
        if one.kind == "tag":
            tag = last_part(plain_name(one.name))
            yield TagRow(dataset.namespace, dataset.name, one.column or None, tag, one.value, "sql")
    for column in relation.columns if attachments else ():
        if (mask := mask_on(column, attachments)) and mask.policy:
            yield TagRow(
                dataset.namespace, dataset.name, column.name, MASKING_TAG, plain_name(mask.policy), "sql"
            )


def _joined(earlier: Relation | None, later: Relation) -> Relation:
    """The overloads of a routine may be defined apart, and so may a tag and its policies."""
    if earlier is None:
        return later
    definitions = {one.signature: one for one in (*earlier.definitions, *later.definitions)}
    columns = {one.name: one for one in (*earlier.columns, *later.columns)}
    policies = tuple(dict.fromkeys(earlier.constraints.policies + later.constraints.policies))
    return replace(
        later,
        columns=tuple(columns.values()),
        definitions=tuple(definitions.values()),
        constraints=replace(later.constraints, policies=policies),
    )
