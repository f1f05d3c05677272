"""Finds the dataset behind each name in a job's SQL, and tells the binder its columns."""

import re

from callisto_dagster import sql as binder
from callisto_dagster.catalog.build.job_spec import JobSpec
from callisto_dagster.catalog.lineage.lookups import Lookups
from callisto_dagster.catalog.lineage.resolver import is_location
from callisto_dagster.identity.naming import dialect_of, holds_files_or_topics
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.objects import ROUTINE_KINDS, object_kind
from callisto_dagster.model.spelling import split_name
from callisto_dagster.sql import Relation
from callisto_dagster.sql.script import tables_of

SCRATCH = re.compile(r"__dbt_(tmp|backup)\w*\"?$", re.IGNORECASE)
_SYSTEM = re.compile(
    r"(^|\.)(information_schema|pg_catalog)\.|^snowflake\.\w+\."
    r"|(^|\.)pg_(class|namespace|tables|views|matviews|attribute|index|indexes|depend|rewrite|stat_\w+)$"
)


def is_table(name: str) -> bool:
    return not (is_location(name) or object_kind(name) or SCRATCH.search(name) or _SYSTEM.search(name))


class SqlNames:
    def __init__(self, spec: JobSpec, lookups: Lookups) -> None:
        self._spec, self._lookups = spec, lookups
        # By each name that was looked up, and by the name that the binder was given for a routine.
        self.datasets: dict[str, Dataset | None] = {}
        # By the names in the SQL that stand for a dataset.
        self.named: dict[str, Dataset] = {}
        # The binder knows a dataset by one name, however many ways the SQL spells it.
        self.first_names: dict[Dataset, str] = {}
        self.unresolved = False

    def resolve(self, tables: binder.Tables) -> None:
        for names, is_written in ((tables.writes, True), (tables.reads, False)):
            names = tuple(name for name in names if is_table(name) and name not in self.datasets)
            self.datasets |= {name: self._lookups.table(name, is_written) for name in names}
        self._pair_unmatched(tables.writes, self._spec.outputs)
        self._pair_unmatched(tables.reads, self._spec.inputs)
        self.unresolved = None in self.datasets.values()
        self.named = {name: dataset for name, dataset in self.datasets.items() if dataset}

    def _pair_unmatched(self, names: tuple[str, ...], own: tuple[Dataset, ...]) -> None:
        """If one name in the SQL and one of the run's paths or topics are left over, they are the same."""
        unnamed = [dataset for dataset in own if dataset not in self.datasets.values()]
        unmatched = [name for name in names if name in self.datasets and self.datasets[name] not in own]
        if len(unnamed) == len(unmatched) == 1 and len(split_name(unmatched[0])) == 1:
            namespace = unnamed[0].namespace
            if holds_files_or_topics(namespace) or self.datasets[unmatched[0]] is None:
                self.datasets[unmatched[0]] = unnamed[0]

    def relation(self, name: str, *, trusted: bool) -> Relation | None:
        if object_kind(name) in ROUTINE_KINDS:
            return self._routine(name)
        if not (dataset := self.datasets.get(name)):
            return None
        return self.declared(name, dataset, trusted=trusted)

    def declared(self, name: str, dataset: Dataset, *, trusted: bool = True) -> Relation:
        columns = self._lookups.columns(dataset)
        spelled = dialect_of(dataset.namespace) is not None
        typed = {
            one.name if spelled else one.name.lower(): one.type if trusted else None
            for one in columns.fields
            if not one.nested
        }
        return binder.declare(
            self.first_names.setdefault(dataset, name), typed, closed=columns.closed and trusted
        )

    def _routine(self, name: str) -> Relation | None:
        """Also resolves the tables in a function's body, which the job's own text does not name."""
        found = self._lookups.routine(name)
        if found is None:
            return None
        dataset, relation = found
        self.datasets[dataset.name] = self.named[name] = dataset
        for one in relation.definitions if object_kind(name) == "function" else ():
            for table in filter(is_table, tables_of(one).reads):
                if table not in self.datasets and (read := self._lookups.table(table, False)):
                    self.datasets[table] = self.named[table] = read
        return relation
