"""Reads folders of Tableau workbooks and data sources into the store."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
import polars as pl
from msgspec.structs import asdict

from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.config.repositories import TableauFolder
from callisto_dagster.model.errors import InputError, noting_failure
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables.code import WORKBOOKS, WorkbookRow
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.readers.tableau.reader import SUFFIXES
from callisto_dagster.services.ingest.consumer_rows import consumer_rows
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.git.files import blob_id, read_unchanged

_READ = "workbooks and data sources read"


class _TableauFiles:
    """The Tableau files under a folder, or one such file, as a tree."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError("no such folder", place=str(path), next_step="Correct the path.")
        self._path = path
        self.folder = path if path.is_dir() else path.parent

    @cached_property
    def files(self) -> Mapping[str, str]:
        found = sorted(self._path.rglob("*")) if self._path.is_dir() else [self._path]
        # Tableau and macOS leave hidden copies beside a file.
        wanted = (one for one in found if one.suffix.lower() in SUFFIXES and one.name[0] not in ".~")
        return {one.relative_to(self.folder).as_posix(): blob_id(one) for one in wanted if one.is_file()}

    def read(self, path: str) -> bytes:
        return read_unchanged(self.folder / path, path, self.files[path])


def read_folders(workspace: Workspace, cursor: str | None) -> Outcome:
    """Reads each configured folder whose files have changed. The cursor holds a hash of each one's files."""
    config, outcome = workspace.config, Outcome(facts={_READ: 0})
    configured, label = pl.col("is_configured"), pl.col("repository")
    workspace.store.replace(WORKBOOKS, [], configured, ~label.is_in([one.path for one in config.tableau]))
    hashes = msgspec.json.decode(cursor or "{}", type=dict[str, str])
    for entry in config.tableau:
        with noting_failure(outcome.problems):
            tree = _TableauFiles(config.path(entry.path))
            if hashes.get(entry.path) == packed_digest(tree.files):
                continue
            rows, refused = _read(tree, entry, outcome, is_configured=True)
            # A file that cannot be read keeps its earlier row.
            workspace.store.replace(WORKBOOKS, rows, label == entry.path, ~pl.col("file").is_in(refused))
            hashes[entry.path] = "" if refused else packed_digest(tree.files)
    return dataclasses.replace(outcome, cursor=msgspec.json.encode(hashes).decode())


def ingest_paths(workspace: Workspace, paths: Sequence[Path], namespace: str | None) -> Outcome:
    outcome = Outcome(facts={_READ: 0})
    for path in paths:
        tree = _TableauFiles(path)
        entry = TableauFolder(tree.folder.resolve().name, namespace)
        workspace.store.upsert(WORKBOOKS, _read(tree, entry, outcome, is_configured=False)[0])
    return outcome


def _read(
    tree: _TableauFiles, entry: TableauFolder, outcome: Outcome, *, is_configured: bool
) -> tuple[list[WorkbookRow], list[str]]:
    """The rows, and the files that were refused."""
    if not tree.files:
        next_step = "Give a folder of .twb, .twbx, .tds or .tdsx files."
        raise InputError("it holds no workbook or data source", place=entry.path, next_step=next_step)
    # `include` keeps a folder that is called `tests` or `docs` from being passed over.
    with RepositoryReader(ReadOptions(include=("*",))) as reader:
        codebase = reader.read(tree)
        found = list(consumer_rows(entry.path, codebase))
    for row in found:
        row.namespace = scrub(entry.namespace) if entry.namespace else row.namespace
        row.owners = [entry.owner] if entry.owner else []
    outcome.facts[_READ] += len(found)
    outcome.problems.extend(f"{entry.path}/{why.file}: {why}" for why in codebase.problems)
    rows = [WorkbookRow(**asdict(row), is_configured=is_configured) for row in found]
    return rows, [why.file for why in codebase.problems]
