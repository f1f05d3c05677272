"""Turns reported runs and Snowflake queries into one `folded_runs` row for each execution."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

from msgspec import structs

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.events import RunDataset, RunRow
from callisto_dagster.model.tables.runtime import FoldedRunRow
from callisto_dagster.openlineage.decoding import split
from callisto_dagster.openlineage.facets import FULL_REFRESH
from callisto_dagster.openlineage.facts import dag_file, map_index
from callisto_dagster.runtime.executions.describe import Description, ExecutionSetup, datasets_id, describe
from callisto_dagster.runtime.executions.execution import (
    Context,
    ExecutedQuery,
    ExecutedSql,
    Execution,
    executions_of,
)
from callisto_dagster.runtime.executions.measures import measure_events, measure_members, measure_queries
from callisto_dagster.runtime.executions.queries import (
    claim_queries,
    history_executions,
    work_of,
    work_of_text,
)
from callisto_dagster.runtime.executions.spark import join_actions
from callisto_dagster.runtime.versions.logic import CODE, SEPARATOR

_TRINO_QUERY_ID = re.compile(r"\d{8}_\d{6}_\d{5}_\w{5}")
_ENGINES = {"spark": "spark", "trino": "trino", "hive": "hive"}
# These put the repository's HEAD on every job, so a new commit says nothing about any one of them.
_REPORT_HEAD = frozenset({"airflow", "dagster"})
# A streaming job that failed sooner than this is assumed to have written nothing.
STARTING_UP = timedelta(minutes=5)


def fold(
    families: Mapping[str, Sequence[RunRow]],
    queries: Sequence[ExecutedQuery],
    context: Context,
    described: dict[ExecutionSetup, Description],
) -> list[FoldedRunRow]:
    """`described` is a cache that the caller keeps from one call to the next."""
    executions: list[Execution] = []
    for family, runs in families.items():
        executions += (found := executions_of(family, runs, context))
        if len(found) > 1:
            join_actions(found, context)
    if queries:
        unclaimed = claim_queries(executions, queries, lambda one: _dialect(one, context) == "snowflake")
        executions += history_executions(unclaimed)
    rows = {id(execution): _row(execution, context, described)[0] for execution in executions}
    for execution in executions:
        if execution.members and execution.kind == "group":
            _sum_up(rows[id(execution)], [rows[id(member)] for member in execution.members])
    return list(rows.values())


def fold_alone(
    run: RunRow, context: Context, described: dict[ExecutionSetup, Description]
) -> tuple[FoldedRunRow, Description]:
    """For a run with no statement runs, actions or queries."""
    (execution,) = executions_of(run.run_id, [run], context)
    return _row(execution, context, described)


def _row(
    execution: Execution, context: Context, described: dict[ExecutionSetup, Description]
) -> tuple[FoldedRunRow, Description]:
    if execution.queries:
        execution.queries.sort(key=lambda q: (q.row.started_at or execution.started_at, q.row.query_id))
    texts = _texts(execution, context)
    setup, values = _setup(execution, texts, context), [value for text in texts for value in text.values]
    if (description := described.get(setup)) is None:
        description = described[setup] = describe(setup, values, context)
    row = _reported(execution, description)
    row.statements = [structs.replace(text.statement, dialect=setup.dialect) for text in texts]
    if row.origin == "query_history":
        inputs, outputs = setup.datasets_in_sql(row.job_namespace, description.target, values)
        row.inputs, row.outputs = _unmeasured(inputs), _unmeasured(outputs)
        row.datasets_id = datasets_id(inputs, outputs, context)
    elif _TRINO_QUERY_ID.fullmatch(execution.key):
        row.job_name = description.target or f"query.{(description.logic.shape_id or 'unknown')[:8]}"
        row.reported_names = [row.job_name]
    facets = [split(run.run_facets_json) for run in execution.runs]
    if facets:
        row.code_path = row.code_path or dag_file(facets[0])
        if (index := map_index(facets[0])) is not None:
            row.map_index, row.dag_run_id = index, execution.runs[0].parent_run_id
        if row.materialization == "incremental" and FULL_REFRESH.of(facets[0]):
            row.mode = "full"
    _identify(row, execution, description, values)
    measure_events(row, execution, facets, context)
    if execution.queries and _history_is_complete(execution, context):
        measure_queries(row, execution.queries, description.scratch)
    else:
        row.awaits_history = setup.dialect == "snowflake" and bool(texts or row.query_ids)
    return row, description


def _texts(execution: Execution, context: Context) -> list[ExecutedSql]:
    """The execution's SQL. Airflow repeats a task's SQL on its children, so the task's own comes first."""
    return (
        [context.sql[sql_id] for sql_id in {run.sql_id: None for run in execution.runs} if sql_id]
        or [context.sql[run.sql_id] for run in execution.statement_runs if run.sql_id]
        or [query.sql for query in execution.queries if query.sql]
    )


def _setup(execution: Execution, texts: Sequence[ExecutedSql], context: Context) -> ExecutionSetup:
    facts, last = execution.facts, texts[-1].statement if texts else None
    return ExecutionSetup(
        execution.namespace,
        execution.name,
        execution.kind,
        facts.dbt_unique_id,
        execution.materialization,
        execution.named_target,
        facts.branch,
        facts.pull_request,
        dialect=(last and last.dialect) or _dialect(execution, context),
        templates=tuple([text.template for text in texts]),
        defaults=(last.default_database, last.default_schema) if last else (None, None),
        inputs=tuple([(dataset.namespace, dataset.name) for dataset in execution.inputs]),
        outputs=tuple([(dataset.namespace, dataset.name) for dataset in execution.outputs]),
    )


