"""The items of a SELECT, each bound when first needed, since other clauses may use their aliases."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.constructs import identifier_parts, is_identifier_call
from callisto_dagster.sql.expressions.fetched import generated_columns, is_fetched
from callisto_dagster.sql.expressions.python_steps import is_python_step
from callisto_dagster.sql.expressions.values import Rel, Unlisted, Value
from callisto_dagster.sql.queries.conditions import is_computed_later
from callisto_dagster.sql.queries.python_stars import ALL_STARS
from callisto_dagster.sql.queries.scope import Scope
from callisto_dagster.sql.queries.stars import check_width, expand_star, is_star, spread
from callisto_dagster.sql.queries.table_functions import bind_table_function

Stage = Literal["join", "select", "where", "group", "late"]
"""The clause that is being bound. `late` is HAVING, QUALIFY and ORDER BY."""


_CASTS = (exp.Cast, exp.TryCast)
_GENERATORS = (exp.Explode, exp.Inline, exp.Stack)


class SelectItem(Struct):
    node: exp.Expr
    name: str
    may_spread: bool
    value: Value | None = None
    columns: Rel | None = None
    """Set where the item gives several columns, as `*` does."""
    busy: bool = False


class SelectList:
    def __init__(self, nodes: list[exp.Expr], scope: Scope) -> None:
        self.scope = scope
        self.stage: Stage = "join"
        self.grouped_by: set[str] | None = None
        self.has_known_places = True
        """False once a key has been given by its position among columns that are not known."""
        self._spreads = scope.session.dialect == "duckdb"
        self.items: list[SelectItem] = []
        self._aliased: dict[str, int] = {}
        self._named: dict[str, int] = {}
        name_of = scope.session.name
        for at, node in enumerate(nodes):
            cls = type(node)
            is_column = cls is exp.Column and type(node.args["this"]) is exp.Identifier
            is_named = is_column or cls is exp.Alias
            name = name_of(node.args["this" if is_column else "alias"]) if is_named else self._name(node, at)
            self.items.append(
                SelectItem(node, name, not is_column and (cls is not exp.Alias or self._spreads))
            )
            self._named.setdefault(name, at)
            if cls is exp.Alias:
                self._aliased.setdefault(name, at)
        self._before = len(self.items)
        if nodes and is_python_step(nodes[0].parent):
            return  # In pandas and polars, no item sees another's name.
        scope.aliases, scope.selected = self.meaning, self._aliased
        scope.maybe_aliases = self._named if scope.session.rules.alias_first else self._aliased

    def _name(self, node: exp.Expr, at: int) -> str:
        session = self.scope.session
        while type(node) is exp.Paren or (type(node) in _CASTS and session.rules.names_casts):
            node = node.this
        if type(node) is exp.Column and type(node.args["this"]) is exp.Identifier:
            return session.name(node.args["this"])
        return _implied_name(node, self.scope) or f"_col{at}"

    def meaning(self, name: str, column: Value | None) -> Value | None:
        """The item that a name means at this stage, given the column that it would otherwise mean."""
        at = (self._named if self.stage in ("group", "late") else self._aliased).get(name)
        if at is None or self.items[at].busy or not self._sees_aliases(at):
            return None
        if column is not None and not self._beats(column):
            return None
        if column is None and self._is_surely_a_column(name):
            return None
        value = self._usable(at)
        return None if column is None and self._is_surely_a_column(name) else value

    def _usable(self, at: int) -> Value | None:
        """An item's value, unless it aggregates and the name stands where no aggregate may."""
        scope = self.scope
        if self.stage in ("select", "late") and not scope.in_aggregate:
            return self.value(at)
        before = (scope.aggregates, scope.windowed)
        value = self.value(at)
        too_late = (scope.aggregates or scope.windowed) and is_computed_later(value, scope)
        if self.stage == "join" or (too_late and self.stage in ("where", "group")):
            # Bind the items again later: clauses still to come change the rows and columns that they saw.
            self.forget()
            scope.aggregates, scope.windowed = before
        return None if too_late else value

    def _sees_aliases(self, at: int) -> bool:
        rules = self.scope.session.rules
        if self.stage == "select":
            return rules.alias_in_select and (at < self._before or rules.name == "clickhouse")
        if self.stage == "where":
            return rules.alias_in_where
        return rules.alias_in_join if self.stage == "join" else True

    def _beats(self, column: Value) -> bool:
        rules = self.scope.session.rules
        if self.stage not in ("group", "late") or self.scope.in_aggregate:
            return False
        ungrouped = self.stage == "late" and self.grouped_by is not None and column.fp not in self.grouped_by
        return rules.alias_first or ungrouped

    def _is_surely_a_column(self, name: str) -> bool:
        """In `lower(status) AS status` over an open table, the table must have a `status` of its own."""
        if not any(name in source.seen and source.may_have(name) for source in self.scope.inputs):
            return False
        column = next(source.seen[name] for source in self.scope.inputs if name in source.seen)
        return not self._beats(column)

    def value(self, at: int) -> Value:
        item = self.items[at]
        if item.value is None:
            scope, node = self.scope, item.node
            state = (self.stage, self._before, scope.in_aggregate)
            self.stage, self._before, scope.in_aggregate, item.busy = "select", at, False, True
            item.value = bind_expression(node.args["this"] if type(node) is exp.Alias else node, scope)
            (self.stage, self._before, scope.in_aggregate), item.busy = state, False
        return item.value

    def expand(self, at: int) -> Rel | None:
        """The columns of an item that gives several; None for an ordinary one."""
        item = self.items[at]
        node = item.node
        if item.columns is None and item.may_spread:
            state = (self.stage, self._before)
            self.stage, self._before = "select", at
            if is_star(node):
                item.columns = expand_star(node, self.scope, bind_expression)
            elif type(node) is exp.Anonymous and node.name in ALL_STARS:
                item.columns = ALL_STARS[node.name](node, self.scope)
            elif type(node) is exp.Aliases or (
                isinstance(node, _GENERATORS) and _names_generated(self.scope)
            ):
                item.columns = _generated(node, self.scope)
            elif self._spreads and item.value is None:
                item.columns = spread(node, self.scope, bind_expression)
            self.stage, self._before = state
        return item.columns

    def at_position(self, number: int) -> tuple[Value, exp.Expr] | None:
        """The column that `GROUP BY 2` or `ORDER BY 2` means, and the node that selects it."""
        ahead = number
        for at, item in enumerate(self.items if number > 0 else ()):
            columns = self.expand(at)
            self.has_known_places &= not is_fetched(item.name, self.scope.session)
            if columns is None:
                if ahead == 1:
                    return self.value(at), item.node.unalias()
                ahead -= 1
            elif ahead <= columns.placed():
                return columns.values[ahead - 1], exp.column(columns.names[ahead - 1])
            elif columns.unlisted:
                everything, self.has_known_places = self.result(), False
                return Value(digest(everything.layout(), str(number)), everything.everything()), item.node
            else:
                ahead -= len(columns.names)
        if self.has_known_places or number < 1:
            return None
        everything = self.result()
        return Value(digest(everything.layout(), str(number)), everything.everything()), self.items[-1].node

    def each(self) -> Iterator[tuple[Value, exp.Expr]]:
        for at, item in enumerate(self.items):
            if columns := self.expand(at):
                yield from zip(columns.values, map(exp.column, columns.names), strict=True)
                yield from ((part.all(), item.node) for part in columns.unlisted)
            else:
                yield self.value(at), item.node.unalias()

    def is_alias(self, name: str) -> bool:
        return name in self._aliased

    def forget(self) -> None:
        for item in self.items:
            item.value = item.columns = None

    def result(self) -> Rel:
        rel = Rel([], [], "", Value(""))
        unlisted: list[Unlisted] = []
        for at, item in enumerate(self.items):
            if self.scope.session.fetched and is_fetched(item.name, self.scope.session):
                # A loop writes the item once for each placeholder.
                parts = generated_columns(item.node, item.name, self.value(at), self.scope)
                placed = (part.changed(position=len(rel.names)) for part in parts)
                unlisted += [part for part in placed if all(part.spec != one.spec for one in unlisted)]
                continue
            columns = self.expand(at) if item.may_spread else None
            if columns is None:
                rel.names.append(item.name)
                rel.values.append(item.value or self.value(at))
                continue
            unlisted += [
                part.changed(position=len(rel.names) + part.spec.position) for part in columns.unlisted
            ]
            rel.names += columns.names
            rel.values += columns.values
            rel.stars = tuple(dict.fromkeys(rel.stars + columns.stars))
            check_width(len(rel.names) + len(unlisted))
        rel.unlisted = unlisted
        session = self.scope.session
        if session.explain:
            session.selected_at.update({item.name: session.place(item.node)[0] for item in self.items})
        return rel


