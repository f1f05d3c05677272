"""Reads each configured repository's default branch into the tables of design-time lineage."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec
import polars as pl
from msgspec.structs import replace

from callisto_dagster import sql
from callisto_dagster.model.code import Definition, Variant
from callisto_dagster.model.config.repositories import Repository
from callisto_dagster.model.errors import noting_failure
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables.code import (
    CODE_BRANCHES,
    CODE_CONSUMERS,
    CODE_DEFINITIONS,
    CODE_EXPOSURES,
    CodeBranchRow,
    CodeDefinitionRow,
    CodeExposureRow,
)
from callisto_dagster.model.tables.declare import Row, Table
from callisto_dagster.model.tables.schema_history import TypedName
from callisto_dagster.model.traversal import postorder
from callisto_dagster.model.tree import Tree
from callisto_dagster.model.units import plural
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.dbt.templates.queries import TableShapes
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.services.cache import open_cache
from callisto_dagster.services.ingest.consumer_rows import consumer_rows
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.git.files import FolderTree
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster.sources.hosts.host import TreeAt
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.store import Store

_KEPT_IF_BROKEN = (".yml", ".yaml", ".lkml", ".lookml", ".twb", ".twbx", ".tds", ".tdsx")


def read_branches(workspace: Workspace, cursor: str | None) -> Outcome:
    """Reads each repository whose branch has moved. The cursor holds the commit last read of each."""
    config, outcome = workspace.config, Outcome(facts={"definitions read": 0})
    commits = msgspec.json.decode(cursor or "{}", type=dict[str, str])
    for entry in config.repositories:
        if not entry.path and (fix := workspace.connections.missing_login(config)):
            outcome.notes.append(f"{entry.name} was not read: there are no credentials. {fix}")
            outcome.untried.append(outcome.notes[-1])
            continue
        with noting_failure(outcome.problems), _branch(workspace, entry) as (branch, commit, tree_at):
            if commits.get(entry.name) != commit:
                workspace.progress(f"reading {entry.name} at {commit[:7]}")
                problems = _read(workspace, entry, tree_at(commit), outcome)
                _note_commit(workspace, entry.name, branch, commit)
                commits[entry.name] = "" if problems else commit
                outcome.problems.extend(problems)
    return dataclasses.replace(outcome, cursor=msgspec.json.encode(commits).decode())


@contextmanager
def _branch(workspace: Workspace, entry: Repository) -> Iterator[tuple[str, str, TreeAt]]:
    """The production branch's name and commit, and the way to get its files."""
    if entry.path:
        with GitRepository(workspace.config.path(entry.path)) as git:
            branch = entry.branch or git.default_branch()
            yield branch, git.resolve(branch), git.tree
    else:
        host = workspace.connections.code_host(workspace.config, entry.name)
        with host.trees() as tree_at:
            yield *host.branch_tip(entry.branch), tree_at


def _read(workspace: Workspace, entry: Repository, tree: Tree, outcome: Outcome) -> list[str]:
    """Stores the tree's definitions. Returns a problem for each broken file, whose old rows stay."""
    config, options = workspace.config, entry.read_options()
    packages = FolderTree(config.path(entry.dbt_packages)) if entry.dbt_packages else None
    options = replace(options, dialect=options.dialect or config.dialect, packages=packages)
    with open_cache(workspace) as cache, RepositoryReader(replace(options, cache=cache)) as reader:
        codebase = reader.read(tree)
        columns = _Columns(codebase)
        rows = [
            _row(entry.name, found, codebase, columns)
            for found in codebase.definitions.values()
            if found.kind not in ("test", "consumer")
        ]
        consumers = list(consumer_rows(entry.name, codebase))
    exposures = [
        CodeExposureRow(
            repository=entry.name,
            id=found.id,
            name=found.name,
            kind=found.kind,
            file=found.file,
            depends_on=list(found.depends_on),
            owners=list(found.owners),
            url=found.url and scrub(found.url),
        )
        for found in codebase.exposures
    ]
    ours = pl.col("repository") == entry.name
    giving = {row.file for row in rows} | {row.file for row in exposures} | {row.file for row in consumers}
    broken = {
        one.file: one
        for one in codebase.problems
        if one.file.endswith(_KEPT_IF_BROKEN) and one.file not in giving
    }
    held = _store(workspace.store, CODE_DEFINITIONS, rows, ours, broken)
    held |= _store(workspace.store, CODE_EXPOSURES, exposures, ours, broken)
    held |= _store(workspace.store, CODE_CONSUMERS, consumers, ours, broken)
    outcome.facts["definitions read"] += len(rows) + len(consumers)
    if codebase.code_owners.problem:
        outcome.notes.append(f"{entry.name}: {codebase.code_owners.problem}")
    unread = [f"{found.file}: {found}" for found in codebase.problems]
    unread += [f"{row.file}: {row.problem}" for row in rows if row.problem]
    if unread:
        outcome.notes.append(
            f"{entry.name}: {plural(len(unread), 'item')} could not be read, such as {unread[0]}"
        )
    return [f"{entry.name}: {file}: {broken[file]} What it defined stays as it was." for file in sorted(held)]


