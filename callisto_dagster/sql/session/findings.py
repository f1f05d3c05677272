"""What binding a statement finds, and where in the script."""

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.records import (
    Clause,
    ErrorKind,
    NoteKind,
    Reference,
    RestsOn,
    SqlProblem,
)


class Findings(Struct, eq=False):
    """The reads and problems of one statement or CTE. Most engines never check a CTE that is not used."""

    reads: list[str] = []
    needs: list[str] = []
    """The reads that the script had not created by then."""
    objects: list[str] = []
    """The functions and other objects that it may use, and that the script had not created by then."""
    errors: list[SqlProblem] = []
    notes: list[SqlProblem] = []
    references: list[Reference] = []
    clauses: list[Clause] = []
    used: list["Findings"] = []

    def with_used(self) -> list["Findings"]:
        return list(reachable([self], lambda findings: findings.used))


class ProblemLog:
    """Records the errors and notes of the current statement, each with its place."""

    def __init__(self) -> None:
        self.found = Findings()
        self.line = 1
        self._line_shift = 0
        self._call_site: tuple[int, int] | None = None

    def place(self, node: exp.Expr | None) -> tuple[int, int]:
        """The line and column of a node's first name or literal, else of what surrounds it."""
        if self._call_site:
            return self._call_site
        while node is not None:
            start = node.parts[0] if isinstance(node, exp.Column | exp.Table) and node.parts else node
            for part in start.dfs():
                line = part.meta_get("line")
                if line is not None:
                    width = part.meta["end"] - part.meta["start"]
                    return line + self._line_shift, max(part.meta["col"] - width, 1)
            node = node.parent
        return self.line, 1

    def error(
        self,
        kind: ErrorKind,
        name: str,
        message: str,
        node: exp.Expr | None,
        tables: tuple[str, ...] = (),
        rests_on: RestsOn = "",
    ) -> None:
        rests_on = "dialect" if kind in ("type", "ungrouped_column") else rests_on
        self.found.errors.append(SqlProblem(*self.place(node), kind, name, message, tables, rests_on))

    def note(
        self, kind: NoteKind, name: str, message: str, node: exp.Expr | None, tables: tuple[str, ...] = ()
    ) -> None:
        self.found.notes.append(SqlProblem(*self.place(node), kind, name, message, tables))

    def unsupported(self, name: str, message: str, node: exp.Expr | None) -> None:
        self.note("unsupported", name, message, node)