def _names_generated(scope: Scope) -> bool:
    return scope.session.dialect in ("spark", "spark2", "databricks", "hive", "duckdb")


def _generated(node: exp.Expr, scope: Scope) -> Rel:
    """`explode(m) AS (k, v)` and the like."""
    call, names = (node.this, node.expressions) if type(node) is exp.Aliases else (node, [])
    rel, _ = bind_table_function(call, scope, None, names)
    scope.generators.append(Value(rel.rows, (rel.control,)))
    return rel


def _implied_name(node: exp.Expr, scope: Scope) -> str | None:
    session = scope.session
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return session.name(node.expression)
    if is_identifier_call(node):
        return (identifier_parts(node, scope) or [""])[-1]
    if isinstance(node.this if isinstance(node, exp.Column) else node, exp.Parameter):
        return f"${node.name or node.this.name}"
    if session.dialect not in ("postgres", "redshift"):
        return None
    if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Select) and node.this.expressions:
        first = node.this.expressions[0]
        return first.output_name.lower() or _implied_name(first, scope)
    while isinstance(node, exp.Window | exp.Filter | exp.WithinGroup):
        node = node.this
    if isinstance(node, exp.Func) and not isinstance(node, exp.Binary):
        return session.words.of(node).partition("(")[0].partition(" ")[0].lower()
    return None
