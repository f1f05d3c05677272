"""Binds the placeholders of `model.fetched`: in literals, in names of columns and tables, and in aliases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fetched import (
    COLUMN_NAME,
    PLACEHOLDER,
    SINGLE,
    FetchedQuery,
    Placeholder,
    affixes,
    has_affixes,
    placeholders,
)
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.values import AGGREGATE, COMPUTE, CONDITIONAL, Rel, Unlisted, Value
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.records import GENERATED, UnlistedColumns
from callisto_dagster.sql.session import BindSession

# The name of the note about a column that the warehouse's data chooses.
CHOSEN_BY_DATA = "chosen by data"
_NO_AFFIXES = ("", "")


def is_fetched(text: str, session: BindSession) -> bool:
    return bool(session.fetched) and any(one.query in session.fetched for one in placeholders(text))


def is_placeholder(value: Value, session: BindSession) -> bool:
    """Unlike any other computed value, one that this module makes has no node."""
    return bool(session.fetched) and value.role == COMPUTE and value.node is None


def fetched_text(text: str, node: exp.Expr, session: BindSession) -> Value:
    """A literal or a name with placeholders in it."""
    session.resolved[id(node)] = value = Value("", (), COMPUTE)
    # The order of the values only orders the columns of a pivot, or the items of a list.
    is_ordered = not (isinstance(node.parent, exp.In) or _is_in_generated_item(node))
    value.inputs = [_value(one, is_ordered, session) for one in _known(text, session)]
    value.fp = digest("fetched", PLACEHOLDER.sub("?", text), *[one.fp for one in value.inputs])
    return value


def _known(text: str, session: BindSession) -> list[Placeholder]:
    return [one for one in placeholders(text) if one.query in session.fetched]


def _value(one: Placeholder, is_ordered: bool, session: BindSession) -> Value:
    query, rel = session.fetched[one.query]
    if one.column == COLUMN_NAME:
        shape = [name for part in rel.unlisted for name in (*part.spec.affixes, part.spec.value_of("*"))]
        return Value(digest(one.row, one.steps, query.uses, *shape))
    at = int(one.column) if one.column.isdecimal() else -1
    values = [] if at < 0 else [rel.values[at]] if at < rel.placed() else rel.everything()
    order = rel.order if is_ordered or query.uses else ""
    fp = digest(one.row, one.steps, query.uses, rel.rows, order, *[value.fp for value in values])
    coarse = "number" if at < 0 else values[0].type if len(values) == 1 else "unknown"
    return Value(fp, [*values, Value("", (rel.control,))], COMPUTE, coarse)


def _is_in_generated_item(node: exp.Expr | None) -> bool:
    while node is not None:
        is_item = isinstance(node.parent, exp.Select) and node.arg_key == "expressions"
        if is_item and isinstance(node, exp.Alias | exp.Column) and PLACEHOLDER.search(node.alias_or_name):
            return True
        node = node.parent
    return False


def fetched_column(name: str, node: exp.Expr, scope: Scope) -> Value:
    """A bare placeholder: a number, an earlier item of the select list, or any column of the inputs."""
    session = scope.session
    text = fetched_text(name.strip('"').lower(), node, session)
    first = _known(name, session)[0]
    is_column_name = first.column == COLUMN_NAME
    if not is_column_name and PLACEHOLDER.fullmatch(name) and _is_a_literal(node, first, text.inputs[0]):
        return text
    inputs = _inputs_of(node, scope)
    item = _earlier_item(name, scope) if not node.args.get("table") else None
    if item and not (is_column_name and PLACEHOLDER.fullmatch(name.strip('"'))):
        values = [item]
    elif is_column_name and (parts := _other_columns(first, inputs, session)):
        values = [part.value("*") if _is_in_generated_item(node) else part.all() for part in parts]
        values += _replaced_columns(first, inputs, session)
    else:
        values = _any_column(name, text, node, inputs, scope)
    return Value(digest(text.fp, *[value.fp for value in values]), [*values, text], COMPUTE)


def _is_a_literal(node: exp.Expr, one: Placeholder, value: Value) -> bool:
    """Whether a value with no quotes around it is a number or the like, and not a column's name."""
    if node.args.get("table") or value.type == "text":
        return False
    is_compared = isinstance(node.parent, exp.Predicate | exp.Limit) and node.arg_key != "this"
    is_operand = one.row == SINGLE and isinstance(node.parent, exp.Binary)
    return value.type != "unknown" or is_compared or is_operand or value.inputs[0].role == AGGREGATE


def _inputs_of(node: exp.Expr, scope: Scope) -> list[Input]:
    if not node.args.get("table"):
        return scope.inputs
    alias = scope.session.name(node.args["table"])
    return next((level.by_alias[alias] for level in scope.outward() if alias in level.by_alias), scope.inputs)


def _earlier_item(name: str, scope: Scope) -> Value | None:
    def plain(text: str) -> str:
        return PLACEHOLDER.sub(lambda match: "".join(match.groups()[:3]), text)

    same = (alias for alias in scope.selected if plain(alias) == plain(name))
    return next((scope.aliases(alias, None) for alias in same if scope.aliases), None)


