"""Gives a job's new executions their version without reading its history, where they only carry it on.

Versions are retroactive: a new execution can show that a literal is a parameter, or that a full build was an
edit. A job with any execution that might do so is left to be replayed from its first.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import msgspec
import polars as pl

from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB
from callisto_dagster.runtime.versions.folded_run import FoldedRun
from callisto_dagster.runtime.versions.logic import SEPARATOR
from callisto_dagster.runtime.versions.numbering import (
    constant_values,
    has_year,
    parameter_slots,
    with_logic,
)
from callisto_dagster.runtime.versions.parameters import FIXED_RUNS, ChangingDate, LiteralHistory

_LOGIC = pl.concat_str(
    pl.col("dbt_unique_id", "materialization", "mode", "target", "shape_id", "repository").fill_null("\0"),
    separator=SEPARATOR,
)
_CORE = pl.col("core_id").fill_null("")


class _Literals(msgspec.Struct, array_like=True):
    """The constants and dates that vary over the production runs of one shape, each by its slot."""

    parameters: dict[int, LiteralHistory]
    dates: dict[int, ChangingDate]


_decode_literals = msgspec.msgpack.Decoder(_Literals).decode


class Outlook(NamedTuple):
    """Whether a run like a job's latest leaves all earlier versions alone, and what that depends on."""

    is_settled: bool
    literals: bytes | None = None
    open_commits: Sequence[str] = ()


def outlook_of(runs: Sequence[FoldedRun]) -> Outlook:
    """`runs` are all of a job's, in time order and with their versions."""
    last, known = runs[-1], with_logic(runs)
    if len(runs) == 1 or not known:
        return Outlook(True)
    if known[-1] is not last or not last.in_production or any(run.map_index is not None for run in runs):
        return Outlook(False)
    alike = [
        run for run in known if (run.shape_id, run.materialization) == (last.shape_id, last.materialization)
    ]
    literals = _literals_of(alike)
    # With so few runs no date counts as edited yet, and a few more can change that.
    if literals.dates and sum(run.in_production for run in alike) <= FIXED_RUNS:
        return Outlook(False)
    encoded = msgspec.msgpack.encode(literals) if literals.parameters or literals.dates else None
    return Outlook(True, encoded, _open_commits(runs, known) if len(known) < len(runs) else ())


def _literals_of(runs: Sequence[FoldedRun]) -> _Literals:
    production = [run for run in runs if run.in_production]
    times, literals = [run.started_at for run in production], _Literals({}, {})
    for slot in sorted(parameter_slots(production, times)):
        values = [constant_values(run.constants)[slot] for run in production]
        literals.parameters[slot] = LiteralHistory.of(values, times, beside_year=has_year(production[0]))
    if len({run.dates for run in production}) > 1:
        previews = [_dates(run.dates) for run in runs if not run.in_production]
        for slot, dates in enumerate(zip(*(_dates(run.dates) for run in production), strict=False)):
            if len(set(dates)) > 1:
                previewed = {one[slot] for one in previews if slot < len(one)}
                literals.dates[slot] = ChangingDate.of(dates, times, previewed)
    return literals


def _dates(joined: str | None) -> list[str]:
    return (joined or "").split(SEPARATOR)


def _open_commits(runs: Sequence[FoldedRun], known: Sequence[FoldedRun]) -> list[str]:
    """A run with no SQL takes the version of the latest run at its commit, which a new run may be."""
    by_commit = {run.commit: (run.version_id, run.mode) for run in known}
    with_sql, latest = set(map(id, known)), (known[-1].version_id, known[-1].mode)
    commits = {run.commit for run in runs if run.commit and id(run) not in with_sql}
    return sorted(commit for commit in commits if by_commit.get(commit) != latest)


