"""How the jobs that a pull request touches behave in their new versions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import polars as pl

from callisto_dagster.model.errors import ConfigError, SourceError
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import Comparison, PullRequestRef, TouchedJob
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VARIANTS, JOB_VERSIONS
from callisto_dagster.model.units import size
from callisto_dagster.runtime.analysis.review import is_for, is_notable, review
from callisto_dagster.runtime.executions.environments import without_environment
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB
from callisto_dagster.services.questions.job_history import read_records
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.reader import Snapshot

# After a merge, the comment is updated when production reaches each of these run counts.
_MILESTONES = (3, 10)
# Each estimate is a round trip to Snowflake.
_MOST_ESTIMATES = 5


def review_runtime(
    workspace: Workspace, snapshot: Snapshot, touched: Sequence[TouchedJob], change: PullRequestRef
) -> list[Comparison]:
    """One comparison for each touched job that has ever run, the most notable first.

    A job that is not listed is added if the change's own runs show a new version of it.
    """
    jobs = {job: TouchedJob(job) for job in _new_versions(snapshot, change)} | _jobs_of(snapshot, touched)
    earlier_heads = _earlier_heads(snapshot, change)
    records = read_records(snapshot, jobs)
    found = [review(record, jobs[job], change, earlier_heads) for job, record in sorted(records.items())]
    comparisons = sorted(filter(None, found), key=is_notable, reverse=True)
    unrun = [comparison for comparison in comparisons if comparison.after is None]
    for comparison in unrun[:_MOST_ESTIMATES]:
        comparison.hints.extend(_estimate(workspace, jobs[comparison.job]))
    return comparisons


def _estimate(workspace: Workspace, touched: TouchedJob) -> list[str]:
    """A hint from EXPLAIN. That is an upper bound, so it is compared only with the base's estimate."""
    if not (touched.head_sql and touched.dialect in (None, "snowflake")):
        return []
    if (head := estimated_bytes(workspace, touched.head_sql)) is None:
        return []
    base = estimated_bytes(workspace, touched.base_sql) if touched.base_sql else None
    against = "" if base is None else f", against {size(base)} before the change"
    return [f"An estimate, from EXPLAIN: it would scan at most {size(head)}{against}."]


def estimated_bytes(workspace: Workspace, sql: str) -> int | None:
    """Asks the one live account that has `explain` set. With none or several, there is no estimate."""
    accounts = [account for account in workspace.config.snowflake if account.explain and not account.exports]
    if len(accounts) == 1:
        with suppress(ConfigError, SourceError):
            return workspace.connections.warehouse(accounts[0]).estimate_bytes(sql)
    return None


def _jobs_of(snapshot: Snapshot, touched: Sequence[TouchedJob]) -> dict[Job, TouchedJob]:
    known = snapshot.scan(JOB_VARIANTS).filter(
        pl.col("executions") > 0, pl.col("kind") != "test", pl.col("environment") != "development"
    )
    known = known.filter(_may_be_one_of(touched))
    columns = [*JOB, "reported_names", "dbt_unique_id", "target", "code_path", "kind"]
    by_key: dict[tuple[str, ...], set[Job]] = defaultdict(set)
    for namespace, name, reported, node, target, path, kind in (
        known.select(columns).unique().collect().iter_rows()
    ):
        parts = target.split(".") if target else []
        keys = [("job", namespace, spelling) for spelling in (name, *reported)] + [("node", node)]
        keys += [("table", ".".join(parts[-width:])) for width in range(1, len(parts) + 1)]
        for key in keys + ([("path", path)] if kind == "job" else []):
            by_key[key].add(Job(namespace, name))
    jobs: dict[Job, TouchedJob] = {}
    for one in touched:
        named = by_key.get(("job", one.job.namespace, one.job.name)) if one.job else None
        writers = by_key.get(("table", without_environment(one.target or "")), set())
        in_file = by_key.get(("path", one.path or ""), set())
        found = named or by_key.get(("node", one.dbt_unique_id or "")) or (writers & in_file)
        # Several jobs can write tables of one name. The file must then decide.
        jobs |= dict.fromkeys(found or (writers if len(writers) == 1 else in_file), one)
    return jobs


