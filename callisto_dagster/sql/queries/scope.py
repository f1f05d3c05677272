"""The tables that one query block can see, and how a name resolves among them."""

from collections.abc import Callable, Collection, Container, Iterator, Sequence

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest, marked
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.values import AMBIGUOUS, COPY, ONE_ROW, Key, Rel, Unlisted, Value
from callisto_dagster.sql.records import RestsOn
from callisto_dagster.sql.records.scans import Scans, with_scans
from callisto_dagster.sql.session import BindSession, Findings


class Cte(Struct):
    rel: Rel
    findings: Findings


class BindContext(Struct):
    """What a query inherits from the statement around it."""

    session: BindSession
    query: Callable[[exp.Expr, "BindContext"], Rel]
    """Binds a nested query. Passed along because queries and expressions contain each other."""
    ctes: dict[str, Cte]
    outer: "Scope | None" = None

    def inside(self, scope: "Scope") -> "BindContext":
        return BindContext(self.session, self.query, self.ctes, scope)


class Input(Struct, eq=False):
    """One table of a FROM clause."""

    rel: Rel
    alias: str | None = None
    tags: tuple[str, ...] = ()
    hidden: "dict[str, Input | None]" = {}
    """Columns that USING has merged, each with the input that `*` shows in its place, if any."""
    in_star: bool = True
    partial_keys: bool = False
    """Its keys do not identify its rows in the join: it is lateral, or on an outer join's NULL side."""
    seen: dict[str, Value] = {}

    def tag(self, tag: str) -> None:
        self.tags = (*self.tags, tag)
        self.seen = {}

    def with_tags(self, value: Value) -> Value:
        """One of its columns, told apart from other uses of the same table."""
        if not self.tags:
            return value
        fp, members = value.fp, value.members
        for tag in self.tags:
            fp, members = marked(tag, fp), members and members.tagged(tag)
        if value.origin is not None:
            return Value(
                fp,
                (),
                COPY,
                value.type,
                None,
                value.declared,
                value.origin,
                fields=value.fields,
                members=members,
            )
        return Value(fp, (value,), COPY, value.type, None, value.declared, members=members)

    def get(self, name: str) -> Value | None:
        value = self.seen.get(name)
        if value is None and (value := self.rel.get(name)) is not None:
            value = self.seen[name] = self.with_tags(value)
        return value

    def values(self) -> list[Value]:
        return [self.with_tags(value) for value in self.rel.values] if self.tags else self.rel.values

    def unlisted(self) -> list[Unlisted]:
        return [part.changed(tags=(*part.spec.tags, *self.tags)) for part in self.rel.unlisted]

    def unique_keys(self) -> list[Key]:
        keys = list(self.rel.keys)
        for tag in self.tags if keys else ():
            keys = [frozenset(digest(tag, fp) for fp in key) for key in keys]
        return keys

    def may_have(self, name: str) -> bool:
        return name not in self.hidden and any(part.spec.may_have(name) for part in self.rel.unlisted)


Aliases = Callable[[str, Value | None], Value | None]
"""Given a name and the column it would otherwise mean, the select-list item that it means here."""


