"""Finds the commit and the pull request that brought each version.

A run reports the commit that was deployed, which is seldom the one that changed its job.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

import polars as pl

from callisto_dagster.model.tables.reports import PullRequestRow
from callisto_dagster.model.tables.runtime import CommitRow
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, VERSION
from callisto_dagster.runtime.versions.logic import CODE


class Origin(NamedTuple):
    commit: str | None
    repository: str | None
    pull_request: int | None


class _FirstRun(NamedTuple):
    """A version's first production execution, and the execution before it."""

    commit: str | None
    repository: str | None
    code_path: str | None
    # The table that its SQL fills.
    target: str | None
    started_at: datetime
    previous_commit: str | None
    previous_at: datetime | None
    # When the version before it arrived.
    previous_since: datetime | None


class CodeHistory:
    """What is known of the repositories' histories, from local clones and from GitHub."""

    def __init__(self, commits: Sequence[CommitRow], pulls: Sequence[PullRequestRow]) -> None:
        self._commits = {row.commit: row for row in commits}
        self._by_file_name: dict[str, list[tuple[str, CommitRow]]] = defaultdict(list)
        for row in sorted(commits, key=lambda row: (row.position, row.repository)):
            for file in row.files:
                self._by_file_name[file.rpartition("/")[2]].append((file, row))
        self.touching = cache(self._touching)
        merged = sorted((pull for pull in pulls if pull.merge_commit), key=lambda p: (p.repository, p.number))
        self._merges = {commit: pull for pull in merged for commit in (pull.head_commit, pull.merge_commit)}
        self._merge_times = sorted(
            {(pull.merged_at, pull.repository, pull.number) for pull in merged if pull.merged_at}
        )

    def _touching(self, path: str) -> list[CommitRow]:
        """The commits that edited a file, oldest first. Paths match by suffix, as their roots differ."""
        named = self._by_file_name.get(path.rpartition("/")[2], [])
        found = [(f, row) for f, row in named if f"/{f}".endswith(f"/{path}") or path.endswith(f"/{f}")]
        found = [(file, row) for file, row in found if file == path] or found
        return [row for _, row in found] if len({(file, row.repository) for file, row in found}) == 1 else []

    def last_edit(self, path: str, commit: str) -> str:
        """The commit that gave the file the content that it has at `commit`, where the history shows it."""
        at, edits = self._commits.get(commit), self.touching(path)
        if at is None or not edits or edits[0].repository != at.repository:
            return commit
        before = bisect_right(edits, at.position, key=lambda row: row.position)
        return edits[before - 1].commit if before else ""

    def origin(self, first: _FirstRun) -> Origin:
        edit = self._edit(first)
        commit = edit.commit if edit else first.commit
        known, pull = self._commits.get(commit or ""), self._merges.get(commit or "")
        repository = first.repository or (pull.repository if pull else known.repository if known else None)
        number = pull.number if pull else known.pull_request if known else None
        return Origin(commit, repository, number if edit or self._is_only_merge(first) else None)

    def _edit(self, first: _FirstRun) -> CommitRow | None:
        """The latest edit to the job's own file that this execution can be the first to have run."""
        deployed, previous = (self._commits.get(c or "") for c in (first.commit, first.previous_commit))
        path, table = first.code_path or "", (first.target or "").rpartition(".")[2]
        # Airflow reports only the DAG's file, and others no file. A table's SQL is usually in `<table>.sql`.
        edits = (not path.endswith(".sql") and self.touching(f"{table}.sql")) or self.touching(path)
        for edit in reversed(edits):
            if edit.position <= deployed.position if deployed else edit.committed_at <= first.started_at:
                if previous:
                    return edit if edit.position > previous.position else None
                since = first.previous_since
                return edit if not since or edit.committed_at > since else None
        return None

    def _is_only_merge(self, first: _FirstRun) -> bool:
        """Whether nothing else is known to have been merged since the job's last run."""
        deployed, previous = (self._commits.get(c or "") for c in (first.commit, first.previous_commit))
        if deployed and previous:
            return deployed.position == previous.position + 1
        if first.previous_at is None:
            return False
        before, after = (
            bisect_right(self._merge_times, at, key=lambda m: m[0])
            for at in (first.previous_at, first.started_at)
        )
        return after - before <= 1


def without_unrelated_commits(folded: pl.DataFrame, changes: CodeHistory) -> pl.DataFrame:
    """A job that is versioned by its commit alone is versioned by the last one that touched its file."""
    by_commit = pl.col("shape_id").str.starts_with(CODE) & (pl.col("constants") == pl.col("commit"))
    folded = folded.with_columns(by_commit=by_commit.fill_null(False))
    pairs = folded.filter("by_commit").select("shape_id", "code_path", "constants").drop_nulls().unique()
    if pairs.is_empty():
        return folded
    edits = [changes.last_edit(path, commit) for _, path, commit in pairs.iter_rows()]
    joined = folded.join(
        pairs.with_columns(edit=pl.Series(edits, dtype=pl.String)), on=pairs.columns, how="left"
    )
    return joined.with_columns(constants=pl.coalesce("edit", "constants")).drop("edit")


def arrivals_of(executions: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """The first production execution of each version that has one."""
    return (
        executions.lazy()
        .filter(IN_PRODUCTION)
        .with_columns(
            target=pl.when(~pl.col("shape_id").str.starts_with(CODE)).then("target"),
            previous_commit=pl.col("commit").shift().over("job"),
            previous_at=pl.col("started_at").shift().over("job"),
        )
        .select("job", *VERSION, *_FirstRun._fields[:-1])
        .unique(("job", "version_id"), keep="first", maintain_order=True)
        .with_columns(previous_since=pl.col("started_at").shift().over("job"))
        .join(
            versions.lazy().select(*VERSION, any_repository="repository", previewed_in="pull_request"),
            on=VERSION,
        )
        .collect()
    )


def with_origins(versions: pl.DataFrame, arrivals: pl.DataFrame, changes: CodeHistory) -> pl.DataFrame:
    """Sets the commit and the pull request: the one that merged the edit, else the first to preview it."""
    origins = [changes.origin(_FirstRun(*row)) for row in arrivals.select(_FirstRun._fields).iter_rows()]
    schema = {"merged_commit": pl.String, "merged_repository": pl.String, "merged_pull_request": pl.Int64}
    found = arrivals.hstack(pl.DataFrame(origins, schema=schema, orient="row")).select(
        *VERSION,
        commit="merged_commit",
        repository=pl.coalesce("any_repository", "merged_repository"),
        pull_request=pl.coalesce("merged_pull_request", "previewed_in"),
    )
    return versions.update(found, on=VERSION, include_nulls=True)
