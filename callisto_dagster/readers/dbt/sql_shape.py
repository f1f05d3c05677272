"""Questions about rendered SQL that need a parser, imported late so that the sandbox never loads it."""

from callisto_dagster.model.code import ColumnsOf, DeclaredColumn, Definition
from callisto_dagster.readers.sandbox.messages import OPAQUE_PREFIX


def misplaced_macro(sql: str, dialect: str) -> bool:
    """Whether an opaque macro stands outside an expression, where it might write columns or clauses."""
    import sqlglot
    from sqlglot import exp

    if OPAQUE_PREFIX not in sql:  # its result was dropped, or is in a comment
        return False
    try:
        trees = [tree for tree in sqlglot.parse(sql, dialect=None if dialect == "ansi" else dialect) if tree]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return True
    if not all(isinstance(tree, exp.Query) for tree in trees):
        return True
    for node in (
        node for tree in trees for node in tree.find_all(exp.Anonymous, exp.Identifier, exp.Literal)
    ):
        if OPAQUE_PREFIX in node.name.lower():
            is_call = isinstance(node, exp.Anonymous) and node.name.lower().startswith(OPAQUE_PREFIX)
            is_column_list = isinstance(node.parent, exp.Select) and node.arg_key == "expressions"
            is_table = (
                isinstance(node.parent, exp.Table | exp.From | exp.Join | exp.Lateral)
                and node.arg_key == "this"
            )
            if not isinstance(node, exp.Literal) and (not is_call or is_column_list or is_table):
                return True
    return False


def argument_counts(sql: str, function: str, dialect: str) -> set[int]:
    """How many arguments the calls of a function have."""
    if function not in sql:
        return set()
    from sqlglot import exp

    from callisto_dagster.sql import parse

    calls = (
        call
        for statement in parse(sql, dialect).statements
        for call in statement.tree.find_all(exp.Anonymous)
    )
    return {len(call.expressions) for call in calls if call.name.lower() == function.lower()}


def result_columns(sql: str, definition: Definition, columns_of: ColumnsOf) -> list[DeclaredColumn] | None:
    from callisto_dagster.sql import Relation, bind, declare, parse

    def lookup(name: str) -> Relation | None:
        columns = None if name == definition.target else columns_of(name)
        return None if columns is None else declare(name, [(column.name, column.type) for column in columns])

    bound = bind(
        parse(sql, definition.dialect),
        lookup,
        database=definition.default_db,
        schema=definition.default_schema,
    )
    if not bound.results or bound.results[-1].open:
        return None
    return [DeclaredColumn(column.name, column.declared) for column in bound.results[-1].columns]
