"""Gives each execution of one job its version id and its mode: full, incremental or view."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from itertools import groupby

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.runtime.executions.environments import without_environment
from callisto_dagster.runtime.versions.folded_run import FoldedRun
from callisto_dagster.runtime.versions.logic import CODE, SCHEMA, SEPARATOR
from callisto_dagster.runtime.versions.mapped import assign_mapped
from callisto_dagster.runtime.versions.parameters import LiteralHistory, date_labels, is_fixed_date

# SQL that lacks its incremental filter for this many production runs in a row has lost it in an edit.
_EDIT_RUNS = 3
_ENVIRONMENT_WORDS = frozenset(
    f"'{word}'" for word in ("ci", "dev", "development", "pr", "preview", "default")
)
_UNKNOWN = digest("unknown")


def assign_versions(runs: Sequence[FoldedRun]) -> bool:
    """Sets `version_id` and `mode` on all the executions of one job, which come in time order.

    Returns False if the latest ones may be full builds or an edit, which only more runs can tell.
    """
    known, is_decided = with_logic(runs), True
    _fill_materializations(runs)
    by_shape: dict[tuple[str | None, str | None], list[FoldedRun]] = defaultdict(list)
    for run in known:
        if run.map_index is None:
            by_shape[run.shape_id, run.materialization].append(run)
    for alike in by_shape.values():
        _label(alike)
    if mapped := [run for run in known if run.map_index is not None]:
        assign_mapped(mapped, _label)
    if any(run.mode == "incremental" or run.materialization == "incremental" for run in known):
        is_decided = _join_full_builds([run for run in known if run.map_index is None])
    if len(known) < len(runs):
        _inherit(runs, known)
    return is_decided


def with_logic(runs: Sequence[FoldedRun]) -> list[FoldedRun]:
    """The runs that show their logic: by their SQL, or by their code if none of them has SQL."""
    with_sql = [run for run in runs if run.shape_id and not run.shape_id.startswith(CODE)]
    return with_sql or [run for run in runs if run.shape_id]


def _fill_materializations(runs: Sequence[FoldedRun]) -> None:
    """A failed run reports no output and so no materialization. It takes production's latest."""
    last = next((run.materialization for run in runs if run.materialization), None)
    for run in runs if last else ():
        run.materialization = run.materialization or last
        last = run.materialization if run.in_production else last


def _label(runs: Sequence[FoldedRun]) -> None:
    """Sets the version ids of runs of one shape. Edited literals make a new version; parameters do not."""
    shape = digest(str(runs[0].shape_id), str(runs[0].materialization))
    production = [run for run in runs if run.in_production]
    times = [run.started_at for run in production]
    parameters = parameter_slots(production, times)
    dates = list(zip(*((run.dates or "").split(SEPARATOR) for run in production), strict=False))
    labels = list(zip(*(date_labels(values, times) for values in dates), strict=True))
    ids: dict[tuple[str | None, tuple[str, ...]], str] = {}

    def version_id(constants: str | None, edits: tuple[str, ...]) -> str:
        if (constants, edits) not in ids:
            kept = [value for slot, value in enumerate(constant_values(constants)) if slot not in parameters]
            ids[constants, edits] = digest(
                shape, *kept, *(f"{i}={edit}" for i, edit in enumerate(edits) if edit)
            )
        return ids[constants, edits]

    for run, edits in zip(production, labels, strict=True):
        run.version_id = version_id(run.constants, edits)
    for run in runs:
        if not run.in_production:
            seen = max(bisect_right(times, run.started_at), 1)
            reference = production[seen - 1] if production else runs[0]
            edits = _previewed_edits(run, dates, labels, times, seen) if production else ()
            run.version_id = version_id(_as_in_production(run, reference), edits)


@lru_cache(maxsize=1024)
def constant_values(constants: str | None) -> tuple[str, ...]:
    values = (constants or "").split(SEPARATOR)
    return tuple(
        SCHEMA + without_environment(f"{value[1:]}.") if value[:1] == SCHEMA else value for value in values
    )


def parameter_slots(production: Sequence[FoldedRun], times: Sequence[datetime]) -> set[int]:
    distinct = {constants: constant_values(constants) for constants in {run.constants for run in production}}
    if len(distinct) < 2:
        return set()
    varying = [slot for slot, seen in enumerate(zip(*distinct.values(), strict=False)) if len(set(seen)) > 1]
    dated = has_year(production[0])
    return {
        slot
        for slot in varying
        if LiteralHistory.of(
            [distinct[run.constants][slot] for run in production], times, beside_year=dated
        ).holds
    }


