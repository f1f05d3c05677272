"""Finds the consumers: in code, in query history, in dbt exposures, among jobs, and in the registry."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Raw

from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.from_platforms import WarehouseObjects, read_links, tables_read
from callisto_dagster.catalog.build.job_spec import ColumnLink, JobSpec, JobSql
from callisto_dagster.catalog.build.markers import TOOLS
from callisto_dagster.catalog.build.registry import Registered, consumer_kind, listed
from callisto_dagster.identity.consumer_tables import loose_name
from callisto_dagster.identity.naming import platform_of
from callisto_dagster.identity.search import NameIndex
from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.graph import CONSUMER_KINDS, ConsumerKind
from callisto_dagster.model.names import Dataset, Job, Node
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.tables.code import CodeConsumerRow, CodeExposureRow
from callisto_dagster.openlineage.facets import EXPOSURES

REGISTRY = "registry"
READERS = "reader"
EXPOSURE = "exposure"
CODE = "code"

_PLATFORMS: dict[str, ConsumerKind] = {name: tool.kind for name, tool in TOOLS.items()} | {
    "quicksight": "dashboard", "redash": "dashboard", "grafana": "dashboard", "wandb": "ml_model",
    "gsheets": "spreadsheet",
}  # fmt: skip
# A query's edges end once its consumer has sent only other queries for this long.
_FORGOTTEN = timedelta(days=100)


class ConsumerQuery(NamedTuple):
    """One consumer's SELECTs that differ only in their literals, with the latest one's text."""

    tool: str
    consumer: str
    namespace: str
    query_id: str
    text: str | None
    truncated: bool
    database: str | None
    schema: str | None
    first_seen: datetime | None
    last_seen: datetime | None


def _reads(consumer: Dataset, inputs: Iterable[Dataset], reason: str) -> JobSpec:
    job = Job(consumer.namespace, consumer.name)
    return JobSpec(job=job, kind="consumer", reason=reason, inputs=tuple(sorted(inputs)), outputs=(consumer,))


def mark_reported(draft: CatalogDraft) -> None:
    """A dataset that events report is a consumer if its facet, its platform or the config says so."""
    for dataset, facts in draft.datasets.items():
        entry, platform = draft.namespaces.get(dataset.namespace), platform_of(dataset.namespace)
        by_platform = _PLATFORMS.get(platform) if "://" in dataset.namespace else None
        facts.kind = (entry and entry.kind) or facts.kind or by_platform
        if facts.kind in CONSUMER_KINDS:
            facts.found_in.add("openlineage")
            facts.tool = platform


class Consumers:
    """Adds consumers. An exposure or a registry entry with the name of a known consumer is merged into it."""

    def __init__(
        self,
        draft: CatalogDraft,
        registered: Sequence[Registered],
        names_in_code: Mapping[str, Mapping[str, Dataset]],
    ) -> None:
        """`names_in_code` has, by repository, the dataset behind each relation that its code names."""
        self._draft, self._registered, self.names_in_code = draft, registered, names_in_code
        self._named: dict[str, list[Dataset]] = defaultdict(list)
        # The consumers that code defines, each with its node; and the nodes by their other names.
        self.defined: list[tuple[CodeConsumerRow, Dataset]] = []
        self._also_called: dict[str, set[Dataset]] = defaultdict(set)
        for dataset, facts in draft.datasets.items():
            if facts.kind in CONSUMER_KINDS:
                self._named[dataset.name.casefold()].append(dataset)

    def _find(self, namespace: str, name: str, kind: ConsumerKind, found_in: str) -> Dataset:
        known = self._named[name.casefold()]
        same = known or sorted(self._also_called.get(loose_name(name), ()))
        if namespace in TOOLS:  # Query history gives a dashboard's id as the last word of its name.
            same = sorted(self._also_called.get(loose_name(name.split(" ", 2)[-1]), ()))
            same = [one for one in same if self._draft.datasets[one].tool == namespace]
        is_matched = namespace in (REGISTRY, EXPOSURE) or (
            namespace in TOOLS and name.split()[1:2] == ["dashboard"]
        )
        if len(same) == 1 and is_matched:
            namespace, name = same[0].namespace, same[0].name
        dataset = self._draft.identities.merged(Dataset(namespace, name))
        is_new = dataset not in self._draft.datasets
        facts = self._draft.datasets[dataset]
        facts.kind, facts.invented = facts.kind or kind, facts.invented or is_new
        facts.found_in.add(found_in)
        if dataset not in known:
            known.append(dataset)
        return dataset

    def add_defined(self, rows: Iterable[CodeConsumerRow]) -> None:
        """Adds the nodes of consumers that code defines. One that events report too keeps that identity."""
        draft, taken = self._draft, set[Dataset]()
        reported = {
            (facts.tool, loose_name(dataset.name)): dataset
            for dataset, facts in draft.datasets.items()
            if facts.kind in CONSUMER_KINDS
        }
        for row in rows:
            names = [loose_name(name) for name in (row.name, *row.other_names)]
            same = (reported[row.tool, name] for name in names if (row.tool, name) in reported)
            dataset = next(same, Dataset(row.tool, row.name))
            if dataset in taken:
                dataset = Dataset(f"{row.tool}:{row.repository}", row.name)
            taken.add(dataset)
            is_new = dataset not in draft.datasets
            facts = draft.datasets[dataset]
            facts.kind, facts.tool, facts.invented = row.kind, row.tool, facts.invented or is_new
            facts.owners, facts.url = tuple(row.owners) or facts.owners, row.url or facts.url
            facts.in_code = True
            facts.found_in.add(CODE)
            self.defined.append((row, dataset))
            if is_new:
                self._named[dataset.name.casefold()].append(dataset)
            for name in names:
                self._also_called[name].add(dataset)

    def add_queries(
        self,
        queries: Iterable[ConsumerQuery],
        last_queries: Mapping[tuple[str, str], datetime],
        roles: Mapping[tuple[str, str], set[str]],
        warehouse: WarehouseObjects,
    ) -> None:
        draft = self._draft
        for query in queries:
            tool = TOOLS.get(query.tool)
            consumer = self._find(
                query.tool, query.consumer, tool.kind if tool else "reader", "query_history"
            )
            facts, record = draft.datasets[consumer], warehouse.accesses.get(query.query_id)
            facts.exists, facts.tool = True, facts.tool or (query.tool if tool else None)
            facts.roles.update(roles.get((query.tool, query.consumer), ()))
            spec = _reads(
                consumer, tables_read(draft, record) if record else (), "Snowflake's access history"
            )
            spec.names_no_field = CODE in facts.found_in
            spec.first_seen, spec.last_seen = query.first_seen, query.last_seen
            spec.stated = read_links(draft, record, consumer) if record else ()
            if query.text and not query.truncated:
                namespace = draft.identities.namespace(query.namespace)
                spec.sql = JobSql(query.text, "snowflake", namespace, query.database, query.schema)
            elif not record:
                spec.problem = "Snowflake cut or hid the text of one of its queries"
            if last_query_at := last_queries.get((query.tool, query.consumer)):
                draft.queried_as.setdefault(spec.job, (query.tool, query.consumer))
                if query.last_seen and query.last_seen + _FORGOTTEN < last_query_at:
                    spec.ended_at = query.last_seen + _FORGOTTEN
            draft.specs.append(spec)

    def add_exposures(
        self,
        facets: Mapping[Dataset, dict[str, Raw]],
        in_code: Iterable[CodeExposureRow],
    ) -> None:
        reads: dict[Dataset, set[Dataset]] = defaultdict(set)
        for dataset in facets:
            for exposure in EXPOSURES.or_empty(facets[dataset]):
                reads[self._exposure(exposure.name, exposure.type, exposure.url, ())].add(dataset)
        for consumer, inputs in reads.items():
            self._draft.specs.append(_reads(consumer, inputs, "a dbt exposure"))
        for row in in_code:
            consumer = self._exposure(row.name, row.kind, row.url, row.owners)
            known = {one.name: node for one, node in self.defined if one.repository == row.repository}
            known |= self.names_in_code.get(row.repository, {})
            spec = _reads(
                consumer, {known[name] for name in row.depends_on if name in known}, "a dbt exposure"
            )
            spec.in_code = True
            self._draft.specs.append(spec)

    def _exposure(self, name: str, kind: str | None, url: str | None, owners: Iterable[str]) -> Dataset:
        consumer = self._find(EXPOSURE, name, consumer_kind(kind) or "application", "exposure")
        facts = self._draft.datasets[consumer]
        facts.url, facts.owners = facts.url or url, facts.owners or tuple(owners)
        return consumer

    def add_reading_jobs(self, writes: Mapping[Job, bool]) -> None:
        """Turns each job that reads data into a consumer, if nothing in its application has written any."""
        writing = {self._draft.application(job) for job in writes if writes[job]}
        for spec in self._draft.specs:
            is_run = spec.kind == "job" and spec.succeeded and not object_kind(spec.job.name)
            if is_run and self._draft.application(spec.job) not in writing:
                job = self._draft.jobs[spec.job]
                kind = job.consumer_kind or "job"
                consumer = self._find(spec.job.namespace, spec.job.name, kind, "openlineage")
                facts = self._draft.datasets[consumer]
                facts.tool, facts.owners = job.integration, facts.owners or job.owners
                spec.kind, spec.outputs, spec.reason = (
                    "consumer",
                    (consumer,),
                    "an input of its runs",
                )

    def add_registered(self, names: NameIndex[Dataset]) -> list[JobSpec]:
        specs = []
        for entry in self._registered:
            kind = consumer_kind(entry.kind)
            consumer = self._find(REGISTRY, entry.name, kind or "application", REGISTRY)
            facts = self._draft.datasets[consumer]
            self._draft.dependencies.registered.add(consumer)
            facts.kind, facts.url = kind or facts.kind, entry.url or facts.url
            facts.owners = tuple(listed(entry.owner)) or facts.owners
            reads = list(filter(None, (find_node(self._draft, names, text) for text in listed(entry.reads))))
            whole = {node.dataset for node in reads if not node.column}
            spec = _reads(consumer, {node.dataset for node in reads}, "registered by hand")
            spec.stated = tuple(
                ColumnLink(node.dataset, node.column, consumer, None, "declared", spec.reason)
                for node in reads
                if node.column and node.dataset not in whole
            )
            specs.append(spec)
        return specs


def find_node(draft: CatalogDraft, names: NameIndex[Dataset], text: str) -> Node | None:
    """The dataset, or the dataset's column, that the registry names. Adds a note if there is none."""
    cuts = [len(text), *(place for place in reversed(range(len(text))) if text[place] == ".")]
    cut = next((cut for cut in cuts if names.matches(text[:cut])), cuts[len(cuts) > 2])
    try:
        dataset = names.find(text[:cut], "dataset")
    except InputError as error:
        draft.notes.append(f"the registry names `{text}`, but {error}")
        return None
    draft.dependencies.registered.add(dataset)
    if not (column := text[cut + 1 :]):
        return Node(dataset.namespace, dataset.name)
    columns = draft.schemas.columns(dataset)
    if columns.closed and not columns.find(column):
        advice = did_you_mean(column, columns.top_level) or ""
        draft.notes.append(
            f"the registry names `{text}`, but {dataset.name} has no such column. {advice}".strip()
        )
        return None
    return Node(dataset.namespace, dataset.name, columns.spell(column))
