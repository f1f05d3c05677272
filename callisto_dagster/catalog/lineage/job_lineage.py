"""Works out one job's lineage: from its SQL, else from declared column edges, else by matching names."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from callisto_dagster.catalog.build.job_spec import BuiltSchema, ColumnLink, JobLineage, JobSpec, TableLink
from callisto_dagster.catalog.build.schemas import Columns
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.catalog.lineage.copies import copied_from
from callisto_dagster.catalog.lineage.facet_links import facet_links
from callisto_dagster.catalog.lineage.field_links import FieldReader
from callisto_dagster.catalog.lineage.file_links import EXTERNAL_RECORD, loaded_without_sql, record_column
from callisto_dagster.catalog.lineage.guessing import links_by_name
from callisto_dagster.catalog.lineage.link_groups import grouped
from callisto_dagster.catalog.lineage.lookups import Lookups
from callisto_dagster.catalog.lineage.resolver import is_location
from callisto_dagster.catalog.lineage.sql_links import SqlLineage, SqlReader
from callisto_dagster.identity.naming import holds_files
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, EdgeType, Evidence
from callisto_dagster.openlineage.decoding import FacetSets

Ends = tuple[Dataset, Dataset]


def lineage_of(spec: JobSpec, lookups: Lookups, facets: FacetSets, contents: LineageCache) -> JobLineage:
    reader = FieldReader if spec.fields else SqlReader
    parsed = reader(spec, spec.sql, lookups).read() if spec.sql else SqlLineage()
    in_sql = {(source, target) for target, sources in parsed.feeds.items() for source in sources}
    inputs = [one for one in spec.inputs if not is_inlined(one, spec) and one not in parsed.dropped]
    outputs = [one for one in spec.outputs if one not in parsed.dropped]
    declared = _declared_pairs(spec, parsed, inputs, outputs, lookups) - in_sql
    declared_sources: dict[Dataset, list[Dataset]] = defaultdict(list)
    for source, target in sorted(declared):
        declared_sources[target].append(source)
    problem = parsed.problem or spec.problem
    links = list(parsed.links)
    for target in outputs:
        if target not in parsed.feeds or problem or parsed.unresolved or declared_sources[target]:
            settled = {source for source, to in in_sql if to == target and not problem}
            guess = parsed.unresolved or target not in parsed.feeds
            links += _unparsed_links(
                spec, lookups, facets, target, declared_sources[target], settled, guess=guess
            )
    groups = grouped(links)
    pairs = tuple(_pairs(spec, (group.first for group in groups), in_sql, declared, complete=not problem))
    built = tuple(
        BuiltSchema(columns.dataset, contents.keep(columns.fields), columns.closed, view)
        for columns, view in parsed.built
        if columns.fields or view
    )
    reads = {*inputs, *parsed.reads, *(pair.source for pair in pairs)}
    writes = dict.fromkeys([*outputs, *sorted(parsed.feeds)])
    return JobLineage(
        pairs=pairs,
        links_id=contents.keep(groups),
        reads=tuple(sorted(reads)),
        writes=tuple(writes),
        built=built,
        dropped=tuple(sorted(parsed.dropped)),
        names=parsed.names,
        target=parsed.target,
        problem=problem,
        tags=tuple(parsed.tags),
    )


def is_inlined(dataset: Dataset, spec: JobSpec) -> bool:
    """dbt lists an ephemeral model as an input, though it is only a CTE of the SQL."""
    cte = f"__dbt__cte__{dataset.name.rpartition('.')[2]} as".lower()
    return spec.sql is not None and "__dbt__cte__" in spec.sql.text and cte in spec.sql.text.lower()


def _declared_pairs(
    spec: JobSpec, parsed: SqlLineage, inputs: list[Dataset], outputs: list[Dataset], lookups: Lookups
) -> set[Ends]:
    """Pairs every input with every output, unless SQL or matching table names show which feeds which."""
    copies = {} if parsed.feeds else copied_from(inputs, outputs, lookups.columns)
    sure = not (parsed.problem or spec.problem)
    return {
        (source, target)
        for target in outputs
        for source in (inputs if parsed.feeds else [*copies.get(target, inputs), *parsed.reads])
        if not (sure and target in parsed.feeds and source in parsed.reads)
    }


def _unparsed_links(
    spec: JobSpec,
    lookups: Lookups,
    facets: FacetSets,
    dataset: Dataset,
    sources: list[Dataset],
    settled: Collection[Dataset],
    *,
    guess: bool,
) -> list[ColumnLink]:
    def source_of(namespace: str, name: str) -> Columns | None:
        found = lookups.reported(namespace, name)
        return lookups.columns(found) if found else None

    target = lookups.columns(dataset)
    facets_id = dict(zip(spec.outputs, spec.facets_ids, strict=False)).get(dataset)
    stated = list(facet_links(facets[facets_id], target, source_of))
    stated = stated or [link for link in spec.stated if link.target == dataset]
    if stated or not guess:
        return [link for link in stated if link.source not in settled]
    inputs = [lookups.columns(source) for source in sources if source != dataset]
    if spec.kind != "load":
        return list(links_by_name(inputs, target))
    record = record_column(target) or target.find(EXTERNAL_RECORD)
    return [link for files in inputs for link in loaded_without_sql(files, target, record)]


def _pairs(
    spec: JobSpec, links: Iterable[ColumnLink], in_sql: set[Ends], declared: set[Ends], *, complete: bool
) -> Iterator[TableLink]:
    between: dict[Ends, list[ColumnLink]] = defaultdict(list)
    for link in links:
        between[link.source, link.target].append(link)
    for ends in sorted(in_sql | declared | between.keys()):
        if ends[0] == ends[1]:
            continue
        best = best_evidence(link.evidence for link in between[ends])
        parsed = ends in in_sql
        only_rows = all(link.type == "INDIRECT" for link in between[ends]) and (parsed or best == "declared")
        kind: EdgeType = "INDIRECT" if only_rows and complete else "DIRECT"
        if parsed:
            # With no column edge, SQL uses only a table's rows. A COPY takes fields without naming them.
            from_files = holds_files(ends[0].namespace) or is_location(ends[0].name)
            known = complete and (best is not None or not from_files)
            reason = "read in SQL" if spec.kind != "load" else spec.reason
            best = best or ("parsed" if known else None)
            yield TableLink(*ends, kind if known else "DIRECT", "parsed", best, known, reason)
        else:
            yield TableLink(*ends, kind, "declared", best, best == "declared", spec.reason)


def best_evidence(evidence: Iterable[Evidence | None]) -> Evidence | None:
    found = set(evidence)
    return next((one for one in EVIDENCE_RANK if one in found), None)
