"""Finds the pieces of a tree's Python that do data work, from what they use and what imports them."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cached_property

from callisto_dagster.model.code_spans import code
from callisto_dagster.model.traversal import reachable
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import Evaluated, UnreadableError, grouped, read_text
from callisto_dagster.readers.patterns import module_path, nearness
from callisto_dagster.readers.scripts.python_code import Import, Piece, Program, program_of
from callisto_dagster.readers.scripts.python_sql import PARSE_ERRORS
from callisto_dagster.readers.scripts.sql_cues import may_hold_sql
from callisto_dagster.readers.unread.signs import python_library

_CONNECTS = re.compile(
    r"\bcreate_engine\(|\b(?:psycopg2?|pymysql|MySQLdb|pyodbc|oracledb|cx_Oracle|sqlite3|asyncpg|connector)\.connect\("
)
_SERVES_PAGES = re.compile(r"(?m)^from (?:django\.(?:http|shortcuts|views)|flask|fastapi|starlette)\b")
_RUN = re.compile(r"%run\b(?:\s|# MAGIC)*+([^\n]*+)")
_IMPORT = re.compile(
    r"(?m)^[ \t\"]*+(?:from[ \t]++([\w.]++)[ \t]++)?import[ \t]++(\((?:[^)#]|#.*+)*+\)|[^\n]*+)"
)


class PythonJobs:
    """`paths` are the tree's Python files, and `run_by_jobs` those that a job of the catalog runs."""

    def __init__(
        self,
        tree: Tree,
        paths: Iterable[str],
        run_by_jobs: Collection[str],
        evaluated: Callable[[str], Evaluated | None],
    ) -> None:
        self._tree, self._paths, self._run_by_jobs = tree, list(paths), run_by_jobs
        self.text, self.evaluated = cache(self._text), evaluated
        self._imports = ImportIndex(self._paths, self.text)

    def _text(self, path: str) -> str:
        try:
            return read_text(self._tree, path) if path in self._tree.files else ""
        except UnreadableError:
            return ""

    def program(self, path: str) -> Program:
        try:
            return program_of(self.text(path))
        except PARSE_ERRORS:
            return Program()

    def whole(self, path: str) -> str | None:
        """Why the whole file does data work, if it does. The words complete "it ..."."""
        if path in self._run_by_jobs:
            return "is run by a job in the catalog"
        sign = python_library(self.text(path))
        return sign.words if sign else None

    def is_evaluated(self, path: str, piece: Piece) -> bool:
        """Whether the piece went into DataFrame jobs, so that comparing those jobs accounts for it."""
        found = self.evaluated(path)
        return found is not None and (piece.line in found.lines or piece.is_import)

    def follows(self, path: str, table: str) -> bool:
        """Whether the file's jobs use this table, if at all, only in ways that are read."""
        found = self.evaluated(path)
        return found is not None and found.follows(table)

    def own_pieces(self, path: str) -> dict[Piece, str]:
        """The pieces that do data work in the file itself and are not evaluated, each with the reason."""
        found = self._own_pieces(path)
        if not self.evaluated(path):
            return found
        around_sql = set(self._around_sql(path))
        return {p: why for p, why in found.items() if p in around_sql or not self.is_evaluated(path, p)}

    def _around_sql(self, path: str) -> list[Piece]:
        """In an evaluated file: the pieces that hold SQL and were not evaluated, and all that they use."""
        program = self.program(path)
        holding = (
            piece for piece in program.pieces if piece.reads_sql or piece.writes_sql or piece.is_column
        )
        return _with_helpers(program, [piece for piece in holding if not self.is_evaluated(path, piece)], ())

    def _own_pieces(self, path: str) -> dict[Piece, str]:
        program = self.program(path)
        # In a web application's views, only the functions that run SQL are data code.
        connects = _CONNECTS.search(self.text(path)) and not _SERVES_PAGES.search(self.text(path))
        reason = self.whole(path) or ("connects to a database" if connects else None)
        if reason := reason or self._started_job(path, program):
            return {
                piece: reason
                for piece in program.pieces
                if not piece.defines or piece.defines - program.in_sql
            }
        found = {piece: "declares a table" for piece in program.pieces if piece.is_column}
        running = [piece for piece in program.pieces if piece.reads_sql] + _around_writes(program)
        return found | dict.fromkeys(_with_helpers(program, running, program.holes), "runs SQL")

    def _started_job(self, path: str, program: Program) -> str | None:
        """The reason for a script that does no data work itself, and runs a module that does."""
        called = {name for piece in program.pieces if not piece.defines for name in piece.uses}
        if "__main__" in self.text(path):
            called = {name for piece in program.pieces for name in piece.uses}
        imports = (wanted for wanted in program.imports if wanted.alias in called)
        modules = (module for wanted in imports for module, _ in self._resolve(wanted, path))
        return next((f"runs {code(module)}" for module in modules if self.whole(module)), None)

    def imported_pieces(self, path: str) -> dict[Piece, str]:
        """The pieces that a job in another file uses, directly or through other modules."""
        importers = set(reachable([path], self._imports.importers))
        found: dict[str, dict[Piece, str]] = defaultdict(dict)
        pending = [(job, job, self._seeds(job)) for job in sorted(importers - {path})]
        while pending:
            job, module, pieces = pending.pop()
            new = [piece for piece in pieces if piece not in found[module]]
            found[module] |= dict.fromkeys(new, f"is imported by {code(job)}")
            program = self.program(module) if new else Program()
            words = {word for piece in new for word in piece.uses | piece.defines} | program.holes
            for wanted in (one for one in program.imports if one.alias in words or one.name == "*"):
                for other, is_module in self._resolve(wanted, module):
                    if other in importers and other != job:
                        names = words if is_module or wanted.name == "*" else {str(wanted.name)}
                        pending.append((job, other, _with_helpers(self.program(other), [], names)))
        return found[path]

    def _seeds(self, path: str) -> list[Piece]:
        if self.evaluated(path):
            return self._around_sql(path)
        if self.whole(path):
            return list(self.program(path).pieces)
        if not may_hold_sql(self.text(path)):
            return []
        program = self.program(path)
        writing = [piece for piece in program.pieces if piece.writes_sql]
        return _with_helpers(program, writing, program.holes) if writing else []

    def _resolve(self, wanted: Import, importer: str) -> Iterator[tuple[str, bool]]:
        """The files that an import may mean, and whether each is the thing imported or only holds it."""
        dotted = wanted.module.lstrip(".")
        level = len(wanted.module) - len(dotted)
        parts = [*(importer.split("/")[:-level] if level else ()), *filter(None, dotted.split("."))]
        for module, is_module in ((parts, wanted.name is None), ([*parts, wanted.name or ""], True)):
            ending = "/" + "/".join(module)
            fitting = [
                path
                for path in self._by_name.get(module[-1] if module else "", ())
                if f"/{module_path(path)}".endswith(ending) and path != importer
            ]
            if fitting:
                yield max(fitting, key=lambda path: (nearness(path, importer), -len(path))), is_module

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return grouped((_module_name(path), path) for path in self._paths)


