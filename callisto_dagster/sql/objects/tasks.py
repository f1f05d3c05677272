"""CREATE, ALTER and EXECUTE of the objects that run SQL by themselves: tasks, pipes and alerts.

Such an object keeps its options, and `bodies.py` binds what it runs under the options that it ends up with.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import (
    AFTER,
    DEPENDENTS_ENABLED,
    EXECUTED,
    FINALIZE,
    REPLACED,
    RESUMED,
    STATE,
    STREAMS,
    WHEN,
    object_kind,
)
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.objects.header import ObjectHeader
from callisto_dagster.sql.objects.state import create_object, full_name, object_to_alter, with_options
from callisto_dagster.sql.objects.statement import ObjectStatement, current_object, define_object, use_object
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.records import ObjectDefinition, Relation
from callisto_dagster.sql.session import BindSession


class TaskClauses(Struct):
    """What one statement says about a task, a pipe or an alert."""

    options: dict[str, str] = {}
    unset: list[str] = []
    after: list[exp.Expr] = []
    no_longer_after: list[exp.Expr] = []
    finalizes: exp.Expr | None = None
    when: str | None = None
    """A hash of the WHEN condition, without the names of its streams."""
    streams: list[exp.Expr] = []
    parts: dict[str, str] = {}
    """A hash of each piece of SQL that it gives the object: `body`, and an alert's `condition`."""


def names_in(option: str) -> list[str]:
    return option.split("\n") if option and option != "unset" else []


def named_options(clauses: TaskClauses, owner: str, session: BindSession) -> dict[str, str]:
    """The options that name other objects, with those names completed from the owner's schema."""

    def names(kind: str, nodes: Sequence[exp.Expr]) -> str:
        return "\n".join(filter(None, (full_name(kind, node, session) for node in nodes)))

    with session.in_schema_of(owner):
        found = {
            AFTER: names("task", clauses.after),
            FINALIZE: names("task", [clauses.finalizes] if clauses.finalizes else []),
            STREAMS: names("stream", clauses.streams),
        }
    return {option: value for option, value in found.items() if value}


class ConfigureTask(ObjectStatement):
    def __init__(self, header: ObjectHeader, clauses: TaskClauses, text: str) -> None:
        self._header, self._clauses, self._text = header, clauses, text

    def bind(self, frame: BindContext) -> None:
        session, header = frame.session, self._header
        if header.verb != "CREATE":
            if earlier := object_to_alter(header, session):
                define_object(earlier.name, session, self._configured(earlier, session), "alter")
        elif name := full_name(header.kind, header.name, session):
            earlier = current_object(name, session)
            # A new task or alert is suspended. The tasks that follow it stay as they are.
            names = (DEPENDENTS_ENABLED, EXECUTED, *([STATE] if header.in_place else []))
            kept = tuple(pair for pair in earlier.options if pair[0] in names) if earlier else ()
            created = Relation(name, rows=digest(header.kind), options=kept)
            if earlier and earlier.definitions and not header.in_place:
                created = with_options(created, {STATE: REPLACED})
            create_object(header, name, self._configured(created, session), session)

    def _configured(self, earlier: Relation, session: BindSession) -> Relation:
        clauses = self._clauses
        owner = table_named(self._header.name, session) or ""
        named = {key: names_in(value) for key, value in named_options(clauses, owner, session).items()}
        for task in (*named.get(AFTER, ()), *named.get(FINALIZE, ())):
            use_object(task, session)
        named = {key: [session.canonical(name) for name in names] for key, names in named.items()}
        given, unset = dict(clauses.options), list(clauses.unset)
        if clauses.when is not None:
            given[WHEN] = digest(clauses.when, *named.get(STREAMS, ()))
        if clauses.when is not None or WHEN in unset:
            given[STREAMS] = "\n".join(named.get(STREAMS, ()))
        if FINALIZE in named:
            given[FINALIZE] = named[FINALIZE][0]
        if EXECUTED in given:
            given[EXECUTED] = digest(earlier.option(EXECUTED), given[EXECUTED])
        dropped = named_options(TaskClauses(after=clauses.no_longer_after), owner, session).get(AFTER, "")
        after = {*names_in(earlier.option(AFTER)), *named.get(AFTER, ())}
        if after := after.difference(map(session.canonical, names_in(dropped))):
            given[AFTER] = "\n".join(sorted(after))
        elif dropped:
            unset.append(AFTER)
        if self._header.kind == "pipe" and given.get(STATE) == RESUMED:  # A pipe runs from its creation.
            unset.append(STATE)
        definitions = [one for one in earlier.definitions if one.signature not in clauses.parts]
        for part, content in clauses.parts.items():
            definitions.append(ObjectDefinition(self._text, session.dialect, signature=part, digest=content))
        return replace(with_options(earlier, given, unset), definitions=tuple(definitions))


class EnableDependents(ObjectStatement):
    """SYSTEM$TASK_DEPENDENTS_ENABLE resumes a task and all that follow it.

    We cannot list those here. So the task is marked, and one that follows it counts as resumed unless it
    was suspended or replaced. Those to which this script has done that are resumed one by one.
    """

    def __init__(self, header: ObjectHeader) -> None:
        self._header = header

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        root = object_to_alter(self._header, session)
        if root is None:
            return

        def predecessors(name: str) -> list[str]:
            task = current_object(name, session)
            return [*names_in(task.option(AFTER)), *names_in(task.option(FINALIZE))] if task else []

        for name, stored in list(session.stored.items()):
            task = stored.relation if object_kind(name) == "task" and name != root.name else None
            if task and task.option(STATE) and root.name in reachable([name], predecessors):
                define_object(name, session, with_options(task, {STATE: RESUMED}), "alter")
        resumed = with_options(root, {STATE: RESUMED, DEPENDENTS_ENABLED: "true"})
        define_object(root.name, session, resumed, "alter")
