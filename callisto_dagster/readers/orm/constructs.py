"""Evaluates a migration's Python. What it builds from an ORM's classes is kept as it is written."""

import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any

from callisto_dagster.model.code import Variant
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator, JobEnvironment
from callisto_dagster.readers.dataframe.python.libraries import Libraries
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Text,
    Unknown,
    describe,
    describe_call,
)
from callisto_dagster.readers.lines import at_line
from callisto_dagster.readers.sandbox.messages import HOLE_START


class Construct(PythonValue):
    """A name from a library, such as `sa.Text`, or what calling it gives, such as `sa.String(20)`."""

    def __init__(
        self, py: Evaluator, dotted: str, args: Arguments | None = None, keywords: Keywords | None = None
    ) -> None:
        super().__init__(py)
        self.dotted, self.name = dotted, dotted.rpartition(".")[2]
        self.is_called, self.args, self.keywords = args is not None, args or (), keywords or {}
        self.place = py.place

    def describe(self, inner: Callable[[Any], str]) -> str:
        return describe_call(self.name, self.args, self.keywords) if self.is_called else self.dotted

    def other_attribute(self, name: str) -> Any:
        return super().other_attribute(name) if self.is_called else self.py.external(f"{self.dotted}.{name}")

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        return Construct(self.py, self.dotted, args, keywords)

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        """Making an enum's type changes no table, and an inspector only reads."""
        if name == "with_variant" or (self.name.lower() == "enum" and name in ("create", "drop")):
            return self
        if self.name in ("inspect", "from_engine"):
            return Unknown(self.py, describe_call(name, args, keywords), is_inert=True)
        return super().unfollowed(name, args, keywords)

    def truth(self) -> bool | None:
        return True if self.is_called and self.name[:1].isupper() else None

    def given(self, *names: str) -> dict[str, Any]:
        """Its arguments by name. `names` are those of its first parameters."""
        return dict(zip(names, self.args, strict=False)) | dict(self.keywords)


class _Constructors(Libraries):
    def __init__(self, packages: Collection[str] | None) -> None:
        super().__init__()
        self._packages = packages

    def covers(self, package: str) -> bool:
        return package not in sys.stdlib_module_names if self._packages is None else package in self._packages

    def resolve(self, py: Evaluator, dotted: str) -> Any:
        if dotted in py.state:
            return py.state[dotted]
        return Construct(py, dotted) if self.covers(dotted.partition(".")[0]) else super().resolve(py, dotted)


class MigrationEvaluator(Evaluator):
    """The names of `packages` are constructs; with None, those of every package. `state` may hold others.

    What the application's modules do while they are imported is no part of the migration.
    """

    def __init__(self, sources: PythonSources, packages: Collection[str] | None) -> None:
        super().__init__(JobEnvironment(sources, _Constructors(packages)))

    def effect(self, what: str, text: str, **kinds: bool) -> None:
        if not self.importing:
            super().effect(what, text, **kinds)

    def choose(self, text: str, outcomes: Sequence[str], prefer: int = 0, key: str = "") -> int:
        return prefer if self.importing else super().choose(text, outcomes, prefer, key)


def known_text(value: Any) -> str:
    """Raises CannotFollowError unless it is a string of which every part is known."""
    if isinstance(value, Construct) and value.name in ("quoted_name", "conv", "text", "DDL") and value.args:
        value = value.args[0]
    if not isinstance(value, str) or HOLE_START in value:
        raise CannotFollowError(describe(value))
    return value


def as_script(value: Any, file: str, line: int) -> Variant:
    """SQL that a migration holds as a string, with its lines in that file."""
    sql = known_text(value)
    if isinstance(sql, Text) and all(place.file == file for place in sql.places):
        return Variant("full", str(sql), tuple(place.line for place in sql.places))
    return at_line(str(sql), line)


def sql_literal(value: Any) -> str:
    """A value as SQL. One that is not a constant stands as a string that differs whenever it does."""
    if value is None or isinstance(value, bool | int | float):
        return "NULL" if value is None else str(value)
    text = value if isinstance(value, str) else describe(value)
    return "'" + text.replace("\\", "/").replace("'", "''").replace("\n", " ") + "'"
