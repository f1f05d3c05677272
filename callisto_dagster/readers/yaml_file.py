"""Reads untrusted YAML into plain data, within limits on nesting and on what its aliases expand to."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml
from yaml.composer import Composer

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import UnreadableError, read_text

MAX_VALUES = 2_000_000
MAX_DEPTH = 100


class Entry(dict[str, Any]):
    """A YAML mapping that knows its line."""

    line = 1


class _Loader(Composer, yaml.CSafeLoader):
    """libyaml parses, but Python composes: libyaml's composer crashes the process on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)


def _entry(loader: _Loader, node: yaml.MappingNode) -> Iterator[Entry]:
    entry = Entry()
    entry.line = node.start_mark.line + 1
    yield entry
    entry.update((str(key), value) for key, value in loader.construct_mapping(node).items())


def _integer(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    return loader.construct_yaml_int(node) if len(node.value) < 18 else node.value


_Loader.add_constructor("tag:yaml.org,2002:map", _entry)
_Loader.add_constructor("tag:yaml.org,2002:int", _integer)


class _TolerantLoader(_Loader):
    """Takes another tool's tags, such as `!include` or `!Ref`, as part of the value."""


def _tagged(loader: _Loader, tag: str, node: yaml.Node) -> object:
    if isinstance(node, yaml.ScalarNode):
        return f"!{tag} {node.value}"
    if isinstance(node, yaml.SequenceNode):
        return [f"!{tag}", *loader.construct_sequence(node, deep=True)]
    assert isinstance(node, yaml.MappingNode)
    return {"!": tag} | {str(key): value for key, value in loader.construct_mapping(node, deep=True).items()}


_TolerantLoader.add_multi_constructor("!", _tagged)


class _NotPlainError(Exception):
    """The text needs the full loader: for a tag, a merge, a limit, or the right message for a fault."""


class _PlainReader:
    """Builds values straight from libyaml's events, which is four times as fast as going through nodes."""

    def __init__(self, text: str) -> None:
        self._next: Callable[[], Any] = _Loader(text).get_event
        self._anchors: dict[str, tuple[object, int]] = {}  # each with its size
        self._size = 0

    def document(self) -> object:
        self._next()
        if type(self._next()) is yaml.StreamEndEvent:
            return None
        value = self._value(self._next(), 0)
        self._next()
        if type(self._next()) is not yaml.StreamEndEvent or self._size > MAX_VALUES:
            raise _NotPlainError
        return value

    def _value(self, event: Any, depth: int) -> object:
        kind, start = type(event), self._size
        if kind is yaml.AliasEvent and event.anchor in self._anchors:
            value, size = self._anchors[event.anchor]
            self._size += size
            return value
        if kind is yaml.AliasEvent or event.tag or depth > MAX_DEPTH:
            raise _NotPlainError
        self._size += 1
        if kind is yaml.ScalarEvent:
            self._size += len(event.value) // 100
            value = _scalar(event.value) if event.implicit[0] else event.value
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(event, depth + 1)
        else:
            value = self._sequence(depth + 1)
        if event.anchor:
            if event.anchor in self._anchors:
                raise _NotPlainError
            self._anchors[event.anchor] = value, self._size - start
        return value

    def _mapping(self, start: Any, depth: int) -> Entry:
        found = Entry()
        found.line = start.start_mark.line + 1
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _NotPlainError
            key = str(self._value(event, depth))
            found[key] = self._value(self._next(), depth)
        return found

    def _sequence(self, depth: int) -> list[object]:
        found = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            found.append(self._value(event, depth))
        return found


_RESOLVER = _Loader("")


@lru_cache(maxsize=1 << 14)
def _scalar(text: str) -> object:
    """The value of a scalar that has no quotes."""
    tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))
    if tag == _Loader.DEFAULT_SCALAR_TAG:
        return text
    if tag not in _Loader.yaml_constructors:
        raise _NotPlainError
    return _Loader.yaml_constructors[tag](_RESOLVER, yaml.ScalarNode(tag, text))


def read_yaml(tree: Tree, path: str) -> Entry:
    """The file's top-level mapping. It is shared between callers: do not edit it."""
    try:
        return entry(_load(read_text(tree, path)))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = (
            "it is nested too deeply"
            if isinstance(error, RecursionError)
            else getattr(error, "problem", str(error))
        )
        line = mark.line + 1 if mark else None
        is_malformed = isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError)
        raise UnreadableError(
            path, f"the YAML cannot be read: {problem}", "Fix the file.", line, is_malformed
        ) from error


def entry(value: object) -> Entry:
    """The value if it is a mapping, else an empty one."""
    return value if isinstance(value, Entry) else Entry(value if isinstance(value, dict) else ())


def entries(value: object) -> list[Entry]:
    """The mappings of a list that have a name."""
    return [item for item in listed(value) if isinstance(item, Entry) and item.get("name") is not None]


def listed(value: object) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


@lru_cache(maxsize=4096)
def _load(text: str) -> object:
    with suppress(_NotPlainError, yaml.YAMLError, ValueError):
        return _PlainReader(text).document()
    loader = _Loader(text)
    return _built(loader, loader.get_single_node())


def load_documents(text: str) -> list[object]:
    """Every document of a YAML text, within the same limits. Raises ValueError and YAML's own errors."""
    loader, documents = _TolerantLoader(text), []
    while loader.check_node():
        documents.append(_built(loader, loader.get_node()))
    return documents


def compose_documents(text: str) -> list[yaml.Node]:
    """Like `load_documents`, for a caller that needs the place of each value."""
    loader, documents = _TolerantLoader(text), []
    while loader.check_node() and (root := loader.get_node()):
        _check_size(root)
        documents.append(root)
    return documents


def _check_size(root: yaml.Node) -> None:
    if _expanded_size(root, {}, 0) > MAX_VALUES:
        raise ValueError(f"it expands to more than {MAX_VALUES:,} values")


def _built(loader: _Loader, root: yaml.Node | None) -> object:
    if root is None:
        return None
    _check_size(root)
    return loader.construct_document(root)


def _expanded_size(node: yaml.Node, sizes: dict[int, int], depth: int) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // 100
    if depth > MAX_DEPTH:
        raise RecursionError
    if id(node) not in sizes:
        children = (
            node.value
            if isinstance(node, yaml.SequenceNode)
            else [part for pair in node.value for part in pair]
        )
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes, depth + 1) for child in children)
    return sizes[id(node)]
