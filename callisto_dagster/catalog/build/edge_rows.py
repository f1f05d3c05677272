"""Turns each job's lineage into the rows of `table_lineage` and `column_lineage`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from callisto_dagster.catalog.build.draft import earliest, latest
from callisto_dagster.catalog.build.job_spec import LONG_AGO, ColumnLink, JobLineage, JobSpec, TableLink
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.catalog.lineage.job_lineage import best_evidence
from callisto_dagster.catalog.lineage.link_groups import LinkGroup
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.graph import SeenIn
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, Job
from callisto_dagster.model.tables.catalog import TableEdgeRow
from callisto_dagster.model.treatment import TREATMENT_RANK

Item = TypeVar("Item")
JobLineages = Sequence[tuple[JobSpec, JobLineage]]

# With its two columns, these tell a column edge from the job's others.
_EDGE_KEY = attrgetter("source", "field", "target", "to_field", "type", "subtype")


class RowGroup(NamedTuple):
    """Rows that differ in few columns. `own` has the values of each of those, and `shared` the others."""

    shared: tuple[object, ...]
    own: tuple[Sequence[object], ...]


class Span(NamedTuple):
    first_seen: datetime | None
    last_seen: datetime | None
    ended_at: datetime | None
    seen_in: SeenIn


def seen_in(in_code: bool, at_runtime: bool) -> SeenIn:
    return "both" if in_code and at_runtime else "code" if in_code else "runtime"


def _span(spec: JobSpec, ended: Mapping[Dataset, datetime], *ends: Dataset) -> Span:
    end = earliest(spec.ended_at, *map(ended.get, ends)) if ended else spec.ended_at
    return Span(spec.first_seen, spec.last_seen, end, "code" if spec.in_code else "runtime")


def _merged_spans(uses: Sequence[tuple[Span, Item]]) -> Iterator[tuple[Span, list[Item]]]:
    """Merges an edge's overlapping time spans. An edge that left the graph and came back keeps two.

    An edge in code has no start time, so it joins the span that is still open, or else makes its own.
    """
    uses = [use for use in uses if not use[0].ended_at or (use[0].first_seen or LONG_AGO) <= use[0].ended_at]
    if len(uses) == 1:
        yield uses[0][0], [uses[0][1]]
        return
    groups: list[list[tuple[Span, Item]]] = []
    end: datetime | None = LONG_AGO
    for use in sorted(uses, key=lambda use: (use[0].first_seen is None, use[0].first_seen or LONG_AGO)):
        start = use[0].first_seen or use[0].ended_at
        if not groups or (end is not None and (start is None or start > end)):
            groups.append([])
            end = LONG_AGO
        groups[-1].append(use)
        end = end and use[0].ended_at and max(end, use[0].ended_at)
    for group in groups:
        spans = [span for span, _ in group]
        lasting = [use for use in group if use[0].ended_at is None]
        places = {span.seen_in for span, _ in lasting or group}
        ran = [span for span in spans if span.seen_in == "runtime"] or spans
        joined = Span(
            earliest(*(span.first_seen for span in spans)),
            latest(*(span.last_seen for span in ran)),
            None if lasting else latest(*(span.ended_at for span in spans)),
            seen_in("code" in places, "runtime" in places),
        )
        yield joined, [item for _, item in lasting or group]


def table_edges(job: Job, lineages: JobLineages, ended: Mapping[Dataset, datetime]) -> Iterator[TableEdgeRow]:
    uses: dict[tuple[Dataset, Dataset], list[tuple[Span, TableLink]]] = defaultdict(list)
    for spec, lineage in lineages:
        for pair in lineage.pairs:
            uses[pair.source, pair.target].append((_span(spec, ended, pair.source, pair.target), pair))
    for (source, target), own in sorted(uses.items(), key=lambda item: item[0]):
        for span, pairs in _merged_spans(own):
            best = min(pairs, key=lambda pair: (EVIDENCE_RANK[pair.evidence], pair.reason))
            yield TableEdgeRow(
                from_namespace=source.namespace,
                from_name=source.name,
                to_namespace=target.namespace,
                to_name=target.name,
                job_namespace=job.namespace,
                job_name=job.name,
                type="DIRECT" if any(pair.type == "DIRECT" for pair in pairs) else "INDIRECT",
                evidence=best.evidence,
                column_evidence=best_evidence(pair.column_evidence for pair in pairs),
                columns_known=all(pair.columns_known for pair in pairs if pair.evidence == best.evidence),
                reason=best.reason,
                stale=False,
                **span._asdict(),
            )


def with_versions_joined(lineages: JobLineages, ended: Mapping[Dataset, datetime]) -> JobLineages:
    """Joins successive versions with the same column edges, so that most edits rewrite none of those."""
    if len(lineages) == 1:
        return lineages
    joined, alike = [], defaultdict(list)
    for spec, lineage in lineages:
        if spec.sql and spec.first_seen and not any(one in ended for one in lineage.datasets):
            alike[lineage.links_id, spec.in_code].append((_span(spec, ended), (spec, lineage)))
        else:
            joined.append((spec, lineage))
    for span, versions in (found for own in alike.values() for found in _merged_spans(own)):
        spec, lineage = versions[-1]
        times = {"first_seen": span.first_seen, "last_seen": span.last_seen, "ended_at": span.ended_at}
        joined.append((replace(spec, **times), lineage))
    return joined


def lineage_id(job: Job, lineages: JobLineages, ended: Mapping[Dataset, datetime]) -> str:
    """Hashes all that a job's rows in `column_lineage` depend on. Another run alone does not change it."""
    parts = []
    for spec, lineage in lineages:
        drops = [(one, ended[one]) for one in lineage.datasets if one in ended]
        last_seen = spec.last_seen if spec.ended_at or drops else None
        times = spec.first_seen, last_seen, spec.ended_at
        parts.append(packed_digest(lineage.links_id, spec.in_code, *times, drops))
    return packed_digest(job, sorted(parts))


