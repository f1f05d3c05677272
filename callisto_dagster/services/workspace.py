"""What every use case works with: the config, the store and a way to reach the outside."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from callisto_dagster.model.config.load import load_config
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import Aws
from callisto_dagster.model.errors import ConfigError, StoreError
from callisto_dagster.services.connections import Connections
from callisto_dagster.store.aws import delta_options
from callisto_dagster.store.store import Store

if TYPE_CHECKING:
    from callisto_dagster.services.derive.merged_batches import MergedBatches


@dataclass(frozen=True)
class Workspace:
    config: Config
    store: Store
    connections: Connections = field(default_factory=Connections)
    # Receives a short message about the current activity.
    progress: Callable[[str], None] = lambda _: None
    # Set while one process stores events and then merges them into runs.
    merged: "MergedBatches | None" = None

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """Takes the store's lock, and refuses a store of a newer release before anything is written to it."""
        with self.store.locked():
            self.store.snapshot()
            yield self.store


def open_workspace(config_file: Path | None = None, home: str | Path | None = None) -> Workspace:
    """The workspace that the arguments name, else the environment. Opening it writes nothing."""
    config = load_config(config_file)
    return Workspace(config, Store(home, config.aws.settings))


def storage_options(aws: Aws, url: str = "s3://") -> dict[str, str]:
    """How delta-rs and polars reach a source on S3, with keys that last ten minutes or more."""
    try:
        return delta_options(f"s3://{url.partition('://')[2]}", aws.settings) or {}
    except StoreError as error:  # A ConfigError fails only this source; a StoreError would stop the refresh.
        raise ConfigError(error.problem, place=url, next_step=error.next_step) from None
