"""Binds a FROM clause: its inputs, and what each join does to rows, keys and names.

A tag that is mixed into an input's fingerprints tells two uses of one table apart, and marks the NULL
side of an outer join. Inner joins commute. A left join on a unique key leaves the left side untouched.
"""

from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest, narrowed
from callisto_dagster.sql.expressions.binding import bind_expression, equality, first_filled
from callisto_dagster.sql.expressions.columns import record
from callisto_dagster.sql.expressions.values import CARRY, JOIN, MAX_KEYS, ONE_ROW, Rel, Value
from callisto_dagster.sql.limits import MAX_JOINS, LimitError
from callisto_dagster.sql.queries.conditions import bind_tests, describe, keep_rows, pinned_by_join
from callisto_dagster.sql.queries.inner_joins import InnerJoins, as_scanned
from callisto_dagster.sql.queries.inputs import bind_input
from callisto_dagster.sql.queries.pivots import apply_pivots
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.queries.stars import gather
from callisto_dagster.sql.records.scans import split_scans
from callisto_dagster.sql.rows.joins import JoinFacts

Pair = tuple[str, Input, Value, Value]
"""A USING column: its name, the left input that has it, and its value on each side."""
# What binding a FROM clause again costs, in steps. It stops queries that would do so at every depth.
_REBINDING_STEPS = 1000


def _shape(join: exp.Expr) -> str:
    args = join.args
    kind, side, method = args.get("kind") or "", args.get("side") or "", args.get("method") or ""
    item = args["this"] if type(join) is exp.Join else join
    if kind in ("SEMI", "ANTI") and side != "RIGHT":
        return kind
    if method in ("", "NATURAL") and kind in ("", "INNER", "CROSS", "OUTER", "STRAIGHT_JOIN"):
        outer_apply = type(item) is exp.Lateral and (
            item.args.get("outer") or item.args.get("cross_apply") is False
        )
        return side or ("LEFT" if outer_apply else "INNER")
    return " ".join(filter(None, (method, side, kind)))


