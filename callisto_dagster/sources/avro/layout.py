"""A listed file, and what its path says: its dataset, its partitions, and whether it may be Avro."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath
from typing import Literal

Role = Literal["schema", "container", "json", "unknown"]

ROOT = "/"

_DATE = re.compile(r"(19|20)\d\d([-_]?(0[1-9]|1[0-2])([-_]?[0-3]\d([-_T ][\d:_.Z-]+|\d{2,6})?)?)?")
_TIME_KEY = re.compile(r"(.*_)?(year|month|day|hour|minute|date|time|dt|ds|ts|hr|[ymdh])=\d", re.IGNORECASE)
_OTHER_SCHEMA = (".keys.avro", ".headers.avro")


@dataclass(frozen=True)
class File:
    path: str
    # Its URL or its path on this machine, for messages.
    place: str
    size: int
    stamp: str
    modified_at: datetime
    read_start: Callable[[int], bytes]
    archived: bool = False


def is_partition(segment: str) -> bool:
    return "=" in segment[1:] or bool(_DATE.fullmatch(segment))


def is_in_time(segment: str) -> bool:
    """Whether a partition folder's name sorts by age."""
    return bool(
        segment.isdecimal() or _TIME_KEY.match(segment) or _DATE.fullmatch(segment.rpartition("=")[2])
    )


def split_folder(folder: str) -> tuple[str, list[str]]:
    """The dataset that a folder belongs to, and the partition folders below that.

    >>> split_folder("topics/orders/year=2026/month=01/")
    ('topics/orders', ['year=2026', 'month=01'])
    """
    segments = folder.rstrip("/").split("/")
    first = next((at for at, segment in enumerate(segments) if is_partition(segment)), len(segments))
    return "/".join(segments[:first]) or ROOT, segments[first:]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def natural(text: str) -> list[str]:
    """Sorts `partition=9` before `partition=10`."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", text)]


def period(path: str) -> list[list[str]]:
    """Sorts files by the time that their folders name, which a copy or a backfill does not disturb."""
    return [natural(segment) for segment in split_folder(folder_of(path))[1] if is_in_time(segment)]


def is_hidden(name: str) -> bool:
    """Hadoop's markers and temporary files, and Kafka Connect's records of deletions."""
    return name.startswith(("_", ".")) or name == "tombstone" or name.endswith("_$folder$")


def role_of(path: str) -> Role | None:
    """How to read a file, or None to skip it. Hive and Firehose write containers with no extension."""
    name = PurePosixPath(path.lower())
    if name.name.endswith(_OTHER_SCHEMA):
        return None
    if name.suffix in (".avsc", ".avpr", ".avdl"):
        return "schema"
    if name.suffix == ".json":
        return "json"
    if any(suffix.startswith(".avro") for suffix in name.suffixes[-2:]) and name.suffix != ".crc":
        return "container"
    return "unknown" if name.suffix in ("", ".bin") or name.suffix[1:].isdecimal() else None
