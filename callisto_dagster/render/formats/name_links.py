"""Finds what a name in an answer's words stands for, so that a page can make it a link."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.stored_reports import Review
from callisto_dagster.model.tables.catalog import JobRow


class LinkedName(Struct, frozen=True, gc=False):
    """For a pull request, `namespace` is its repository and `name` its number."""

    what: Literal["dataset", "job", "pull_request"]
    namespace: str
    name: str
    column: str | None = None


class NameLinks:
    """Knows only what the answer is about, so a word that happens to be some table's name is no link."""

    def __init__(self, answer: object, has_page: Callable[[Dataset], bool] = lambda _: True) -> None:
        self._answer, self._has_page = answer, has_page

    def find(self, text: str, *, job: bool = False) -> LinkedName | None:
        """None if the text fits several. Where a dataset and a job share a name, `job` picks the job."""
        found = self._by_spelling.get(text, set())
        found = {one for one in found if (one.what == "job") == job} or found
        found = {one for one in found if one.name == text} or found
        return next(iter(found)) if len(found) == 1 else None

    @cached_property
    def _by_spelling(self) -> dict[str, set[LinkedName]]:
        found: dict[str, set[LinkedName]] = defaultdict(set)
        for named in set(_named_in(self._answer)):
            if named.what != "dataset" or self._has_page(Dataset(named.namespace, named.name)):
                for spelling in _spellings(named):
                    found[spelling].add(named)
        return found


def _spellings(named: LinkedName) -> list[str]:
    if named.what == "pull_request":
        return [f"{named.namespace}#{named.name}"]
    parts = named.name.split(".")
    names = [".".join(parts[start:]) for start in range(len(parts))]
    names += [f"{named.namespace}/{name}" for name in (named.name, named.name.lstrip("/"))]
    return [f"{name}.{named.column}" for name in names] if named.column else names


def _named_in(answer: object) -> Iterator[LinkedName]:
    pending = [answer]
    while pending:
        value = pending.pop()
        if isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, Struct):
            fields = {name: getattr(value, name) for name in value.__struct_fields__}
            yield from _named_by(value, fields)
            pending += (one for one in fields.values() if isinstance(one, list | tuple | Struct))


def _named_by(record: Struct, fields: dict[str, Any]) -> Iterator[LinkedName]:
    if isinstance(record, Review):
        yield LinkedName("pull_request", record.repository, str(record.number))
    elif isinstance(record, Job | JobRow) or "job" in (fields.get("what"), fields.get("kind")):
        if "namespace" in fields:
            yield LinkedName("job", fields["namespace"], fields["name"])
    elif "namespace" in fields and "name" in fields:
        yield from _with_columns(Dataset(fields["namespace"], fields["name"]), fields)
    if isinstance(fields.get("dataset"), Dataset):
        yield from _with_columns(fields["dataset"], fields)
    if fields.get("job_name"):
        yield LinkedName("job", fields["job_namespace"], fields["job_name"])


def _with_columns(dataset: Dataset, fields: dict[str, Any]) -> Iterator[LinkedName]:
    yield LinkedName("dataset", dataset.namespace, dataset.name)
    if fields.get("column"):
        yield LinkedName("dataset", dataset.namespace, dataset.name, fields["column"])
