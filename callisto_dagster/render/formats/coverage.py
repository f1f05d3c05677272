"""Coverage, for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from callisto_dagster.model.coverage import Coverage
from callisto_dagster.model.graph import Edge
from callisto_dagster.model.tables.catalog import CoverageRow
from callisto_dagster.model.units import count, moment, span
from callisto_dagster.render.formats.terminal import plain, table

_SHOWN = 20


def coverage_text(coverage: Coverage) -> RenderableType:
    if not coverage.namespaces:
        return plain("The store knows no namespace yet. Run `callisto ingest` or `callisto refresh`.")
    return Group(*_parts(coverage))


def _parts(coverage: Coverage) -> Iterator[RenderableType]:
    headers = ("Namespace", "Status", "Datasets", "Jobs", "Last event", "Column lineage")
    yield table(headers, map(_namespace, coverage.namespaces), right=("Datasets", "Jobs"))
    unparsed = [(one.job.name, one.file or "", one.reason) for one in coverage.unparsed]
    yield from _section("SQL that could not be read", ("Job", "File", "Why"), unparsed)
    stale = [
        (one.job.name, moment(one.last_seen), f"every {span(one.cadence_s)}" if one.cadence_s else "once")
        for one in coverage.stale
    ]
    yield from _section("Stale jobs, which stay in reports", ("Job", "Last run", "It ran"), stale)
    yield from _section("In code, never seen at run time", ("From", "To", "Job"), _edges(coverage.code_only))
    yield from _section(
        "Seen at run time, not in its code", ("From", "To", "Job"), _edges(coverage.runtime_only)
    )
    gaps = [(one.namespace, one.reason) for one in coverage.gaps]
    yield from _section("What a source could not see", ("Namespace", "Gap"), gaps)
    if lines := [row.config for row in coverage.namespaces if row.config]:
        yield plain("\nTo map the rest, add to callisto.toml", "bold")
        yield plain("\n" + "\n\n".join(lines))


def _namespace(row: CoverageRow) -> Sequence[str | Text]:
    status = plain("mapped", "green") if row.status == "mapped" else plain("not yet mapped", "yellow")
    edges = {
        "parsed": row.parsed_edges,
        "declared": row.declared_edges,
        "inferred": row.inferred_edges,
        "unknown": row.table_only_edges,
    }
    total = sum(edges.values())
    shares = ", ".join(f"{max(number / total, 0.01):.0%} {word}" for word, number in edges.items() if number)
    last = moment(row.last_event_at) if row.last_event_at else "none"
    return row.namespace, status, count(row.datasets), count(row.jobs), last, shares or "no edges"


def _edges(edges: Sequence[Edge]) -> list[tuple[str, str, str]]:
    return [(edge.from_.name, edge.to.name, edge.job.name if edge.job else "") for edge in edges]


def _section(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[RenderableType]:
    if rows:
        yield plain(f"\n{title}", "bold")
        yield table(headers, rows[:_SHOWN])
    if len(rows) > _SHOWN:
        yield plain(f"and {count(len(rows) - _SHOWN)} more; --format json lists them all")
