"""Finds the parts of a syntax tree that the binder ignores, so that an edit to one is reported as unread.

A function or an operator that has no rule of its own is hashed with all of its arguments. Each kind of
node that has a rule is listed here with the arguments that the rule reads, and any other one is skipped.
"""

from collections.abc import Callable, Iterator

from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.functions import classes

_QUERY = "with_ where order limit offset"
# After `|` come the arguments that are harmless: hints, spellings, and what only goes back to the client.
_ARGUMENTS = {
    "Select": f"{_QUERY} kind expressions exclude distinct into from_ match laterals joins connect prewhere "
    "group having qualify windows sample for_ | hint operation_modifiers options",
    "Subquery": f"{_QUERY} this alias joins laterals pivots sample",
    "Union Except Intersect": f"{_QUERY} this expression distinct by_name side kind on | options",
    "Values": "expressions alias order limit offset joins pivots",
    "With": "expressions recursive",
    "CTE": "this alias | materialized",
    "Table": "this db catalog alias laterals joins pivots ordinality sample version when changes system_time "
    "partition pattern format only | indexed hints",
    "TableFromRows": "this alias joins pivots sample",
    "Lateral": "this alias outer cross_apply ordinality | view",
    "Unnest": "expressions alias offset joins pivots | explode_array",
    "Join": "this on side kind using method match_condition pivots | hint directed global_",
    "Group": "expressions grouping_sets cube rollup totals all",
    "Order": "this expressions",
    "Ordered": "this desc nulls_first",
    "Window": "this partition_by order spec alias first | over",
    "Star": "except_ replace rename ilike",
    "Cast TryCast": "this to format default safe | requires_string",
    "Pivot": "this alias expressions fields unpivot using group include_nulls default_on_null into with_ "
    "| columns identify_pivot_strings prefixed_pivot_columns pivot_column_naming value_columns_first",
    "PivotAny Stream": "",
    "BitwiseAnd BitwiseOr": "this expression",
    "DataType": "this expressions nested kind nullable",
    "MatchRecognize": "partition_by order measures rows after pattern define alias",
    "Into": "this temporary | unlogged",
    "Insert": "with_ this expression source conflict default overwrite alternative where ignore by_name "
    "partition | hint returning",
    "OnConflict": "duplicate expressions action conflict_keys where",
    "MultitableInserts": "with_ expressions kind source overwrite",
    "Update": "with_ this expressions from_ where order limit | returning hint options",
    "Delete": "with_ this using where order limit tables | returning hint",
    "Merge": "with_ this using on using_cond whens | returning",
    "Copy": "this kind files params",
    "Directory": "this",
    "Export": "this",
    "Cache": "this expression | lazy options",
    "TruncateTable": "expressions partition | exists",
    "Drop": "kind tables expressions | exists temporary materialized restrict concurrently sync iceberg",
    # The options of these two are read from their tokens.
    "Create": "this kind expression clone exists properties replace refresh no_schema_binding begin",
    "Alter": "this kind actions | exists only iceberg",
    "AlterColumn": "this dtype using default | comment exists",
    "ColumnDef": "this kind constraints position | exists",
    "Use": "this kind",
    "Set": "expressions",
    "SetItem": "this kind",
    "Declare": "expressions | replace",
}
_READ = {
    cls: frozenset(arguments.split()) for names, arguments in _ARGUMENTS.items() for cls in classes(names)
}
# These go into the column's fingerprint.
VALUE_RULES = (
    exp.DefaultColumnConstraint,
    exp.ComputedColumnConstraint,
    exp.GeneratedAsIdentityColumnConstraint,
    exp.AutoIncrementColumnConstraint,
    exp.MaskingPolicyColumnConstraint,
    exp.CollateColumnConstraint,
)
_HARMLESS_RULES = classes("CommentColumnConstraint EncodeColumnConstraint CompressColumnConstraint")
_COLUMNS = (exp.ColumnDef, exp.Identifier, exp.IndexColumnConstraint)
_HINTS_THAT_CHOOSE_ROWS = ("NOLOCK", "READUNCOMMITTED", "READPAST")
_WORDS = {
    "allow_null": "NOT NULL", "locks": "FOR UPDATE", "udfs": "WITH FUNCTION",
    "cluster": "CLUSTER", "sort": "SORT BY", "distribute": "DISTRIBUTE BY",
}  # fmt: skip

