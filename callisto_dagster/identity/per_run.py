"""Folders, files and tables that a job names after each run, such as `exports/orders_2026-11-02.csv`.

A date or an id in a name proves nothing: a tenant's folder has an id too. So names are one dataset only
where a job has been seen to go from one to the next.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from callisto_dagster.identity.naming import (
    AIRFLOW_RUN,
    dialect_of,
    holds_files,
    is_data_file,
    split_location,
    tidy_name,
)
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.staging import EACH_RUN, UUID, staging_name

_MONTH = r"(?:19|20)\d\d[-_/]?(?:0[1-9]|1[0-2])"
_CLOCK = r"[T_ -]?\d{2,}+(?:(?:[:_.+-]|%3A|%2B)\d{2,}+)*+Z?"
_ID = re.compile(rf"(?<![0-9a-zA-Z]){UUID}(?![0-9a-zA-Z])|application_\d{{13}}_\d+")
_TIME = re.compile(
    rf"{AIRFLOW_RUN}|(?<!\d)(?:{_MONTH}(?:[-_/]?(?:0[1-9]|[12]\d|3[01])(?:{_CLOCK})?)?|1[4-9]\d{{8}}(?:\d{{3}})?)(?!\d)"
)
# A folder or a file whose name says nothing but which run made it.
_NAMELESS = re.compile(r"(?:\w+=)?\*[*_-]*(?:\.\w+)*")


class DatasetUse(NamedTuple):
    """The runs of one job that read a dataset, or those that wrote it, under the name that they reported."""

    dataset: Dataset
    job: Job
    is_written: bool
    runs: int
    first_seen: datetime
    last_seen: datetime


def run_pattern(dataset: Dataset) -> Dataset | None:
    """The name with its dates and ids starred or cut off, which it takes if it is named after each run.

    >>> [run_pattern(Dataset("s3://b", name)).name for name in ("a/x_2026-11-02.csv", "a/20261102.csv")]
    ['a/x_*.csv', 'a']
    """
    namespace, name = dataset.namespace, dataset.name
    if holds_files(namespace):
        parts = _starred(name).split("/")
        while "".join(parts[:-1]) and _NAMELESS.fullmatch(parts[-1]):
            parts.pop()
        name = "/".join(parts) if "*" in parts[-1] else tidy_name(namespace, "/".join(parts))
    elif dialect_of(namespace):
        schema, dot, table = name.rpartition(".")
        name = staging_name(name, by_date=True) or schema + dot + _ID.sub(EACH_RUN, table)
    return Dataset(namespace, name) if name != dataset.name else None


def _starred(path: str) -> str:
    return _TIME.sub("*", _ID.sub("*", path))


def named_file(namespace: str, name: str) -> str | None:
    """The rest of a path after its dataset's folder, if it ends in a file that people named, not a program.

    >>> named_file("s3://b", "a/2026-11-02/orders.csv"), named_file("s3://b", "a/2026-11-02/part-0.csv")
    ('*/orders.csv', None)
    """
    if not holds_files(namespace):
        return None
    namespace, name = split_location(namespace, name)
    if not is_data_file(name):
        return None
    rest = list(filter(None, name.split("/")))[len(tidy_name(namespace, name).strip("/").split("/")) :]
    file = _starred(rest[-1]) if rest else ""
    stem = file.partition(".")[0]
    if not any(map(str.isalpha, stem)) or any(map(str.isdigit, stem)) or re.match(r"part[-*]", stem):
        return None
    return f"*/{file}" if rest[1:] else file


def other_names(namespace: str, name: str) -> Iterator[str]:
    """The other names that a reported one may be stored under: a file in a folder, or a per-run pattern."""
    place, path = split_location(namespace, name)
    spelled = tidy_name(place, path)
    if file := named_file(namespace, name):
        yield f"{spelled}/{file}"
    if pattern := run_pattern(Dataset(place, spelled)):
        yield pattern.name


def named_after_runs(
    uses: Iterable[DatasetUse], spell: Callable[[Dataset], Dataset]
) -> dict[Dataset, set[Dataset]]:
    """For each pattern, the datasets that are merged under it."""
    by_pattern: dict[Dataset, list[DatasetUse]] = defaultdict(list)
    for use in uses:
        spelled = spell(use.dataset)
        if pattern := run_pattern(spelled):
            by_pattern[pattern].append(use._replace(dataset=spelled))
    return {pattern: found for pattern, own in by_pattern.items() if (found := _per_run(pattern, own))}


def _per_run(pattern: Dataset, uses: Collection[DatasetUse]) -> set[Dataset]:
    by_job: dict[tuple[Job, bool], list[DatasetUse]] = defaultdict(list)
    for use in uses:
        by_job[use.job, use.is_written].append(use)
    advancing = [own for own in by_job.values() if _advances(own)]
    if not any(_ID.search(use.dataset.name) for use in uses):
        return {use.dataset for use in uses} if advancing else set()
    # Two jobs that each write `tmp/<id>` write different things.
    if "*" not in pattern.name and sum(is_written for _, is_written in by_job) > 1:
        return set()
    return {use.dataset for own in advancing if not _reuses_ids(own) for use in own}


def _reuses_ids(uses: Collection[DatasetUse]) -> bool:
    """Whether a job keeps returning to the same ids, as to tenants. One repeat alone may be a retry."""
    spans = sorted((one.first_seen, one.last_seen) for one in uses)
    in_turn = any(later[0] < earlier[1] for earlier, later in pairwise(spans))
    return in_turn and sum(one.runs for one in uses) >= 2 * len({one.dataset for one in uses})


def _advances(uses: Collection[DatasetUse]) -> bool:
    return len({one.dataset for one in uses}) > 1 and len({one.first_seen for one in uses}) > 1
