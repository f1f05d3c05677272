"""The report for a change: joins the repository, the catalog and the runtime history."""

from dataclasses import dataclass

from callisto_dagster.model.report import Report
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.services.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """A change to review. `base` is the tree of the merge base."""

    base: Tree
    head: Tree
    base_commit: str | None = None
    head_commit: str | None = None
    # OWNER/REPO: picks the `[[repositories]]` entry, and the jobs that run this repository's files.
    repository: str | None = None
    pull_request: int | None = None
    merge_commit: str | None = None
    dialect: str | None = None
    # dbt manifest.json files compiled from the head.
    manifests: tuple[bytes, ...] = ()


def review(workspace: Workspace, proposal: Proposal) -> Report:
    """Reads the store's snapshot and writes nothing."""
    return Report(verdict="unknown", files=tuple(changed_paths(proposal.base, proposal.head)))
