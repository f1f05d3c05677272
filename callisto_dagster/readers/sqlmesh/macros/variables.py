"""The variables that a macro can see, and a record of which settings it read."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from callisto_dagster.readers.lines import at_line
from callisto_dagster.readers.sandbox.messages import HOLE
from callisto_dagster.readers.sqlmesh.macros.conditions import literal
from callisto_dagster.readers.sqlmesh.tokens import Tokens, name_of, tokenize

# What SQLMesh derives from the interval that it fills.
RUN_TIME = frozenset(
    f"{moment}_{form}"
    for moment in ("start", "end", "execution", "latest")
    for form in ("dt", "dtntz", "date", "ds", "ts", "tstz", "epoch", "millis", "hour")
)
_REFERENCE = re.compile(r"@(?:\{(\w+)\}|([^\W\d]\w*))")


class Variable(NamedTuple):
    tokens: Tokens
    settings: tuple[str, ...] = ()  # the names outside the repository that its value depends on


@dataclass
class Variables:
    dialect: str
    configured: Mapping[str, object]  # by name in lower case
    fixed: frozenset[str]  # those whose value in production the operator has stated
    retired: frozenset[str] = frozenset()  # those that only the base of the change defines
    # From @DEF, blueprints, the arguments of audits and the parameters of lambdas.
    local: ChainMap[str, Variable] = field(default_factory=ChainMap)
    reads: list[str] = field(default_factory=list)

    def get(self, name: str, line: int) -> Tokens | None:
        name = name.lower()
        if name in self.local:
            self.reads += self.local[name].settings
            return self.local[name].tokens
        if name in RUN_TIME:
            self.reads.append(name)
            return tokenize(at_line(f":{name}", line), self.dialect)
        return self.setting(name, line) if name in self.configured else None

    def setting(self, name: str, line: int) -> Tokens | None:
        """The value that the config gives. One from an environment variable that we lack is a parameter."""
        self.note(name)
        if name not in self.configured:
            return None
        value = self.configured[name]
        unknown = HOLE.fullmatch(value) if isinstance(value, str) else None
        sql = f":{unknown[1]}" if unknown else HOLE.sub(r"__\1__", literal(value))
        return tokenize(at_line(sql, line), self.dialect)

    def note(self, name: str) -> None:
        if name not in self.fixed:
            self.reads.append(name)

    def filled(self, text: str) -> str:
        """The text with each `@name` and `@{name}` that is defined replaced by its bare value."""

        def value(found: re.Match[str]) -> str:
            tokens = self.get(found[1] or found[2], 1)
            if tokens and tokens[0].text == ":":
                return f"__{name_of(tokens[1:])}__"
            return found[0] if tokens is None else name_of(tokens)

        return _REFERENCE.sub(value, text)
