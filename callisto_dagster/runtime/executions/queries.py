"""Matches Snowflake's queries to executions, and makes executions of the writes that no event reports."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, cast

from callisto_dagster.openlineage.decoding import Facets, decode
from callisto_dagster.openlineage.facts import JobFacts
from callisto_dagster.runtime.executions.environments import plain_name
from callisto_dagster.runtime.executions.execution import ExecutedQuery, Execution
from callisto_dagster.runtime.versions.outline import Outline, outlines
from callisto_dagster.runtime.versions.statement_tables import tables_of, target_of
from callisto_dagster.runtime.versions.volatile_literals import HOLE, stable_name, staged_name

# Allowance for clock skew between the producer and Snowflake.
_SLACK = timedelta(seconds=60)
# A longer pause between two statements starts a new execution.
_PAUSE = timedelta(minutes=2)
# A query starts a new execution if it repeats one of this many first statements of the last.
_MAX_COMPARED = 100
_NODE_ID = re.compile(r'"node_id"\s*:\s*"([^"]+)"')
_RUN_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_JOB_LIKE = re.compile(r"[A-Za-z]\w*[_.][\w.]+")
_SCRATCH_NAME = re.compile(rf"(?:^|_)te?mp(?:$|_|\d|{HOLE})|__dbt_|{HOLE}$")
_SCRATCH_SUFFIX = re.compile(rf"[_-]?{HOLE}|__dbt_(?:tmp|backup).*")
_WRITE_TYPES = ("CREATE_TABLE_AS_SELECT", "INSERT", "MULTI_TABLE_INSERT", "MERGE", "UPDATE", "COPY", "UNLOAD")


class Work(NamedTuple):
    """What one query does. `kind` is read, write, delete, define or housekeeping."""

    kind: str
    # As written, with holes for dates.
    target: str | None = None
    scratch: bool = False
    verb: str | None = None
    template: str | None = None

    @property
    def reads_tables(self) -> bool:
        """Assumed where there is no text. Computed on demand, since it parses the whole query."""
        return self.template is None or _reads_tables(self.template)


class QueryTag(NamedTuple):
    # The names and run ids by which it may refer to a run.
    keys: tuple[str, ...] = ()
    # The job's name, if the tag is JSON that states it.
    job: str | None = None
    dbt_unique_id: str | None = None


def work_of(query: ExecutedQuery) -> Work:
    row, work = query.row, work_of_text(query.sql.template) if query.sql else None
    if work and work.target:
        return work
    # The text may be absent, cut short, or a call that hides the real statement.
    if row.query_type == "DELETE":
        return Work("delete")
    if row.query_type in _WRITE_TYPES or row.rows_inserted or row.rows_updated or row.rows_unloaded:
        return Work("write")
    if work:
        return Work("read") if work.kind == "housekeeping" and row.bytes_scanned else work
    return Work("read" if row.query_type in (None, "SELECT", "UNKNOWN", "CALL") else "housekeeping")


def _main_statement(template: str) -> Outline | None:
    work = [statement for statement in outlines(template, "snowflake") if not statement.is_housekeeping]
    return work[-1] if work else None


@lru_cache(maxsize=32_768)
def _reads_tables(template: str) -> bool:
    main = _main_statement(template)
    # `create table a like b` takes only the columns of b.
    if main is None or (main.creates("table") and "like" in main.tokens and "select" not in main.tokens):
        return False
    return bool(tables_of(main).reads)


@lru_cache(maxsize=32_768)
def work_of_text(template: str) -> Work:
    if (main := _main_statement(template)) is None:
        return Work("housekeeping")
    if (target := target_of(main)) is None:
        return Work("write" if main.verb in ("copy", "call") else "read", template=template)
    if main.verb == "create":
        kind = "write" if "select" in main.tokens and not main.creates("view") else "define"
    else:
        kind = {"delete": "delete", "truncate": "delete", "alter": "define"}.get(main.verb, "write")
    named_as_scratch = bool(_SCRATCH_NAME.search(target.table) or staged_name(target.written))
    scratch = named_as_scratch or main.creates("temp", "temporary", "volatile")
    return Work(kind, target.written, scratch, main.verb, template)


@lru_cache(maxsize=32_768)
def _tag(text: str | None) -> QueryTag:
    if not text:
        return QueryTag()
    fields = decode(text, Facets)
    value = {key: decode(raw, str) or None for key, raw in (fields or {}).items()}.get
    dag, task, node = value("dag_id"), value("task_id"), value("node_id") or value("unique_id")
    job = f"{dag}.{task}" if dag and task else value("job") or value("job_name")
    model = value("model") or value("model_name") or value("dbt_model")
    names = [name.lower() for name in (job, model, text.strip() if fields is None else None) if name]
    return QueryTag((*_RUN_ID.findall(text.lower()), *names), job, node)


def _node_of(query: ExecutedQuery) -> str | None:
    found = _NODE_ID.search(query.row.query_text or "")
    return found[1] if found else _tag(query.row.query_tag).dbt_unique_id


def permanent_name(name: str) -> str:
    """The permanent table's name, given that of a scratch or dated copy of it."""
    return _SCRATCH_SUFFIX.sub("", plain_name(staged_name(name) or name))


