"""What a question is answered from. `callisto --help` imports this, so heavy imports wait for their use."""

from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.times import read_time

if TYPE_CHECKING:
    from callisto_dagster.services.catalog import Catalog
    from callisto_dagster.services.workspace import Workspace
    from callisto_dagster.store.reader import Snapshot

Result = TypeVar("Result")


class QueryContext:
    """One snapshot of the store, and who is asking.

    A `remote` reader asks over the network, so may not see our files, and `withhold_sql` applies.
    `detailed` is for a command's own output, which has room for more than a chat message.
    """

    def __init__(self, workspace: "Workspace", *, remote: bool, detailed: bool = False) -> None:
        self.workspace, self.remote, self.detailed = workspace, remote, detailed
        self._stored = workspace.store.snapshot()

    @cached_property
    def snapshot(self) -> "Snapshot":
        from callisto_dagster.services.questions.sql_names import without_sql_names

        withholds = self.remote and self.workspace.config.server.withhold_sql
        return without_sql_names(self._stored) if withholds else self._stored

    @cached_property
    def catalog(self) -> "Catalog":
        from callisto_dagster.services.catalog import Catalog

        return Catalog(self.snapshot)

    def answers_like(self, other: "QueryContext") -> bool:
        return self.workspace is other.workspace and self._stored.row == other._stored.row

    def catalog_at(self, time: str | datetime | None) -> "Catalog":
        """The graph as it stood at a time that a user gave; with none, the current one."""
        from callisto_dagster.services.catalog import Catalog

        return Catalog(self.snapshot, read_time(str(time), "the time")) if time else self.catalog

    def for_reader(self, result: Result) -> Result:
        from callisto_dagster.services.questions.withholding import for_readers

        return for_readers(self.workspace.config, result) if self.remote else result

    def spell(self, named: Dataset | Job) -> str:
        """The shortest unambiguous name. A table's name keeps its schema."""
        from callisto_dagster.identity.search import full_name

        is_dataset = isinstance(named, Dataset)
        index = self.catalog.dataset_names if is_dataset else self.catalog.job_names
        short = named.name.partition(".")[2] if is_dataset and named.name.count(".") == 2 else ""
        unambiguous = (name for name in (short, named.name) if name and index.matches(name) == [named])
        return next(unambiguous, full_name(named))


class ContextCache:
    """Keeps a context, with its name indexes, until there is a new snapshot or the config is edited."""

    def __init__(self, workspace: "Workspace", *, remote: bool) -> None:
        from callisto_dagster.services.questions.watched_config import WatchedConfig

        self.config, self._remote = WatchedConfig(workspace), remote
        self._kept: QueryContext | None = None

    def current(self) -> QueryContext:
        fresh, kept = QueryContext(self.config.workspace(), remote=self._remote), self._kept
        if kept is None or not kept.answers_like(fresh):
            self._kept = kept = fresh
        return kept
