"""Splits a Python file's logic, apart from its SQL, into pieces that can be compared between two sides."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dataframe.python.code_digest import code_digest
from callisto_dagster.readers.scripts.python_sql import PARSE_ERRORS, READS, WRITES, parse_python

_FIELD = re.compile(r"Column|mapped_column|Table|ForeignKey|[A-Z]\w*Field")
_ORM = re.compile(r"(?m)^\s*(?:from|import) (?:sqlalchemy|sqlmodel|peewee|django\.db|flask_sqlalchemy)")
_OF_A_SQL_TASK = frozenset({"task_id", "sql", "query", "dag", "autocommit", "split_statements"})
_PURE_CALLS = frozenset({"getLogger", "get_logger", "timedelta", "datetime"})


@dataclass(frozen=True)
class Piece:
    """A function, a member of a class, or one statement of the module."""

    digest: str
    line: int
    defines: frozenset[str] = frozenset()
    uses: frozenset[str] = frozenset()  # names and attributes
    is_inert: bool = (
        False  # adding it does nothing until other code changes too, or only runs SQL that we read
    )
    reads_sql: bool = False
    writes_sql: bool = False
    is_column: bool = False  # it declares a table or a column to an ORM
    is_import: bool = False
    # For a function: a hash that also ignores the names of its parameters and variables.
    shape: str = field(default="", compare=False)
    is_member: bool = False  # a method, whose place among the others does not matter


@dataclass(frozen=True)
class Import:
    module: str  # with a leading dot for each level of a relative import
    name: str | None  # None for the module itself
    alias: str


@dataclass(frozen=True)
class Program:
    pieces: tuple[Piece, ...] = ()
    imports: tuple[Import, ...] = ()
    in_sql: frozenset[str] = frozenset()  # constants that the file uses only inside its SQL
    holes: frozenset[str] = frozenset()  # the words of its SQL that only running it would fill in


def python_logic(text: str) -> str:
    """The same for two files that differ only in comments, layout, docstrings and logging."""
    try:
        statements = [found.text for found in parse_python(text).statements]
        return repr_digest([piece.digest for piece in program_of(text).pieces], statements)
    except PARSE_ERRORS:
        return repr_digest(text)


@lru_cache(maxsize=1024)
def program_of(text: str) -> Program:
    """Raises what `ast.parse` does."""
    module = parse_python(text)
    has_orm = _ORM.search(text) is not None
    pieces = tuple(_pieces(module.remainder.body, "", has_orm))
    used = {name for piece in pieces for name in piece.uses}
    imports = tuple(found for node in ast.walk(module.remainder) for found in _imports(node))
    return Program(pieces, imports, frozenset(module.inlined - used), frozenset(module.hole_words))


def _imports(node: ast.AST) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        yield from (Import(one.name, None, one.asname or one.name.partition(".")[0]) for one in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        yield from (Import(module, one.name, one.asname or one.name) for one in node.names)


def _pieces(body: list[ast.stmt], owner: str, has_orm: bool) -> Iterator[Piece]:
    for node in body:
        match node:
            case ast.Pass():
                pass
            case ast.Import() | ast.ImportFrom():
                for found in _imports(node):
                    yield Piece(
                        repr_digest(found),
                        node.lineno,
                        frozenset({found.alias}),
                        is_inert=True,
                        is_import=True,
                    )
            case ast.ClassDef():
                heading = [*node.bases, *node.keywords, *node.decorator_list]
                yield _piece(heading, node, {node.name}, owner + node.name, is_inert=not node.decorator_list)
                yield from _pieces(node.body, owner or node.name, has_orm)
            case ast.With():
                yield _piece(list(node.items), node, {owner}, owner)
                yield from _pieces(node.body, owner, has_orm)
            case ast.Expr(value=ast.BinOp(op=ast.RShift() | ast.LShift()) as chain):
                for edge in _task_order(chain):
                    yield Piece(repr_digest(edge), node.lineno, is_inert=True)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield _piece(
                    [node], node, {owner or node.name}, owner, is_inert=not (owner or node.decorator_list)
                )
            case _:
                stored = {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and _is_stored(one)}
                is_column = has_orm and _declares_column(node, stored)
                is_inert = is_column or _is_sql_task(node)
                # A statement that stores nothing may still change what it names, as `COLUMNS.append` does.
                yield _piece(
                    [node], node, {owner} if owner else stored or _words(node), owner, is_inert, is_column
                )


def _piece(
    nodes: list[ast.AST],
    at: ast.stmt,
    defines: set[str],
    owner: str,
    is_inert: bool = False,
    is_column: bool = False,
) -> Piece:
    marks = {one.value for node in nodes for one in ast.walk(node) if isinstance(one, ast.Constant)}
    return Piece(
        repr_digest(owner, *map(ast.dump, nodes)),
        at.lineno,
        frozenset(defines - {""}),
        frozenset(word for node in nodes for word in _words(node)),
        is_inert,
        READS in marks,
        WRITES in marks,
        is_column,
        shape=_shape(at, owner),
        is_member=bool(owner) and isinstance(at, ast.FunctionDef | ast.AsyncFunctionDef),
    )


def _shape(node: ast.stmt, owner: str) -> str:
    if not isinstance(node, ast.FunctionDef):
        return ""
    code = code_digest(node)
    return repr_digest(owner, node.name, code.hash, code.free_names, *map(ast.dump, node.decorator_list))


def _is_stored(name: ast.Name) -> bool:
    return not isinstance(name.ctx, ast.Load)


def _words(node: ast.AST) -> set[str]:
    return {
        one.attr if isinstance(one, ast.Attribute) else one.id
        for one in ast.walk(node)
        if isinstance(one, ast.Attribute) or (isinstance(one, ast.Name) and not _is_stored(one))
    }


def _called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _declares_column(node: ast.stmt, stored: set[str]) -> bool:
    value = getattr(node, "value", node)
    is_form = isinstance(value, ast.Call) and ast.unparse(value.func).startswith(("forms.", "serializers."))
    is_named = not stored.isdisjoint({"__tablename__", "db_table"})
    return is_named or (not is_form and _FIELD.fullmatch(_called(value)) is not None)


def _is_sql_task(node: ast.stmt) -> bool:
    """Whether all that it does is to hand an operator SQL that is read as a script, or to name such SQL."""
    value = getattr(node, "value", None)
    if isinstance(value, ast.Constant):
        return value.value in (READS, WRITES)
    if not isinstance(value, ast.Call):
        return False
    if _called(value) in _PURE_CALLS:
        return True
    given = {keyword.arg or "": keyword.value for keyword in value.keywords}
    is_plain = all(name in _OF_A_SQL_TASK or name.endswith("conn_id") for name in given)
    return is_plain and _called(value).endswith("Operator") and isinstance(given.get("sql"), ast.Constant)


def _task_order(chain: ast.expr) -> Iterator[tuple[str, str]]:
    """Each pair of tasks of which the first runs before the second."""
    while isinstance(chain, ast.BinOp) and isinstance(chain.op, ast.RShift | ast.LShift):
        left = chain.left.right if isinstance(chain.left, ast.BinOp) else chain.left
        sides = [[ast.dump(task) for task in getattr(side, "elts", [side])] for side in (left, chain.right)]
        first, second = sides if isinstance(chain.op, ast.RShift) else sides[::-1]
        yield from ((one, other) for one in first for other in second)
        chain = chain.left
