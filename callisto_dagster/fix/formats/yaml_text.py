"""Edits to a YAML file that keep its comments and layout."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

import yaml

from callisto_dagster.fix.patch import TextEdit, newline_of
from callisto_dagster.readers.yaml_file import compose_documents

_LINE = re.compile(r"[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029]|$)")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_BLOCKS = ("|", ">")


class YamlText:
    """A file that is not valid YAML has no documents."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        source = text.removeprefix("\ufeff")
        self._starts = list(accumulate(map(len, _LINE.findall(source)), initial=len(text) - len(source)))
        try:
            self.documents = compose_documents(source)
        except (yaml.YAMLError, ValueError, RecursionError):
            self.documents = []
        self._uses = Counter(id(node) for root in self.documents for node in _walk(root))

    def is_shared(self, node: yaml.Node) -> bool:
        """What an anchor shares with another entry cannot be edited for one alone."""
        return self._uses[id(node)] > 1

    def content(self, node: yaml.ScalarNode) -> tuple[int, int]:
        """Where a scalar's text stands, without its quotes or the line that opens its block."""
        start, end = self._span(node)
        if node.style in _BLOCKS:
            return self._starts[node.start_mark.line + 1], end
        return (start + 1, end - 1) if node.style else (start, end)

    def replaced(self, node: yaml.ScalarNode, value: str, is_yaml: bool = False) -> Iterator[TextEdit]:
        """With `is_yaml`, the value is written as it is."""
        at = self.text.rfind(node.value, *self._span(node))
        if at >= 0 and not self.is_shared(node):
            yield TextEdit(
                self.path, at, at + len(node.value), value if node.style or is_yaml else _scalar(value)
            )

    def added(self, mapping: yaml.Node, key: str, value: str) -> Iterator[TextEdit]:
        """A new pair, after the mapping's first one that has a scalar."""
        scalars = [pair for pair in pairs(mapping) if isinstance(pair[1], yaml.ScalarNode)]
        if not scalars or self.is_shared(mapping):
            return
        first, held = scalars[0]
        pair, end = f"{key}: {_scalar(value)}", self._span(held)[1]
        indent, newline = " " * first.start_mark.column, newline_of(self.text)
        if getattr(mapping, "flow_style", False):
            yield TextEdit(self.path, end, end, f", {pair}")
        elif getattr(held, "style", "") in _BLOCKS:
            yield TextEdit(self.path, end, end, indent + pair + newline)
        elif rest := _REST_OF_LINE.match(self.text, end):
            yield TextEdit(self.path, rest.end(), rest.end(), newline + indent + pair)

    def _span(self, node: yaml.Node) -> tuple[int, int]:
        start, end = (self._starts[mark.line] + mark.column for mark in (node.start_mark, node.end_mark))
        return start, end


def _scalar(value: str) -> str:
    """The value as YAML that reads back as it is."""
    is_plain = re.fullmatch(r"[^\W\d][\w. ]*", value) and yaml.safe_load(value) == value
    return value if is_plain else "'" + value.replace("'", "''") + "'"


def pairs(node: yaml.Node | None) -> list[tuple[yaml.ScalarNode, yaml.Node]]:
    found = node.value if isinstance(node, yaml.MappingNode) else []
    return [(key, value) for key, value in found if isinstance(key, yaml.ScalarNode)]


def value_of(node: yaml.Node | None, key: str) -> yaml.Node | None:
    return next((value for name, value in pairs(node) if name.value == key), None)


def text_of(node: yaml.Node | None, key: str) -> str:
    found = value_of(node, key)
    return str(found.value) if isinstance(found, yaml.ScalarNode) else ""


def items_of(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    found = value_of(node, key)
    return list(found.value) if isinstance(found, yaml.SequenceNode) else []


def _walk(node: yaml.Node) -> Iterator[yaml.Node]:
    yield node
    children = [part for pair in pairs(node) for part in pair]
    for child in node.value if isinstance(node, yaml.SequenceNode) else children:
        yield from _walk(child)
