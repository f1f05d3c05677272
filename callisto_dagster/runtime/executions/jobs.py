"""Decides which logical job each execution belongs to, and which are previews by their commit."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.reports import PullRequestRow

JOB = ["job_namespace", "job_name"]
VERSION = [*JOB, "version_id"]
IN_PRODUCTION = pl.col("environment") == "production"
# Selects the logical job from the rows of `job_placements`.
PLACED_JOB = [pl.col("placed_namespace").alias("job_namespace"), pl.col("placed_name").alias("job_name")]

_PLACED = {
    "job_namespace": "placed_namespace",
    "job_name": "placed_name",
    "environment": "placed_environment",
}


class _Reported(NamedTuple):
    job_namespace: str
    job_name: str
    origin: str
    environment: str
    kind: str
    dbt_unique_id: str | None
    target: str | None
    shape_id: str | None


def pull_heads(pulls: Sequence[PullRequestRow]) -> pl.DataFrame:
    """Each `commit` that is the head of a pull request, with its number in `head_of` and its `merged_at`."""
    merged_at = {(pull.repository, pull.number): pull.merged_at for pull in pulls if pull.merged_at}
    # The head of a long-lived branch, as in a release from `main`, is what production itself runs.
    bases = {(pull.repository, pull.base_branch) for pull in pulls}
    heads = {
        pull.head_commit: (pull.head_commit, pull.number, merged_at.get((pull.repository, pull.number)))
        for pull in sorted(pulls, key=lambda pull: (pull.repository, pull.number))
        if (pull.repository, pull.head_branch) not in bases
    }
    schema = {"commit": pl.String(), "head_of": pl.Int64(), "merged_at": pl.Datetime("us", "UTC")}
    return pl.DataFrame(list(heads.values()), schema=schema, orient="row")


def with_previews(folded: pl.LazyFrame, heads: pl.DataFrame) -> pl.LazyFrame:
    """A run of a pull request's head is a preview until that pull request is merged."""
    if heads.is_empty():
        return folded
    unmerged = pl.col("head_of").is_not_null() & (pl.col("started_at") < pl.col("merged_at")).fill_null(True)
    return (
        folded.join(heads.lazy(), on="commit", how="left")
        .with_columns(
            environment=pl.when(unmerged & IN_PRODUCTION).then(pl.lit("preview")).otherwise("environment"),
            pull_request=pl.coalesce("pull_request", pl.when(unmerged).then("head_of")),
        )
        .drop("head_of", "merged_at")
    )


def place_jobs(reported: pl.DataFrame) -> pl.DataFrame:
    """Adds the production job and the final environment to each distinct way that a job is reported."""
    judged = _personal_schemas(reported)
    jobs = judged.join(
        _moves(judged), on=_Reported._fields, how="left", nulls_equal=True, maintain_order="left"
    )
    return reported.hstack(
        jobs.select(
            placed_namespace=pl.coalesce("placed_namespace", "job_namespace"),
            placed_name=pl.coalesce("placed_name", "job_name"),
            placed_environment="environment",
        )
    )


def placed(folded: pl.LazyFrame, placements: pl.DataFrame) -> pl.LazyFrame:
    """The executions under their production jobs' names, and in their final environments."""
    moves = placements.filter(pl.any_horizontal(pl.col(own) != pl.col(new) for own, new in _PLACED.items()))
    if moves.is_empty():
        return folded
    moves = moves.select(*_Reported._fields, *_PLACED.values())
    joined = folded.join(moves.lazy(), on=_Reported._fields, how="left", nulls_equal=True)
    return joined.with_columns(pl.coalesce(new, own).alias(own) for own, new in _PLACED.items()).drop(
        _PLACED.values()
    )


def _moves(reported: pl.DataFrame) -> pl.DataFrame:
    """The reported jobs that belong to another, each with that one's namespace and name."""
    shares_node = pl.col("dbt_unique_id").is_not_null() & (
        pl.struct(JOB).n_unique().over("dbt_unique_id") > 1
    )
    may_move = ~IN_PRODUCTION | (pl.col("origin") == "query_history") | shares_node
    movable = reported.filter(may_move).select(_Reported._fields).unique()
    moved = []
    if movable.height:
        latest = reported.group_by(_Reported._fields).agg(pl.max("started_at"))
        ordered = latest.sort("started_at", *_Reported._fields).drop("started_at")
        index = _JobIndex(map(_Reported._make, ordered.iter_rows()))
        for one in map(_Reported._make, movable.iter_rows()):
            if (job := index.of(one)) != Job(one.job_namespace, one.job_name):
                moved.append((*one, job.namespace, job.name))
    schema = dict.fromkeys([*_Reported._fields, "placed_namespace", "placed_name"], pl.String)
    return pl.DataFrame(moved, schema=schema, orient="row")


def _personal_schemas(folded: pl.DataFrame) -> pl.DataFrame:
    """`dbt_<name>` is a developer's schema, unless the model is built nowhere else."""
    personal = pl.col("target").str.contains(r"(^|\.)dbt_[^.]+\.[^.]+$")
    elsewhere = (IN_PRODUCTION & ~personal).any().over("dbt_unique_id") & pl.col(
        "dbt_unique_id"
    ).is_not_null()
    development = IN_PRODUCTION & personal & elsewhere
    return folded.with_columns(
        environment=pl.when(development).then(pl.lit("development")).otherwise("environment")
    )


class _JobIndex:
    """Finds the production job that a reported job is the same as: by dbt node, name, table or logic."""

    def __init__(self, known: Iterable[_Reported]) -> None:
        self._jobs: dict[tuple[str | None, ...], dict[Job, None]] = defaultdict(dict)
        self._production: set[Job] = set()
        # Jobs that events report come last, so that they are preferred.
        for one in sorted(known, key=lambda one: one.origin == "events"):
            if one.environment == "production":
                job = Job(one.job_namespace, one.job_name)
                self._production.add(job)
                for key in _keys(one):
                    self._jobs[key].pop(job, None)
                    self._jobs[key][job] = None
                if one.origin == "events" and one.target:
                    self._jobs["logic", one.target, one.shape_id][job] = None

    def of(self, one: _Reported) -> Job:
        own = Job(one.job_namespace, one.job_name)
        if one.environment == "production":
            return next(reversed(self._jobs.get(_same_in_production(one), {})), own)
        if own in self._production:
            return own
        for key in _keys(one):
            found = self._jobs.get(key, {})
            if len(found) == 1 or (found and key[0] == "node"):
                return list(found)[-1]
        return own


def _same_in_production(one: _Reported) -> tuple[str | None, ...]:
    """The key under which this production job may also be known: in an older namespace, or from events."""
    if one.origin == "query_history":
        return ("node", one.dbt_unique_id, None) if one.dbt_unique_id else ("logic", one.target, one.shape_id)
    return ("node", one.dbt_unique_id, one.target) if one.dbt_unique_id and one.target else ()


def _keys(one: _Reported) -> list[tuple[str | None, ...]]:
    """The keys by which to match a job, the most specific first."""
    if one.dbt_unique_id:
        return [("node", one.dbt_unique_id, one.target), ("node", one.dbt_unique_id, None)]
    keys: list[tuple[str | None, ...]] = [("name", one.job_name, one.target), ("name", one.job_name)]
    if one.target and one.kind == "job":
        parts = re.split(r"[./]", one.target)
        keys += [("table", *parts[-width:]) for width in (3, 2, 1)]
    return keys
