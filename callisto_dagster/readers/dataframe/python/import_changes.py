"""Finds what importing a module changes in the modules that were there before."""

from collections.abc import Mapping
from copy import copy
from dataclasses import is_dataclass
from typing import Any, NamedTuple

from callisto_dagster.readers.dataframe.python.objects import (
    Deferred,
    Instance,
    PythonModule,
    PythonNamespace,
)
from callisto_dagster.readers.dataframe.python.values import MISSING, PythonValue


class GlobalAttribute(NamedTuple):
    """An attribute of an object that a module holds under a name, such as its settings."""

    module: str
    name: str
    attribute: str


class StateCopy:
    """A shallow copy of each collection that can be reached from some modules and other values."""

    def __init__(self, modules: Mapping[str, PythonModule], *others: object) -> None:
        self._globals = {
            id(value.attributes): (path, name)
            for path, module in modules.items()
            for name, value in module.namespace.names.items()
            if isinstance(value, Instance) and name not in module.namespace.followed
        }
        self._copies: list[tuple[Any, Any]] = []
        values, seen = [*modules.values(), *others], set()
        for value in values:
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, PythonNamespace):
                values += [*value.names.values(), value.outer, value.starred]
                self._copies.append((value.names, value.followed | value.names))
            elif isinstance(value, PythonValue) or is_dataclass(type(value)):
                values.append(vars(value))
            elif isinstance(value, dict | list | set | tuple):
                values += value.values() if isinstance(value, dict) else value
                self._copies.append((value, copy(value)))

    def changes(self) -> list[GlobalAttribute] | None:
        """The attributes that were set since. None if anything else has changed."""
        found = []
        for now, before in self._copies:
            if not isinstance(now, dict):
                if len(now) != len(before) or any(a is not b for a, b in zip(now, before, strict=True)):
                    return None
                continue
            for key in now.keys() | before.keys():
                old = before.get(key, MISSING)
                # An import that was put off may have been followed.
                if now.get(key, MISSING) is old or isinstance(old, Deferred):
                    continue
                if id(now) not in self._globals or key not in now:
                    return None
                found.append(GlobalAttribute(*self._globals[id(now)], key))
        return found
