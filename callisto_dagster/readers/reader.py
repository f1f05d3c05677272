"""Reads one tree, or the two sides of a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from callisto_dagster.model.code import Definition, ReadOptions, Unreadable
from callisto_dagster.model.report import ChangedFile
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.accounting import account
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.dataform.reader import DataformReader
from callisto_dagster.readers.dataframe.reader import DataFrameReader
from callisto_dagster.readers.dbt.reader import DbtReader
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.lookml.reader import LookmlReader
from callisto_dagster.readers.orm.reader import MigrationReader
from callisto_dagster.readers.part import CodeReader, Part
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.scripts.reader import ScriptReader
from callisto_dagster.readers.sqlmesh.reader import SqlMeshReader
from callisto_dagster.readers.tableau.reader import TableauReader
from callisto_dagster.readers.yaml_dags.reader import YamlDagReader


@dataclass(frozen=True)
class Change:
    base: Codebase
    head: Codebase
    # Ids of the definitions that were added, deleted or may render differently.
    differing: list[str]
    changed_files: list[ChangedFile]
    # The differences that belong to no definition. Rendering and binding may find more.
    unreadable: list[Unreadable]

    @property
    def edited(self) -> list[Definition]:
        """The definitions that differ, as the head has each and then as the base has it."""
        found = (side.definitions.get(id) for id in self.differing for side in (self.head, self.base))
        return list(filter(None, found))

    @property
    def files(self) -> list[str]:
        """The changed files that are pipeline code. With none, a pull request gets no comment."""
        return [found.file for found in self.changed_files if found.status != "ignored"]


class RepositoryReader:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._sandbox = Sandbox(options.cache)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.close()

    def read(self, tree: Tree) -> Codebase:
        return self._read(tree, self._readers(tree), None)

    def compare(self, base_tree: Tree, head_tree: Tree) -> Change:
        readers = self._readers(base_tree, head_tree)
        base = self._read(base_tree, readers, None)
        head = self._read(head_tree, readers, base)
        before = {id: definition.fingerprint for id, definition in base.definitions.items()}
        after = {id: definition.fingerprint for id, definition in head.definitions.items()}
        differing = sorted({id for id, _ in before.items() ^ after.items()})
        return Change(base, head, differing, *account(base, head, differing, self._options))

    def _readers(self, *sides: Tree) -> list[CodeReader]:
        """Every `CodeReader`, in the order in which they claim paths. Add a new one here."""
        options, dialects = self._options, Dialects(self._options)
        return [
            DbtReader(options, self._sandbox, dialects, sides),
            SqlMeshReader(options, self._sandbox, dialects),
            DataformReader(options, dialects),
            MigrationReader(options),
            YamlDagReader(options, self._sandbox, dialects),
            DataFrameReader(options, dialects, ScriptReader(options, self._sandbox, dialects), sides),
            ScriptReader(options, self._sandbox, dialects),
            LookmlReader(options, dialects, sides),
            TableauReader(options, sides),
        ]

    def _read(self, tree: Tree, readers: Sequence[CodeReader], base: Codebase | None) -> Codebase:
        parts: list[Part] = []
        owners: dict[str, Part] = {}
        for place, reader in enumerate(readers):
            paths = [path for path in reader.claims(tree) if path not in owners]
            parts.append(reader.read(tree, paths, base.parts[place] if base else None))
            owners |= dict.fromkeys(paths, parts[-1])
        return Codebase(tree, parts, owners, self._options)
