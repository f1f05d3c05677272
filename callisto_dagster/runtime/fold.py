"""Reported runs and Snowflake queries to one row for each execution."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import structs

from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.spelling import respell
from callisto_dagster.model.tables.events import RunDataset, RunRow
from callisto_dagster.model.tables.runtime import FoldedRunRow
from callisto_dagster.runtime.activity import Activity, Context, Query, Sql, activities_of
from callisto_dagster.runtime.environments import RunTraits, classify, plain_name, without_environment
from callisto_dagster.runtime.facets import at, dag_file, run_facets
from callisto_dagster.runtime.logic import CODE, SEPARATOR, DbtNode, Logic, fill, read_logic
from callisto_dagster.runtime.measures import is_scratch, measure_events, measure_members, measure_queries
from callisto_dagster.runtime.moving import HOLE, stable_name
from callisto_dagster.runtime.queries import (
    claim_queries,
    history_activities,
    lasting_name,
    qualified,
    work_of,
    work_of_text,
)
from callisto_dagster.sql.fingerprint import digest

_TRINO_QUERY_ID = re.compile(r"\d{8}_\d{6}_\d{5}_\w{5}")
_ENGINES = {"spark": "spark", "trino": "trino", "hive": "hive"}
# These put the repository's HEAD on every job, so a new commit says nothing about any one of them.
_REPORT_HEAD = frozenset({"airflow", "dagster"})


def fold(
    families: Mapping[str, Sequence[RunRow]], queries: Sequence[Query], context: Context
) -> list[FoldedRunRow]:
    activities = [a for family, runs in families.items() for a in activities_of(family, runs, context)]
    if queries:
        on_snowflake = {
            i for i, activity in enumerate(activities) if _dialect(activity, context) == "snowflake"
        }
        activities += history_activities(claim_queries(activities, queries, on_snowflake))
    rows = {id(activity): _row(activity, context) for activity in activities}
    for activity in activities:
        if activity.members and activity.kind == "group":
            _sum_up(rows[id(activity)], [rows[id(member)] for member in activity.members])
    return list(rows.values())


@dataclass(frozen=True)
class _Code:
    """The SQL of one execution, read."""

    texts: Sequence[Sql]
    dialect: str | None
    logic: Logic
    values: Sequence[str]
    target: str

    def names(self, written: Iterable[str]) -> list[str]:
        """Full names, as far as the session's defaults are known."""
        if not self.texts:
            return []
        last = self.texts[-1].statement
        spelled = (respell(fill(name, self.values), self.dialect or "") for name in written)
        return sorted({qualified(name, last.default_database, last.default_schema) for name in spelled})


def _row(activity: Activity, context: Context) -> FoldedRunRow:
    activity.queries.sort(key=lambda q: (q.row.started_at or activity.started_at, q.row.query_id))
    facts, code, reported = activity.facts, _code(activity, context), activity.runs + activity.statement_runs
    facets = [run_facets(run.run_facets_json) for run in activity.runs]
    scratch = {name.replace(HOLE, "").strip("_") for name in code.logic.scratch}
    ends = [run.ended_at for run in activity.runs if run.ended_at]
    row = FoldedRunRow(
        execution_id=digest(activity.family, activity.namespace, activity.key),
        family=activity.family,
        started_at=activity.started_at,
        ended_at=max(ends, default=None) if reported else activity.last_event_at,
        last_event_at=activity.last_event_at,
        job_namespace=activity.namespace,
        job_name=activity.name,
        reported_names=activity.reported_names,
        run_id=activity.runs[0].run_id if activity.runs else activity.family if reported else None,
        query_ids=sorted({*activity.query_ids, *(query.row.query_id for query in activity.queries)}),
        origin="events" if reported else "query_history",
        kind=activity.kind,
        integration=facts.integration,
        state=activity.state,
        error=next(
            filter(None, [*(r.error for r in reported), *(q.row.error for q in activity.queries)]), None
        ),
        repository=facts.repository,
        commit=facts.commit,
        code_path=facts.path or (dag_file(facets[0]) if facets else None),
        dbt_unique_id=facts.dbt_unique_id,
        materialization=activity.materialization,
        mode=code.logic.mode,
        target=without_environment(stable_name(code.target)) or None,
        job_facets_id=reported[0].job_facets_id if reported else None,
        statements=[
            structs.replace(t.statement, dialect=t.statement.dialect or code.dialect) for t in code.texts
        ],
        inputs=[d for d in activity.inputs if not is_scratch(d.name, scratch)],
        outputs=[d for d in activity.outputs if not is_scratch(d.name, scratch)],
    )
    if row.materialization == "incremental" and facets and at(facets[0].dbt_run, "full_refresh") is True:
        row.mode = "full"
    if not reported:
        row.inputs, row.outputs = (
            _datasets(activity, code.names(n)) for n in (code.logic.reads, code.logic.writes)
        )
    elif _TRINO_QUERY_ID.fullmatch(reported[0].job_name):
        row.job_name = stable_name(code.target) or f"query.{(code.logic.shape_id or 'unknown')[:8]}"
        row.reported_names = [row.job_name]
    sides = ({context.spelling(d.namespace, d.name) for d in side} for side in (row.inputs, row.outputs))
    row.datasets_id = digest(*("\n".join(sorted(names)) for names in sides))
    _place(row, activity, code, context)
    _identify(row, activity, code)
    measure_events(row, activity, facets, context)
    if _history_is_whole(activity, context):
        measure_queries(row, activity.queries, scratch)
    else:
        row.awaits_history = code.dialect == "snowflake" and bool(code.texts or row.query_ids)
    return row


