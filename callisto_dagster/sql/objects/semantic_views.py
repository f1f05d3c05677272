"""Semantic views. Each fact, dimension and metric is a column, computed from the rows of its own table."""

from collections import Counter
from typing import TYPE_CHECKING

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import KEYS_OF, RELATIONSHIP
from callisto_dagster.model.spelling import column_name
from callisto_dagster.sql.expressions.binding import bind_all, bind_expression
from callisto_dagster.sql.expressions.values import COPY, JOIN, Rel, Value
from callisto_dagster.sql.objects.header import ObjectHeader, end_of_name, name_in, position_of
from callisto_dagster.sql.objects.state import note_creation
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.skipping import skipped_part, without_comments
from callisto_dagster.sql.parser.tokens import T, Tokens, spelling, word
from callisto_dagster.sql.queries.scope import BindContext, Input, Scope
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.statements.writing import store

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_FIELDS = ("FACTS", "DIMENSIONS", "METRICS")
# Words for people and for language models, each followed by its value.
_DESCRIPTIONS = ("SYNONYMS", "TAG", "SAMPLE_VALUES", "AI_SQL_GENERATION", "AI_QUESTION_CATEGORIZATION")


class SemanticTable(Struct):
    source: exp.Expr
    """A table's name, or a query."""
    keys: list[exp.Expr]
    key_digest: str


class Relationship(Struct):
    tables: tuple[str, str]
    columns: tuple[list[exp.Expr], list[exp.Expr]]
    digest: str


class SemanticField(Struct):
    """`table` is empty for a metric that is derived from the metrics of several tables."""

    table: str
    name: str
    expression: exp.Expr
    digest: str
    """Of its kind and modifiers, such as PRIVATE and NON ADDITIVE BY."""


class _NotUnderstoodError(Exception):
    pass


def read_semantic_view(header: ObjectHeader, parser: "ScriptParser") -> bool:
    reader = _ClauseReader(parser)
    rest, others = _without_descriptions(header.rest), []
    at = 0
    try:
        while at < len(rest):
            clause = word(rest, at)
            is_list = clause in ("TABLES", "RELATIONSHIPS", *_FIELDS) and word(rest, at + 1) == "("
            end = cut.after_group(rest, at + is_list)
            for item in filter(None, cut.items(rest[at + 2 : end - 1]) if is_list else ()):
                reader.read(clause, item)
            others += [] if is_list or clause in ("COPY", "GRANTS") else rest[at:end]
            at = end
    except _NotUnderstoodError:
        return False
    skipped = [skipped_part("a clause of the semantic view", others)] if others else []
    if reader.tables:
        view = CreateSemanticView(header, reader.tables, reader.relationships, reader.fields)
        parser.add(view, header.tokens, parser.placed(skipped))
    return bool(reader.tables)


def _without_descriptions(tokens: Tokens) -> Tokens:
    tokens = without_comments(tokens)
    kept: Tokens = []
    at = 0
    while at < len(tokens):
        start = at + (word(tokens, at) == "WITH")
        value = start + 1 + (word(tokens, start + 1) == "=")
        has_value = value < len(tokens) and (word(tokens, value) == "(" or not word(tokens, value))
        if word(tokens, start) in _DESCRIPTIONS and has_value and word(tokens, at - 1) != ".":
            at = cut.after_group(tokens, value)
        else:
            kept.append(tokens[at])
            at += 1
    return kept


class _ClauseReader:
    def __init__(self, parser: "ScriptParser") -> None:
        self._parser = parser
        self.tables: dict[str, SemanticTable] = {}
        self.relationships: list[Relationship] = []
        self.fields: list[SemanticField] = []

    def read(self, clause: str, item: Tokens) -> None:
        if clause == "TABLES":
            self._table(item)
        elif clause == "RELATIONSHIPS":
            self._relationship(item[2:] if word(item, 1) == "AS" else item)
        else:
            self._field(clause, item)

    def _name(self, tokens: Tokens, at: int) -> str:
        if not 0 <= at < len(tokens):
            raise _NotUnderstoodError
        return column_name(tokens[at].text, tokens[at].token_type is T.IDENTIFIER, self._parser.dialect)

    def _expression(self, tokens: Tokens) -> exp.Expr:
        if (found := self._parser.expression(tokens)) is None:
            raise _NotUnderstoodError
        return found

    def _columns(self, tokens: Tokens) -> list[exp.Expr]:
        """The columns in each list in parentheses, without such words as ASOF."""
        groups = [at for at in cut.top_level(tokens) if word(tokens, at) == "("]
        listed = [
            item for at in groups for item in cut.items(tokens[at + 1 : cut.after_group(tokens, at) - 1])
        ]
        names = [token for item in listed for token in item]
        keywords = ("ASOF", "BETWEEN", "AND", "EXCLUSIVE")
        return [self._expression([token]) for token in names if word([token], 0) not in keywords]

    def _table(self, item: Tokens) -> None:
        start = 2 if word(item, 1) == "AS" else 0
        is_query = word(item, start) == "("
        end = cut.after_group(item, start) if is_query else end_of_name(item, start)
        source = self._expression(item[start:end]) if is_query else name_in(item[start:end], self._parser)
        if source is None:
            raise _NotUnderstoodError
        keys = SemanticTable(source, self._columns(item[end:]), digest(*spelling(item[end:])))
        self.tables[self._name(item, 0 if start else end - 1)] = keys

    def _relationship(self, item: Tokens) -> None:
        at = position_of(item, "REFERENCES") or 0
        tables = (self._name(item, 0), self._name(item, at + 1))
        if not at or not self.tables.keys() >= set(tables):
            raise _NotUnderstoodError
        columns = (self._columns(item[:at]), self._columns(item[at:]))
        how = [token.text.upper() for token in item if token.text.upper() in ("ASOF", "BETWEEN")]
        self.relationships.append(Relationship(tables, columns, digest(*how)))

    def _field(self, clause: str, item: Tokens) -> None:
        start = int(word(item, 0) in ("PUBLIC", "PRIVATE") and word(item, 1) != ".")
        is_qualified = word(item, start + 1) == "."
        table, name = (
            self._name(item, start) if is_qualified else "",
            self._name(item, start + 2 * is_qualified),
        )
        at = position_of(item, "AS")
        if at is None or (table and table not in self.tables):
            raise _NotUnderstoodError
        end = position_of(item, "WITH", "CORTEX") or position_of(item, "IS_ENUM") or len(item)
        # EXCLUDING, in the PARTITION BY of a metric, means all dimensions but those named.
        written = [token for token in item[at + 1 : end] if word([token], 0) != "EXCLUDING"]
        modifiers = spelling([*item[start + 1 + 2 * is_qualified : at], *item[end:]])
        content = digest(clause, str(word(item, 0) == "PRIVATE"), str(end - at - len(written)), *modifiers)
        self.fields.append(SemanticField(table, name, self._expression(written), content))


