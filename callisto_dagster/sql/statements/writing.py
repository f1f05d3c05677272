"""Records what a statement leaves in a table, for the result and for the statements after it."""

from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.declare import declare, gone
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.expressions.values import Rel, Unlisted, Value, rel_of
from callisto_dagster.sql.records import Constraints, Relation, Source, Write, WriteKind
from callisto_dagster.sql.session import SETTINGS, BindSession, Findings, WrittenTable


def _already_traced(relation: Relation) -> Rel:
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
    if stored and stored.relation and not stored.relation.gone:
        return _already_traced(stored.relation)
    relation = gone(name) if stored else session.known_as.get(name)
    if relation and relation.gone and not missing_ok:
        session.error("missing_table", name, f"table {name} does not exist", node, (name,))
    if relation is None or relation.gone:
        relation = declare(name)
    columns = tuple(replace(column, sources=()) for column in relation.columns)
    unlisted = tuple(replace(part, table=None) for part in relation.unlisted)
    return _already_traced(replace(relation, columns=columns, row_sources=(), unlisted=unlisted))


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
    **details: Any,
) -> None:
    """`temporary` is given by a statement that creates the table. `details` are fields of its Write."""
    line, found = session.line, session.found
    session.written.append(name)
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
    relation = export(name, rel, session)
    if constraints or temporary is None:
        relation = replace(relation, constraints=constraints or session.constraints(name))
    session.stored[name] = WrittenTable(None, relation)
    session.bound.writes.append(write_of(kind, relation, line, found, details))


def remove(name: str, session: BindSession) -> None:
    session.written.append(name)
    if is_temporary(name, session) or session.is_temporary_object(name):
        session.stored.pop(name, None)  # a permanent table of the same name shows again
        return
    session.stored[name] = WrittenTable(None, gone(name))
    session.bound.writes.append(Write("drop", gone(name), session.line))