def qualified(name: str, database: str | None, schema: str | None) -> str:
    """A full name, as far as the session's defaults are known."""
    if "." not in name and schema:
        name = f"{schema}.{name}"
    return f"{database}.{name}" if name.count(".") == 1 and database else name


def _table_key(name: str) -> str:
    return "writes " + stable_name(permanent_name(name)).rpartition(".")[2]


def _start(query: ExecutedQuery) -> datetime:
    return cast(datetime, query.row.started_at)


def claim_queries(
    executions: Sequence[Execution],
    queries: Iterable[ExecutedQuery],
    on_snowflake: Callable[[Execution], bool],
) -> list[ExecutedQuery]:
    """Gives each execution its queries, and returns those that none of them ran.

    A query is matched by its id; else by dbt's comment, its tag, or the table that it writes, while the
    execution lasted. Only an execution that is `on_snowflake` may be matched by table.
    """
    by_id: dict[str, list[Execution]] = defaultdict(list)
    by_key: dict[str, list[Execution]] = defaultdict(list)
    for execution in sorted(executions, key=lambda execution: execution.started_at):
        for query_id in execution.query_ids:
            by_id[query_id].append(execution)
        if execution.kind != "group":
            for key in _keys(execution, on_snowflake(execution)):
                by_key[key].append(execution)
    unclaimed = []
    for query in queries:
        owners = by_id.get(query.row.query_id) or _owner(query, by_key)
        for owner in owners:
            owner.queries.append(query)
        if not owners and query.row.started_at:
            unclaimed.append(query)
    return unclaimed


def _keys(execution: Execution, by_table: bool) -> set[str]:
    keys = {execution.facts.dbt_unique_id or "", *(run.run_id.lower() for run in execution.runs)}
    for name in (execution.name, *execution.reported_names):
        keys |= {name.lower(), name.lower().rpartition(".")[2]}
    if by_table:
        keys |= {_table_key(output.name) for output in execution.outputs}
    return keys - {""}


def _owner(query: ExecutedQuery, by_key: dict[str, list[Execution]]) -> list[Execution]:
    if query.row.started_at is None:
        return []
    node, target = _node_of(query), work_of(query).target
    keys = [node] if node else [*_tag(query.row.query_tag).keys, *([_table_key(target)] if target else [])]
    for key in keys:
        known = by_key.get(key, [])
        end = bisect_right(known, _start(query) + _SLACK, key=lambda execution: execution.started_at)
        # A few runs of one job can be under way at once, as in CI and production.
        near = [a for a in known[max(0, end - 20) : end] if _distance(a, query) <= _SLACK]
        if fitting := [a for a in near if _fits(a, target, strictly=key.startswith("writes "))]:
            return [min(fitting, key=lambda execution: (_distance(execution, query), execution.family))]
    return []


def _distance(execution: Execution, query: ExecutedQuery) -> timedelta:
    end = execution.last_event_at + (_PAUSE if execution.state == "RUNNING" else timedelta())
    return max(execution.started_at - _start(query), _start(query) - end, timedelta())


def _fits(execution: Execution, target: str | None, strictly: bool) -> bool:
    """A query that writes the execution's table in another schema belongs to another environment."""
    if target is None:
        return True
    places = plain_name(target).split(".")[-2::-1]
    namesakes = [o.name for o in execution.outputs if _table_key(o.name) == _table_key(target)]
    agree = (
        all(a == b for a, b in zip(places, plain_name(n).split(".")[-2::-1], strict=False)) for n in namesakes
    )
    return any(agree) or not (namesakes or strictly)


