"""What a table's definition demands of later statements: columns that must be filled, or must stay."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.sql.expressions.columns import is_built_in
from callisto_dagster.sql.expressions.functions import classes
from callisto_dagster.sql.expressions.values import Rel
from callisto_dagster.sql.records import Constraints, RestsOn
from callisto_dagster.sql.session import BindSession

CLUSTERING, _PARTITIONING = "the clustering key", "the partition key"
_KEYS = {
    **dict.fromkeys(classes("Cluster ClusterProperty"), CLUSTERING),
    **dict.fromkeys(classes("PartitionedByProperty PartitionByRangeProperty"), _PARTITIONING),
}
_FORMULAS = (exp.ComputedColumnConstraint, exp.GeneratedAsIdentityColumnConstraint)
_FILLERS = (
    *_FORMULAS,
    exp.DefaultColumnConstraint,
    exp.AutoIncrementColumnConstraint,
    exp.GeneratedAsRowColumnConstraint,
)
_SELF_FILLING = frozenset({"SERIAL", "SMALLSERIAL", "BIGSERIAL", "ROWVERSION", "USER-DEFINED"})
# Every engine refuses to drop a column that a key or a formula uses. These also refuse another change.
_REFUSALS = {
    ("renamed", "key"): ("bigquery",),
    ("renamed", "formula"): ("databricks", "mysql", "tsql"),
    ("retyped", "formula"): ("postgres", "databricks", "tsql"),
    ("retyped", "key"): ("postgres",),
}


def _formula(name: str) -> str:
    return f"the formula of column {name}"


def _named(node: exp.Expr, session: BindSession) -> Iterator[tuple[str, exp.Expr]]:
    """The columns that a key or a formula names, each with its place."""
    for part in node.find_all(exp.Identifier):
        parent = part.parent
        is_column = isinstance(parent, exp.Column) and part is parent.parts[0]
        if is_column or parent is node or type(parent) is exp.Schema:
            name = session.name(part)
            if not (is_built_in(name, parent or part) or name.startswith("metadata$")):
                yield name, part


def _uses(
    owners: Iterable[tuple[str, exp.Expr]], table: str, rel: Rel, session: BindSession
) -> set[tuple[str, str]]:
    used = set()
    for owner, node in owners:
        for name, place in _named(node, session):
            if rel.get(name) is not None:
                used.add((name, owner))
            elif name not in ("value", "auto", "none"):  # an external table's row, and Databricks' choices
                message = f"column {name}, which {owner} uses, does not exist in {table}"
                session.error("unknown_column", name, message, place, (table,))
    return used


def with_columns(
    before: Constraints, columns: Sequence[exp.Expr], table: str, rel: Rel, session: BindSession
) -> Constraints:
    """Adds what these column definitions demand. `rel` is the table with them in it."""
    not_null, no_default = list(before.not_null), list(before.no_default)
    formulas = []
    for column in columns:
        name, kind = session.name(column), column.args.get("kind")
        rules = [each.args.get("kind") or each for each in column.args.get("constraints") or ()]
        is_not_null = any(
            type(rule) is exp.NotNullColumnConstraint and not rule.args.get("allow_null") for rule in rules
        )
        _set_member(not_null, name, is_not_null)
        is_unfilled = kind and kind.this.value.upper() not in _SELF_FILLING and not column.find(*_FILLERS)
        _set_member(no_default, name, bool(is_unfilled))
        formulas += [(_formula(name), rule) for rule in rules if isinstance(rule, _FORMULAS)]
    used = _uses(formulas, table, rel, session).union(before.used)
    return Constraints(tuple(not_null), tuple(no_default), tuple(sorted(used)), before.policies)


def _set_member(names: list[str], name: str, is_member: bool) -> None:
    """Adds a name to a sorted list or takes it out, without a pass over the names of a wide table."""
    names[bisect_left(names, name) : bisect_right(names, name)] = [name] if is_member else []


def with_keys(
    before: Constraints, nodes: Iterable[exp.Expr], table: str, rel: Rel, session: BindSession
) -> Constraints:
    """Sets the clustering and partition keys that are among these properties."""
    keys = [(_KEYS[type(node)], node) for node in nodes if type(node) in _KEYS]
    kept = [use for use in before.used if use[1] not in dict(keys)]
    return replace(before, used=tuple(sorted(_uses(keys, table, rel, session).union(kept))))


def with_altered(before: Constraints, name: str, action: exp.Expr) -> Constraints:
    """After an ALTER COLUMN that sets or drops NOT NULL or the default."""
    not_null, no_default = set(before.not_null), set(before.no_default)
    allows_null = action.args.get("allow_null")
    if allows_null is not None:
        (not_null.discard if allows_null else not_null.add)(name)
    elif action.args.get("drop"):
        no_default.add(name)
    elif action.args.get("default"):
        no_default.discard(name)
    return replace(before, not_null=tuple(sorted(not_null)), no_default=tuple(sorted(no_default)))


def renamed(before: Constraints, old: str, new: str | None) -> Constraints:
    """After a column is renamed or, with no new name, dropped."""
    names = {old: new or "", _formula(old): _formula(new) if new else ""}

    def now(given: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(None, (names.get(name, name) for name in given)))

    used = tuple((use[0], use[1]) for use in map(now, before.used) if len(use) == 2)
    policies = tuple(
        replace(one, column=names.get(one.column, one.column), uses=now(one.uses))
        for one in before.policies
        if new or one.column != old
    )
    not_null, no_default = sorted(now(before.not_null)), sorted(now(before.no_default))
    return Constraints(tuple(not_null), tuple(no_default), used, policies)


def check_change(
    rules: Constraints, name: str, change: str, table: str, node: exp.Expr, session: BindSession
) -> None:
    """`change` is dropped, renamed or retyped."""
    policies = [f"its {one.kind} policy" for one in rules.policies if name in one.uses]
    for owner in (*(owner for column, owner in rules.used if column == name), *policies):
        kind = "key" if owner in (CLUSTERING, _PARTITIONING) else "formula"
        if change == "dropped" or session.dialect in _REFUSALS[change, kind]:
            message = f"column {name} of {table} cannot be {change}, because {owner} uses it"
            rests_on: RestsOn = "" if change == "dropped" else "dialect"
            session.error("constraint", name, message, node, (table,), rests_on)


def check_filled(table: str, filled: Collection[str], node: exp.Expr, session: BindSession) -> None:
    if session.dialect == "clickhouse":  # It gives each column a default.
        return
    # MySQL refuses it only in strict mode, and T-SQL may have added a default as a constraint.
    rests_on: RestsOn = "account" if session.dialect in ("mysql", "tsql") else ""
    for name in session.constraints(table).required:
        if name not in filled:
            message = f"column {name} of {table} is NOT NULL with no default, and is given no value"
            session.error("constraint", name, message, node, (table,), rests_on)
