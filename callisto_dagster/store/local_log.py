"""The log of a Delta table on a local disk. Opening the table lists all of it, so it is kept short."""

import time
from pathlib import Path


def has_version(table_url: str, version: int) -> bool:
    return Path(table_url, "_delta_log", f"{version:020}.json").exists()


def trim(table_url: str, unused_hours: int) -> int:
    """Deletes what precedes the newest checkpoint of that age, and counts it.

    delta-rs's own clean-up goes by the age of a version, and not by how long ago it was replaced, so it can
    take the version that a reader's snapshot names.
    """
    log, cut = Path(table_url, "_delta_log"), time.time() - unused_hours * 3600
    checkpoints = [file.name[:20] for file in log.glob("*.checkpoint.parquet") if file.stat().st_mtime <= cut]
    first_kept = max(checkpoints, default="")
    unused = sorted(file for file in log.glob("0*") if file.name < first_kept)
    for file in unused:
        file.unlink()
    return len(unused)