def _datasets(activity: Activity, names: Iterable[str]) -> list[RunDataset]:
    return [RunDataset(activity.namespace, name, None, None, None, None) for name in names]


def _dialect(activity: Activity, context: Context) -> str | None:
    if engine := _ENGINES.get(activity.facts.integration or ""):
        return engine
    sources = [run.query_source for run in activity.runs + activity.statement_runs if run.query_source]
    namespaces = [*sources, *(dataset.namespace for dataset in activity.outputs + activity.inputs)]
    return next(filter(None, map(context.dialect_of, namespaces)), "snowflake" if activity.queries else None)


def _code(activity: Activity, context: Context) -> _Code:
    """Airflow repeats a task's SQL on its children, so the outermost report of it is the one."""
    own = [context.sql[sql_id] for sql_id in dict.fromkeys(run.sql_id for run in activity.runs) if sql_id]
    texts = (
        own
        or [context.sql[run.sql_id] for run in activity.statement_runs if run.sql_id]
        or [query.sql for query in activity.queries if query.sql]
    )
    dialect = next((t.statement.dialect for t in texts if t.statement.dialect), None) or _dialect(
        activity, context
    )
    target = plain_name(_target(activity, texts))
    node = activity.facts.dbt_unique_id
    dbt = DbtNode(node.partition(".")[0], activity.materialization) if node else None
    logic = read_logic(tuple(text.template for text in texts), dialect, stable_name(target), dbt)
    return _Code(texts, dialect, logic, [value for text in texts for value in text.values], target)


def _target(activity: Activity, texts: Sequence[Sql]) -> str:
    if activity.kind != "job":
        return ""
    if named := next((o.name for o in activity.outputs if not is_scratch(o.name, ())), activity.named_target):
        return named
    written = [(work_of_text(text.template), text.statement) for text in texts]
    # The biggest statement of a dbt node is its model, and not a hook.
    if activity.facts.dbt_unique_id:
        written = [
            pair for _, pair in sorted(zip(texts, written, strict=True), key=lambda p: len(p[0].template))
        ]
    for work, statement in reversed(written):
        if work.target:
            return qualified(lasting_name(work.target), statement.default_database, statement.default_schema)
    return ""


def _place(row: FoldedRunRow, activity: Activity, code: _Code, context: Context) -> None:
    writes = [Dataset(d.namespace, d.name) for d in row.outputs] if row.kind != "test" else []
    if not writes and code.target:
        writes = [Dataset(code.dialect or "", code.target)]
    reads = [] if writes else [Dataset(d.namespace, d.name) for d in row.inputs]
    if not (writes or reads):
        reads = [Dataset(code.dialect or "", name) for name in code.names(code.logic.reads)]
    facts = activity.facts
    job = Job(row.job_namespace, row.job_name)
    traits = RunTraits(job, facts.branch, facts.pull_request, tuple(writes), tuple(reads))
    row.environment, row.pull_request = classify(traits, context.rules)


def _identify(row: FoldedRunRow, activity: Activity, code: _Code) -> None:
    """Sets what versions are told apart by. With none of it, the execution takes its neighbours' version."""
    logic, facts = code.logic, activity.facts
    # A script that stopped midway has sent only some of its statements.
    whole = row.state == "COMPLETE" or row.dbt_unique_id or any(run.sql_id for run in activity.runs)
    if logic.shape_id:
        if whole:
            row.shape_id, row.core_id = logic.shape_id, SEPARATOR.join(logic.cores)
            row.constants = SEPARATOR.join(logic.constants)
            row.dates = SEPARATOR.join([code.values[hole] for hole in logic.holes])
    elif facts.code_id:
        row.shape_id = CODE + facts.code_id
    elif not row.dbt_unique_id and facts.integration != "dbt" and (facts.path or facts.commit):
        row.shape_id = CODE + (facts.path or "")
        row.constants = facts.commit if facts.path or facts.integration not in _REPORT_HEAD else None


def _history_is_whole(activity: Activity, context: Context) -> bool:
    """Whether the history holds all of the execution's real work. A part would understate every figure."""
    found = {query.row.query_id for query in activity.queries}
    for query_id, run in activity.query_ids.items():
        sql = context.sql.get(run.sql_id)
        if query_id not in found and not (sql and work_of_text(sql.template).kind == "chore"):
            return False
    return any(work_of(query).kind != "chore" for query in activity.queries)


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
