"""The SQL of a script's clauses and columns, written only when a report asks, with the literals it allows."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

from sqlglot import exp

from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.secrets.addresses import ADDRESS
from callisto_dagster.model.secrets.literals import (
    SHORTEST_SECRET,
    TAKES_A_KEY,
    hides,
    is_key_name,
    looks_random,
)
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.expressions.values import JOIN, SORT, Value
from callisto_dagster.sql.expressions.wording import tidied
from callisto_dagster.sql.expressions.writer import SqlWriter

# Says whether a literal's text may be shown, as far as its origin goes.
MayShow = Callable[[str], bool]

# Keeps the time linear for a call with thousands of arguments.
_MOST_NAMES = 50
_NAME = re.compile(r'"[^"]*"|`[^`]*`|\b[a-z_][\w.]*')
_JOINED = re.compile(r"(?<=JOIN ).*?(?=(?: ON| USING)?$)")
_STATEMENTS = (exp.Select, exp.Delete, exp.Update, exp.Merge)


class Excerpt(NamedTuple):
    # With `?` for each literal that may not be shown.
    text: str
    # With every literal, so only for comparing. `shape` also leaves out the names of columns.
    exact: str
    shape: str
    # For a step of a column: its alias. For a clause: `delete`, `update` or `merge`, if it is in no query.
    label: str = ""


@dataclass(frozen=True)
class ClauseNodes:
    lead: str
    joint: str
    nodes: Sequence[exp.Expr]
    # The table's name to write before each column, by the id of its node.
    tables: Mapping[int, str | None]
    place: exp.Expr | None


class Excerpts:
    """Give one to `bind`, with `explain`. It keeps the syntax trees, so it cannot be serialised."""

    def __init__(self) -> None:
        self.dialect = ""
        # By the fingerprint of the clause, of the column's values, and of the relation's rows.
        self.clauses: dict[str, ClauseNodes] = {}
        self.values: dict[str, Value] = {}
        self.controls: dict[str, Value] = {}
        self._written: dict[tuple[int, MayShow], Excerpt] = {}

    def clause(self, fingerprint: str, may_show: MayShow) -> Excerpt:
        clause = self.clauses[fingerprint]
        parts = [self._write(node, may_show, clause.tables) for node in clause.nodes]
        statement = clause.nodes[0].find_ancestor(*_STATEMENTS) if clause.nodes else None
        return Excerpt(
            f"{self._lead(clause, may_show)} {clause.joint.join(part.text for part in parts)}".strip(),
            fingerprint,
            " ".join(part.shape for part in parts),
            statement.key if statement and not isinstance(statement, exp.Select) else "",
        )

    def _lead(self, clause: ClauseNodes, may_show: MayShow) -> str:
        """A join names what it joins as the script does, and not the tables behind that."""
        joined = clause.place.this if isinstance(clause.place, exp.Join) else None
        if isinstance(joined, exp.Table) and isinstance(joined.this, exp.Identifier):
            name = joined.name.lower()
        elif isinstance(joined, exp.Unnest):
            name = f"UNNEST({', '.join(self._write(one, may_show, {}).text for one in joined.expressions)})"
        else:
            return clause.lead
        # The steps of a DataFrame have made-up names.
        return clause.lead if name.startswith("__") else _JOINED.sub(lambda _: name, clause.lead, count=1)

    def steps(self, column: str, fingerprints: Iterable[str], may_show: MayShow) -> list[Excerpt]:
        """The expressions that compute a column, through all of the script's CTEs; the last first."""
        if is_key_name(name := column.strip('"')):
            may_show = partial(_is_shown_under, name, may_show)
        values = [self.values[one] for one in fingerprints if one in self.values]
        return self._steps(reachable(values, _operands), may_show)

    def row_steps(self, fingerprints: Iterable[str], may_show: MayShow) -> list[Excerpt]:
        """The expressions on which the rows of these relations depend."""
        values = [self.controls[one] for one in fingerprints if one in self.controls]
        return self._steps(reachable(values, lambda value: value.inputs), may_show)

    def _steps(self, values: Iterable[Value], may_show: MayShow) -> list[Excerpt]:
        nodes = {id(value.node): value.node for value in values if value.node is not None}
        steps = [node for node in nodes.values() if not any(id(one) in nodes for one in _around(node))]
        return [self._step(node, may_show) for node in steps]

    def _step(self, node: exp.Expr, may_show: MayShow) -> Excerpt:
        if (id(node), may_show) not in self._written:
            alias = next((one.alias for one in _around(node) if isinstance(one, exp.Alias)), "")
            self._written[id(node), may_show] = self._write(node, may_show, {})._replace(label=alias.lower())
        return self._written[id(node), may_show]

    def _write(self, node: exp.Expr, may_show: MayShow, tables: Mapping[int, str | None]) -> Excerpt:
        def is_shown(literal: exp.Expr) -> bool:
            return may_show(literal.name) and not _may_be_private(literal)

        def table_of(column: exp.Column) -> str | None:
            return tables.get(id(column))

        blank = SqlWriter(self.dialect, table_of)
        text, literals = blank.write(node), " ".join(blank.literals)
        shown = SqlWriter(self.dialect, table_of, is_shown).write(node) if literals else text
        # A credential may show only by what stands around it.
        shown = shown if scrub(shown) == shown else text
        return Excerpt(tidied(shown), f"{text} {literals}", f"{_NAME.sub('_', text)} {literals}")


def _operands(value: Value) -> Sequence[Value]:
    """Leaves out what only decides the rows that go into an aggregate or a subquery."""
    return () if JOIN <= value.role <= SORT else value.inputs


def _around(node: exp.Expr) -> Iterator[exp.Expr]:
    parent = node.parent
    while parent is not None and not isinstance(parent, exp.CTE):
        yield parent
        parent = parent.parent


def _is_shown_under(secret_name: str, may_show: MayShow, text: str) -> bool:
    return not hides(secret_name, text) and may_show(text)


def _may_be_private(literal: exp.Expr) -> bool:
    """Whether it holds an address, or may be a credential by its looks or by its place."""
    text = literal.name
    # The pattern skips what follows a slash, but a URL may end in an address.
    if ADDRESS.search(text.replace("/", " ")) or scrub(text) != text:
        return True
    if not isinstance(literal, exp.HexString) and looks_random(text):
        return True
    # A number is hidden only under a name such as `password`.
    compared = "" if literal.is_number else text
    is_long = len(compared) >= SHORTEST_SECRET
    for node in _around(literal):
        if isinstance(node, (exp.Connector, *_STATEMENTS)):
            break
        function = node.name if isinstance(node, exp.Anonymous) else node.key
        if is_long and isinstance(node, exp.Func) and TAKES_A_KEY.search(function):
            return True
        if any(hides(name, compared) for name in _names_beside(node) if name != text):
            return True
    return False


def _names_beside(node: exp.Expr) -> list[str]:
    """The names that this node gives to a literal in it, or compares it with."""
    if isinstance(node, exp.Alias):
        return [node.alias]
    if isinstance(node, exp.In | exp.Case):
        operands = [node.this]
    elif isinstance(node, exp.Predicate | exp.Func | exp.Kwarg | exp.PropertyEQ):
        operands = list(islice(node.iter_expressions(), _MOST_NAMES))
    else:
        return []
    named = (exp.Identifier, exp.Var, exp.JSONPathKey, exp.Literal)
    found = (one for operand in operands if operand for one in operand.find_all(*named))
    return [one.name for one in islice(found, _MOST_NAMES)]
