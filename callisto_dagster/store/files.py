"""Direct access to a Delta table's files and log, for what delta-rs does slowly or not at all."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from callisto_dagster.store.aws import S3_SCHEMES, login_for, split_url


def delete_files(url: str, options: Mapping[str, str], is_dead: Callable[[str], bool]) -> None:
    """Deletes, with no commit, each file whose path below the URL `is_dead`. Raises OSError on failure."""
    if url.startswith(S3_SCHEMES):
        _delete_objects(url, options, is_dead)
        return
    folder = Path(url.removeprefix("file://"))
    for file in sorted(folder.rglob("*")):
        if is_dead(file.relative_to(folder).as_posix()):
            file.unlink()


def _delete_objects(url: str, options: Mapping[str, str], is_dead: Callable[[str], bool]) -> None:
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, prefix = split_url(f"{url}/")
    try:
        client = login_for(options).client()
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            keys = (entry["Key"] for entry in page.get("Contents", ()))
            if dead := [{"Key": key} for key in keys if is_dead(key.removeprefix(prefix))]:
                answer = client.delete_objects(Bucket=bucket, Delete={"Objects": dead})
                for refusal in answer.get("Errors", ()):
                    raise OSError(f"cannot delete {refusal['Key']}: {refusal['Message']}")
    except (BotoCoreError, ClientError) as error:
        raise OSError(str(error)) from error


def has_local_version(table_url: str, version: int) -> bool:
    return os.access(f"{table_url}/_delta_log/{version:020}.json", os.F_OK)


def trim_local_log(table_url: str, unused_hours: int) -> int:
    """Deletes the log entries before the newest checkpoint that is `unused_hours` old, and counts them.

    Opening a local table lists its whole log. delta-rs's own clean-up is not used, since it goes by a
    version's age and not by when it was replaced, and so can delete the version that a snapshot names.
    """
    log, cut = Path(table_url, "_delta_log"), time.time() - unused_hours * 3600
    checkpoints = [file.name[:20] for file in log.glob("*.checkpoint.parquet") if file.stat().st_mtime <= cut]
    first_kept = max(checkpoints, default="")
    unused = sorted(file for file in log.glob("0*") if file.name < first_kept)
    for file in unused:
        file.unlink()
    return len(unused)
