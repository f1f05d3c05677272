"""Statements about objects that are no tables, and how such an object is defined and looked up.

An object is a `Relation` under a name from `model.objects`, so it is ordered, compared and deleted as a table
is. A difference in its columns or rows is reported. One in its `definitions` only binds its users again.
"""

from abc import ABC, abstractmethod

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.objects import object_kind, plain_name
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.records import Relation, WriteKind
from callisto_dagster.sql.session import BindSession, WrittenTable
from callisto_dagster.sql.statements.writing import write_of


class ObjectStatement(ABC):
    """A statement that is read from its tokens, since sqlglot has no tree for it, and that binds itself."""

    lasts = False
    """What it defines goes on reading tables after an applied migration has made it, as a view does."""
    is_setting = False
    """The statements after it may depend on it, as on USE or SET."""

    @abstractmethod
    def bind(self, frame: BindContext) -> None: ...


class ObjectBody(ObjectStatement):
    """The statements that an object, such as a task or a procedure, runs after it has been created."""

    text: str
    """The owner's CREATE statement. The body runs for as long as the owner has a definition of this text."""
    digest = ""
    """If given, a hash of that statement that ignores layout and comments, also inside a quoted body."""

    @abstractmethod
    def owner(self, session: BindSession) -> str | None:
        """The object's name, with its kind."""


def current_object(name: str, session: BindSession) -> Relation | None:
    """The object as it stands, under its canonical name. It may be `gone`; None if it is not known."""
    known = None if name in session.stored else session.find(name)
    stored = session.stored.get(known.name if known else name)
    relation = stored.relation if stored else known
    # A caller may answer for any name with a relation of which nothing is known.
    is_known = relation and (relation.gone or relation.definitions or relation.options or not relation.open)
    return relation if is_known else None


def use_object(name: str, session: BindSession, node: exp.Expr | None = None) -> Relation | None:
    """An object that the statement needs. None if it is not known, or is gone, which is an error."""
    if name not in session.created:
        session.found.objects.append(name)
    relation = current_object(name, session)
    if relation is None:
        return None
    if not session.is_temporary_object(relation.name):
        session.found.reads.append(relation.name)
    if relation.gone:
        message = f"{object_kind(name)} {plain_name(relation.name)} does not exist"
        session.error("missing_table", relation.name, message, node, (relation.name,))
    return None if relation.gone else relation


def define_object(
    name: str, session: BindSession, relation: Relation, kind: WriteKind = "object", temporary: bool = False
) -> None:
    """Records the object as the statement leaves it. A temporary one is seen by this script alone."""
    name = name if temporary else session.canonical(name)
    relation = replace(relation, name=name)
    session.written.append(name)
    session.stored[name] = WrittenTable(None, relation, is_temporary_object=temporary)
    if kind == "object":
        session.created.add(name)
    if not temporary:
        session.bound.writes.append(write_of(kind, relation, session.line, session.found, {}))
