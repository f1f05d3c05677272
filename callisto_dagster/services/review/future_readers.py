"""Warns of jobs whose reads show only in future-dated events. The graph lacks them, but they may break."""

import polars as pl
from msgspec.structs import replace

from callisto_dagster.model.report import Report, Unanalysed
from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.openlineage.events import decode_event
from callisto_dagster.services.catalog import Catalog


def with_future_readers(report: Report, catalog: Catalog) -> Report:
    """Lists as unanalysed each job that reads an affected table only in a future-dated event."""
    affected = {impact.dataset.name.lower() for impact in report.impacts if impact.effect != "added"}
    if not affected:
        return report
    reasons = {
        f"job `{job}` reads `{name}` in an event that is dated in the future, so it was not checked. Set the "
        "producer's clock and run the job again, or remove the event with `callisto remove-events --future`"
        for job, namespace, name in _unseen_reads(catalog)
        if _ends_in_any(catalog.identities.dataset(namespace, name).name.lower(), affected)
    }
    if not reasons:
        return report
    blind = (*report.unanalysed, *(Unanalysed(file=None, reason=reason) for reason in sorted(reasons)))
    return replace(report, verdict="breaks" if report.verdict == "breaks" else "unknown", unanalysed=blind)


def _unseen_reads(catalog: Catalog) -> set[tuple[str, str, str]]:
    """The job, namespace and name of each read that is in a future-dated event and in no run."""
    events = catalog.snapshot.scan(RAW_EVENTS).filter(IN_FUTURE).select("job_name", "event_json").collect()
    reads = {
        (job, read.namespace, read.name)
        for job, text in events.drop_nulls().iter_rows()
        for read in decode_event(text).inputs
    }
    if not reads:
        return reads
    runs = catalog.snapshot.scan(RUNS).filter(pl.col("job_name").is_in([job for job, _, _ in reads]))
    seen = runs.select("job_name", "inputs").explode("inputs").unnest("inputs")
    return reads - set(seen.select("job_name", "namespace", "name").unique().collect().iter_rows())


def _ends_in_any(name: str, names: set[str]) -> bool:
    """A repository may write a table's name without its database or schema."""
    parts = name.split(".")
    return any(".".join(parts[start:]) in names for start in range(len(parts)))
