"""The tags that a dbt resource puts on its data."""

from collections.abc import Callable, Iterator, Mapping

from callisto_dagster.model.tags import is_sensitive, tag_words
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.yaml_file import entry, listed

_KEYS = frozenset({"tags", "meta", "config", "policy_tags"})
_LONGEST_VALUE = 40


def data_tags(node: DbtNode, spell: Callable[[str, bool], str]) -> tuple[tuple[str, str], ...]:
    """Each column with a tag of its own; the name is empty for the whole table."""
    found = []
    if node.config.get("tags") or node.config.get("meta") or not _KEYS.isdisjoint(node.properties):
        found += [("", tag) for tag in (*_tags(node.properties), *_tags(node.config)) if is_sensitive(tag)]
    for column in node.columns:
        if not _KEYS.isdisjoint(column):
            name = spell(str(column["name"]), column.get("quote") is True)
            found += [(name, tag) for tag in (*_tags(column), *_tags(entry(column.get("config"))))]
    return tuple(dict.fromkeys(found))


def _tags(settings: Mapping[str, object]) -> Iterator[str]:
    """Most of `meta` is for other tools, so only what looks sensitive counts."""
    yield from (tag_words(str(tag)) for tag in listed(settings.get("tags")))
    yield from ["policy_tags"] if settings.get("policy_tags") else []
    for key, values in entry(settings.get("meta")).items():
        for value in listed(values):
            is_label = isinstance(value, str | int) and len(str(value)) <= _LONGEST_VALUE
            if is_label and is_sensitive(tag := tag_words(str(key), value)):
                yield tag
