"""Finds the Python procedures of a script, so that a reader of DataFrame code can put SQL in their place."""

from msgspec import Struct

from callisto_dagster.sql.parser.parsing import ScriptParser
from callisto_dagster.sql.routines.languages.python_values import USES_FRAMES
from callisto_dagster.sql.routines.routine import RoutineStatement
from callisto_dagster.sql.routines.scripting.control import Problems


class PythonProcedure(Struct, frozen=True):
    code: str
    handler: str
    """Empty if the statement names none."""
    parameters: tuple[str, ...]
    """Their names in SQL. The handler takes them in this order, after the session."""
    first_line: int
    """The line of the script on which the code starts."""
    start: int
    end: int
    """With `start`, where the quoted code stands in the script."""
    uses_frames: bool
    """If False, it only sends SQL, which the binder reads by itself."""

    def as_sql(self, statements: str) -> str:
        """The text to put from `start` to `end`. The last LANGUAGE of a statement is the one that counts."""
        return f"$$ begin {statements}\n; end $$ language sql"


def python_procedures(sql: str) -> list[PythonProcedure]:
    if "python" not in sql.lower():
        return []
    found = []
    for statement in ScriptParser(sql, "snowflake", 0).read().statements:
        routine = statement.action.routine if isinstance(statement.action, RoutineStatement) else None
        if routine is None or (routine.header.kind, routine.header.language) != ("procedure", "PYTHON"):
            continue
        problems = [one.action for one in routine.statements if isinstance(one.action, Problems)]
        uses_frames = any(USES_FRAMES in note.message for one in problems for note in one.notes)
        names = tuple(one.name for one in routine.header.inputs)
        for body in routine.header.body:
            if sql[body.start : body.end + 1].startswith(("$$", "'")):
                line = sql.count("\n", 0, body.start) + 1
                place = (line, body.start, body.end + 1)
                found.append(PythonProcedure(body.text, routine.header.handler, names, *place, uses_frames))
    return found
