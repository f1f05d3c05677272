"""An object's options as they stand, and the statements that every kind has: DROP and RENAME."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.objects import OBJECT_KINDS, object_name
from callisto_dagster.sql.objects.header import ObjectHeader
from callisto_dagster.sql.objects.statement import ObjectStatement, current_object, define_object, use_object
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.records import Relation
from callisto_dagster.sql.records.declare import declare
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.writing import remove, revise_write, store


def full_name(kind: str, name: exp.Expr, session: BindSession) -> str | None:
    """The name to look up. What a query reads as a table, such as a stream, has a table's name."""
    plain = table_named(name, session)
    return object_name(kind, plain) if plain and kind in OBJECT_KINDS else plain


def with_options(relation: Relation, given: Mapping[str, str], unset: Iterable[str] = ()) -> Relation:
    options = dict(relation.options) | dict(given)
    for name in unset:
        options.pop(name, None)
        if relation.open:  # It may have had the option, for all we know.
            options[name] = "unset"
    return replace(relation, options=tuple(sorted(options.items())))


def create_object(header: ObjectHeader, name: str, relation: Relation, session: BindSession) -> None:
    define_object(name, session, relation, temporary=header.is_temporary)
    if not header.is_temporary:
        note_creation(header, session)


def note_creation(header: ObjectHeader, session: BindSession) -> None:
    """Records in the last write what becomes of an earlier object of that name, and of its grants."""
    revise_write(
        session, -1, replaces=header.replaces, in_place=header.in_place, copies_grants=header.copies_grants
    )


def object_to_alter(header: ObjectHeader, session: BindSession) -> Relation | None:
    """The object under its canonical name, open if it is not known. None if there is nothing to alter."""
    name = full_name(header.kind, header.name, session)
    if name is None:
        return None
    earlier = current_object(name, session)
    if earlier and earlier.gone:
        if not header.if_exists:
            use_object(name, session, header.name)
            define_object(name, session, earlier, "alter")
        return None
    return earlier or declare(session.canonical(name))


class DropObject(ObjectStatement):
    def __init__(self, header: ObjectHeader) -> None:
        self._header = header

    def bind(self, frame: BindContext) -> None:
        if name := full_name(self._header.kind, self._header.name, frame.session):
            remove(frame.session.canonical(name), frame.session)


class RenameObject(ObjectStatement):
    def __init__(self, header: ObjectHeader, new_name: exp.Expr) -> None:
        self._header, self._new_name = header, new_name

    def bind(self, frame: BindContext) -> None:
        session, kind = frame.session, self._header.kind
        new = full_name(kind, self._new_name, session)
        earlier = object_to_alter(self._header, session) if kind in OBJECT_KINDS else None
        if new and earlier:
            remove(earlier.name, session)
            define_object(new, session, earlier)
        elif new and kind not in OBJECT_KINDS and (old := table_named(self._header.name, session)):
            old = session.canonical(old)
            rel, options = session.read(old, self._header.name), session.options(old)
            remove(old, session)
            store(session.canonical(new), "rename", rel, session, False, options=options, other=old)
