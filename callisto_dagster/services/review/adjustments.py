"""Adds to a report what the analysis cannot know: merge conflicts, lines to link to, and unseen readers."""

from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import TypeVar

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.build.registry import MAX_BYTES, listed, stored_form, usable_entries
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.model.report import Caution, Edit, Impact, Report, Unanalysed
from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.model.tree import Tree
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.openlineage.events import datasets_of, decode_event
from callisto_dagster.render.blocks.document import code
from callisto_dagster.services.catalog import Catalog

_Placed = TypeVar("_Placed", Impact, Edit, Unanalysed)

_CONFLICT = (
    "{} conflicts with the target branch, so it is judged without the target's edits to it. "
    "Resolve the conflict to have those judged too."
)


def registered_tags(config: Config) -> dict[str, list[str]]:
    """The registry file's tags, which count even with an empty store. A refresh reports its faults."""
    if not config.catalog.registry:
        return {}
    try:
        with config.path(config.catalog.registry).open("rb") as file:
            content = stored_form(file.read(MAX_BYTES + 1), config.catalog.registry)
    except (OSError, ConfigError):
        return {}
    return {tag: listed(texts) for tag, texts in usable_entries(content).tags.items()}


def with_conflicts(report: Report, files: Sequence[str]) -> Report:
    cautions = [Caution(kind="conflict", words=_CONFLICT.format(code(file)), file=file) for file in files]
    return replace(report, warnings=(*report.warnings, *cautions))


def with_unmerged_lines(report: Report, merged: Tree, unmerged: Mapping[str, Tree]) -> Report:
    """Renumbers lines in merged files to match the version that people can open in a commit."""

    @cache
    def numbers(path: str) -> dict[int, int]:
        return _line_numbers(merged.read(path).splitlines(), unmerged[path].read(path).splitlines())

    def renumbered(items: tuple[_Placed, ...]) -> tuple[_Placed, ...]:
        return tuple(
            replace(item, line=numbers(item.file).get(item.line, item.line))
            if item.line and item.file and item.file in unmerged
            else item
            for item in items
        )

    return replace(
        report,
        impacts=renumbered(report.impacts),
        edits=renumbered(report.edits),
        unanalysed=renumbered(report.unanalysed),
    )


def with_target_files(report: Report, from_target: Collection[str]) -> Report:
    placed: list[Impact | Edit | Unanalysed] = [*report.impacts, *report.edits, *report.unanalysed]
    files = {item.file for item in placed if item.file and item.file in from_target}
    return replace(report, target_files=tuple(sorted(files)))


def _line_numbers(merged: list[bytes], unmerged: list[bytes]) -> dict[int, int]:
    """Maps merged line numbers to unmerged ones. A line that only the merge has maps to its neighbour."""
    numbers: dict[int, int] = {}
    for _, first, end, other_first, other_end in SequenceMatcher(None, merged, unmerged).get_opcodes():
        last = min(max(other_end, other_first + 1), len(unmerged))
        numbers |= {at + 1: min(other_first + at - first + 1, last) for at in range(first, end)}
    return numbers


def with_future_readers(report: Report, catalog: Catalog) -> Report:
    """Lists as unanalysed each job that reads an affected table only in a future-dated event.

    Such events are left out of the graph, but the job may still break.
    """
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
        for read in datasets_of(decode_event(text).inputs)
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