def _may_be_one_of(touched: Sequence[TouchedJob]) -> pl.Expr:
    """A cheap prefilter for `_jobs_of`. It must pass every job that any key there could match."""

    def among(values: pl.Expr, wanted: Iterable[str | None]) -> pl.Expr:
        return values.is_in([value or "" for value in wanted])

    names = [one.job.name for one in touched if one.job]
    tables = (without_environment(one.target or "").rpartition(".")[2] for one in touched)
    return pl.any_horizontal(
        among(pl.col("job_name"), names),
        pl.col("reported_names").list.eval(among(pl.element(), names)).list.any(),
        among(pl.col("dbt_unique_id"), (one.dbt_unique_id for one in touched)),
        among(pl.col("target").str.split(".").list.last(), tables),
        among(pl.col("code_path"), (one.path for one in touched)),
    )


def _of_change(change: PullRequestRef) -> pl.Expr:
    commits = [commit[:7] for commit in (change.head_commit, *change.test_merge_commits)]
    return pl.col("commit").str.slice(0, 7).is_in(commits) | (pl.col("pull_request") == (change.number or -1))


def _new_versions(snapshot: Snapshot, change: PullRequestRef) -> set[Job]:
    """Jobs with a new version that came from this change. A CI run on an old base does not count."""
    return {
        Job(version.job_namespace, version.job_name)
        for version in snapshot.rows(JOB_VERSIONS, _of_change(change))
        if version.commit == change.head_commit or is_for(change, version.pull_request, version.repository)
        if (version.version or 0) > 1
    }


def _earlier_heads(snapshot: Snapshot, change: PullRequestRef) -> set[str]:
    pushes = snapshot.rows(PULL_REQUESTS, pl.col("number") == (change.number or -1))
    earlier = [
        p for p in pushes if p.head_commit != change.head_commit and is_for(change, p.number, p.repository)
    ]
    return {commit for push in earlier for commit in (push.head_commit, *push.test_merge_commits)}


def runtime_token(snapshot: Snapshot, jobs: Sequence[Job], change: PullRequestRef) -> str:
    """A hash that changes when new runs would change what `review_runtime` says about these jobs."""
    executions = snapshot.scan(EXECUTIONS).filter(pl.col("kind") != "test")
    listed = pl.col("job_name").is_in([job.name for job in jobs])
    measured = (pl.col("state") == "COMPLETE") & ~pl.col("pending")
    previews = executions.filter(_of_change(change), ~IN_PRODUCTION if change.merged_at else pl.lit(True))
    figures = [pl.col(name).count() for name in ("bytes_scanned", "records_source", "credits")]
    parts = [
        previews.group_by(*JOB, "state", "pending").agg(pl.len(), *figures),
        executions.filter(listed, IN_PRODUCTION, measured).select(JOB).unique(),
    ]
    if change.merged_at:
        since = (pl.col("started_at") >= change.merged_at) | (pl.col("commit") == (change.merge_commit or ""))
        versions = (
            executions.filter(listed, IN_PRODUCTION, since)
            .group_by(*JOB, "version")
            .agg(
                pl.col("started_at").min(),
                milestones=pl.sum_horizontal(measured.sum() >= runs for runs in _MILESTONES),
                only_fails=(pl.col("state") == "FAIL").all(),
            )
        )
        # After a merge, production may run the old version, then the new. A third is another change.
        first_two = versions.filter(pl.col("started_at").rank("min").over(JOB) <= 2)
        parts.append(first_two.filter((pl.col("milestones") > 0) | pl.col("only_fails")).drop("started_at"))
    return digest(*(repr(sorted(part.collect().rows())) for part in parts))