class CreateSemanticView(ObjectStatement):
    lasts = True

    def __init__(
        self,
        header: ObjectHeader,
        tables: dict[str, SemanticTable],
        relationships: list[Relationship],
        fields: list[SemanticField],
    ) -> None:
        self._header, self._tables, self._relationships, self._fields = header, tables, relationships, fields

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        name = table_named(self._header.name, session)
        if name is None:
            return
        with session.in_schema_of(name, unless_set=True):
            tables = {alias: frame.query(table.source, frame) for alias, table in self._tables.items()}
        binder = _FieldBinder(tables, self._fields, frame)
        options: dict[str, str] = {}
        keys: list[Value] = []
        for alias, table in self._tables.items():
            binder.bind(alias, table.keys)
            options |= {KEYS_OF + alias: table.key_digest} if table.keys else {}
        for one in self._relationships:
            sides = zip(one.tables, one.columns, strict=True)
            joined = [
                v for alias, columns in sides for v in binder.bind(alias, columns or self._tables[alias].keys)
            ]
            label = RELATIONSHIP + " to ".join(one.tables)
            options[label] = digest(options.get(label, ""), one.digest, *[value.fp for value in joined])
            keys += joined
        # Two tables may each have a field of one name.
        uses = Counter(field.name for field in self._fields)
        names = [f.name if uses[f.name] == 1 else f"{f.table}.{f.name}" for f in self._fields]
        values = [binder.value_of(field) for field in self._fields]
        control = Value("", [*(rel.control for rel in tables.values()), Value("", keys, JOIN)])
        rel = Rel(names, values, digest("semantic view"), control)
        store(
            session.canonical(name),
            "semantic_view",
            rel,
            session,
            False,
            options=tuple(sorted(options.items())),
        )
        note_creation(self._header, session)


class _FieldBinder:
    """In an expression a name is a field, or else a column. A field's own name is the column."""

    def __init__(self, tables: dict[str, Rel], fields: list[SemanticField], frame: BindContext) -> None:
        self._tables, self._frame = tables, frame
        self._fields = {(field.table, field.name): field for field in fields}
        self._values: dict[tuple[str, str], Value | None] = {}

    def value_of(self, field: SemanticField) -> Value:
        key = (field.table, field.name)
        if value := self._values.get(key):
            return value
        self._values[key] = None  # It is being bound.
        scope = self._scope(field.table, [field.expression])
        bound = bind_expression(field.expression, scope)
        fp = digest(field.table, field.digest, scope.rows, bound.fp)
        value = self._values[key] = Value(fp, (bound,), COPY, bound.type, None, bound.declared)
        return value

    def bind(self, table: str, nodes: list[exp.Expr]) -> list[Value]:
        return bind_all(nodes, self._scope(table, nodes))

    def _scope(self, own: str, nodes: list[exp.Expr]) -> Scope:
        session = self._frame.session
        used: dict[str, dict[str, Value]] = {own: {}}
        for column in (column for node in nodes for column in node.find_all(exp.Column)):
            table = session.name(column.args["table"]) if column.args.get("table") else own
            key = (table, session.name(column))
            values = used.setdefault(table, {})
            if key in self._fields and self._values.get(key, True) is not None:
                values[key[1]] = self.value_of(self._fields[key])
        scope = Scope(self._frame)
        for table, values in used.items():
            rel = self._tables.get(table) or Rel([], [], digest("no table"), Value(""))
            columns = dict(zip(rel.names, rel.values, strict=True)) | values
            source = Input(rel.with_columns(list(columns), list(columns.values())), table)
            if table == own:
                scope.add(source)
                scope.rows = digest(rel.rows)
            elif table in self._tables:
                scope.by_alias[table] = [source]
        return scope
