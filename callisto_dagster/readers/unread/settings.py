"""Compares two versions of a YAML, JSON or TOML file key by key."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import yaml

from callisto_dagster.readers.unread.signs import sql_in
from callisto_dagster.readers.yaml_file import load_documents

# These describe a job or a table, say whom to alert, or say how it is laid out on disk.
_HARMLESS = frozenset({
    "description", "doc", "docs", "doc_md", "comment", "notes", "summary", "friendly_name", "display_name",
    "label", "labels", "tags", "owner", "owners", "email", "email_on_failure", "email_on_retry", "watchers",
    "retries", "retry_delay", "execution_timeout", "sla", "pool", "priority_weight", "clustering",
    "monitoring", "require_column_descriptions",
})  # fmt: skip
# The keys directly under one of these are the user's own names, such as a column called `email`.
_OF_NAMES = re.compile(r"(?i)col|field|map|rename|schema|propert|select|var|param|transform|mask|cast|type")
_ACCESS = re.compile(r"(?i)access$|^grants?$")

Path = tuple[str, ...]


class Difference(NamedTuple):
    key: str
    line: int | None


def first_difference(
    path: str, before: str, after: str, left_the_query: Callable[[str], bool] | None = None
) -> Difference | None:
    """The first changed key that may shape data. Raises ValueError if either text cannot be parsed.

    `left_the_query` is given for a file that describes a table whose SQL is read. New fields of its schema
    are then harmless, as are new grants, and a field that the query loses is reported from the query.
    """
    old, new = (dict(_leaves(_parsed(path, text), (), None)) for text in (before, after))
    old_keys, new_keys = ({key[:end] for key in side for end in range(len(key) + 1)} for side in (old, new))
    for key in {**new, **old}:
        (was, _), (value, line) = old.get(key, (None, None)), new.get(key, (None, None))
        if was == value:
            continue
        if left_the_query and key[:1] == ("fields",):
            fields = [key[:end] for end in range(2, len(key) + 1) if key[end - 2] == "fields"]
            if value != "REQUIRED" and any(field not in old_keys for field in fields):
                continue
            if {was, value} == {None, "NULLABLE"} or any(
                f not in new_keys and left_the_query(f[-1]) for f in fields
            ):
                continue
        if not (left_the_query and was is None and any(map(_ACCESS.search, key))):
            return Difference(next((part for part in reversed(key) if part.isidentifier()), ""), line)
    return None


def is_harmless(key: Path, text: str) -> bool:
    """Whether the value at this path only describes a job, or says whom to alert."""
    return any(_is_described(key[:end], name, text) for end, name in enumerate(key))


def _is_described(outer: Path, name: str, text: object) -> bool:
    holds_names = len(outer) > 0 and outer[-2:-1] != ("fields",) and _OF_NAMES.search(outer[-1])
    return name in _HARMLESS and not holds_names and (name == "description" or not any(sql_in(str(text))))


def _parsed(path: str, text: str) -> object:
    try:
        if path.endswith(".toml"):
            return tomllib.loads(text)
        if path.endswith(".json"):
            return json.loads(text) if text else None
        if path.endswith((".yml", ".yaml")):
            documents = load_documents(text)
            return documents[0] if len(documents) == 1 else documents
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(path) from error
    raise ValueError(path)


def _leaves(value: object, key: Path, line: int | None) -> Iterator[tuple[Path, tuple[object, int | None]]]:
    """Each scalar by its key path. Fields and grants are keyed by name, so adding one shifts no other."""
    line = getattr(value, "line", line)
    if isinstance(value, dict):
        for name, item in value.items():
            if not _is_described(key, name, item):
                yield from _leaves(item, (*key, name), line)
    elif isinstance(value, list):
        for at, item in enumerate(value):
            is_field = key[-1:] == ("fields",) and isinstance(item, dict) and "name" in item
            is_member = isinstance(item, str) and any(map(_ACCESS.search, key))
            yield from _leaves(
                item, (*key, str(item["name"] if is_field else item if is_member else at)), line
            )
    elif value is not None:
        yield key, (value if isinstance(value, str) else repr(value), line)