def checkpoints_of(executions: pl.DataFrame, outlooks: Sequence[Outlook]) -> pl.DataFrame:
    """One row for each job. The executions are sorted, and have their `version_id` and `final_mode`."""
    version = pl.col("version_id")
    jobs = executions.group_by("job", maintain_order=True).agg(
        pl.col("by_commit", "in_history").any(),
        has_previews=~IN_PRODUCTION.all(),
        is_mapped=pl.col("map_index").is_not_null().any(),
        delivered_by=version.filter(IN_PRODUCTION, pl.col("delivered")).last(),
    )
    latest = executions.filter(pl.col("job").is_last_distinct()).drop("job", "by_commit", "in_history")
    schema = {"is_settled": pl.Boolean(), "literals": pl.Binary(), "open_commits": pl.List(pl.String)}
    found = pl.DataFrame(
        [(*one[:2], list(one.open_commits)) for one in outlooks], schema=schema, orient="row"
    )
    # The version that last delivered is current too, until the latest one delivers.
    is_only_current = (pl.col("delivered_by") == version).fill_null(True)
    carries_on = pl.col("is_settled") & IN_PRODUCTION & ~pl.col("is_mapped") & is_only_current
    return (jobs.hstack(latest).hstack(found)).select(
        *JOB,
        version_id=pl.when(carries_on).then(version),
        mode="final_mode",
        logic=_LOGIC,
        core_id=pl.when("has_previews").then(_CORE),
        constants="constants",
        dates="dates",
        literals="literals",
        open_commits="open_commits",
        by_commit="by_commit",
        in_history="in_history",
    )


def carry_on(
    new: pl.DataFrame, checkpoints: pl.DataFrame, latest: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The new executions of the jobs that need no replay, with their versions, and the new checkpoints.

    `latest` has the start of each job's latest execution before these, in `latest_at`.
    """
    beside = new.join(checkpoints, on=JOB, suffix="_kept").join(latest, on=JOB)
    is_same = pl.all_horizontal(
        pl.col(name).eq_missing(pl.col(f"{name}_kept")) for name in ("constants", "dates")
    )
    fits = pl.all_horizontal(
        IN_PRODUCTION,
        pl.col("version_id").is_not_null(),
        pl.col("map_index").is_null(),
        pl.col("started_at") > pl.col("latest_at"),
        _LOGIC.eq(pl.col("logic")),
        _CORE.eq(pl.col("core_id_kept")).fill_null(True),
        ~pl.col("open_commits").list.contains(pl.col("commit")),
        is_same | pl.col("literals").is_not_null(),
    )
    fitting = beside.filter(fits.all().over(JOB)).sort(*JOB, "started_at", "execution_id")
    varying = _with_literals_advanced(fitting.filter(pl.col("literals").is_not_null()))
    fitting = fitting.join(
        varying.filter(pl.col("literals").is_null()), on=JOB, how="anti", maintain_order="left"
    )
    values = fitting.select(*JOB, "constants", "dates").unique(JOB, keep="last")
    checkpoints = checkpoints.update(varying.drop_nulls("literals"), on=JOB).update(
        values, on=JOB, include_nulls=True
    )
    return fitting.with_columns(mode="mode_kept").select(*new.columns, "version_id"), checkpoints


def _with_literals_advanced(runs: pl.DataFrame) -> pl.DataFrame:
    """Each job's `literals` after these runs. They are null where a run may have changed their meaning."""
    rows = runs.select(*JOB, "literals", "constants_kept", "dates_kept", "constants", "dates", "started_at")
    jobs = []
    for (namespace, name, encoded, *before), own in groupby(rows.iter_rows(), itemgetter(slice(5))):
        literals = _decode_literals(encoded)
        fits = all(_advance(literals, before, row[5:7], row[7]) for row in own)
        jobs.append((namespace, name, msgspec.msgpack.encode(literals) if fits else None))
    return pl.DataFrame(jobs, schema=rows.select(*JOB, "literals").schema, orient="row")


def _advance(
    literals: _Literals, before: Sequence[str | None], run: Sequence[str | None], at: datetime
) -> bool:
    """`before` and `run` each hold constants and dates. A value that has not varied so far must stay."""
    old_constants, constants = constant_values(before[0]), constant_values(run[0])
    sides = (
        (literals.parameters, old_constants, constants),
        (literals.dates, _dates(before[1]), _dates(run[1])),
    )
    return all(
        len(old) == len(new)
        and all(
            varying[slot].advance(value, at) if slot in varying else value == old[slot]
            for slot, value in enumerate(new)
        )
        for varying, old, new in sides
    )