Leftover = tuple[str, str]
"""A description of the ignored part, and its hash."""


def tree_digest(part: object) -> str:
    """A hash of a node or an argument as written, ignoring comments and the case of unquoted words."""
    if isinstance(part, list):
        return digest(*map(tree_digest, part))
    if not isinstance(part, exp.Expr):
        return str(part).lower()
    if part.is_string or part.args.get("quoted") or isinstance(part, exp.RawString | exp.National):
        return digest(part.key, part.name)
    if isinstance(part, exp.JSONPathKey | exp.Heredoc | exp.UnicodeString | exp.ByteString):
        return digest(part.key, repr(part.this))
    given = sorted(
        (key, tree_digest(value)) for key, value in part.args.items() if value or type(value) is int
    )
    return digest(part.key, repr(given))


def _arguments(node: exp.Expr, read: frozenset[str]) -> Iterator[Leftover]:
    for key, value in node.args.items():
        if key in read or value is None:
            continue
        is_empty = type(value) is exp.Credentials and not any(value.args.values())
        if (value or key == "allow_null") and not is_empty:
            name = _WORDS.get(key) or key.strip("_").replace("_", " ").upper()
            subject = node.name.lower() if isinstance(node, exp.AlterColumn) else ""
            yield f"the {name} part of {node.key.upper()}", digest(node.key, subject, key, tree_digest(value))


def _column_rules(column: exp.Expr) -> Iterator[Leftover]:
    name = column.name.lower()
    if isinstance(column.parent, exp.TableAlias):
        yield f"the type of column {name}", tree_digest(column.args.get("kind"))
    if column.find(*VALUE_RULES):
        return
    for rule in rules_of_column(column):
        yield f"a constraint or an option of column {name}", digest(name, tree_digest(rule))


def rules_of_column(column: exp.Expr) -> list[exp.Expr]:
    """A column's constraints and options, less its description and how it is stored."""
    rules = []
    for constraint in column.args.get("constraints") or ():
        rule = constraint.args.get("kind") or constraint
        if isinstance(rule, exp.Properties):
            rules += [each for each in rule.expressions if each.name.lower() != "description"]
        elif type(rule) not in _HARMLESS_RULES and not rule.args.get("allow_null"):
            rules.append(rule)
    return rules


def _constraints(schema: exp.Expr) -> Iterator[Leftover]:
    for part in schema.expressions if isinstance(schema.parent, exp.Create | exp.Alter) else ():
        is_plain_like = isinstance(part, exp.LikeProperty) and not part.expressions
        if not (isinstance(part, _COLUMNS) or is_plain_like):
            yield "a constraint of the table", tree_digest(part)


def _output(returning: exp.Expr) -> Iterator[Leftover]:
    if returning.args.get("into"):
        yield "the OUTPUT clause", tree_digest(returning)


def _hints(hint: exp.Expr) -> Iterator[Leftover]:
    if any(each.name.upper() in _HINTS_THAT_CHOOSE_ROWS for each in hint.expressions):
        yield "a locking hint", tree_digest(hint)


_INSPECTED: dict[type, Callable[[exp.Expr], Iterator[Leftover]]] = {
    exp.ColumnDef: _column_rules,
    exp.Schema: _constraints,
    exp.WithTableHint: _hints,
    exp.Returning: _output,
}
_LEAVES = frozenset({type(None), bool, str, exp.Identifier, exp.Literal})


def _nodes(tree: exp.Expr) -> list[exp.Expr]:
    """Every node except plain columns, names and literals, which are most of a tree and hold nothing else."""
    found = [tree]
    for node in found:
        for value in node.args.values():
            if type(value) in _LEAVES:
                continue
            for part in value if type(value) is list else (value,):
                if type(part) is exp.Column and type(part.args["this"]) is exp.Identifier:
                    continue
                if isinstance(part, exp.Expr):
                    found.append(part)
    return found


def leftovers(tree: exp.Expr, line: int) -> list[Skipped]:
    found: list[Leftover] = []
    for node in _nodes(tree):
        cls = type(node)
        if cls in _READ and not _READ[cls].issuperset(node.args):
            found += _arguments(node, _READ[cls])
        if cls in _INSPECTED:
            found += _INSPECTED[cls](node)
    return [Skipped(what=what, digest=content, line=line) for what, content in found]
