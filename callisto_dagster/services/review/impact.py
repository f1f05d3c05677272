"""Makes the report for a change, from the repository, the catalog and the runtime history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import polars as pl
from msgspec.structs import replace

from callisto_dagster.identity.job_matching import JobMatches, match_jobs, repository_name
from callisto_dagster.identity.naming import dialect_of
from callisto_dagster.impact import HypotheticalChange, RepositoryContext, analyse, analyse_hypothesis
from callisto_dagster.model.cache import Cache
from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import mapped_dataset
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Caution, Report
from callisto_dagster.model.runtime import PullRequestRef, TouchedJob
from callisto_dagster.model.spelling import column_name
from callisto_dagster.model.tables.avro import AVRO_DATASETS
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.readers.sql_text import written_names
from callisto_dagster.services.cache import open_cache
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.review.adjustments import (
    registered_tags,
    with_conflicts,
    with_future_readers,
    with_target_files,
    with_unmerged_lines,
)
from callisto_dagster.services.review.fix import shown_fix, whole_fix
from callisto_dagster.services.review.runtime import review_runtime
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.git.files import FolderTree, MergeSides
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster.sql import dialect_name
from callisto_dagster.store.reader import Snapshot


@dataclass(frozen=True, kw_only=True)
class Proposal(MergeSides):
    """A change to review: its two trees, and what is known of where it comes from."""

    # OWNER/REPO: picks the `[[repositories]]` entry, and the jobs that run this repository's files.
    repository: str | None = None
    pull_request: int | None = None
    test_merge_commits: tuple[str, ...] = ()
    merge_commit: str | None = None
    merged_at: datetime | None = None
    on_default_branch: bool = False
    dialect: str | None = None
    # dbt manifest.json files compiled from the head.
    manifests: tuple[bytes, ...] = ()
    # The report always gets a `fix`, whatever its patch shows. Such a report is not to be stored or posted.
    whole_patch: bool = False

    @classmethod
    def of(cls, sides: MergeSides, **others: Any) -> Self:
        return cls(**vars(sides), **others)


def review(workspace: Workspace, proposal: Proposal) -> Report:
    """Reads the store's snapshot, and writes nothing but the cache."""
    with open_cache(workspace) as cache:
        return _review(workspace, proposal, cache)


def _review(workspace: Workspace, proposal: Proposal, cache: Cache) -> Report:
    snapshot = workspace.store.snapshot()
    catalog = Catalog(snapshot)
    jobs = catalog.jobs(pl.col("kind") != "consumer")
    matches = match_jobs(jobs, proposal.base, proposal.head, proposal.repository, written_names)
    workspace.progress("Reading the repository")
    options = replace(
        _read_options(workspace.config, proposal, matches),
        is_known_table=lambda name: bool(catalog.dataset_names.ending_in(name)),
        dialect_of_table=partial(_dialect_of_table, catalog),
        cache=cache,
    )
    with RepositoryReader(options) as reader:
        change = reader.compare(proposal.base, proposal.head)
        workspace.progress("Following the change")
        avro_datasets = partial(_avro_datasets, workspace.config, catalog)
        merged = proposal.on_default_branch or proposal.merged_at is not None
        context = RepositoryContext(
            catalog,
            matches.jobs,
            matches.namespaces,
            avro_datasets,
            merged,
            registered_tags=registered_tags(workspace.config),
        )
        analysis = analyse(change, context)
        fix = (whole_fix if proposal.whole_patch else shown_fix)(reader, proposal, change, analysis, context)
        # Only a report with impacts names owners.
        unowned = change.head.code_owners.problem if analysis.report.impacts else None
    report = replace(
        with_unmerged_lines(analysis.report, proposal.head, proposal.unmerged),
        warnings=(*analysis.report.warnings, *([Caution(kind="owners", words=unowned)] if unowned else [])),
        fix=fix,
        base_commit=proposal.base_commit,
        head_commit=proposal.head_commit,
        target_commit=proposal.target_commit,
    )
    report = with_target_files(with_conflicts(report, proposal.conflicts), proposal.from_target)
    if report.touches_pipeline and snapshot.row:
        report = _with_runtime(report, workspace, snapshot, proposal, analysis.touched)
    return _with_coverage(report, catalog, snapshot)


