"""Reads one tree, or the two sides of a change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

from msgspec.structs import replace

from callisto_dagster.model.cache import Cache
from callisto_dagster.model.code import Definition, ReadOptions, Unreadable
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.report import ChangedFile
from callisto_dagster.model.tree import FileSizeError, Tree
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
        packages = _WatchedTree(options.packages, options.cache) if options.packages else None
        self._options = replace(options, packages=packages)
        self._sandbox = Sandbox(options.cache)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.close()

    def read(self, tree: Tree) -> Codebase:
        return self._read(tree)[0]

    def compare(self, base_tree: Tree, head_tree: Tree) -> Change:
        base, head = self._read(base_tree, head_tree)
        before = {id: definition.fingerprint for id, definition in base.definitions.items()}
        after = {id: definition.fingerprint for id, definition in head.definitions.items()}
        differing = sorted({id for id, _ in before.items() ^ after.items()})
        return Change(base, head, differing, *account(base, head, differing, self._options))

    def _readers(self, sides: Sequence[Tree], claims: "_Claims") -> list[CodeReader]:
        """Every `CodeReader`, in the order in which they claim paths. Add a new one here."""
        options, dialects = self._options, Dialects(self._options)
        scripts = ScriptReader(options, self._sandbox, dialects)
        dags: CodeReader = YamlDagReader(
            options, self._sandbox, dialects, lambda tree: claims.before(dags, tree)
        )
        return [
            DbtReader(options, self._sandbox, dialects, sides),
            SqlMeshReader(options, self._sandbox, dialects),
            DataformReader(options, dialects),
            MigrationReader(options),
            dags,
            DataFrameReader(options, dialects, sides, partial(claims.of, scripts)),
            scripts,
            LookmlReader(options, dialects, sides),
            TableauReader(options, sides),
        ]

    def _read(self, *trees: Tree) -> list[Codebase]:
        sides, claims = [_WatchedTree(tree, self._options.cache) for tree in trees], _Claims()
        claims.readers = self._readers(sides, claims)
        codebases: list[Codebase] = []
        for tree in sides:
            base = codebases[0] if codebases else None
            parts: list[Part] = []
            owners: dict[str, Part] = {}
            for place, reader in enumerate(claims.readers):
                paths = claims.of(reader, tree)
                parts.append(reader.read(tree, paths, base.parts[place] if base else None))
                owners |= dict.fromkeys(paths, parts[-1])
            codebases.append(Codebase(tree, parts, owners, self._options, base))
        return codebases


class _Claims:
    """The paths that each reader owns: those that it claims and no reader before it does."""

    def __init__(self) -> None:
        self.readers: list[CodeReader] = []
        self.of: Callable[..., list[str]] = cache(self._of)
        # The paths that the readers before this one own.
        self.before: Callable[..., set[str]] = cache(self._before)

    def _of(self, reader: CodeReader, tree: Tree) -> list[str]:
        taken = self.before(reader, tree)
        return [path for path in reader.claims(tree) if path not in taken]

    def _before(self, reader: CodeReader, tree: Tree) -> set[str]:
        if not (place := self.readers.index(reader)):
            return set()
        previous = self.readers[place - 1]
        taken, own = self.before(previous, tree), self.of(previous, tree)
        return taken.union(own) if own else taken


class _WatchedTree:
    """Readers go on without a file that cannot be read. The cache must know of the gap."""

    def __init__(self, tree: Tree, cache: Cache) -> None:
        self.files, self._tree, self._cache = tree.files, tree, cache

    def read(self, path: str) -> bytes:
        try:
            return self._tree.read(path)
        except FileSizeError:
            raise
        except InputError:
            self._cache.note_missing(self.files[path])
            raise