def _dialect(execution: Execution, context: Context) -> str | None:
    if engine := _ENGINES.get(execution.facts.integration or ""):
        return engine
    for run in execution.all_runs:
        if run.query_source and (dialect := context.dialect_of(run.query_source)):
            return dialect
    for dataset in execution.outputs + execution.inputs:
        if dialect := context.dialect_of(dataset.namespace):
            return dialect
    return "snowflake" if execution.queries else None


def _reported(execution: Execution, description: Description) -> FoldedRunRow:
    facts, runs = execution.facts, execution.all_runs
    ends = [run.ended_at for run in execution.runs if run.ended_at] if runs else [execution.last_event_at]
    failed = [run for member in execution.members if execution.state == "FAIL" for run in member.runs]
    errors = [run.error for run in runs + failed] + [query.row.error for query in execution.queries]
    return FoldedRunRow(
        execution_id=digest(execution.family, execution.namespace, execution.key),
        family=execution.family,
        started_at=execution.started_at,
        ended_at=max(ends) if ends else None,
        last_event_at=execution.last_event_at,
        job_namespace=execution.namespace,
        job_name=execution.name,
        reported_names=execution.reported_names,
        run_id=execution.runs[0].run_id if execution.runs else execution.family if runs else None,
        query_ids=sorted(execution.query_ids.keys() | {query.row.query_id for query in execution.queries}),
        origin="events" if runs else "query_history",
        kind=execution.kind,
        integration=facts.integration,
        state=execution.state,
        error=next(filter(None, errors), None),
        delivered=_has_delivered(execution),
        environment=description.placement.environment,
        pull_request=description.placement.pull_request,
        repository=facts.repository,
        commit=facts.commit,
        code_path=facts.path,
        dbt_unique_id=facts.dbt_unique_id,
        materialization=execution.materialization,
        mode=description.logic.mode,
        target=description.stable_target,
        datasets_id=description.datasets_id,
        job_facets_id=runs[0].job_facets_id if runs else None,
        inputs=[dataset for dataset in execution.inputs if dataset.name not in description.transient],
        outputs=[dataset for dataset in execution.outputs if dataset.name not in description.transient],
    )


def _has_delivered(execution: Execution) -> bool:
    """Whether it wrote its output. A stream writes as it goes, and ends only when it is stopped or fails."""
    if execution.state == "COMPLETE" or not execution.facts.is_streaming:
        return execution.state == "COMPLETE"
    # Spark reports each batch of a stream as an action with an end of its own.
    if execution.is_action:
        return False
    return execution.state == "RUNNING" or execution.last_event_at - execution.started_at >= STARTING_UP


def _unmeasured(datasets: Sequence[Dataset]) -> list[RunDataset]:
    return [RunDataset(dataset.namespace, dataset.name, None, None, None, None) for dataset in datasets]


def _identify(
    row: FoldedRunRow, execution: Execution, description: Description, values: Sequence[str]
) -> None:
    """Sets the fields that decide the version. An execution without them takes its neighbours' version."""
    logic, facts = description.logic, execution.facts
    if logic.shape_id:
        # A script that stopped midway has sent only some of its statements.
        if row.state == "COMPLETE" or row.dbt_unique_id or any(run.sql_id for run in execution.runs):
            row.shape_id = logic.shape_id
            row.core_id, row.constants = description.core_id, description.constants
            row.dates = SEPARATOR.join([values[hole] for hole in logic.holes])
    elif facts.code_id:
        row.shape_id = CODE + facts.code_id
    elif not row.dbt_unique_id and facts.integration != "dbt" and (facts.path or facts.commit):
        row.shape_id = CODE + (facts.path or "")
        row.constants = facts.commit if facts.path or facts.integration not in _REPORT_HEAD else None


def _history_is_complete(execution: Execution, context: Context) -> bool:
    """Whether the history holds all of the execution's real work. A part would understate every figure."""
    found = {query.row.query_id for query in execution.queries}
    for query_id, run in execution.query_ids.items():
        sql = context.sql.get(run.sql_id)
        if query_id not in found and not (sql and work_of_text(sql.template).kind == "housekeeping"):
            return False
    return any(work_of(query).kind != "housekeeping" for query in execution.queries)


def _sum_up(application: FoldedRunRow, members: Sequence[FoldedRunRow]) -> None:
    measure_members(application, members)
    if members and all(member.environment != "production" for member in members if member.outputs):
        placed = next((member for member in members if member.outputs), application)
        application.environment, application.pull_request = placed.environment, placed.pull_request
    by_name: dict[str, list[FoldedRunRow]] = defaultdict(list)
    for member in members:
        if member.shape_id and not member.shape_id.startswith(CODE):
            by_name[member.job_name].append(member)
    if by_name and application.state == "COMPLETE":
        parts = [member for name in sorted(by_name) for member in by_name[name]]
        application.shape_id = digest(*(member.shape_id or "" for member in parts))
        application.constants = SEPARATOR.join(member.constants or "" for member in parts)
        application.dates = SEPARATOR.join(member.dates or "" for member in parts)
