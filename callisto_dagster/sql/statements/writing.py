"""Records what a statement leaves in a table, for the result and for the statements after it."""

from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest, narrowed
from callisto_dagster.model.objects import RENAMED_TO, object_kind
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.expressions.values import Rel, Unlisted, Value, rel_of, united
from callisto_dagster.sql.records import Constraints, Relation, Source, Write, WriteKind
from callisto_dagster.sql.records.declare import declare, gone
from callisto_dagster.sql.session import SETTINGS, BindSession, Findings, WrittenTable

_KEEP_ROWS = frozenset({"insert", "overwrite", "merge", "update", "delete", "truncate", "copy"})


def already_traced(relation: Relation) -> Rel:
    """A table's contents with the sources found so far, so that a later write need not trace them again."""

    def known(sources: tuple[Source, ...]) -> list[Value]:
        return [Value("", origin=source) for source in sources]

    rel = rel_of(relation)
    for value, column in zip(rel.values, relation.columns, strict=True):
        value.origin, value.inputs = None, known(column.sources)
    rel.control = Value("", known(relation.row_sources))
    rel.unlisted = [Unlisted(spec) for spec in relation.unlisted]
    return rel


def is_temporary(name: str, session: BindSession) -> bool:
    stored = session.stored.get(name)
    return name.startswith("#") or (stored is not None and stored.contents is not None)


def contents(name: str, session: BindSession, node: exp.Expr, missing_ok: bool = False) -> Rel:
    """What a table holds before a write. Only what this script put there has sources."""
    stored = session.stored.get(name)
    if stored and stored.contents:
        return stored.contents
    return already_traced(permanent_contents(name, session, node, missing_ok))


def permanent_contents(name: str, session: BindSession, node: exp.Expr, missing_ok: bool = False) -> Relation:
    stored = session.stored.get(name)
    if stored and stored.relation and not stored.relation.gone:
        return stored.relation
    relation = gone(name) if stored else session.known_as.get(name)
    if relation and relation.gone and not missing_ok:
        session.error("missing_table", name, f"table {name} does not exist", node, (name,))
    if relation is None or relation.gone:
        relation = declare(name)
    columns = [
        replace(one, sources=(), expression="", line=0) if one.sources or one.line else one
        for one in relation.columns
    ]
    unlisted = tuple(replace(part, table=None) for part in relation.unlisted)
    return replace(relation, columns=tuple(columns), row_sources=(), unlisted=unlisted)


def write_of(
    kind: WriteKind, relation: Relation, line: int, found: Findings, details: dict[str, Any]
) -> Write:
    every = found.with_used()
    reads = tuple(dict.fromkeys(name for findings in every for name in findings.reads))
    errors = tuple(sorted({error for findings in every for error in findings.errors}))
    return Write(kind, relation, line, reads, errors, **details)


def store(
    name: str,
    kind: WriteKind,
    rel: Rel,
    session: BindSession,
    temporary: bool | None = None,
    constraints: Constraints | None = None,
    options: tuple[tuple[str, str], ...] | None = None,
    **details: Any,
) -> None:
    """`temporary` is given by a statement that creates the table. `details` are fields of its Write."""
    line, found = session.line, session.found
    session.written.append(name)
    if guard := session.flow.guard:
        rel = _if_run(guard, name, kind, rel, session)
    if session.evolves and not rel.unlisted:
        rel = replace(rel, unlisted=[Unlisted(replace(declare(name).unlisted[0], position=len(rel.names)))])
    if session.settings and kind != "view":
        session.unread.pop(SETTINGS, None)
        rel = replace(rel, rows=digest(rel.rows, session.settings))
    if temporary is not None:
        session.created.add(name)
    if is_temporary(name, session) if temporary is None else temporary or name.startswith("#"):
        earlier = session.stored.get(name)
        if temporary is None and earlier and earlier.findings:
            found.used.append(earlier.findings)

        def unread() -> Write:
            return write_of(kind, export(name, rel, session), line, found, details)

        session.stored[name] = WrittenTable(replace(rel, table=None, order=""), None, found, unread)
        return
    if session.study:
        session.study.written[name] = rel
    relation = export(name, rel, session)
    if constraints or temporary is None:
        relation = replace(relation, constraints=constraints or session.constraints(name))
    if kept := (session.options(name) if options is None and temporary is None else options):
        relation = replace(relation, options=kept)
    session.stored[name] = WrittenTable(None, relation)
    session.bound.writes.append(write_of(kind, relation, line, found, details))


def revise_write(session: BindSession, at: int, **changes: Any) -> None:
    """Changes fields of a write that has been recorded."""
    writes = session.bound.writes
    before, writes[at] = writes[at], replace(writes[at], **changes)
    stored = session.stored.get(before.name)
    if stored and stored.relation is before.relation:
        stored.relation = writes[at].relation


def _if_run(guard: Value, name: str, kind: WriteKind, rel: Rel, session: BindSession) -> Rel:
    """What a table holds after a write that runs only under a condition."""
    if kind in ("alter", "rename", "swap"):  # as in "add the column if it is missing"
        _skip("the condition of an ALTER", name, guard, session, only_if_lost=kind == "alter")
        return rel
    rows, control, values = digest(rel.rows, guard.fp), [rel.control, guard], rel.values
    stored = session.stored.get(name)
    if (
        stored
        and (stored.contents or (stored.relation and not stored.relation.gone))
        and kind not in _KEEP_ROWS
    ):
        earlier = contents(name, session, exp.Null())
        rows = digest(rows, earlier.rows)
        control.append(earlier.control)
        values = [
            replace(united([new, old], digest(new.fp, old.fp)), type=new.type)
            if (old := earlier.get(column))
            else new
            for column, new in zip(rel.names, rel.values, strict=True)
        ]
    return replace(rel, values=values, rows=rows, control=Value("", control), keys=())


def _skip(what: str, name: str, guard: Value, session: BindSession, only_if_lost: bool = False) -> None:
    piece = Skipped(what=what, digest=digest(name, guard.fp), line=session.line, only_if_lost=only_if_lost)
    session.bound.skipped.append(piece)


def amend(name: str, fp: str, session: BindSession) -> None:
    """Adds to the row fingerprint of a table that the script has already written."""
    stored = session.stored.get(name)
    if stored and stored.contents:
        stored.contents = replace(stored.contents, rows=narrowed(stored.contents.rows, fp))
    elif stored and stored.relation and not stored.relation.gone and object_kind(name) in (None, "call"):
        before = stored.relation
        if object_kind(name):
            calls = (
                replace(one, value=narrowed(one.value, fp)) if one.name.startswith("call ") else one
                for one in before.columns
            )
            stored.relation = replace(before, columns=tuple(calls))
        else:
            stored.relation = replace(before, rows=narrowed(before.rows, fp))
        writes = session.bound.writes
        last = next(at for at in reversed(range(len(writes))) if writes[at].name == name)
        writes[last] = replace(writes[last], relation=stored.relation)


def remove(name: str, session: BindSession, renamed_to: str = "") -> None:
    if guard := session.flow.guard:  # The statements after it may still find the table.
        if not (is_temporary(name, session) or session.flow.handles_error):
            _skip("a DROP under a condition", name, guard, session)
        return
    session.written.append(name)
    if is_temporary(name, session) or session.is_temporary_object(name):
        session.stored.pop(name, None)  # a permanent table of the same name shows again
        return
    relation = replace(gone(name), options=((RENAMED_TO, renamed_to),)) if renamed_to else gone(name)
    session.stored[name] = WrittenTable(None, relation)
    session.bound.writes.append(Write("drop", relation, session.line))
