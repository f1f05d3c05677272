"""The fields of a view, an explore and a datagroup, as SQL."""

from functools import partial

from callisto_dagster.model.code import ConsumerSql
from callisto_dagster.readers.lookml.project.fields import (
    LookmlField,
    declared_twice,
    fields_of,
    filter_pairs,
)
from callisto_dagster.readers.lookml.project.parameters import CALENDAR_SETTINGS, logic, settings_of
from callisto_dagster.readers.lookml.project.scope import ModelScope, Resolved, alias_of, view_of
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.lookml.queries.explores import ExploreQuery
from callisto_dagster.readers.lookml.queries.field_lists import expanded
from callisto_dagster.readers.lookml.queries.views import ViewQuery
from callisto_dagster.readers.lookml.queries.writer import ConsumerNames, ConsumerWriter, Draft

_ACCESS = {"required_access_grants": "", "primary_key": "no", "can_filter": "yes", "required_fields": ""}


def view_sql(scope: ModelScope, view: Resolved, names: ConsumerNames) -> ConsumerSql:
    writer = ConsumerWriter(names)

    def of_field(field: LookmlField, draft: Draft) -> str:
        access = (*settings_of(field.block, _ACCESS), *settings_of(view.block, _ACCESS))
        draft.settings.update((field.block.key, field.type, *access))
        if any(field.name in declared_twice(part) for part in view.parts):
            draft.settings.add("declared twice")
            draft.cannot_read("the field is declared twice in its view")
        return ViewQuery(draft, scope, view).of_field(field.name, view.name)

    def of_table(draft: Draft) -> str:
        draft.settings.update(settings_of(view.block, _ACCESS))
        return f"select * from {ViewQuery(draft, scope, view).table(view.name)} as q"

    for field in fields_of(view.block).values():
        if field.has_logic or not view.is_open:
            writer.add(field.name, field.block, partial(of_field, field), may_override=view.is_open)
    table = view.block.get("derived_table") or view.block.get("sql_table_name")
    # The fields that we cannot see read its table too.
    if view.is_open and (table or view.missing or settings_of(view.block, _ACCESS)):
        writer.add("", table or view.block, of_table, may_override=True)
    if trigger := table and table.get("sql_trigger_value"):
        writer.add(trigger.key, trigger, partial(_trigger, scope, view, trigger), is_check=True)
    return writer.sql


def datagroup_sql(scope: ModelScope, datagroup: LookmlParameter, names: ConsumerNames) -> ConsumerSql:
    writer, home = ConsumerWriter(names), Resolved("", datagroup, ())
    for trigger in datagroup.all("sql_trigger")[-1:]:
        writer.add(trigger.key, trigger, partial(_trigger, scope, home, trigger), is_check=True)
    return writer.sql


def _trigger(scope: ModelScope, home: Resolved, trigger: LookmlParameter, draft: Draft) -> str:
    return ViewQuery(draft, scope, home).expand(trigger, home.name).rstrip("; \n")


def explore_sql(scope: ModelScope, explore: Resolved, names: ConsumerNames) -> ConsumerSql:
    """The least that any query of it runs, and then a field for each join, with the least that needs it."""
    writer, block = ConsumerWriter(names), explore.block
    for join in (block, *block.all("join")):
        own = (child for child in join.children if child.key not in ("join", "aggregate_table"))
        if not explore.is_open or logic(LookmlParameter("", "", 0, children=tuple(own))).strip():
            write = partial(_join, scope, explore.name, join)
            writer.add("" if join is block else join.value, join, write, may_override=explore.is_open)
    stored = [(table, table.get("query")) for table in block.all("aggregate_table")]
    tests = (
        test for test in scope.blocks if test.key == "test" and test.text("explore_source") == explore.name
    )
    for owner, source in (*stored, *((test, test.get("explore_source")) for test in tests)):
        if source:
            write = partial(_stored_query, scope, explore.name, source)
            writer.add(f"{owner.key} {owner.value}", owner, write, is_check=True)
    return writer.sql


def _join(scope: ModelScope, explore: str, join: LookmlParameter, draft: Draft) -> str:
    query, alias = ExploreQuery(draft, scope, explore), alias_of(join)
    query.needed[alias] = None
    draft.settings.update((f"{alias} {view_of(join)}", join.text("relationship", "many_to_one")))
    if query.explore and query.explore.is_abstract:
        draft.settings.add("abstract")
    # Anyone may filter an explore by the week or by the fiscal year.
    if join.key == "explore":
        draft.settings.update(settings_of(scope.root, CALENDAR_SETTINGS))
    if listed := join.get("fields"):
        offered = sorted(set(expanded(query, listed.items, alias)))
        draft.settings.update(
            [] if offered in (["*"], [f"{alias}.*"]) and join.key == "join" else offered or ["none"]
        )
        draft.settings.discard("*")
    if conditional := join.get("conditionally_filter"):
        draft.settings.update(conditional.listed("unless"))
    # A left join on a unique key keeps the rows, whatever its condition.
    condition = query.join_condition(alias) if join.key == "join" else None
    return query.finish([condition] if condition else [])


def _stored_query(scope: ModelScope, explore: str, source: LookmlParameter, draft: Draft) -> str:
    """The query of an aggregate table or of a data test."""
    query = ExploreQuery(draft, scope, explore)
    for name, expression in filter_pairs(source):
        query.filter(name, expression, is_offered=False)
    names = [*source.listed("dimensions"), *source.listed("measures")]
    names += [column.text("field", column.value) for column in source.all("column")]
    return query.finish([query.reference(name, query.base) for name in names])
