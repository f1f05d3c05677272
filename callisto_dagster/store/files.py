"""Deletes a table's files one by one, where delta-rs would keep them or make a commit of it."""

from collections.abc import Callable, Mapping
from pathlib import Path

from callisto_dagster.store.aws import S3_SCHEMES, login_for


def delete_files(url: str, options: Mapping[str, str], is_dead: Callable[[str], bool]) -> None:
    """`is_dead` gets each path below the URL, in order of name. A failure is raised as OSError."""
    if url.startswith(S3_SCHEMES):
        _delete_objects(url, options, is_dead)
        return
    folder = Path(url.removeprefix("file://"))
    for file in sorted(folder.rglob("*")):
        if is_dead(file.relative_to(folder).as_posix()):
            file.unlink()


def _delete_objects(url: str, options: Mapping[str, str], is_dead: Callable[[str], bool]) -> None:
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, prefix = f"{url}/".partition("://")[2].partition("/")
    try:
        client = login_for(options).client()
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            keys = (entry["Key"] for entry in page.get("Contents", ()))
            if dead := [{"Key": key} for key in keys if is_dead(key.removeprefix(prefix))]:
                for refusal in client.delete_objects(Bucket=bucket, Delete={"Objects": dead}).get(
                    "Errors", ()
                ):
                    raise OSError(f"cannot delete {refusal['Key']}: {refusal['Message']}")
    except (BotoCoreError, ClientError) as error:
        raise OSError(str(error)) from error