class FromClause:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._inner = InnerJoins(scope)
        self._has_comma = False
        self._subqueries: dict[int, Input] = {}

    def bind(self, first: exp.Expr, joins: Sequence[exp.Expr] = ()) -> None:
        """Binds a FROM item and the joins that sqlglot nests under it, then the given joins."""
        inner = first
        while type(inner) is exp.Subquery and not any(map(inner.args.get, ("alias", "pivots", "joins"))):
            inner = inner.this
        first = inner if inner is not first and _is_join_tree(inner) else first
        scope = self.scope
        if scope.inputs:
            self._join(exp.Join(), first)
            self._join_all(joins)
            return
        source = as_scanned(self._input(first, nested=False))
        joins = [*(first.args.get("joins") or ()), *(first.args.get("laterals") or ()), *joins]
        self.start(_unused(source) if joins else source)
        self._join_all(joins)
        if (to_tag := self._inner.other_tagging()) is not None:
            # Only now is it known which inputs share a scan, and the conditions have used their fingerprints.
            scope.session.spend(_REBINDING_STEPS)
            self._inner, self._has_comma, scope.owners = InnerJoins(scope, to_tag), False, {}
            self.replace_all(source)
            self._join_all(joins)

    def _join_all(self, joins: Sequence[exp.Expr]) -> None:
        if len(joins) > MAX_JOINS:
            raise LimitError(f"a query joins more than {MAX_JOINS:,} tables")
        for join in joins:
            self._join(join, join.args["this"] if type(join) is exp.Join else join)

    def join_on(self, item: exp.Expr, on: exp.Expr | None, using: list[exp.Expr] | None) -> None:
        """Joins the source of a MERGE. It avoids `Join.set`, which would reparent the script's nodes."""
        join = exp.Join()
        join.args.update(this=item, on=on, using=using)
        self._join(join, item)

    def start(self, source: Input) -> None:
        self.scope.add(source)
        self.scope.controls.append(source.rel.control)
        self._start_from(source.rel)

    def _start_from(self, rel: Rel) -> None:
        scope = self.scope
        scope.rows, scope.scans = (ONE_ROW, frozenset()) if rel.rows == ONE_ROW else split_scans(rel.rows)
        scope.join_chain = rel.join_chain or (scope.rows,)
        scope.order, scope.keys = rel.order, list(rel.keys)

    def _input(self, node: exp.Expr, nested: bool = True) -> Input:
        if type(node) is exp.Subquery and _is_join_tree(node.this) and (node.alias or not nested):
            group = Scope(self.scope.frame)
            FromClause(group).bind(node.this)
            return bind_input(node, self.scope, rel_of_scope(group))
        return bind_input(node, self.scope)

    def _right_side(self, item: exp.Expr) -> tuple[Rel, list[Input]]:
        """What a join adds: one input, or several that are joined in parentheses."""
        is_table = type(item) is exp.Table and "joins" not in item.args
        is_aliased = type(item) is exp.Subquery and item.alias and not item.args.get("joins")
        if source := self._subqueries.get(id(item)):
            return source.rel, [_unused(source)]
        if is_table or is_aliased or not _is_join_tree(item):
            correlations = self.scope.correlations
            source = as_scanned(bind_input(item, self.scope) if is_table else self._input(item))
            if is_aliased and self.scope.correlations == correlations:
                self._subqueries[id(item)] = _unused(source)
            return source.rel, [source]
        group = Scope(self.scope.frame.inside(self.scope))
        FromClause(group).bind(item)
        rel = Rel([], [], group.scanned_rows(), Value("", group.controls), join_chain=group.join_chain)
        return rel, group.inputs

    def _join(self, join: exp.Expr, item: exp.Expr) -> None:
        scope = self.scope
        correlations = scope.correlations
        right, added = self._right_side(item)
        args = join.args
        if len(args) < 2 and type(item) is exp.Table and self._add_after_comma(right, added, correlations):
            return
        shape = _shape(join) if args else "INNER"
        study = scope.session.study
        shape = study.relaxation.loosened.get(id(join), shape) if study else shape
        on = args.get("on")
        by_name = args.get("using") or args.get("method")
        self._has_comma |= not (on or by_name or args.get("kind"))
        left = list(scope.inputs)
        correlated = scope.correlations > correlations
        single = shape == "INNER" and right.rows == ONE_ROW and not correlated
        # A right join of two tables is the left join with their sides swapped.
        swapped = shape == "RIGHT" and len(left) == len(added) == 1 and not correlated
        swapped = swapped and not left[0].tags and scope.scanned_rows() == left[0].rel.rows
        tag = digest("right", scope.scanned_rows() if swapped else right.rows)
        if shape == "INNER" and not single:
            self._inner.add(right.rows, right.join_chain, added, correlated)
        else:
            for source in left if swapped else added:
                source.tag(tag)
        for source in added:
            source.partial_keys |= correlated
            scope.add(source)
        left_keys = scope.keys
        if swapped:
            self._start_from(right)
        scope.controls.append(right.control)
        pairs = self._using(join, left, added) if by_name else []
        tests = bind_tests(on, scope) if on else []
        for _, _, ours, theirs in pairs:
            tests.append(equality(ours, theirs, None))
        if scope.session.explain:
            self._describe(join, shape, added, pairs, tests)
        facts = study and JoinFacts(shape, left, left_keys, added, right.rows, tests, scope)
        if shape == "INNER":
            self._inner_keys(left, added, tests, single)
            keep_rows(tests, scope, JOIN)
        elif swapped:
            self._outer(join, "LEFT", tag, added, left, tests)
        else:
            self._outer(join, shape, tag, left, added, tests)
        if study and facts:
            study.joined(join, facts, scope)
        if pairs and shape not in ("SEMI", "ANTI"):
            self._merge(pairs, shape, added)
        if args.get("pivots"):
            self.replace_all(apply_pivots(Input(rel_of_scope(scope)), join.args["pivots"], scope))

    def _add_after_comma(self, right: Rel, added: list[Input], correlations: int) -> bool:
        """Fast path for a table after a comma, with no condition and no unique key."""
        scope = self.scope
        if right.keys or right.rows == ONE_ROW or scope.correlations > correlations or scope.session.explain:
            return False
        self._inner.add(right.rows, right.join_chain, added, False)
        for source in added:
            scope.add(source)
        scope.controls.append(right.control)
        scope.keys, self._has_comma = [], True
        return True

    def replace_all(self, source: Input) -> None:
        scope = self.scope
        scope.inputs, scope.by_alias, scope.controls = [], {}, []
        self._inner.has_left_side = False
        self.start(as_scanned(source))

    def _matches_once(self, added: list[Input], tests: list[Value]) -> bool:
        if len(added) > 1 or not added[0].rel.keys:
            return False
        pinned = pinned_by_join(tests, self.scope, added)
        return any(key <= pinned for key in added[0].unique_keys())

    def _inner_keys(self, left: list[Input], added: list[Input], tests: list[Value], single: bool) -> None:
        scope = self.scope
        if single:
            return
        if not scope.keys or len(added) > 1 or not added[0].rel.keys:
            scope.keys = []
            return
        right_keys = added[0].unique_keys()
        pinned = pinned_by_join(tests, scope, left)
        keys = list(scope.keys) if self._matches_once(added, tests) else []
        if not added[0].partial_keys and any(key <= pinned for key in scope.keys):
            keys += right_keys
        scope.keys = (keys or [a | b for a in scope.keys for b in right_keys])[:MAX_KEYS]

    def _outer(
        self, join: exp.Expr, shape: str, tag: str, left: list[Input], added: list[Input], tests: list[Value]
    ) -> None:
        scope = self.scope
        once = shape == "LEFT" and self._matches_once(added, tests)
        how = digest(shape, tag, narrowed("0", *{test.fp for test in tests}))
        if match := join.args.get("match_condition"):
            tests = [*tests, bind_expression(match, scope)]
            how = digest(how, tests[-1].fp)
        scope.controls.append(Value("", tests, JOIN))
        if shape in ("SEMI", "ANTI"):
            scope.rows = narrowed(scope.rows, how)
            scope.inputs = left
            return
        if shape == "LEFT" and not once:
            scope.join_chain = (*scope.join_chain, how)
            how = digest(how, *scope.join_chain[:1], str(scope.join_chain.count(how)))
            scope.rows, scope.keys = narrowed(scope.rows, how), []
            scope.add_scans(how)
        elif not once:
            scope.keys = []
            how = digest(how, scope.rows, scope.order if "POSITIONAL" in shape else "")
            scope.rows, scope.scans, scope.join_chain = how, frozenset([how]), (how,)
            self._inner.has_left_side = False
            for source in left:
                source.tag(digest("left", how))
                source.partial_keys = True
        for source in added:
            source.tag(how)
            source.partial_keys = True

    def _using(self, join: exp.Expr, left: list[Input], added: list[Input]) -> list[Pair]:
        session = self.scope.session
        named: dict[str, exp.Expr] = {session.name(node): node for node in join.args.get("using") or ()}
        if join.args.get("method") == "NATURAL":
            theirs = {name for source in added for name in source.rel.names}
            named = {
                n: join for source in left for n in source.rel.names if n in theirs and n not in source.hidden
            }
            if any(source.rel.unlisted for source in (*left, *added)):
                session.unsupported("", "a NATURAL JOIN needs all the columns of both sides", join)
            elif not named and session.dialect == "duckdb":
                session.error(
                    "unknown_column", "", "a NATURAL JOIN has no column in common", join, (), "dialect"
                )
        pairs = []
        for name, node in named.items():
            ours, other = self._side(name, node, left, "left"), self._side(name, node, added, "right")
            if ours and other:
                pairs.append((name, ours[0], ours[1], other[1]))
        return pairs

    def _side(self, name: str, node: exp.Expr, inputs: list[Input], side: str) -> tuple[Input, Value] | None:
        scope = self.scope
        holders = [source for source in inputs if name in source.rel.index() and name not in source.hidden]
        if holders[1:] and not self._has_comma and scope.session.dialect in ("duckdb", "postgres"):
            scope.ambiguous(name, node, holders, "dialect")
        able = holders or [source for source in inputs if source.may_have(name)]
        if able[1:] and not holders:
            able = [source for source in able if name in source.seen] or able
        if able[1:] and not holders:
            tables = scope.tables(able)
            message = f"column {name} of USING could come from any of {', '.join(tables)}"
            scope.session.note("unresolved", name, message, node, tables)
        source = able[-1 if self._has_comma else 0] if able else None
        value = scope.take(source, name, node) if source else None
        if source is None or value is None:
            message = f"column {name}, named in USING, does not exist on the {side} side of the join"
            scope.session.error("unknown_column", name, message, node, scope.tables(inputs))
            return None
        if scope.session.explain:
            record(value, scope, node)
        return source, value

    def _merge(self, pairs: list[Pair], shape: str, added: list[Input]) -> None:
        """Makes each USING column one column, as unqualified names and `*` see it."""
        scope = self.scope
        in_place = scope.session.rules.using_in_place
        merged = Input(Rel([], [], "", Value("")), in_star=not in_place)
        for name, source, _, _ in pairs:
            other = next(side for side in added if name not in side.hidden and side.get(name))
            sides = [value for value in (source.get(name), other.get(name)) if value]
            value = sides[-1] if shape == "RIGHT" else sides[0]
            if shape == "FULL":
                value = Value(first_filled([side.fp for side in sides]), sides, CARRY, value.type)
            merged.rel.names.append(name)
            merged.rel.values.append(value)
            source.hidden[name] = merged if in_place else None
            other.hidden[name] = None
        merged.rel.control = Value("", [source.rel.control for _, source, _, _ in pairs])
        scope.inputs.insert(0, merged)

    def _describe(
        self, join: exp.Expr, shape: str, added: list[Input], pairs: list[Pair], tests: list[Value]
    ) -> None:
        tables = ", ".join(self.scope.tables(added)) or "a table function"
        nodes = [test.node for test in tests if test.node]
        nodes += [exp.column(name) for name, *_ in pairs]
        link = "USING" if pairs else "ON" if nodes else ""
        lead = f"{'CROSS' if shape == 'INNER' and not nodes else shape} JOIN {tables} {link}".strip()
        describe(self.scope.session, "join", lead, nodes, tests, join)


def _unused(source: Input) -> Input:
    """A copy of an input that joins can tag and hide columns in."""
    return replace(source, hidden=dict(source.hidden), seen={})


def _is_join_tree(node: exp.Expr) -> bool:
    """Whether this is tables joined in parentheses, and not a query."""
    while type(node) is exp.Subquery and not node.args.get("joins"):
        node = node.args["this"]
    return type(node) is not exp.Select and bool(node.args.get("joins"))


def rel_of_scope(scope: Scope) -> Rel:
    """All that a FROM clause gives, as one relation."""
    rel = gather(scope.inputs, scope)
    rel.rows, rel.keys = scope.scanned_rows(), list(scope.keys)
    rel.control = Value("", list(scope.controls))
    return rel