def column_edges(
    job: Job, lineages: JobLineages, ended: Mapping[Dataset, datetime], contents: LineageCache, rows_id: str
) -> Iterator[RowGroup]:
    """The rows of `column_lineage`, each with its own `from_column` and `to_column`."""
    uses: dict[object, list[tuple[Span, LinkGroup]]] = defaultdict(list)
    proven = {
        (pair.source, pair.target)
        for spec, lineage in lineages
        if not spec.ended_at
        for pair in _proven(lineage)
    }
    for spec, lineage in lineages:
        span = _span(spec, ended)
        dropped = any(one in ended for one in lineage.datasets)
        doubtful = not spec.ended_at and not spec.sql
        for group in contents.load(lineage.links_id, list[LinkGroup]):
            link = group.first
            if doubtful and link.evidence == "inferred" and (link.source, link.target) in proven:
                continue
            own_span = _span(spec, ended, link.source, link.target) if dropped else span
            uses[_EDGE_KEY(link)].append((own_span, group))
    for own in uses.values():
        for (first_seen, last_seen, ended_at, where), group in _merged_groups(own):
            link = group.first
            shared = (
                *(link.source.namespace, link.source.name, link.field),
                *(link.target.namespace, link.target.name, link.to_field),
                *(link.type, link.subtype, link.masked, link.evidence, link.reason, job.namespace, job.name),
                *(where, first_seen, ended_at and last_seen, ended_at, rows_id, link.treatment),
            )
            yield RowGroup(shared, (group.columns, group.to_columns))


def _merged_groups(uses: Sequence[tuple[Span, LinkGroup]]) -> Iterator[tuple[Span, LinkGroup]]:
    """Merges the spans of each edge that is in several of the groups."""
    places: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for place, (_, group) in enumerate(uses if uses[1:] else ()):
        for ends in zip(group.columns, group.to_columns, strict=True):
            places[ends].append(place)
    alike: dict[tuple[int, ...], LinkGroup] = {} if places else {(0,): uses[0][1]}
    for (column, to_column), own in places.items():
        group = alike.setdefault(tuple(own), LinkGroup(uses[0][1].first, [], []))
        group.columns.append(column)
        group.to_columns.append(to_column)
    for among, group in alike.items():
        for span, links in _merged_spans([(uses[place][0], uses[place][1].first) for place in among]):
            yield span, replace(group, first=min(links, key=_strength))


def _proven(lineage: JobLineage) -> Iterable[TableLink]:
    """The table edges whose columns SQL shows in full. Edges guessed from runs with no SQL yield to them."""
    return (pair for pair in lineage.pairs if pair.column_evidence == "parsed" and pair.columns_known)


def _strength(link: ColumnLink) -> tuple[int, bool, int, str]:
    """A column counts as masked only if it is on every route."""
    return EVIDENCE_RANK[link.evidence], link.masked, TREATMENT_RANK[link.treatment or "plain"], link.reason
