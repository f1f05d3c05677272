"""Splits Tableau's formulas and XML into the fields that they name, and the rest."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from callisto_dagster.readers.tableau.document import XmlElement

_NAME = r"\[(?:[^\]]|\]\])*+\]"
_PATH = re.compile(rf"{_NAME}(?:\.{_NAME})*+")
_TOKEN = re.compile(
    rf"""//[^\n]*+|/\*.*?(?:\*/|\Z)|({_PATH.pattern})|("(?:[^"]|"")*+"|'(?:[^']|'')*+')|([\w.]++|==|\S)""",
    re.DOTALL,
)
# The attributes and elements that only say how something is shown.
_LOOKS = frozenset({"caption", "name-style", "hidden", "filter-group", "formatted-text", "desc", "aliases"})


class Formula(NamedTuple):
    """`shape` is the same for two formulas that differ only in layout, comments and their fields' names."""

    shape: str
    # Each field in turn, with its data source first if it gives one.
    names: list[list[str]]

    @property
    def with_names(self) -> str:
        """For XML that says how to compute something, and may name fields that are gone."""
        return repr([self.shape, [parts[-1] for parts in self.names]])


def parts_of(path: str) -> list[str]:
    """
    >>> parts_of("[db].[a]]b]"), parts_of("plain")
    (['db', 'a]b'], ['plain'])
    """
    return [part[1:-1].replace("]]", "]") for part in re.findall(_NAME, path)] or [path]


def own_name(path: str) -> str:
    return parts_of(path)[-1]


def read_formula(text: str) -> Formula:
    """
    >>> read_formula('If [a] == "x" then [s].[b] END // why')
    Formula(shape="if ? = 'x' then ? end", names=[['a'], ['s', 'b']])
    """
    shape, names = [], []
    for path, quoted, word in _TOKEN.findall(text):
        if path:
            names.append(parts_of(path))
        shape.append("?" if path else repr(quoted[1:-1]) if quoted else word.lower().replace("==", "="))
    return Formula(" ".join(filter(None, shape)), names)


def read_element(element: XmlElement, without: tuple[str, ...] = ()) -> Formula:
    """A filter, a set or a bin, as if it were a formula."""
    shape, names = [], []
    for one in element.walk():
        if one.tag in _LOOKS:
            continue
        shape.append(f"<{one.tag} {len(one.children)}")
        for key, value in (*sorted(one.attributes.items()), ("", one.text.strip())):
            if key in _LOOKS or key.startswith("user:") or (one is element and key in without):
                continue
            # A member in quotes is a value, unless it is one of Measure Names.
            is_value = value.startswith('"') and not re.fullmatch(rf'"{_NAME}\.{_NAME}"', value)
            found = Formula(value, []) if is_value else read_formula(value.strip('"'))
            shape.append(f"{key}={found.shape if found.names else value}")
            names += found.names
    return Formula(" ".join(shape), names)


def qualified_names(element: XmlElement) -> Iterator[list[str]]:
    """Each `[data source].[field]` in an element's own attributes and text."""
    for text in (*element.attributes.values(), element.text):
        if "].[" in text:
            yield from (parts for parts in map(parts_of, _PATH.findall(text)) if parts[1:])