class ImportIndex:
    def __init__(self, paths: Iterable[str], text: Callable[[str], str]) -> None:
        self._paths, self.text = paths, text

    def importers(self, path: str) -> list[str]:
        """The files that may import this one or run it as a notebook, told from their text."""
        return self._by_imported_word.get(_module_name(path.removesuffix(".ipynb")), [])

    @cached_property
    def _by_imported_word(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._paths:
            text = self.text(path)
            lines = _IMPORT.findall(text) + (
                [("", run) for run in _RUN.findall(text)] if "%run" in text else []
            )
            words = {word for line in lines for word in re.findall(r"\w+", " ".join(line))}
            packages = (
                path.split("/")[:-1] if any(not module.strip(".") and module for module, _ in lines) else []
            )
            for word in {*words, *packages}:
                found[word].append(path)
        return found


def _module_name(path: str) -> str:
    return module_path(path).rpartition("/")[2]


def _around_writes(program: Program) -> list[Piece]:
    """The pieces that hold SQL which writes, and those that call them, directly or not."""
    users = grouped((name, piece) for piece in program.pieces for name in piece.uses)
    writing = (piece for piece in program.pieces if piece.writes_sql)
    return list(reachable(writing, lambda piece: (user for name in piece.defines for user in users[name])))


def _with_helpers(program: Program, pieces: list[Piece], names: Iterable[str]) -> list[Piece]:
    """The pieces, those that define the names, and all that these use in the same file."""
    defining = grouped((name, piece) for piece in program.pieces for name in piece.defines)
    starts = [*pieces, *(piece for name in names for piece in defining[name])]
    found = reachable(starts, lambda piece: (one for name in piece.uses for one in defining.pop(name, ())))
    return list(found)
