"""One activity's lineage: from its SQL, else from what is stated about it, else by name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from callisto_dagster.catalog.build.job_spec import Built, ColumnLink, JobLineage, JobSpec, TableLink
from callisto_dagster.catalog.build.schemas import Columns
from callisto_dagster.catalog.lineage.cache import Cache
from callisto_dagster.catalog.lineage.copies import copied_from
from callisto_dagster.catalog.lineage.facet_links import facet_links
from callisto_dagster.catalog.lineage.file_links import EXTERNAL_RECORD, loaded_unseen, record_column
from callisto_dagster.catalog.lineage.guessing import links_by_name
from callisto_dagster.catalog.lineage.lookups import Lookups
from callisto_dagster.catalog.lineage.resolver import is_location
from callisto_dagster.catalog.lineage.sql_links import Parsed, SqlReader
from callisto_dagster.identity.naming import holds_files
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, EdgeType, Evidence
from callisto_dagster.openlineage.decoding import FacetSets

Ends = tuple[Dataset, Dataset]


def read_activity(activity: JobSpec, lookups: Lookups, facets: FacetSets, contents: Cache) -> JobLineage:
    parsed = SqlReader(activity, activity.sql, lookups).read() if activity.sql else Parsed()
    shown = {(source, target) for target, sources in parsed.feeds.items() for source in sources}
    inputs = [one for one in activity.inputs if not is_inlined(one, activity) and one not in parsed.dropped]
    outputs = [one for one in activity.outputs if one not in parsed.dropped]
    told = _told_pairs(activity, parsed, inputs, outputs, lookups) - shown
    told_sources: dict[Dataset, list[Dataset]] = defaultdict(list)
    for source, target in sorted(told):
        told_sources[target].append(source)
    problem = parsed.problem or activity.problem
    links = list(parsed.links)
    for target in outputs:
        if target not in parsed.feeds or problem or parsed.unresolved or told_sources[target]:
            settled = {source for source, to in shown if to == target and not problem}
            guess = parsed.unresolved or target not in parsed.feeds
            links += _unparsed_links(
                activity, lookups, facets, target, told_sources[target], settled, guess=guess
            )
    links = [link for link in dict.fromkeys(links) if not _is_loop(link)]
    pairs = tuple(_pairs(activity, links, shown, told, complete=not problem))
    built = tuple(
        Built(columns.dataset, contents.keep(columns.fields), columns.closed, view)
        for columns, view in parsed.built
        if columns.fields or view
    )
    reads = {*inputs, *parsed.reads, *(pair.source for pair in pairs)}
    writes = dict.fromkeys([*outputs, *sorted(parsed.feeds)])
    return JobLineage(
        pairs=pairs,
        links_id=contents.keep(links),
        reads=tuple(sorted(reads)),
        writes=tuple(writes),
        built=built,
        dropped=tuple(sorted(parsed.dropped)),
        names=parsed.names,
        target=parsed.target,
        problem=problem,
    )


def is_inlined(dataset: Dataset, activity: JobSpec) -> bool:
    """dbt lists an ephemeral model as an input, though it is only a CTE of the SQL."""
    cte = f"__dbt__cte__{dataset.name.rpartition('.')[2]} as".lower()
    return (
        activity.sql is not None and "__dbt__cte__" in activity.sql.text and cte in activity.sql.text.lower()
    )


def _told_pairs(
    activity: JobSpec, parsed: Parsed, inputs: list[Dataset], outputs: list[Dataset], lookups: Lookups
) -> set[Ends]:
    """Every input may feed every output, but where SQL, or else names, say which feeds which."""
    copies = {} if parsed.feeds else copied_from(inputs, outputs, lookups.columns)
    sure = not (parsed.problem or activity.problem)
    return {
        (source, target)
        for target in outputs
        for source in (inputs if parsed.feeds else [*copies.get(target, inputs), *parsed.reads])
        if not (sure and target in parsed.feeds and source in parsed.reads)
    }


def _unparsed_links(
    activity: JobSpec,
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
    facets_id = dict(zip(activity.outputs, activity.facets_ids, strict=False)).get(dataset)
    stated = list(facet_links(facets[facets_id], target, source_of))
    stated = stated or [link for link in activity.stated if link.target == dataset]
    if stated or not guess:
        return [link for link in stated if link.source not in settled]
    inputs = [lookups.columns(source) for source in sources if source != dataset]
    if activity.kind != "load":
        return list(links_by_name(inputs, target))
    record = record_column(target) or target.find(EXTERNAL_RECORD)
    return [link for files in inputs for link in loaded_unseen(files, target, record)]


def _is_loop(link: ColumnLink) -> bool:
    return link.source == link.target and link.column == link.to_column


def _pairs(
    activity: JobSpec, links: Iterable[ColumnLink], shown: set[Ends], told: set[Ends], *, complete: bool
) -> Iterator[TableLink]:
    between: dict[Ends, list[ColumnLink]] = defaultdict(list)
    for link in links:
        between[link.source, link.target].append(link)
    for ends in sorted(shown | told | between.keys()):
        if ends[0] == ends[1]:
            continue
        best = best_evidence(link.evidence for link in between[ends])
        parsed = ends in shown
        only_rows = all(link.type == "INDIRECT" for link in between[ends]) and (parsed or best == "declared")
        kind: EdgeType = "INDIRECT" if only_rows and complete else "DIRECT"
        if parsed:
            # With no column edge, SQL uses only a table's rows. A COPY takes fields without naming them.
            from_files = holds_files(ends[0].namespace) or is_location(ends[0].name)
            known = complete and (best is not None or not from_files)
            reason = "read in SQL" if activity.kind != "load" else activity.reason
            best = best or ("parsed" if known else None)
            yield TableLink(*ends, kind if known else "DIRECT", "parsed", best, known, reason)
        else:
            yield TableLink(*ends, kind, "declared", best, best == "declared", activity.reason)


def best_evidence(evidence: Iterable[Evidence | None]) -> Evidence | None:
    found = set(evidence)
    return next((one for one in EVIDENCE_RANK if one in found), None)