def has_year(run: FoldedRun) -> bool:
    return str(run.started_at.year) in (value.strip("'") for value in constant_values(run.constants))


def _as_in_production(run: FoldedRun, reference: FoldedRun) -> str:
    """A preview's constants, with production's schemas and environment name in place of its own."""
    own_place = (run.target or "").rpartition(".")[0] + "."
    pairs = zip(
        (run.constants or "").split(SEPARATOR), (reference.constants or "").split(SEPARATOR), strict=False
    )

    def is_environmental(value: str) -> bool:
        if value[:1] != SCHEMA:
            return value.lower() in _ENVIRONMENT_WORDS
        place = f"{value[1:]}."
        return without_environment(place) != place or (place != "." and f".{own_place}".endswith(f".{place}"))

    return SEPARATOR.join(theirs if is_environmental(ours) else ours for ours, theirs in pairs)


def _previewed_edits(
    run: FoldedRun,
    dates: Sequence[Sequence[str]],
    labels: Sequence[tuple[str, ...]],
    times: Sequence[datetime],
    seen: int,
) -> tuple[str, ...]:
    """A preview edits a date if it has another value for one that production holds still."""
    edits = list(labels[seen - 1])
    for slot, (value, values) in enumerate(zip((run.dates or "").split(SEPARATOR), dates, strict=False)):
        if value != values[seen - 1] and is_fixed_date(values[:seen], times[:seen]):
            edits[slot] = labels[values.index(value)][slot] if value in values else value
    return tuple(edits)


def _join_full_builds(runs: Sequence[FoldedRun]) -> bool:
    """Gives a full refresh the version of the incremental runs that have the same code.

    Returns whether the latest runs keep their version if more like them follow.
    """
    production = [run for run in runs if run.in_production]
    streaks = [list(streak) for _, streak in groupby(production, key=lambda run: (run.version_id, run.mode))]
    is_decided = len(streaks) < 2 or streaks[-1][0].mode == "incremental" or len(streaks[-1]) >= _EDIT_RUNS
    for position, streak in enumerate(streaks):
        first, later, earlier = streak[0], streaks[position + 1 : position + 2], streaks[:position][::-1]
        declared = first.mode == "full" and first.materialization == "incremental"
        if first.mode == "incremental" or (len(streak) >= _EDIT_RUNS and not declared):
            continue
        # Only dbt is known to run both ways, so for other jobs a filter that has just gone is an edit.
        near = later + (earlier if first.dbt_unique_id else [])
        _adopt(streak, [other[0] for other in near])
    incremental = {run.version_id: run for run in production if run.mode != "full"}
    for run in runs:
        from_scratch = run.mode == "full" or (run.mode is None and run.version_id not in incremental)
        if from_scratch and run.dbt_unique_id and not run.in_production:
            _adopt([run], list(incremental.values())[::-1])
        if run.mode is None and run.materialization == "incremental":
            # CI builds from scratch.
            run.mode = "incremental" if run.version_id in incremental else "full"
    return is_decided


def _adopt(builds: Sequence[FoldedRun], candidates: Sequence[FoldedRun]) -> None:
    whole, *reduced = (builds[0].core_id or "").split(SEPARATOR)
    for candidate in candidates:
        _, *as_full = (candidate.core_id or "").split(SEPARATOR)
        # An `else` branch gives the full build a time filter of its own.
        has_else = candidate.mode == "incremental" and as_full[:1] and as_full[0] in reduced
        alike = candidate.materialization == builds[0].materialization and candidate.mode != "full"
        if alike and (whole in as_full or has_else):
            for run in builds:
                run.version_id, run.mode = candidate.version_id, "full"
            return


def _inherit(runs: Sequence[FoldedRun], known: Sequence[FoldedRun]) -> None:
    """A run with no SQL or code takes the version of its commit, else production's at the time."""
    by_commit = {run.commit: run for run in known if run.commit}
    last = next((run for run in known if run.in_production), None)
    for run in runs:
        if run.version_id:
            last = run if run.in_production else last
        elif like := by_commit.get(run.commit or "", last):
            run.version_id, run.mode = like.version_id, run.mode or like.mode
        else:
            run.version_id = _UNKNOWN
