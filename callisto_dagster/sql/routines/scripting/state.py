"""What is known at one point of a procedural body: under which conditions it runs, and what it has given."""

from typing import TYPE_CHECKING

from msgspec import Struct

from callisto_dagster.model.fingerprint import digest, narrowed
from callisto_dagster.sql.expressions.values import COMPUTE, FILTER, Rel, Value

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import Statement
    from callisto_dagster.sql.session import Findings

NEVER = Value(digest("never"))


def all_of(conditions: list[Value]) -> Value:
    """Their conjunction, with the fingerprint that AND would give it."""
    if len(conditions) == 1:
        return conditions[0]
    return Value(narrowed(*[one.fp for one in conditions]), conditions, COMPUTE)


class OpenBlock(Struct):
    """What to put back when a block ends."""

    shadowed: dict[str, Value]
    passed: list[Value]


class ConstantArgument(Struct):
    """A procedure's parameter to which every call gives a constant string."""

    place: int
    calls: list[tuple[str, str]]
    """Each call's string, and a fingerprint of whether and when it runs."""


class Flow(Struct):
    conditions: list[Value] = []
    """Those of the branches and loops around this point."""
    passed: list[Value] = []
    """For each earlier RETURN or RAISE, that it was not taken."""
    exits: list[Value] = []
    """The conditions of the BREAKs and CONTINUEs of the current loop."""
    blocks: list[OpenBlock] = []
    handles_error: bool = False
    is_routine: bool = False
    """It is a routine's body, which declares all of its variables."""
    constants: dict[str, ConstantArgument] = {}
    """By the fingerprint of the parameter's value."""
    cursors: dict[str, list["Statement"]] = {}
    rows: dict[str, Rel] = {}
    """What each RESULTSET, open cursor and loop's row holds."""
    results: list[Rel] | None = None
    """Where set, the results of bare queries and calls are collected here."""
    returned: list[tuple[Value | None, Value | Rel]] = []
    """What each RETURN gives, with its condition."""
    raised: list[Value] = []
    """The condition of each RAISE outside a handler."""
    needed: "Findings | None" = None
    """The reads and errors of the conditions and assignments so far. All later statements depend on them."""

    @property
    def guard(self) -> Value | None:
        """The condition under which a statement at this point runs, if there is one."""
        every = [*self.conditions, *self.passed]
        if not every:
            return None
        both = all_of(every) if every[1:] else every[0]
        return Value(both.fp, (both,), FILTER)
