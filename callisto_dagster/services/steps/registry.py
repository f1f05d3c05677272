"""Reads the registry file. While it has an error, its last valid version stays in use."""

import os

from msgspec.structs import replace

from callisto_dagster.catalog.build.registry import MAX_BYTES, registry_faults, seems_cut, stored_form
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.control import REGISTRY_FILE, RegistryRow
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace

_KEPT = "The registry's last good version stays in use."
_CONFIRM = "If it is whole, save or touch it once more, and it is read."


def _run(workspace: Workspace, _cursor: str | None) -> Outcome:
    store, name = workspace.store, workspace.config.catalog.registry
    if not name:
        return Outcome(skipped="no `registry` is configured under [catalog]")
    last = next(iter(store.rows(REGISTRY_FILE)), None)
    try:
        content, status = _read(workspace, name)
    except ConfigError as error:
        return Outcome(problems=[f"{error} {_KEPT}" if last else str(error)])
    faults = list(map(str, registry_faults(content, name)))
    if last and last.content != content and not registry_faults(last.content, name):
        if faults:
            return Outcome(problems=[*faults[:-1], f"{faults[-1]} {_KEPT}"])
        is_confirmed = last.doubted_bytes == status.st_size and last.doubted_ns != status.st_mtime_ns
        if seems_cut(content, last.content) and not is_confirmed:
            store.replace(
                REGISTRY_FILE, [replace(last, doubted_bytes=status.st_size, doubted_ns=status.st_mtime_ns)]
            )
            return Outcome(
                problems=[f"{name}: it stops inside an entry, so it may be cut short. {_KEPT} {_CONFIRM}"]
            )
    # With no good version to go back to, the entries that have no fault are used.
    store.replace(REGISTRY_FILE, [RegistryRow(name, content)])
    return Outcome(problems=faults)


def _read(workspace: Workspace, name: str) -> tuple[bytes, os.stat_result]:
    path = workspace.config.path(name)
    try:
        with path.open("rb") as file:
            # Reads one byte past the limit, so that a huge file is refused without being loaded.
            return stored_form(file.read(MAX_BYTES + 1), name), os.fstat(file.fileno())
    except OSError as error:
        next_step = "Check `registry` under [catalog]; the path is relative to the config file."
        raise ConfigError(f"cannot be read: {error.strerror}", place=str(path), next_step=next_step) from None


STEP = Step("registry", "sources", writes=(REGISTRY_FILE,), run=_run, with_config=True)