def _store(
    store: Store, table: Table[Row], rows: list[Row], ours: pl.Expr, broken: Iterable[str]
) -> set[str]:
    """Replaces a repository's rows, but not a broken file's. A broken dbt_project.yml keeps its folder's."""
    offered, stored, held = to_frame(table, rows), store.frame(table, ours), set()
    for file in broken:
        within = pl.col("file").str.starts_with(file.removesuffix("dbt_project.yml"))
        if (kept := stored.filter(within)).height:
            offered = pl.concat([offered.filter(~within), kept]).unique("id", maintain_order=True)
            held.add(file)
    store.replace(table, offered, ours)
    return held


def _note_commit(workspace: Workspace, repository: str, branch: str, commit: str) -> None:
    same = (pl.col("repository") == repository, pl.col("branch") == branch, pl.col("commit") == commit)
    if not workspace.store.rows(CODE_BRANCHES, *same):
        row = CodeBranchRow(repository=repository, branch=branch, commit=commit, read_at=datetime.now(UTC))
        workspace.store.upsert(CODE_BRANCHES, [row])


def _row(repository: str, found: Definition, codebase: Codebase, columns: "_Columns") -> CodeDefinitionRow:
    rendering = codebase.render(found, columns.of)
    problem = rendering.unreadable or rendering.broken
    has_sql = rendering.variants and found.kind != "avro"
    return CodeDefinitionRow(
        repository=repository,
        id=found.id,
        kind=found.kind,
        name=found.name,
        file=found.file,
        line=found.line,
        dialect=found.dialect,
        target=found.target,
        default_db=found.default_db,
        default_schema=found.default_schema,
        unique_id=found.unique_id,
        materialization=found.materialization,
        sequence=found.sequence,
        depends_on=list(found.depends_on),
        columns=[TypedName(column.name, column.type) for column in found.columns],
        owners=list(codebase.owners(found)),
        sql=scrub(rendering.variants[0].sql) if has_sql else None,
        places=_places(found, rendering.variants[0]) if has_sql else None,
        opaque=list(rendering.opaque),
        problem=scrub(str(problem)) if problem else None,
    )


def _places(found: Definition, variant: Variant) -> list[str] | None:
    if not found.file.endswith((".py", ".ipynb")):
        return None
    places = map(variant.place, range(1, variant.sql.count("\n") + 2))
    return [f"{file or found.file}:{line}" for file, line in places]


class _Columns:
    """Finds a relation's columns by binding the tree's own SQL, for macros such as `star`."""

    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._bound: dict[str, sql.Relation | None] = {}
        self.of = TableShapes(self._relation)

    def _relation(self, name: str) -> sql.Relation | None:
        for relation in postorder([name], self._unbound_parents) if name not in self._bound else ():
            if builder := self._codebase.builder(relation):
                self._bound[relation] = self._bind(relation, builder)
        return self._bound.get(name)

    def _unbound_parents(self, name: str) -> Iterator[str]:
        # Rendering calls `of` again. Marking the relation as unknown until it is bound ends any cycle.
        self._bound[name] = None
        if builder := self._codebase.builder(name):
            yield from (parent for parent in reversed(builder.depends_on) if parent not in self._bound)

    def _bind(self, name: str, builder: Definition) -> sql.Relation | None:
        if builder.kind == "seed":
            return sql.declare(name, [(column.name, column.type) for column in builder.columns])
        if not (variants := self._codebase.render(builder, self.of).variants):
            return None
        script = sql.parse(variants[0].sql, builder.dialect, lists_skipped=False)
        bound = sql.bind(
            script, self._bound.get, database=builder.default_db, schema=builder.default_schema, target=name
        )
        return bound.writes[-1].relation if bound.writes and not bound.blind_spots else None
