"""Writes a query of an explore, with its filters and the joins that its fields need."""

import re
from collections.abc import Iterable, Sequence

from callisto_dagster.model.code_spans import code
from callisto_dagster.model.traversal import postorder, reachable
from callisto_dagster.readers.lookml.project.fields import LookmlField, filter_pairs
from callisto_dagster.readers.lookml.project.parameters import QUERY_SETTINGS, settings_of
from callisto_dagster.readers.lookml.project.scope import ModelScope, Resolved, alias_of, view_of
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.lookml.queries.expressions import REFERENCE, sql_name
from callisto_dagster.readers.lookml.queries.field_lists import is_offered
from callisto_dagster.readers.lookml.queries.views import QUALIFIER, LookmlQuery, unknown_table
from callisto_dagster.readers.lookml.queries.writer import Draft
from callisto_dagster.readers.stand_ins import stand_in

_JOINS = {"left_outer": "left join", "inner": "join", "full_outer": "full join", "cross": "cross join"}


class ExploreQuery(LookmlQuery):
    """A query of an explore. It joins only the views that its fields, its filters and those joins need."""

    def __init__(self, draft: Draft, scope: ModelScope, name: str) -> None:
        super().__init__(draft, scope)
        self.name, self.explore = name, self.resolved(("explore", name))
        self.block = self.explore.block if self.explore else LookmlParameter("explore", "", 1, name)
        self.base = alias_of(self.block)
        self.joins = {join.value: join for join in self.block.all("join")}
        self._is_open = self.explore is None or self.explore.is_open
        self.where: list[str] = []
        self._having: list[str] = []
        self._grouped: list[str] = []
        self._sorted_by: set[str] = set()
        self._filtered: set[str] = set()
        # For each join that is written: its SQL, and the aliases that it needs.
        self._clauses: dict[str, tuple[str, list[str]]] = {}

    def view(self, alias: str) -> Resolved | None:
        block = self.block if alias == self.base else self.joins.get(alias)
        if self._is_open and not (block and (block.get("from") or block.get("view_name"))):
            return self.scope.view(alias)
        if block is None:
            self.draft.use(self.scope, ("explore", self.name), alias)
            self.draft.refuse(f"names {code(alias)}, which the explore {code(self.name)} does not join")
            return None
        return self.resolved(("view", view_of(block)))

    def find(self, name: str, alias: str) -> tuple[str, LookmlField | None]:
        """A view that is joined under another name may still call its own fields by its own."""
        owner, _, own = name.rpartition(".")
        is_unjoined = owner and owner != self.base and owner not in self.joins
        is_own = is_unjoined and (view := self.view(alias)) and self._writing and view.name == owner
        return super().find(own if is_own else name, alias)

    def _full(self, name: str) -> str:
        return name if "." in name else f"{self.base}.{name}"

    def _is_measure(self, name: str) -> bool:
        alias, field = self.find(name, self.base)
        if field and not self._is_open and not is_offered(self, alias, field):
            for owner in ("", alias):
                self.draft.use(self.scope, ("explore", self.name), owner)
            self.draft.refuse(f"names {code(self._full(name))}, which the explore leaves out of its `fields`")
        return bool(field and field.is_measure)

    def column(self, name: str) -> str:
        sql = self.reference(name, self.base)
        alias, field = self.find(name, self.base)
        if not self._is_measure(name):
            self.group_by(sql)
        if field:
            self._select_with(field, alias)
        return sql

    def _select_with(self, field: LookmlField, alias: str) -> None:
        """Adds the fields that Looker selects along with this one. A dimension among them splits the rows."""
        names = field.block.listed("required_fields")
        for name in field.also_selected:
            is_joined = name.rpartition(".")[0] in ("", self.base, *self.joins)
            if is_joined and self.find_if_there(name, alias):
                names.append(name)
        for name in names:
            _, other = self.find(name, alias)
            if other and other.block.key == "parameter":
                continue
            sql = self.reference(name, alias, is_shown=False)
            if not (other and other.is_measure):
                self.group_by(sql)
            elif name in field.block.listed("order_by_field"):
                self._sorted_by.add(sql)

    def group_by(self, sql: str) -> None:
        self._grouped.append(sql)

    def filter(self, name: str, expression: str, *, is_offered: bool = True) -> None:
        """`is_offered` is for a filter that a person sets, and so can only be on a field in `fields`."""
        _, field = self.find(name, self.base)
        is_measure = self._is_measure(name) if is_offered else bool(field and field.is_measure)
        self._filtered.add(self._full(name))
        if expression:
            (self._having if is_measure else self.where).append(self.condition(name, expression, self.base))

    def looker_expression(self, text: str) -> str:
        """For a custom filter or a custom field, in Looker's own expression language."""
        self.note_calendar(text)
        names = REFERENCE.findall(text)
        inputs = (self.reference(name, self.base) for name in names)
        return stand_in(" ".join(REFERENCE.sub("?", text).split()), *inputs)

    def finish(self, columns: Sequence[str], extra: Iterable[str] = ()) -> str:
        """The whole SELECT, with what the explore adds to every query."""
        self._add_explore_filters()
        self.draft.settings.update(settings_of(self.scope.root, QUERY_SETTINGS))
        self.draft.settings.update(settings_of(self.block, QUERY_SETTINGS))
        self.needed |= dict.fromkeys((self.base, *self.block.listed("always_join")))
        joined = self._joined()
        keys = [
            stand_in("key", self.primary_key(one))
            for one in list(self.aggregated)
            if self._repeats(one, joined)
        ]
        joined = self._joined()
        for alias in ("", *joined):
            self.draft.use(self.scope, ("explore", self.name), alias, is_shown=False)
        rest = [f"from {self._source(self.base, self.block)}", *(self._clauses[alias][0] for alias in joined)]
        # A constant would be taken for a column's position.
        grouped = [sql for sql in self._grouped if re.search("[A-Za-z]", sql)]
        clauses = (
            ("where", " and ", self.where),
            ("group by", ", ", grouped),
            ("having", " and ", self._having),
        )
        for keyword, separator, parts in clauses:
            if parts:
                rest.append(f"{keyword} {separator.join(sorted(set(parts)))}")
        return self.select([*columns, *keys, *sorted(self._sorted_by), *extra], "\n".join(rest))

    def _add_explore_filters(self) -> None:
        block, given = self.block, set(self._filtered)
        defaults = filter_pairs(block.get("always_filter"))
        if (conditional := block.get("conditionally_filter")) and not any(
            one == self._full(name) or one.startswith(f"{self._full(name)}_")
            for name in conditional.listed("unless")
            for one in given
        ):
            defaults += filter_pairs(conditional)
        for name, expression in defaults:
            if self._full(name) not in given:
                self.filter(name, expression or "any value", is_offered=False)
        for access in block.all("access_filter"):
            self.filter(
                access.text("field"), f"by attribute: {access.text('user_attribute')}", is_offered=False
            )
        self.where += [self.wrapped(sql, self.base) for sql in block.all("sql_always_where")[-1:]]
        self._having += [self.wrapped(sql, self.base) for sql in block.all("sql_always_having")[-1:]]

    def _joined(self) -> list[str]:
        """The joins that are needed, each after those that it needs, and otherwise by name."""
        order = postorder(sorted(self.needed), self._needs)
        return [alias for alias in order if alias != self.base]

    def _needs(self, alias: str) -> list[str]:
        if alias != self.base and alias not in self._clauses:
            outer, self.needed = self.needed, {}
            sql = self._clause(alias)
            self._clauses[alias] = sql, sorted(self.needed.keys() - {alias})
            self.needed = outer
        return self._clauses[alias][1] if alias != self.base else []

    def _source(self, alias: str, block: LookmlParameter | None) -> str:
        view = self.view(alias)
        if named := block and block.get("sql_table_name"):
            table = self.expand(named, alias).strip()
        else:
            table = self.table(view.name) if view else unknown_table(view_of(block) if block else alias)
        return f"{table} as {sql_name(alias)}"

    def _clause(self, alias: str) -> str:
        join = self.joins.get(alias)
        if join is None:
            return f"cross join {self._source(alias, None)}"
        self.needed |= dict.fromkeys(join.listed("required_joins"))
        for sql in (*join.all("sql_on"), *join.all("sql")):
            self.needed |= dict.fromkeys(one for one in QUALIFIER.findall(sql.value) if one in self.joins)
        self.where += [self.wrapped(sql, alias) for sql in join.all("sql_where")[-1:]]
        self.draft.settings.update(settings_of(join, {"required_access_grants": "", "outer_only": "no"}))
        if own := join.get("sql"):
            # An empty `sql` joins a view that has only fields, and no table.
            return self.expand(own, alias)
        condition, kind = self.join_condition(alias), join.text("type", "left_outer")
        if kind == "cross" or condition is None:
            self.draft.settings.add(f"{alias} {kind}")
            return f"cross join {self._source(alias, join)}"
        return f"{_JOINS.get(kind, 'join')} {self._source(alias, join)} on {condition}"

    def join_condition(self, alias: str) -> str | None:
        join = self.joins[alias]
        if sql := join.get("sql_on"):
            return self.wrapped(sql, self.base)
        if sql := join.get("sql_foreign_key"):
            return f"({self.wrapped(sql, self.base)} = {self.primary_key(alias)})"
        if name := join.text("foreign_key"):
            return f"({self.reference(name, self.base, is_shown=False)} = {self.primary_key(alias)})"
        return None

    def _repeats(self, alias: str, joined: list[str]) -> bool:
        """Whether the joins may repeat a view's rows, so that Looker aggregates it by its primary key."""
        behind = set(reachable([alias], self._needs))
        for other in (one for one in joined if one in self.joins):
            left, _, right = self.joins[other].text("relationship", "many_to_one").partition("_to_")
            if (left if other in behind else right) == "many":
                return True
        return False
