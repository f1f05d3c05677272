"""Groups reported runs into executions: one for each time that a job ran.

dbt and Airflow report each statement as a child run, Spark reports one write as overlapping siblings,
and Trino names each run after its query id.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime

from msgspec import Struct, structs

from callisto_dagster.model.config.catalog import EnvironmentRule
from callisto_dagster.model.tables.events import RunDataset, RunRow, RunState
from callisto_dagster.model.tables.runtime import JobKind, SentSql
from callisto_dagster.model.tables.snowflake import QueryRow, Scan
from callisto_dagster.openlineage.facts import JobFacts, dataset_facts, job_facts
from callisto_dagster.runtime.versions.volatile_literals import stable_name

STATEMENT_RUN = r"\.(sql|query)\.[0-9]+$"
_STATEMENT_RUN = re.compile(STATEMENT_RUN)
_DBT_UNIQUE_ID = re.compile(r"(model|seed|snapshot|test|unit_test|operation)\.\w+\..+")
_DBT_DEFAULT_NAME = re.compile(r"(.+)\.(\w+)\.(\w+)")
_PRODUCERS = re.compile(r"dbt|airflow|spark|trino|flink|dagster|hive")
_GROUP_TYPES = {("airflow", "DAG"), ("dbt", "JOB"), ("spark", "APPLICATION")}


class ExecutedSql(Struct, frozen=True, gc=False):
    """SQL as a template, with a hole for each date or generated id, and the values that were in the holes."""

    statement: SentSql
    template: str
    values: Sequence[str]


class ExecutedQuery(Struct, frozen=True, gc=False):
    row: QueryRow
    sql: ExecutedSql | None
    # None until its operator statistics have been read.
    scans: Sequence[Scan] | None
    credits: float | None


class Context(Struct, frozen=True):
    """The facets and SQL texts that runs refer to by id, and the settings that apply to them."""

    facets: Mapping[str | None, str]
    sql: Mapping[str | None, ExecutedSql]
    rules: tuple[EnvironmentRule, ...]
    dialect_of: Callable[[str], str | None]
    # Gives a dataset's canonical name, without any partition, from its namespace and name.
    spelling: Callable[[str, str], str]


class Execution(Struct):
    """The runs and queries of one execution. One that only query history shows has no runs."""

    family: str
    namespace: str
    name: str
    started_at: datetime
    last_event_at: datetime
    state: RunState
    facts: JobFacts
    kind: JobKind = "job"
    # Its main run first, then any siblings. A run known only from its children is not here.
    runs: list[RunRow] = []
    statement_runs: list[RunRow] = []
    # The executions inside a Spark application.
    members: list["Execution"] = []
    is_action: bool = False
    queries: list[ExecutedQuery] = []
    reported_names: list[str] = []
    # Unique among the executions of one family, which is a run together with its statement or action runs.
    key: str = ""
    materialization: str | None = None
    # The table that it fills, as implied by dbt's default job name.
    named_target: str | None = None
    # What all its runs read and wrote, each dataset once.
    inputs: list[RunDataset] = []
    outputs: list[RunDataset] = []

    @property
    def all_runs(self) -> list[RunRow]:
        return self.runs + self.statement_runs

    @property
    def query_ids(self) -> dict[str, RunRow]:
        """Each id once, with the innermost run that reports it."""
        return {run.query_id.lower(): run for run in self.all_runs if run.query_id}


def executions_of(family: str, runs: Sequence[RunRow], context: Context) -> list[Execution]:
    """The executions of one family: the runs with the id `family`, and their statement or action runs."""
    if len(runs) == 1 and runs[0].run_id == family:
        return [_execution(family, [runs[0]], context)]
    runs = sorted(
        runs,
        key=lambda run: (run.first_event_at, _position(run), run.job_name, run.run_id, run.job_namespace),
    )
    heads = [_execution(family, [run], context) for run in runs if run.run_id == family]
    parts = [run for run in runs if run.run_id != family]
    statements: dict[str, list[RunRow]] = defaultdict(list)
    for run in parts:
        if _STATEMENT_RUN.search(run.job_name):
            statements[_STATEMENT_RUN.sub("", run.job_name)].append(run)
    for name, children in statements.items():
        parent = next((head for head in heads if head.key in (name, children[0].parent_name)), None)
        if parent is None:
            heads.append(parent := _unreported_parent(family, name, children, context))
        parent.statement_runs += [child for child in children if not _of_earlier_attempt(child, parent)]
        _gather_datasets(parent)
    actions = [run for run in parts if not _STATEMENT_RUN.search(run.job_name)]
    members = [_execution(family, siblings, context) for siblings in _sibling_groups(actions)]
    for member in members:
        member.key, member.is_action = member.runs[0].run_id, True
    if heads and members:
        heads[0].members = members
        for member in members:
            _inherit_code(member, heads[0].facts)
    return heads + members


def _of_earlier_attempt(child: RunRow, parent: Execution) -> bool:
    restarted = any(run.first_event_at < parent.started_at for run in parent.runs)
    return restarted and child.last_event_at < parent.started_at


def _position(run: RunRow) -> int:
    number = run.job_name.rpartition(".")[2]
    return int(number) if number.isdecimal() and len(number) < 10 else 0


def _inherit_code(member: Execution, application: JobFacts) -> None:
    if not (member.facts.commit or member.facts.path or member.facts.pull_request):
        job_type, processing_type = member.facts.job_type, member.facts.processing_type
        member.facts = structs.replace(application, job_type=job_type, processing_type=processing_type)


def _execution(family: str, runs: list[RunRow], context: Context) -> Execution:
    main = runs[0]
    facts = job_facts(context.facets.get(main.job_facets_id))
    if not facts.integration and (producer := _PRODUCERS.search(main.producer or "")):
        facts = structs.replace(facts, integration=producer[0])
    name = stable_name(main.job_name)
    execution = Execution(
        family,
        main.job_namespace,
        name,
        started_at=main.started_at or main.first_event_at,
        last_event_at=main.last_event_at,
        state=main.state,
        facts=facts,
        runs=runs,
        reported_names=[name],
        key=main.job_name,
        inputs=main.inputs,
        outputs=main.outputs,
    )
    if len(runs) > 1:
        _gather_siblings(execution)
    if facts.job_type == "TEST" or main.job_name.endswith(".build.test"):
        execution.kind = "test"
    elif (facts.integration, facts.job_type) in _GROUP_TYPES or main.job_name.startswith("dbt-run-"):
        execution.kind = "job" if main.inputs or main.outputs or main.sql_id else "group"
    if execution.kind != "group" and (facts.integration == "dbt" or facts.dbt_unique_id):
        _name_dbt_node(execution, main.job_name)
        facets = context.facets.get(main.outputs[0].facets_id) if main.outputs else None
        execution.materialization = dataset_facts(facets).materialization
    return execution


# Spark reports no end for some siblings, so COMPLETE outranks RUNNING.
_WORST_FIRST: tuple[RunState, ...] = ("FAIL", "ABORT", "COMPLETE", "RUNNING")


def _gather_siblings(execution: Execution) -> None:
    runs = execution.runs
    execution.started_at = min(run.started_at or run.first_event_at for run in runs)
    execution.last_event_at = max(run.last_event_at for run in runs)
    execution.state = min((run.state for run in runs), key=_WORST_FIRST.index)
    execution.reported_names = sorted({stable_name(run.job_name) for run in runs})
    _gather_datasets(execution)


def _gather_datasets(execution: Execution) -> None:
    execution.inputs = _merged([dataset for run in execution.all_runs for dataset in run.inputs])
    execution.outputs = _merged([dataset for run in execution.all_runs for dataset in run.outputs])


def _name_dbt_node(execution: Execution, reported: str) -> None:
    """Both of dbt's naming modes become the node's unique id, which holds no database or schema."""
    unique_id = execution.facts.dbt_unique_id
    if _DBT_UNIQUE_ID.fullmatch(reported):
        unique_id = unique_id or reported
    elif execution.kind == "test":
        # The default mode reports all the tests of a model as one run, under the model's id.
        unique_id = None
    elif named := _DBT_DEFAULT_NAME.fullmatch(
        reported.removesuffix(".build.run").removesuffix(".build.snapshot")
    ):
        resource = "snapshot" if execution.facts.job_type == "SNAPSHOT" else "model"
        unique_id = unique_id or f"{resource}.{named[2]}.{named[3]}"
        execution.named_target = f"{named[1]}.{execution.facts.dbt_alias or named[3]}"
    if unique_id != execution.facts.dbt_unique_id:
        execution.facts = structs.replace(execution.facts, dbt_unique_id=unique_id)
    execution.name = unique_id or reported


def _unreported_parent(family: str, name: str, children: list[RunRow], context: Context) -> Execution:
    """Statements can arrive before the run that they belong to, which is then still running."""
    stand_in = structs.replace(
        children[0], job_name=name, state="RUNNING", inputs=[], outputs=[], sql_id=None
    )
    execution = _execution(family, [stand_in], context)
    execution.runs, execution.last_event_at = [], max(child.last_event_at for child in children)
    return execution


def _sibling_groups(runs: Sequence[RunRow]) -> Iterator[list[RunRow]]:
    """Runs of one application that overlap in time and are the same work."""
    open_groups: list[list[RunRow]] = []
    for run in runs:
        yield from (_main_first(group) for group in open_groups if not _overlaps(group, run))
        open_groups = [group for group in open_groups if _overlaps(group, run)]
        group = next((group for group in open_groups if _same_work(group[0], run)), None)
        if group is None:
            open_groups.append([run])
        else:
            group.append(run)
    yield from map(_main_first, open_groups)


def _overlaps(group: Sequence[RunRow], run: RunRow) -> bool:
    return any(run.first_event_at <= other.last_event_at for other in group)


def _same_work(first: RunRow, run: RunRow) -> bool:
    written, writes = ({(d.namespace, d.name) for d in r.outputs} for r in (first, run))
    if written and writes:
        return bool(written & writes)
    if first.sql_id and run.sql_id:
        return first.sql_id == run.sql_id
    # With Delta, one sibling has the SQL and the other has the output.
    return bool((first.sql_id and writes) or (written and run.sql_id))


def _main_first(siblings: list[RunRow]) -> list[RunRow]:
    return sorted(siblings, key=lambda run: not run.outputs)


def _merged(datasets: list[RunDataset]) -> list[RunDataset]:
    """Each dataset once. Runs of one execution repeat the same statistics, so those are not summed."""
    merged: dict[tuple[str, str], RunDataset] = {}
    for new in datasets:
        old = merged.setdefault((new.namespace, new.name), new)
        if old is not new:
            merged[new.namespace, new.name] = RunDataset(
                new.namespace,
                new.name,
                old.facets_id or new.facets_id,
                old.io_facets_id or new.io_facets_id,
                _greater(old.row_count, new.row_count),
                _greater(old.size_bytes, new.size_bytes),
            )
    return list(merged.values())


def _greater(first: int | None, second: int | None) -> int | None:
    return max((number for number in (first, second) if number is not None), default=None)
