"""Writes the whole sample into a folder of its own."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from callisto_dagster.model.errors import InputError
from callisto_dagster.sample.events import write_events
from callisto_dagster.sample.exports import write_exports
from callisto_dagster.sample.history import write_repository
from callisto_dagster.sample.lake import write_lake
from callisto_dagster.sample.runs import all_runs

# Only a folder that holds this file is ever emptied.
_MARKER = "SAMPLE.txt"
_NOTICE = "`callisto demo` wrote this folder, and empties it each time. Acme and its data are invented.\n"


def is_sample(folder: Path) -> bool:
    marker = folder / _MARKER
    return marker.is_file() and marker.read_bytes() == _NOTICE.encode()


def write_sample(folder: Path) -> None:
    """The sample's history ends in the current hour. All else is the same each time."""
    end = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    try:
        _claim(folder)
        compiled = shutil.ignore_patterns("__pycache__")  # an installer compiles the sample's Spark job
        shutil.copytree(Path(__file__).with_name("files"), folder, ignore=compiled, dirs_exist_ok=True)
        runs = all_runs(write_repository(folder / "repo", end), end)
        write_events(folder / "events", runs)
        write_exports(folder / "snowflake", runs, end)
        write_lake(folder / "lake", runs)
    except OSError as error:
        problem = f"the sample cannot be written here: {error.strerror or error}"
        raise InputError(problem, place=str(folder), next_step="Name another folder with --dir.") from None


def _claim(folder: Path) -> None:
    """Empties and marks the folder. Refuses one that holds anything but an earlier sample."""
    folder.mkdir(parents=True, exist_ok=True)
    old = [path for path in folder.iterdir() if not (path.name == _MARKER and is_sample(folder))]
    if old and not is_sample(folder):
        next_step = "Name a new or empty folder with --dir."
        raise InputError("holds files that the demo did not write", place=str(folder), next_step=next_step)
    (folder / _MARKER).write_bytes(_NOTICE.encode())
    for path in old:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    (folder / ".gitignore").write_text("*\n", encoding="utf-8")
