"""Opens the cache that all readings of repositories on this machine share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from callisto_dagster.model.cache import Cache
from callisto_dagster.model.code_version import code_version
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.git.process import holds_tracked_files
from callisto_dagster.store.cache_file import CacheFile


@contextmanager
def open_cache(workspace: Workspace) -> Iterator[Cache]:
    folder = _folder(workspace)
    # What a checkout put there may have been written by the author of a pull request.
    if folder is None or holds_tracked_files(folder):
        yield Cache()
        return
    with CacheFile(folder, code_version()) as file:
        yield Cache(file)


def _folder(workspace: Workspace) -> Path | None:
    if chosen := os.environ.get("CALLISTO_CACHE"):
        return None if chosen.lower() == "off" else Path(chosen).expanduser()
    if os.environ.get("CALLISTO_HOME") or workspace.store.folder.is_dir():
        return workspace.store.folder / "review-cache"
    return user_cache_path("callisto")
