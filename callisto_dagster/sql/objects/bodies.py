"""What a task, a pipe or an alert runs. Whether and when it runs goes into the rows of all that it writes."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import (
    AFTER,
    DEPENDENTS_ENABLED,
    FINALIZE,
    OF_TIMING,
    REPLACED,
    RESUMED,
    RUNS_BY_ITSELF,
    SCHEDULE,
    STATE,
    STREAMS,
    TRIGGER,
    object_kind,
    object_name,
)
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.objects.files import options_digest
from callisto_dagster.sql.objects.header import ObjectHeader
from callisto_dagster.sql.objects.state import full_name
from callisto_dagster.sql.objects.statement import ObjectBody, current_object, define_object, use_object
from callisto_dagster.sql.objects.tasks import TaskClauses, named_options, names_in
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.records import Relation, SqlProblem
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.dispatch import is_query
from callisto_dagster.sql.statements.writing import amend, revise_write

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import Statement


class BodyPart(Struct):
    """A task's or a pipe's SQL, or the condition or the action of an alert."""

    statements: list["Statement"]
    notes: list[SqlProblem]
    errors: list[SqlProblem]
    """With `notes`, what could not be parsed."""


class TaskBody(ObjectBody):
    """It also writes the object's run, which the tasks that follow it read."""

    def __init__(
        self, header: ObjectHeader, clauses: TaskClauses, parts: dict[str, BodyPart], text: str
    ) -> None:
        self._header, self._clauses, self._parts, self.text = header, clauses, parts, text

    def owner(self, session: BindSession) -> str | None:
        return full_name(self._header.kind, self._header.name, session)

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        plain, name = table_named(self._header.name, session), self.owner(session)
        if plain is None or name is None:
            return
        task = use_object(name, session, self._header.name)
        # With no schemas at hand, this statement's own clauses tell what it reads.
        options = dict(task.options) if task else named_options(self._clauses, plain, session)
        run = _run_of(options, session)
        # ALTER ALERT replaces either part and leaves the other.
        current = {one.signature for one in task.definitions if one.text == self.text} if task else None
        parts = {key: part for key, part in self._parts.items() if current is None or key in current}
        for part in parts.values():
            session.found.notes += part.notes
            session.found.errors += part.errors
        first_write, first_result = len(session.bound.writes), len(session.bound.results)
        with session.in_schema_of(plain):
            condition = self._condition(parts["condition"], frame) if "condition" in parts else None
            session.run(parts["body"].statements if "body" in parts else [])
        trigger = digest(run.option(TRIGGER), condition.rows if condition else "")
        self._mark_writes(first_write, trigger, session)
        writes, results = session.bound.writes[first_write:], session.bound.results[first_result:]
        session.found.errors += [error for write in writes for error in write.errors]
        # A body that leaves no trace, such as the sending of a message, is compared as it is written.
        is_traceless = "body" in parts and not (writes or results)
        content = [self._clauses.parts["body"]] if is_traceless else [one.fingerprint for one in results]
        sources = {source for one in filter(None, [condition, *results]) for source in one.row_sources}
        sources.update(source for one in results for column in one.columns for source in column.sources)
        session.found.reads += sorted({source.table for source in sources})
        run = replace(run, rows=digest(trigger, *content), row_sources=tuple(sorted(sources)))
        define_object(object_name("run", name), session, run, "run")

    def _condition(self, part: BodyPart, frame: BindContext) -> Relation | None:
        """An alert's query. Its values matter only if the action can ask for them."""
        session = frame.session
        if len(part.statements) != 1 or not is_query(part.statements[0].tree):
            session.run(part.statements)
            return Relation("", rows=self._clauses.parts["condition"])
        session.found.errors += part.statements[0].errors
        session.bound.skipped += part.statements[0].skipped
        result = export("", frame.query(part.statements[0].tree, frame), session)
        if "result_scan" not in self.text.lower() and "body" in self._parts:
            return result
        sources = (source for column in result.columns for source in column.sources)
        return replace(result, rows=result.fingerprint, row_sources=(*result.row_sources, *sources))

    def _mark_writes(self, first: int, trigger: str, session: BindSession) -> None:
        """Each write depends on what starts the run, and fails with it."""
        needs = session.found.with_used()
        reads = [name for findings in needs for name in findings.reads]
        errors = [error for findings in needs for error in findings.errors]
        for name in dict.fromkeys(write.name for write in session.bound.writes[first:]):
            amend(name, trigger, session)
        for at in range(first, len(session.bound.writes)):
            write = session.bound.writes[at]
            if object_kind(write.name) in RUNS_BY_ITSELF or write.relation.gone:
                continue
            stages = [name for name in write.reads if object_kind(name) == "stage"]
            revise_write(
                session,
                at,
                reads=tuple(dict.fromkeys((*write.reads, *reads))),
                errors=tuple(sorted({*write.errors, *errors})),
                holds=tuple(stages) if self._header.kind == "pipe" else (),
            )


def _run_of(options: dict[str, str], session: BindSession) -> Relation:
    """Whether and when it runs, given its own options and those of the tasks that it follows."""
    for stream in names_in(options.get(STREAMS, "")):
        session.read(stream, None)
    earlier = [_earlier_run(name, session) for name in names_in(options.get(AFTER, ""))]
    # A finalizer also runs after a failure, so it does not wait for its root as a successor does.
    count = len(session.found.reads)
    earlier += [_earlier_run(name, session) for name in names_in(options.get(FINALIZE, ""))]
    del session.found.reads[count:]
    is_enabled = DEPENDENTS_ENABLED in options or any(one.option(DEPENDENTS_ENABLED) for one in earlier)
    deciding = {
        name: value for name, value in options.items() if name not in (*OF_TIMING, DEPENDENTS_ENABLED)
    }
    state = options.get(STATE) or (RESUMED if is_enabled else "")
    # A task that was replaced is as suspended as a new one.
    deciding |= {STATE: "" if state == REPLACED else state, SCHEDULE: str(SCHEDULE in options)}
    found = {
        TRIGGER: digest(options_digest(deciding), *(one.option(TRIGGER) for one in earlier)),
        SCHEDULE: digest(options.get(SCHEDULE, ""), *(one.option(SCHEDULE) for one in earlier)),
        STATE: deciding[STATE],
        DEPENDENTS_ENABLED: "true" if is_enabled else "",
    }
    return Relation("", options=tuple(sorted(found.items())))


def _earlier_run(task: str, session: BindSession) -> Relation:
    """The run of a task that comes first. Snowflake lets such a task be dropped, so that is no error."""
    run = current_object(object_name("run", task), session)
    if run is None or not run.gone:
        run = use_object(object_name("run", task), session)
    if run and not run.gone:
        return run
    known = current_object(task, session)
    return Relation(task, options=((TRIGGER, known.fingerprint if known else ""),))
