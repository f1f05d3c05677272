"""Writes the table behind a view, and the queries of its fields by themselves."""

import re
from collections.abc import Sequence

from callisto_dagster.model.code import shared_table
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.lookml.project.fields import filter_pairs
from callisto_dagster.readers.lookml.project.parameters import logic
from callisto_dagster.readers.lookml.project.scope import Key, ModelScope, Resolved
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.lookml.queries.expressions import FieldExpressions, sql_name
from callisto_dagster.readers.lookml.queries.writer import Draft
from callisto_dagster.readers.sql_text import without_layout

_CORRELATED = re.compile(r"(?i)unnest\s*\(|lateral\b|table\s*\(\s*flatten\b")
QUALIFIER = re.compile(r"(?<![\w.{])(\w+)\.(?=[\w\"`])")


class LookmlQuery(FieldExpressions):
    def resolved(self, key: Key) -> Resolved | None:
        """Notes it if the view or explore, or one that it extends, is certainly or newly missing."""
        scope, (kind, name) = self.scope, key
        found = scope.find(key)
        if found is None:
            is_certain = bool(scope.model) and not scope.is_open
            earlier = scope.earlier and scope.earlier.find(key)
            if is_certain or (earlier and not earlier.is_open):
                if scope.earlier:
                    self.draft.use(scope.earlier, key, "")
                fate = "its model does not include" if scope.elsewhere(key) else "does not exist"
                said = f"names the {kind} {code(name)}, which {fate}"
                self.draft.refuse(said, is_certain=not scope.is_open)
        elif found.missing:
            self.draft.refuse(f"builds on the {kind} {code(found.missing[0])}, which does not exist")
        return found

    def table(self, view: str) -> str:
        draft, key = self.draft, (self.scope, view)
        if key not in draft.tables:
            draft.tables[key] = ""
            found = self.resolved(("view", view))
            draft.tables[key] = self._table_of(found) if found else unknown_table(view)
        elif not draft.tables[key]:
            draft.refuse(f"reads the derived table {code(view)}, which reads itself")
        return draft.tables[key] or unknown_table(view)

    def _table_of(self, view: Resolved) -> str:
        inner = ViewQuery(self.draft, self.scope, view)
        inner.selection = self.selection
        if derived := view.block.get("derived_table"):
            return inner.derived_table(derived)
        if named := view.block.get("sql_table_name"):
            table = inner.expand(named, view.name).strip()
            self.draft.texts[f"from {table}"] = None
            return table
        return (
            unknown_table(view.name) if view.is_open or view.name in self.scope.joined_by_sql else view.name
        )

    def select(self, columns: Sequence[str], rest: str) -> str:
        """Columns are named by their place, since their names do not count."""
        listed = ", ".join(f"{sql} as c{place}" for place, sql in enumerate(columns))
        return f"select {listed or '1'} {rest}"


def unknown_table(view: str) -> str:
    return shared_table(f"{view} imported")


class ViewQuery(LookmlQuery):
    """Fields of one view by themselves. Any other view that they name is set beside it, unjoined."""

    own_depth = 1

    def __init__(self, draft: Draft, scope: ModelScope, home: Resolved) -> None:
        super().__init__(draft, scope)
        self._home = home

    def view(self, alias: str) -> Resolved | None:
        if alias == self._home.name:
            return self.resolved(("view", alias))
        scope = self.scope
        found = scope.view(alias) or scope.view(scope.view_behind(alias) or "")
        # Only an explore says what an alias means. A view that none uses is not checked by Looker either.
        if found or self._home.name not in scope.used_views or scope.is_alias(alias):
            return found
        return self.resolved(("view", alias))

    def expand(self, parameter: LookmlParameter, alias: str) -> str:
        if not re.search(r"(?i)\bfrom\b", parameter.value):
            named = (name for name in QUALIFIER.findall(parameter.value) if self.scope.view(name))
            self.needed |= dict.fromkeys(named)
        return super().expand(parameter, alias)

    def of_field(self, name: str, alias: str) -> str:
        _, field = self.find(name, alias)
        sql = self.value(field, alias) if field else "null"
        for other in field.block.listed("order_by_field") if field else ():
            self.find_if_there(other, alias)
        is_user_input = field and (
            field.block.key == "parameter" or not (self.needed or field.block.get("sql"))
        )
        if is_user_input:
            return self.select([sql], "")
        tables = (f"{self._table_alone(one)} as {sql_name(one)}" for one in sorted(self.needed or [alias]))
        return self.select([sql], "from " + " cross join ".join(tables))

    def _table_alone(self, alias: str) -> str:
        """A view over an UNNEST has no rows but in a join."""
        view = self.view(alias)
        if view and _CORRELATED.match(named := view.block.text("sql_table_name")):
            self.draft.settings.add(without_layout(named))
            return unknown_table(view.name)
        return self.table(view.name) if view else unknown_table(alias)

    def derived_table(self, derived: LookmlParameter) -> str:
        draft, name = self.draft, self._home.name
        draft.settings.update(
            logic(one) for key in ("increment_key", "increment_offset") for one in derived.all(key)
        )
        if sql := derived.get("sql"):
            return draft.writer.share(name, self.expand(sql, name).rstrip("; \n"), sql)
        if source := derived.get("explore_source"):
            return draft.writer.share(name, self._native(source), source)
        steps = derived.all("sql_create") + [one for p in derived.all("create_process") for one in p.children]
        for step in steps:
            draft.texts[step.value] = None
            draft.cannot_read("its table is made by statements of its own, which are not followed", step)
        return unknown_table(name)

    def _native(self, source: LookmlParameter) -> str:
        # An explore reads views, and a native derived table reads an explore.
        from callisto_dagster.readers.lookml.queries.explores import ExploreQuery

        query = ExploreQuery(self.draft, self.scope, source.value)
        if not (query.explore or self.scope.model):
            self.draft.settings.add(logic(source))
        for name, expression in filter_pairs(source):
            query.filter(name, expression)
        for bound in source.all("bind_filters"):
            query.filter(bound.text("to_field"), f"as {bound.text('from_field')}")
        for custom in source.all("expression_custom_filter"):
            query.where.append(query.looker_expression(custom.value))
        keys = ("bind_all_filters", "timezone", "limit", *(("sorts", "sort") if source.get("limit") else ()))
        self.draft.settings.update(logic(one) for key in keys for one in source.all(key))
        columns = {one.value: one.text("field", one.value) for one in source.all("column")}
        shown = [query.column(name) for name in columns.values()]
        listed = ", ".join(f"c{place} as {name}" for place, name in enumerate(columns))
        inner = f"select {listed or '1'} from ({query.finish(shown)}) as {sql_name(source.value)}"
        derived = [
            f", {self.wrapped(sql, self._home.name)} as {column.value}"
            for column in source.all("derived_column")
            for sql in column.all("sql")[-1:]
        ]
        return f"select *{''.join(derived)} from ({inner}) as {sql_name(self._home.name)}"
