"""Suspects for `why` that the data shows: failed quality assertions and schema changes."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise

from callisto_dagster.model.answers import RunSummary, Suspect
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.catalog import AssertionRow, SchemaVersionRow

# The columns of a dataset that the question's column comes from; None when all of them matter.
Relevant = Collection[str] | None

_NAMED = 4


def failed_assertions(
    dataset: Dataset, results: Sequence[AssertionRow], relevant: Relevant, at: datetime
) -> Iterator[Suspect]:
    """The assertions whose latest result at that time is a failure."""
    by_then = sorted((row for row in results if row.checked_at <= at), key=lambda row: row.checked_at)
    for row in {(row.column, row.assertion): row for row in by_then}.values():
        if row.success:
            continue
        score = 50 if (row.severity or "").lower().startswith("warn") else 80
        elsewhere = relevant is not None and row.column is not None and row.column not in relevant
        job = Job(row.job_namespace, row.job_name)
        yield Suspect(
            kind="failed_assertion",
            dataset=dataset,
            summary=f"`{row.assertion}` failed" + (f" on `{row.column}`" if row.column else ""),
            at=row.checked_at,
            score=score / 2 if elsewhere else score,
            run=RunSummary(
                job=job, run_id=row.run_id, state="FAIL", started_at=row.checked_at, ended_at=row.checked_at
            ),
        )


def schema_changes(
    dataset: Dataset, versions: Sequence[SchemaVersionRow], relevant: Relevant, since: datetime, at: datetime
) -> Iterator[Suspect]:
    """Each source is compared with itself, since two sources spell the same type differently."""
    dated = sorted(
        (row for row in versions if row.closed),
        key=lambda row: (row.source, (row.first_seen or since).timestamp()),
    )
    found: dict[str, Suspect] = {}
    for _, of_source in groupby(dated, lambda row: row.source):
        for old, new in pairwise(sorted(of_source, key=lambda row: row.first_seen is not None)):
            if new.first_seen and since <= new.first_seen <= at and (change := _change(old, new, relevant)):
                words, score = change
                suspect = Suspect(
                    kind="schema_change", dataset=dataset, summary=words, at=new.first_seen, score=score
                )
                found.setdefault(words, suspect)
    yield from found.values()


def _change(old: SchemaVersionRow, new: SchemaVersionRow, relevant: Relevant) -> tuple[str, float] | None:
    before, after = (dict(zip(row.columns, row.types, strict=True)) for row in (old, new))
    lost = [name for name in before if name not in after]
    retyped = [name for name in before if before[name] and after.get(name) and before[name] != after[name]]
    gained = [name for name in after if name not in before]
    parts = [
        f"{verb} {_names(names)}"
        for verb, names in (("lost", lost), ("retyped", retyped), ("gained", gained))
        if names
    ]
    if not parts:
        return None
    # A lost column has left the lineage too, so it may matter though no path shows it.
    matters = lost or any(relevant is None or name in relevant for name in retyped)
    return f"The schema {', '.join(parts)}", 70 if matters else 25


def _names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(f"`{name}`" for name in names[:_NAMED]) + more
