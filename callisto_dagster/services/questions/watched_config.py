"""Follows edits of `callisto.toml` in a process that runs for long."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from callisto_dagster.model.config.load import DEFAULT_FILE, load_config
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.services.workspace import Workspace


class WatchedConfig:
    """While the file is broken or gone, the last good config holds, and `problem` says why."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._file = Path(workspace.config.file or DEFAULT_FILE).absolute()
        self._stamp = self._stamp_now()
        self.problem: str | None = None

    def workspace(self) -> Workspace:
        """The same object for as long as the file is unchanged."""
        if (stamp := self._stamp_now()) != self._stamp:
            self._read_again()
            self._stamp = stamp
        return self._workspace

    def _read_again(self) -> None:
        try:
            config = load_config(self._file)
        except ConfigError as error:
            self.problem = str(error)
            return
        # An editor may empty the file while it saves, so only a restart stops the withholding.
        if self._workspace.config.server.withhold_sql:
            config = structs.replace(config, server=structs.replace(config.server, withhold_sql=True))
        self._workspace, self.problem = replace(self._workspace, config=config), None

    def _stamp_now(self) -> tuple[int, int] | None:
        try:
            found = self._file.stat()
        except OSError:
            return None
        return found.st_mtime_ns, found.st_size