class Scope:
    """One query block: its inputs, and its rows as far as the clauses have been bound."""

    def __init__(self, frame: BindContext) -> None:
        self.frame = frame
        self.session = frame.session
        self.inputs: list[Input] = []
        self.by_alias: dict[str, list[Input]] = {}
        self.rows = ONE_ROW
        self.scans: Scans | None = frozenset()
        """See `sql.records.scans`. Here they are kept apart from `rows`."""
        self.join_chain: tuple[str, ...] = ()
        self.order = ""
        self.keys: list[Key] = [frozenset()]
        self.controls: list[Value] = []
        self.aliases: Aliases | None = None
        self.maybe_aliases: Container[str] = ()
        """The names that may mean an item of the select list even though an input has them."""
        self.selected: Collection[str] = ()
        """The aliases of the select list."""
        self.windows: dict[str, exp.Expr] = {}
        self.parameters = frame.session.arguments
        self.each_column: Value | None = None
        """What COLUMNS(...) stands for, while an expression over it is bound once for each column."""
        self.upsert_row: dict[str, Value] = {}
        """The row that an upsert was to insert, for MySQL's VALUES(name)."""
        self.owners: dict[Value, tuple[Input, exp.Expr | None]] = {}
        """Each column that has been read, with its input and where it was last named."""
        self.starred: list[tuple[Input, list[Value], exp.Expr | None]] = []
        """Columns that a `*` took. There are many, so `index_stars` adds them to `owners` on demand."""
        self.rows_aggregated: str | None = None
        self.aggregates = False
        self.windowed = False
        self.in_aggregate = False
        self.correlations = 0
        self.generators: list[Value] = []
        self.ranks: list[Key] = []
        self._pairs: set[tuple[str | None, str]] | None = None

    def add(self, source: Input) -> None:
        self.inputs.append(source)
        if source.alias is not None:
            self.by_alias.setdefault(source.alias, []).append(source)

    def scanned_rows(self) -> str:
        """The row fingerprint for the query's result."""
        return ONE_ROW if self.rows == ONE_ROW else with_scans(self.rows, self.scans)

    def add_scans(self, *scans: str) -> None:
        if self.scans is not None:
            self.scans = self.scans.union(scans)

    def per_row(self, fp: str) -> str:
        """The fingerprint of a value that differs from row to row and reads no column, such as RANDOM()."""
        return digest(fp, *sorted(self.scans or ()))

    def index_stars(self) -> None:
        for source, values, node in self.starred:
            self.owners = dict.fromkeys(values, (source, node)) | self.owners
        self.starred = []

    def outward(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.frame.outer

    def holders(self, name: str) -> list[Input]:
        """The inputs that are known to have this column."""
        found = []
        for source in self.inputs:
            if name in (source.rel.positions or source.rel.index()) and name not in source.hidden:
                found.append(source)
        return found

    def take(self, source: Input, name: str, node: exp.Expr | None) -> Value | None:
        value = source.seen.get(name)
        if value is None:
            at = source.rel.index().get(name)
            if (value := source.get(name)) is None:
                return None
            if at == AMBIGUOUS:
                self.ambiguous(name, node, [source], "dialect")
            elif at is None:
                self.session.unlisted_names.add(name)
                if source.rel.unsure(name):
                    self._unsure(name, node, [source])
        self.owners[value] = (source, node)
        return value

    def guess(self, name: str, node: exp.Expr | None) -> Value | None:
        """A column that no input lists, from the open inputs that could have it."""
        able = [source for source in self.inputs if source.may_have(name)]
        if len(able) > 1:
            able = (
                [source for source in able if name in source.seen]
                or [source for source in able if node and (source.alias, name) in self._qualified(node)]
                or [source for source in able if source.rel.element is None]
                or able
            )
        if len(able) < 2:
            return self.take(able[0], name, node) if able else None
        self._unsure(name, node, able)
        guesses = ((source, source.rel.unlisted_value(name, guessed=True)) for source in able)
        values = [source.with_tags(value) for source, value in guesses if value]
        return Value(digest(*sorted(value.fp for value in values)), values)

    def _qualified(self, node: exp.Expr) -> set[tuple[str | None, str]]:
        """The `alias.column` pairs of this query block, which show what its open inputs have."""
        if self._pairs is None:
            block, name = node.parent_select or node, self.session.name
            parts = block.walk(prune=lambda part: part is not block and isinstance(part, exp.Query))
            columns = (part for part in parts if type(part) is exp.Column and part.args.get("table"))
            self._pairs = {(name(column.args["table"]), name(column)) for column in columns}
        return self._pairs

    def tables(self, inputs: Sequence[Input]) -> tuple[str, ...]:
        return tables_behind(Value("", [source.rel.control for source in inputs]), self.session)

    def ambiguous(
        self, name: str, node: exp.Expr | None, inputs: Sequence[Input], rests_on: RestsOn = ""
    ) -> None:
        aliases = [source.alias for source in inputs if source.alias and source.alias[:2] != "__"]
        where = f": {' and '.join(aliases)} each have it" if len(aliases) > 1 else ""
        message = f"column {name} is ambiguous{where}"
        self.session.error("ambiguous_column", name, message, node, self.tables(inputs), rests_on)

    def _unsure(self, name: str, node: exp.Expr | None, inputs: Sequence[Input]) -> None:
        tables = self.tables(inputs)
        message = f"column {name} could come from any of {', '.join(tables) or 'several inputs'}"
        self.session.note("unresolved", name, message, node, tables)