def review_folder(
    workspace: Workspace,
    folder: Path,
    base: str | None = None,
    head: str | None = None,
    *,
    dialect: str | None = None,
    manifests: Sequence[bytes] = (),
    whole_patch: bool = False,
) -> Report:
    """Reviews a local repository. With no `head`, the change is the working tree against HEAD."""
    with GitRepository(folder) as git:
        sides = git.sides(base or (git.default_branch() if head else "HEAD"), head)
        proposal = Proposal.of(
            sides,
            repository=_name_of(workspace.config, folder, git.remote_url()),
            on_default_branch=bool(sides.head_commit and git.is_merged(sides.head_commit)),
            dialect=dialect,
            manifests=tuple(manifests),
            whole_patch=whole_patch,
        )
        return review(workspace, proposal)


def what_if(
    workspace: Workspace,
    action: Literal["drop", "rename", "retype"],
    name: str,
    column: str | None = None,
    to: str | None = None,
) -> Report:
    """The report for dropping a dataset of the catalog, or for dropping, renaming or retyping a column.

    `name` and `column` are matched as on the command line. `to` is the new name or the new SQL type.
    """
    if action != "drop" and not (column and to):
        wanted = "its new name" if action == "rename" else "its new type"
        raise InputError(f"to {action} a column, Callisto needs the column and {wanted}")
    snapshot = workspace.store.snapshot()
    catalog = Catalog(snapshot)
    dataset = catalog.find_dataset(name)
    if to and action == "rename":
        to = column_name(to, False, "")
    change = HypotheticalChange(action, dataset, catalog.find_column(dataset, column) if column else None, to)
    with RepositoryReader(ReadOptions()) as reader:
        unchanged = reader.compare(_NoFiles(), _NoFiles())
        report = analyse_hypothesis(change, unchanged, RepositoryContext(catalog))
    return _with_coverage(report, catalog, snapshot)


class _NoFiles:
    files: Mapping[str, str] = {}

    def read(self, path: str) -> bytes:
        raise InputError("no such file", place=path)


def _name_of(config: Config, folder: Path, remote: str | None) -> str | None:
    """A clone's name: that of its config entry, else of its remote, else of the only entry."""
    for entry in config.repositories:
        if entry.path and config.path(entry.path).resolve() == folder.resolve():
            return entry.name
    if remote and ":" in remote and not remote.startswith("file:"):
        return repository_name(remote)
    return config.repositories[0].name if len(config.repositories) == 1 else None


def _read_options(config: Config, proposal: Proposal, matches: JobMatches) -> ReadOptions:
    entry = config.repository(proposal.repository or "")
    dialect = proposal.dialect or entry.dialect or config.dialect
    return replace(
        entry.read_options(),
        dialect=dialect_name(dialect) if dialect else None,
        known_files=matches.files,
        known_models=matches.models,
        packages=FolderTree(config.path(entry.dbt_packages)) if entry.dbt_packages else None,
        manifests=proposal.manifests,
    )


def _dialect_of_table(catalog: Catalog, name: str) -> str | None:
    dialects = {dialect_of(one.namespace) for one in catalog.dataset_names.tables_called(name)} - {None}
    return dialects.pop() if len(dialects) == 1 else None


def _avro_datasets(config: Config, catalog: Catalog, path: str, records: Sequence[str]) -> list[Dataset]:
    """The dataset that config maps a schema file to, else those whose files hold its records."""
    if mapped := mapped_dataset(config.avro, path):
        found = [mapped]
    else:
        rows = catalog.snapshot.rows(
            AVRO_DATASETS, pl.col("records").list.eval(pl.element().is_in(records)).list.any()
        )
        found = [Dataset(row.namespace, row.name) for row in rows]
    return sorted({catalog.identities.dataset(dataset.namespace, dataset.name) for dataset in found})


def _with_runtime(
    report: Report, workspace: Workspace, snapshot: Snapshot, proposal: Proposal, touched: list[TouchedJob]
) -> Report:
    change = PullRequestRef(
        proposal.head_commit or "",
        proposal.repository,
        proposal.pull_request,
        proposal.test_merge_commits,
        proposal.merge_commit,
        proposal.merged_at,
    )
    comparisons = review_runtime(workspace, snapshot, touched, change)
    return replace(report, runtime=tuple(comparisons), jobs=tuple(found.job for found in comparisons))


def _with_coverage(report: Report, catalog: Catalog, snapshot: Snapshot) -> Report:
    if snapshot.row is None:
        return report
    report = with_future_readers(report, catalog)
    age = (datetime.now(UTC) - snapshot.row.created_at).total_seconds()
    return replace(report, not_yet_mapped=tuple(catalog.unmapped_namespaces), lineage_age_seconds=round(age))
