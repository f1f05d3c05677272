"""Finds the tables that a procedure knows only from its arguments, as in `CALL purge('orders')`."""

import re
from collections import defaultdict
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.model.code import Definition
from callisto_dagster.model.objects import object_kind, object_name, plain_name
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.part import WORD

if TYPE_CHECKING:
    from callisto_dagster.impact.units.code_index import CodeIndex

_CALL = re.compile(r"""\bcall\s[^(;]{0,200}?\b(\w++)"?\s*+\((?=([^;']{0,200}+'[^;]{0,2000}+))""")


class _WrittenCall(NamedTuple):
    side: "CodeIndex"
    script: Definition
    procedure: str
    arguments: str


class NamedByCalls:
    """It takes the calls of both sides, so that an unedited procedure is the same unit on both.

    Procedures and tables go by the last part of their names here.
    """

    def __init__(self) -> None:
        self.sides: list[CodeIndex] = []
        self.resolved = cache(self._resolved)

    def __contains__(self, procedure: object) -> bool:
        """Whether the procedure is bound for each of its calls."""
        scripts = (found for side, one in self._defining(str(procedure)) for found in side.scripts(one))
        bodies = (body for script in scripts for body in script.bodies)
        return any(_procedure_of(body) == procedure and self.resolved(body) is not body for body in bodies)

    def procedures(self, table: str) -> list[str]:
        """The ids of the scripts that define a procedure which may be given this table's name."""
        names = self._given_to.get(last_part(table), ())
        return sorted({one.id for name in names for _, one in self._defining(name)})

    def _resolved(self, body: ParsedSql) -> ParsedSql:
        """The body with the arguments of its calls, if it can be read in full with them and not without."""
        name = _procedure_of(body)
        if name is None or body.tables.is_complete:
            return body
        scripts = (
            found for one in self._calls if one.procedure == name for found in one.side.scripts(one.script)
        )
        calls = dict.fromkeys(call for one in scripts for call in one.tables.calls if call.procedure == name)
        given = body.with_calls(list(calls))
        if not (calls and given.tables.is_complete and given.tables.objects == body.tables.objects):
            return body
        # `procedures` could not find a name that the body puts together.
        added = {*given.tables.reads, *given.tables.writes} - {*body.tables.reads, *body.tables.writes}
        if any(name not in self._given_to.get(last_part(one), ()) for one in added if not object_kind(one)):
            return body
        # Only the plain body's skipped pieces are compared with the other side's.
        return given if set(given.schemaless.skipped) == set(body.schemaless.skipped) else body

    def _defining(self, procedure: str) -> list[tuple["CodeIndex", Definition]]:
        name = object_name("procedure", procedure)
        return [(side, one) for side in self.sides for _, one in side.writers(name)]

    @cached_property
    def _calls(self) -> list[_WrittenCall]:
        """Each CALL that passes a string. It is found in the text, which saves parsing every script."""
        return [
            _WrittenCall(side, script, procedure, arguments)
            for side in self.sides
            for script in side.codebase.scripts_with("call")
            for procedure, arguments in _CALL.findall(side.codebase.text(script).lower())
        ]

    @cached_property
    def _given_to(self) -> dict[str, set[str]]:
        """The procedures to which each word is passed."""
        found: dict[str, set[str]] = defaultdict(set)
        for call in self._calls:
            for word in WORD.findall(call.arguments):
                found[word].add(call.procedure)
        return found


def _procedure_of(body: ParsedSql) -> str | None:
    owners = (name for name in body.tables.owners[:1] if object_kind(name) == "procedure")
    return next((last_part(plain_name(name)) for name in owners), None)