def _spelled_out(one: Placeholder, session: BindSession) -> frozenset[str]:
    """The columns that a loop over a table's columns was given by name, and that no placeholder covers."""
    return frozenset().union(*(part.spec.lacks for part in session.fetched[one.query][1].unlisted))


def _other_columns(one: Placeholder, inputs: Sequence[Input], session: BindSession) -> list[Unlisted]:
    named = _spelled_out(one, session)
    return [part.changed(lacks=part.spec.lacks | named) for source in inputs for part in source.unlisted()]


def _replaced_columns(one: Placeholder, inputs: Sequence[Input], session: BindSession) -> list[Value]:
    """The columns that a query between the table and the loop has redefined."""
    named = _spelled_out(one, session)
    return [
        value
        for source in inputs
        for name, value in zip(source.rel.names, source.values(), strict=True)
        if name not in named and any(name in part.spec.lacks for part in source.rel.unlisted)
    ]


def _any_column(name: str, text: Value, node: exp.Expr, inputs: Sequence[Input], scope: Scope) -> list[Value]:
    start, end = affixes(name)
    parts = [part for source in inputs for part in source.unlisted()]
    if pivoted := [part for part in parts if part.spec.affixes == (start, end) != _NO_AFFIXES]:
        return [part.value("*") for part in pivoted]
    listed = [
        value
        for source in inputs
        for column, value in zip(source.rel.names, source.values(), strict=True)
        if has_affixes(column, start, end)
    ]
    is_current = any("information_schema" in table for table in tables_behind(text, scope.session))
    if listed and not (is_current or any(GENERATED in part.spec.tags for part in parts)):
        message = "it takes the names of columns from the data"
        scope.session.note("unresolved", CHOSEN_BY_DATA, message, node, scope.tables(inputs))
    return [*listed, *(part.all() for part in parts)]


def generated_columns(item: exp.Expr, name: str, value: Value, scope: Scope) -> list[Unlisted]:
    """The columns that a select item stands for, if its name has a placeholder."""
    session, body = scope.session, item.unalias()
    first = _known(name, session)[0]
    start, end = affixes(name)
    inputs = _inputs_of(body, scope)
    others = _other_columns(first, inputs, session) if first.column == COLUMN_NAME else []
    if others and (start, end) == _NO_AFFIXES and not first.steps:
        is_copy = isinstance(body, exp.Column) and session.name(body).strip('"') == name.strip('"')
        is_plain = not (session.fetched[first.query][0].uses or _replaced_columns(first, inputs, session))
        tags = () if is_copy and is_plain else (value.fp,)
        session.generated += [] if is_copy else [value]
        return [part.changed(tags=(*part.spec.tags, *tags)) for part in others]
    label = fetched_text(name if not others else name.strip('"'), item, session)
    cells = Value(digest(label.fp, value.fp), [value, Value("", (label,), CONDITIONAL)], COMPUTE)
    session.generated.append(cells)
    lacks = frozenset(start + column + end for column in _spelled_out(first, session)) if others else ()
    spec = UnlistedColumns(None, cells.fp, (GENERATED,), frozenset(lacks), affixes=(start, end))
    return [Unlisted(spec, cells)]


def with_fetched_rows(rel: Rel, node: exp.Expr, session: BindSession) -> Rel:
    """Makes the rows depend on each query that may do more than give values or columns."""
    deciding = set(_deciding(node, session))
    values = []
    for number, (query, result) in session.fetched.items():
        if query.decides_rows or number in deciding:
            values.append(_whole_result(query, result))
    rows = digest(rel.rows, *sorted(value.fp for value in values)) if values else rel.rows
    # A column with no name can have no sources, so the table as a whole gets them.
    read = Value("", [*values, *session.generated], CONDITIONAL)
    session.fetched, session.generated = {}, []
    join_chain = () if values else rel.join_chain
    return replace(rel, rows=rows, control=Value("", [rel.control, read]), join_chain=join_chain)


def _whole_result(query: FetchedQuery, result: Rel) -> Value:
    if query.lists_columns:
        return Value(digest(query.uses, *[part.all().fp for part in result.unlisted]))
    order = result.order if query.uses else ""
    fp = digest(query.uses, result.rows, order, *[value.fp for value in result.everything()])
    return Value(fp, [*result.everything(), result.control])


def _occurrences(node: exp.Expr) -> Iterator[tuple[exp.Expr, Placeholder]]:
    for part in node.walk():
        for text in part.args.values():
            if isinstance(text, str):
                yield from ((part, one) for one in placeholders(text))


def _deciding(node: exp.Expr, session: BindSession) -> Iterator[int]:
    """The queries whose loops repeat more than columns or parts of one expression, such as a whole SELECT."""
    rows: dict[tuple[int, int], set[str]] = defaultdict(set)
    unwritten = {number for number, (query, _) in session.fetched.items() if query.is_looped}
    for part, one in _occurrences(node):
        unwritten -= {one.query} if one.row != SINGLE else set()
        if _is_in_generated_item(part):
            continue
        if id(part) not in session.resolved and id(part.parent) not in session.resolved:
            yield one.query
        clause = part
        while clause.parent is not None and not isinstance(clause.parent, exp.Select):
            clause = clause.parent
        if one.row != SINGLE:
            rows[one.query, id(clause)].add(one.row)
    yield from unwritten
    yield from (number for (number, _), found in rows.items() if len(found) < 2)