@dataclass
class _Group:
    name: str
    queries: list[ExecutedQuery]

    def takes(self, query: ExecutedQuery) -> bool:
        last = self.queries[-1].row
        if _start(query) - (last.ended_at or _start(self.queries[-1])) > _PAUSE:
            return False
        return not any(_repeats(query, other) for other in self.queries[:_MAX_COMPARED])


def _repeats(query: ExecutedQuery, earlier: ExecutedQuery) -> bool:
    """Whether the query repeats an earlier one, and so begins the job's next run however soon it comes."""
    work, before = work_of(query), work_of(earlier)
    if work.kind == "housekeeping":
        return False
    # One script may insert into a table twice, but it creates it once.
    apart = work.verb == "create" or query.row.session_id is None
    if apart and work.target and (work.verb, work.target) == (before.verb, before.target):
        return True
    return bool(query.sql and earlier.sql and query.sql.template == earlier.sql.template)


def history_executions(queries: Iterable[ExecutedQuery]) -> Iterator[Execution]:
    """Executions of the jobs that only query history shows, named by dbt node, tag or written table."""
    sessions: dict[tuple[str, str | None], list[ExecutedQuery]] = defaultdict(list)
    for query in sorted(queries, key=lambda query: (_start(query), query.row.query_id)):
        # dbt may open a new session for each statement of a node.
        owner = _node_of(query) or query.row.session_id or query.row.user
        sessions[query.row.namespace, owner].append(query)
    for session in sessions.values():
        for group in _groups(session):
            if any(work_of(query).kind != "housekeeping" for query in group.queries):
                yield _execution(group)


def _groups(session: Sequence[ExecutedQuery]) -> list[_Group]:
    groups: list[_Group] = []
    latest: dict[str, _Group] = {}
    preparing: list[_Group] = []
    for query in session:
        if not (name := _job_name(query)):
            continue
        group = latest.get(name)
        if group is None or not group.takes(query):
            groups.append(group := _Group(name, []))
            latest[name] = group
        # Statements that filled a scratch table belong to the one that reads it.
        text = (query.row.query_text or "").lower()
        for earlier in [g for g in preparing if g is not group and g.queries and g.takes(query)]:
            if earlier.name.rpartition(".")[2] in text:
                group.queries += earlier.queries
                earlier.queries = []
                del latest[earlier.name]
        group.queries.append(query)
        preparing = [g for g in preparing[-50:] if g is not group and g.queries and latest.get(g.name) is g]
        if work_of(query).scratch and not _marked_name(query):
            preparing.append(group)
    return groups


def _marked_name(query: ExecutedQuery) -> str | None:
    return _node_of(query) or _tag(query.row.query_tag).job


def _job_name(query: ExecutedQuery) -> str | None:
    work, tag = work_of(query), query.row.query_tag or ""
    if marked := _marked_name(query):
        return marked
    if work.target and (work.kind != "define" or work.reads_tables):
        return qualified(permanent_name(work.target), query.row.database, query.row.schema)
    return stable_name(tag) if work.kind != "housekeeping" and _JOB_LIKE.fullmatch(tag) else None


def _execution(group: _Group) -> Execution:
    queries = sorted(group.queries, key=lambda query: (_start(query), query.row.query_id))
    first, node = queries[0].row, _node_of(queries[-1])
    tags = {tag for query in queries if _JOB_LIKE.fullmatch(tag := query.row.query_tag or "")}
    failed = any(query.row.status == "fail" for query in queries if work_of(query).kind != "housekeeping")
    return Execution(
        first.query_id,
        first.namespace,
        group.name,
        started_at=_start(queries[0]),
        last_event_at=max(query.row.ended_at or _start(query) for query in queries),
        state="FAIL" if failed else "COMPLETE",
        facts=JobFacts(integration="dbt" if node else None, dbt_unique_id=node),
        kind="test" if node and node.startswith(("test.", "unit_test.")) else "job",
        queries=queries,
        reported_names=sorted({group.name, *map(stable_name, tags)}),
        key=first.namespace,
    )
