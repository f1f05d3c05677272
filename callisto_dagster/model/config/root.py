"""The whole of `callisto.toml`. Every part is optional."""

import os
from pathlib import Path

from msgspec import field

from callisto_dagster.model.config.catalog import CatalogSection, Environments, Namespace, Runtime
from callisto_dagster.model.config.interfaces import Ask, Dagster, Iceberg, Server
from callisto_dagster.model.config.repositories import GitHub, Repository, TableauFolder
from callisto_dagster.model.config.section import Section
from callisto_dagster.model.config.sources import AvroSource, Aws, Events, SnowflakeAccount


class Config(Section, frozen=True):
    # The SQL dialect of files whose repository entry names none.
    dialect: str | None = None
    events: Events = field(default_factory=Events)
    aws: Aws = field(default_factory=Aws)
    snowflake: tuple[SnowflakeAccount, ...] = ()
    avro: tuple[AvroSource, ...] = ()
    github: GitHub = field(default_factory=GitHub)
    repositories: tuple[Repository, ...] = ()
    tableau: tuple[TableauFolder, ...] = ()
    environments: Environments = field(default_factory=Environments)
    runtime: Runtime = field(default_factory=Runtime)
    catalog: CatalogSection = field(default_factory=CatalogSection)
    namespaces: tuple[Namespace, ...] = ()
    dagster: Dagster = field(default_factory=Dagster)
    server: Server = field(default_factory=Server)
    ask: Ask = field(default_factory=Ask)
    iceberg: Iceberg | None = None
    # Set by the loader, and not a key of the file.
    file: str | None = field(default=None, name="(file)")

    @property
    def hosted_repositories(self) -> list[Repository]:
        """The repositories that are read from the code host, since they name no local clone."""
        return [entry for entry in self.repositories if not entry.path]

    def repository(self, name: str) -> Repository:
        """The entry with this name in any letter case, else one with the defaults."""
        return next((one for one in self.repositories if one.name.lower() == name.lower()), Repository(name))

    def path(self, written: str) -> Path:
        """A path from the config, which is relative to the file that holds it."""
        folder = Path(self.file).parent if self.file else Path.cwd()
        # Path.expanduser raises on a name such as `~old`; this leaves it as it is.
        return folder / os.path.expanduser(written)  # noqa: PTH111
