"""Resolves a column reference: to an input, an alias, an outer query, a variable or a struct's field."""

import re
from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.expressions import Identifier

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.fetched import fetched_column, is_fetched
from callisto_dagster.sql.expressions.members import as_members, below, members_of
from callisto_dagster.sql.expressions.structs import shape_of
from callisto_dagster.sql.expressions.tracing import copied_column, tables_behind
from callisto_dagster.sql.expressions.values import AMBIGUOUS, ANY_FIELD, CARRY, COMPUTE, OUTER, Value, tagged
from callisto_dagster.sql.objects.sequences import next_value
from callisto_dagster.sql.queries.earlier_steps import in_named_step, is_step, left_out_earlier
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.records import Reference, RestsOn, Source

# Names that engines supply themselves, and that sqlglot reads as columns.
_BUILT_IN = re.compile(
    r"current_(user|role|schema|catalog|database|date|time|timestamp|path)|(session|system)_user"
    r"|sys(date|timestamp)|localtime(stamp)?|utc_(date|time|timestamp)|row(num|id)|connect_by_\w+|default"
    r"|_partition(time|date)|_table_suffix|_file_name|_metadata|input__file__name|grouping__id"
    r"|ctid|tableoid|\$(action|path|partition|file_\w+)"
)
_SAME_IN_EVERY_ROW = re.compile(r"(current|session|system|utc)_\w+|sys\w+|local\w+|default")
_DATE_PART = re.compile(
    r"(iso)?(year|quarter|month|week|day|hour|minute|(milli|micro|nano)?second)s?|dayof\w+|epoch\w*"
    r"|yy(yy)?|qq|mm|wk|dd|dw|hh|mi|ss|ms|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
_DATE_FUNCTION = re.compile(r"date|time|trunc|day|week", re.I)


def field_of(value: Value, path: Sequence[str], node: exp.Expr | None = None) -> Value:
    if not path:
        return value
    for name in path:
        members = members_of(value)
        fp = members.get((name,)) or digest("field", value.fp, name)
        value = Value(fp, (value,), CARRY, "unknown", node, path=(name,))
        value.members = as_members(fp, below(members, name))
    return value


def read_field(value: Value, path: Sequence[str], node: exp.Expr, scope: Scope) -> Value:
    """`field_of` for a path that the script spells out, which is an error if the struct lacks it."""
    shape = shape_of(value) if path and scope.session.rules.checks_fields else {}
    for name in path:
        if scope.session.dialect in ("spark", "databricks"):  # There, an array has its elements' fields.
            shape = shape.get(ANY_FIELD, shape)
        if not shape or ANY_FIELD in shape:
            break
        if name not in shape:
            struct = value
            while struct.inputs and (struct.path or type(struct.node) is exp.Bracket):
                struct = struct.inputs[0]
            origin = copied_column(struct)
            where = f"column {origin.column} of {origin.table}" if origin else "the struct"
            tables = tables_behind(value, scope.session)
            message = f"field {name} does not exist in {where}"
            scope.session.error("unknown_column", origin.column if origin else name, message, node, tables)
        shape = shape.get(name, {})
    return field_of(value, path, node)


def whole_row(names: Sequence[str], values: Sequence[Value], node: exp.Expr | None) -> Value:
    """A struct of these columns. Unlisted ones follow the named ones, without a name."""
    fields = [
        Value("", (value,), field=names[at] if at < len(names) else None) for at, value in enumerate(values)
    ]
    return Value(digest("row", *names, *[value.fp for value in values]), fields, CARRY, node=node)


def plain_column(node: exp.Expr, scope: Scope) -> Value | None:
    """Fast path for most references: an unquoted name that one input lists and that nothing else can mean."""
    args = node.args
    this = args["this"]
    if type(this) is not Identifier or scope.parameters or scope.session.explain:
        return None
    spelling = this.args
    if spelling.get("quoted"):
        return None
    name = spelling["this"].lower()
    if len(args) == 1:
        if name in scope.maybe_aliases or name in scope.by_alias:
            return None
        inputs: Sequence[Input] = scope.inputs
    else:
        table = args.get("table")
        if (
            type(table) is not Identifier
            or args.get("db")
            or table.args.get("quoted")
            or args.get("join_mark")
        ):
            return None
        inputs = scope.by_alias.get(table.args["this"].lower(), ())
    holder = None
    for source in inputs:
        if name in (source.rel.positions or source.rel.index()):
            if holder is not None:
                return None
            holder = source
    if holder is None or name in holder.hidden:
        return None
    value = holder.seen.get(name)
    if value is None:
        rel = holder.rel
        at = (rel.positions or rel.index())[name]
        if at == AMBIGUOUS:
            return None
        value = holder.seen[name] = holder.with_tags(rel.values[at])
    scope.owners[value] = (holder, node)
    return value


def bind_column(node: exp.Expr, scope: Scope) -> Value:
    session = scope.session
    args = node.args
    name = session.name(args["this"])
    if session.fetched and is_fetched(name, session):
        return fetched_column(name, node, scope)
    if args.get("table") is None:
        value = resolve(name, scope, node)
    else:
        above = [session.name(args[key]) for key in ("catalog", "db", "table") if args.get(key)]
        value = resolve_dotted([*above, name], scope, node)
    if session.explain:
        record(value, scope, node)
    return tagged(value, "outer join") if args.get("join_mark") else value


def record(value: Value, scope: Scope, node: exp.Expr) -> None:
    session = scope.session
    session.resolved[id(node)] = value
    while value.path:
        value = value.inputs[0]
    if origin := copied_column(value):
        session.found.references.append(Reference(origin.table, origin.column, *session.place(node)))


def resolve(name: str, scope: Scope, node: exp.Expr) -> Value:
    value = find(name, scope, node) or left_out_earlier(name, scope, node)
    return value or _unknown(name, scope, node, scope.inputs)


def _listed(name: str, scope: Scope, node: exp.Expr) -> Value | None:
    holders = scope.holders(name)
    value = scope.take(holders[0], name, node) if holders else None
    item = scope.aliases(name, value if len(holders) < 2 else None) if scope.aliases else None
    # Most engines let a select-list name settle an ambiguous one; DuckDB only does so in HAVING.
    if item and (len(holders) < 2 or scope.session.dialect != "duckdb" or _is_in_having(node)):
        return item
    if len(holders) > 1:
        # Snowflake takes the left table's column after USING, unless the account has opted out of that.
        by_account = scope.session.dialect == "snowflake" and all(source.hidden for source in holders[1:])
        scope.ambiguous(name, node, holders, "account" if by_account else "dialect" if item else "")
    return value


def _is_in_having(node: exp.Expr) -> bool:
    return isinstance(node.find_ancestor(exp.Order, exp.Having, exp.Qualify, exp.Select), exp.Having)


def find(name: str, scope: Scope, node: exp.Expr) -> Value | None:
    """What an unqualified name means, if anything. The nearest query that could have it wins."""
    if scope.parameters and name in scope.parameters:
        return scope.parameters[name]
    if scope.session.dialect == "bigquery" and (element := _element(name, scope)):
        return element  # there, an alias hides a column of the same name
    value = _listed(name, scope, node) or _element(name, scope) or _not_a_column(name, scope, node)
    if value is not None:
        return value
    value = scope.guess(name, node)
    outer = scope.frame.outer
    if value is None and outer is not None and (value := find(name, outer, node)):
        return _correlated(value, outer)
    return value


def _correlated(value: Value, owner: Scope) -> Value:
    owner.correlations += 1
    return tagged(value, OUTER)


def _element(alias: str, scope: Scope) -> Value | None:
    for source in scope.by_alias.get(alias, ()):
        if source.rel.element is not None:
            value = source.with_tags(source.rel.element)
            scope.owners[value] = (source, None)
            return value
    return None


def _not_a_column(name: str, scope: Scope, node: exp.Expr) -> Value | None:
    if name in scope.session.variables and scope.session.dialect not in ("snowflake", "tsql", "mysql"):
        return scope.session.variable(name)
    if is_built_in(name, node):
        fp = digest("built in", name, scope.rows if name.startswith("row") else "")
        return Value(
            fp if _SAME_IN_EVERY_ROW.fullmatch(name) or _is_date_part(name, node) else scope.per_row(fp)
        )
    if name in scope.by_alias and scope.session.rules.structs:
        source = scope.by_alias[name][0]
        if not source.may_have(name) or _takes_rows(node.parent):
            return whole_row(source.rel.names, [source.with_tags(v) for v in source.rel.everything()], node)
    return None


def is_built_in(name: str, node: exp.Expr) -> bool:
    return bool(_BUILT_IN.fullmatch(name)) or _is_date_part(name, node)


def _takes_rows(parent: exp.Expr | None) -> bool:
    if isinstance(parent, exp.Anonymous):
        return "json" in parent.name.lower()
    return isinstance(parent, exp.JSONFormat | exp.ArrayAgg | exp.JSONArrayAgg)


def _is_date_part(name: str, node: exp.Expr) -> bool:
    if not _DATE_PART.fullmatch(name):
        return False
    parent = node.parent
    if isinstance(parent, exp.Anonymous):
        return bool(_DATE_FUNCTION.search(parent.name))
    return node.arg_key in ("unit", "part")


def _named_input(parts: Sequence[str], at: int, scope: Scope) -> list[Input]:
    """The inputs that `parts[at]` names, given the schema and database before it."""
    inputs = scope.by_alias.get(parts[at], [])
    if at == 0:
        return inputs
    suffix = "." + ".".join(parts[: at + 1]).replace('"', "").lower()
    names = ((source, "." + (source.rel.table or "").replace('"', "").lower()) for source in inputs)
    return [source for source, name in names if name.endswith(suffix) or suffix.endswith(name) or name == "."]


def resolve_dotted(parts: Sequence[str], scope: Scope, node: exp.Expr) -> Value:
    if parts[0] in scope.parameters:
        return field_of(scope.parameters[parts[0]], parts[1:], node)
    crossed: list[Scope] = []
    missed: tuple[str, list[Input]] | None = None
    for level in scope.outward():
        for at in range(min(len(parts) - 1, 3)):
            inputs = _named_input(parts, at, level)
            for source in inputs:
                if value := level.take(source, parts[at + 1], node) or _by_position(parts[at + 1], source):
                    for owner in [*crossed[1:], level] if crossed else ():
                        value = _correlated(value, owner)
                    return read_field(value, parts[at + 2 :], node, scope)
            if inputs and missed is None:
                missed = (parts[at + 1], inputs)
        crossed.append(level)
    if missed is None and (earlier := in_named_step(parts[0], parts[1], scope, node)):
        if earlier[1] is not None:
            return read_field(earlier[1], parts[2:], node, scope)
        missed = (parts[1], [earlier[0]])
    if missed is None and is_step(parts[0]):  # a union or the like stands between
        return resolve_dotted(parts[1:], scope, node) if parts[2:] else resolve(parts[1], scope, node)
    if parts[-1] in ("nextval", "currval"):
        return Value(scope.per_row(next_value(parts, node, scope.session).fp))
    could_be_struct = scope.session.rules.structs and (missed is None or scope.holders(parts[0]))
    if could_be_struct and (value := find(parts[0], scope, node)):
        return read_field(value, parts[1:], node, scope)
    if missed is None:
        return _unknown(".".join(parts), scope, node, [])
    return _unknown(missed[0], scope, node, missed[1])


def _by_position(name: str, source: Input) -> Value | None:
    if not (name.isdecimal() and 0 < int(name) <= source.rel.placed()):
        return None
    return source.with_tags(source.rel.values[int(name) - 1])


def _unknown(name: str, scope: Scope, node: exp.Expr, inputs: Sequence[Input]) -> Value:
    """Reports an unknown column, and returns a stand-in value so that the rest still binds."""
    session = scope.session
    fp = digest("unknown", name)
    if session.flow.blocks and not node.args.get("table") and name in session.variables:
        return session.variables[name]  # Snowflake wants a colon before it, which we do not insist on.
    if _supplied(name, scope, node):
        # The column of a file or of a stream belongs to its input.
        own = inputs[0] if len(inputs) == 1 else None
        return (
            own.with_tags(Value(digest(fp, own.rel.rows.partition("/")[2])))
            if own
            else Value(scope.per_row(fp))
        )
    if not name.isidentifier() and any(n.startswith("_col") for i in inputs for n in i.rel.names):
        session.note("unresolved", "", "a column is named after the text of an expression", node)
        values = [source.with_tags(value) for source in inputs for value in source.rel.values]
        return Value(digest(fp, *[value.fp for value in values]), values, COMPUTE)
    tables = scope.tables(inputs)
    direct = [source.rel.table for source in inputs if source.rel.table]
    where = f" in {' or '.join(direct)}" if direct and len(direct) == len(inputs) else ""
    message = f"column {name} does not exist{where}"
    session.error("unknown_column", name, message, node, tables, _rests_on(name, scope, node))
    # Keep lineage to the missing column, since that is what the query meant to read.
    origins = [Source(table, name) for table in tables]
    if len(origins) > 1 or not where:
        origins = [replace(origin, guessed=True) for origin in origins]
    return Value(fp, [Value(fp, origin=origin) for origin in origins])


def _rests_on(name: str, scope: Scope, node: exp.Expr) -> RestsOn:
    """Whether another dialect might read the name as an alias, a row, a field, a date part or a string."""
    is_quoted = type(node.this) is exp.Identifier and node.this.quoted
    first = name.partition(".")[0]
    is_struct = not scope.session.rules.structs and (first in scope.by_alias or scope.holders(first))
    is_alias = name in scope.selected and not _is_own_alias(name, scope, node)
    in_date_function = isinstance(node.parent, exp.Func) and _DATE_FUNCTION.search(node.parent.key)
    is_part = in_date_function and _DATE_PART.fullmatch(name)
    return "dialect" if is_quoted or is_struct or is_alias or is_part else ""


def _is_own_alias(name: str, scope: Scope, node: exp.Expr) -> bool:
    """As in `sum(amount) AS amount`."""
    item = node.find_ancestor(exp.Alias, exp.Select)
    return type(item) is exp.Alias and scope.session.name(item.args["alias"]) == name


def _supplied(name: str, scope: Scope, node: exp.Expr) -> bool:
    is_qualified = node.args.get("table") and "." not in name
    if not is_qualified and name.partition(".")[0] in scope.session.possible_variables:
        return True
    if node.arg_key == "returning":  # sqlglot reads the type in JSON_VALUE's RETURNING as a column.
        return True
    if name == "user":
        return scope.session.dialect not in ("snowflake", "bigquery")
    if name == "level":
        select = node.find_ancestor(exp.Select)
        return bool(select and select.args.get("connect"))
    return bool(_BUILT_IN.fullmatch(name)) or name.startswith("metadata$")
