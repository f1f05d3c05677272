"""A parsed function or procedure, and how its definitions are kept and found again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.objects import object_name
from callisto_dagster.model.spelling import name_parts
from callisto_dagster.sql.objects.statement import ObjectStatement, current_object, use_object
from callisto_dagster.sql.records import ObjectDefinition, Relation
from callisto_dagster.sql.routines.header import RoutineHeader, signature_of
from callisto_dagster.sql.session import BindSession

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import Statement


class Routine(Struct, eq=False):
    header: RoutineHeader
    text: str
    """The whole CREATE statement."""
    digest: str
    """A hash of the parameters, the options and the body that ignores layout and comments."""
    body_digest: str
    result: exp.Expr | None = None
    """The expression or the query, if that is all of the body."""
    line_shift: int = 0
    statements: Sequence["Statement"] = ()
    """The body, if it is procedural. In T-SQL, what comes before `result`."""
    functions: frozenset[str] = frozenset()
    changes_tables: bool = False
    """It is a procedure, or a function of Postgres that writes."""

    def definition(self, name: str, session: BindSession) -> ObjectDefinition:
        """`name` is the routine's plain name. Snowflake looks for the body's tables in its schema."""
        database, schema = session.database, session.schema
        if session.dialect == "snowflake" and not self.header.runs_as_caller:
            database, schema, _ = [None, None, *name_parts(name)][-3:]
        signature = signature_of(self.header.inputs, session.dialect)
        return ObjectDefinition(
            self.text, session.dialect, database, schema, signature, self.digest, "", self.functions
        )


class RoutineStatement(ObjectStatement):
    """A statement that creates a routine."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine


Overload = tuple[ObjectDefinition, Routine]


def overloads_of(relation: Relation, session: BindSession) -> list[Overload]:
    parsed = ((one, session.statement_of(one)) for one in relation.definitions)
    return [(one, found.routine) for one, found in parsed if isinstance(found, RoutineStatement)]


def find_routine(
    kind: str, parts: Sequence[str], session: BindSession, node: exp.Expr | None
) -> Relation | None:
    """A name of one part may also be a temporary routine's, or lie on the session's search path."""
    names = dict.fromkeys(object_name(kind, name) for name in (session.qualified(parts), ".".join(parts)))
    known = [name for name in names if current_object(name, session)]
    temporary = [name for name in known if session.is_temporary_object(name)]
    for name in temporary[:1] or known[:1] or names:
        if relation := use_object(name, session, node):
            return relation
    return None
