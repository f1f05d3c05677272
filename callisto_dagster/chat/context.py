"""What the tools work with: one snapshot of the store, and whose question it is."""

from functools import cached_property
from typing import TypeVar

from callisto_dagster.chat.plain.lexicon import Lexicon
from callisto_dagster.identity.search import NameIndex, full_name
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.withholding import for_readers
from callisto_dagster.services.workspace import Workspace

Result = TypeVar("Result")
Named = TypeVar("Named", Dataset, Job)


class QueryContext:
    """`remote` is for a reader who asks over the network, and so has neither our files nor our store."""

    def __init__(self, workspace: Workspace, *, remote: bool) -> None:
        self.workspace, self.remote = workspace, remote
        self.snapshot = workspace.store.snapshot()
        self.catalog = Catalog(self.snapshot)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.catalog)

    def for_reader(self, result: Result) -> Result:
        return for_readers(self.workspace.config, result) if self.remote else result

    def spell(self, named: Dataset | Job) -> str:
        """The shortest name that means only this one, with a table's schema."""
        if isinstance(named, Dataset):
            return _spelling(named, self.catalog.dataset_names)
        return _spelling(named, self.catalog.job_names)


def _spelling(named: Named, index: NameIndex[Named]) -> str:
    short = named.name.partition(".")[2] if isinstance(named, Dataset) and named.name.count(".") == 2 else ""
    return next(
        (name for name in (short, named.name) if name and index.matches(name) == [named]), full_name(named)
    )


class Desks:
    """For a process that stays: the names are indexed once for each snapshot."""

    def __init__(self, workspace: Workspace, *, remote: bool) -> None:
        self._workspace, self._remote = workspace, remote
        self._desk: QueryContext | None = None

    def current(self) -> QueryContext:
        fresh = QueryContext(self._workspace, remote=self._remote)
        if self._desk is None or self._desk.snapshot.row != fresh.snapshot.row:
            self._desk = fresh
        return self._desk
