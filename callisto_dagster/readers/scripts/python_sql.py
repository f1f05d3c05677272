"""The SQL in a Python file, read from its syntax tree. Nothing in the file runs."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import WORD, UnreadableError, read_text
from callisto_dagster.readers.sandbox.messages import HOLE
from callisto_dagster.readers.scripts.python_strings import StringValues
from callisto_dagster.readers.scripts.sql_cues import is_statement, may_hold_sql, may_hold_statement
from callisto_dagster.readers.sql_text import written_names

MAX_PYTHON_CHARS = 2_000_000
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
# These replace a SQL string in the syntax tree once it has been extracted.
READS, WRITES = "\0reads", "\0writes"

# The commonest nodes, none of which can hold a string.
_LEAVES = (ast.Name, ast.expr_context, ast.operator, ast.cmpop, ast.alias)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign)
_MAY_BE_TEXT = (ast.Constant, ast.JoinedStr, ast.BinOp, ast.Call)
_DOTTED = re.compile(r"[\w.]++")
_PRINTS = ("print", "echo", "debug", "info", "warn", "warning", "error", "exception", "critical")
_MESSAGES, _LOGGING = (*_PRINTS, "input"), (*_PRINTS, "show", "printSchema")
# These arguments describe a task or control its retries and scheduling. They do not affect its data.
NOT_LOGIC = frozenset({
    "help", "description", "doc", "doc_md", "owner", "tags", "email", "email_on_failure", "email_on_retry",
    "retries", "retry_delay", "execution_timeout", "sla", "pool", "priority_weight",
    "help_text", "verbose_name", "comment",
})  # fmt: skip
# Those arguments are ignored only in these calls: to a DataFrame, `email=` is a column.
DESCRIBED = re.compile(
    r"(?i:.*(?:operator|sensor|dag))|task|asset|op|job|flow|TaskGroup|table|view|add_argument|ArgumentParser"
    r"|option|command|Column|mapped_column|ForeignKey|[A-Z]\w*Field"
)
# A message may call these without doing anything to data.
_HARMLESS_CALLS = (
    "str", "repr", "len", "format", "count", "join", "round", "now", "time", "isoformat", "head",
)  # fmt: skip


@dataclass(frozen=True)
class EmbeddedSql:
    name: str  # of the task, variable or function that holds it, so that it survives edits elsewhere
    text: str
    lines: tuple[int, ...]
    params: dict[str, Any]


@dataclass
class Module:
    statements: list[EmbeddedSql] = field(default_factory=list)
    # The `.sql` files that it runs, each time with its `params`.
    templates: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    # Its strings that could be a table's name, and so could fill a hole in its SQL.
    names: list[str] = field(default_factory=list)
    # All but its SQL, docstrings, logging and descriptions.
    remainder: ast.Module = field(default_factory=lambda: ast.Module([], []))
    inlined: set[str] = field(default_factory=set)  # the constants that went into its SQL
    hole_words: set[str] = field(default_factory=set)  # the names whose values its SQL lacks


@lru_cache(maxsize=1024)
def embedded_texts(text: str) -> set[str]:
    """The SQL that `parse_python` finds, stripped."""
    try:
        return (
            {found.text.strip() for found in parse_python(text).statements} if may_hold_sql(text) else set()
        )
    except PARSE_ERRORS:
        return set()


def read_python(tree: Tree, path: str) -> Module:
    """For its statements and templates. A file that only names SQL files is just checked for its syntax."""
    text = read_text(tree, path)
    try:
        if "params" in text or may_hold_statement(text):
            return _extracted(text)
        _parsed(text)
        return Module()
    except PARSE_ERRORS as error:
        reason = f"the Python cannot be parsed: {getattr(error, 'msg', error)}"
        raise UnreadableError(
            path, reason, "Fix the file, or exclude it.", getattr(error, "lineno", None)
        ) from error


def _parsed(text: str) -> ast.Module:
    if len(text) > MAX_PYTHON_CHARS:
        raise ValueError(f"it is longer than {MAX_PYTHON_CHARS:,} characters")
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


@lru_cache(maxsize=1024)
def parse_python(text: str) -> Module:
    return _extracted(text)


def _extracted(text: str) -> Module:
    tree = _parsed(text)
    _join_appended(tree, {})
    finder = _SqlExtractor(_constants(tree))
    finder.module.remainder = finder.visit(tree)
    return finder.module


def _join_appended(node: ast.AST, begun: dict[str, ast.Assign]) -> None:
    """Moves each `query += ...` into the assignment that began the string, as if every branch were taken."""
    blocks = (getattr(node, name, ()) for name in ("body", "handlers", "orelse", "finalbody"))
    for child in (one for block in blocks for one in block):
        match child:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str()) | ast.JoinedStr()):
                begun[name] = child
            case ast.AugAssign(target=ast.Name(id=name), op=ast.Add()) if name in begun:
                start = begun[name]
                start.value = ast.copy_location(ast.BinOp(start.value, ast.Add(), child.value), start.value)
                child.value = ast.copy_location(ast.Constant(""), child.value)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                _join_appended(child, {})
            case ast.stmt() | ast.ExceptHandler():
                _join_appended(child, begun)


def _constants(tree: ast.Module) -> dict[str, ast.expr]:
    """The names that are assigned exactly once in the whole file."""
    stores: Counter[str] = Counter()
    values: dict[str, ast.expr] = {}
    nodes: list[object] = [tree]
    for node in nodes:
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                stores[node.id] += 1
        elif isinstance(node, list):
            nodes += node
        elif isinstance(node, ast.AST) and not isinstance(node, ast.Constant):
            if isinstance(node, ast.arg):
                stores[node.arg] += 1
            elif isinstance(node, _ASSIGNMENTS):
                values.update(_assigned(node))
            nodes += vars(node).values()  # Half the time of `ast.walk`.
    return {name: value for name, value in values.items() if stores[name] == 1}


def _assigned(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case (
            ast.Assign(targets=[ast.Name(id=name)], value=value)
            | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
        ):
            yield name, value


class _SqlExtractor(ast.NodeTransformer):
    """Takes the SQL, the docstrings and the like out of a tree, which leaves its other logic."""

    def __init__(self, constants: dict[str, ast.expr]) -> None:
        self.module = Module()
        self._strings = StringValues(constants)
        self._labels: list[str] = []
        self._params: dict[str, Any] = {}
        self._counts: Counter[str] = Counter()
        self._variables: dict[str, EmbeddedSql] = {}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _LEAVES) or (
            isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
        ):
            return node
        if isinstance(node, ast.stmt) and does_nothing(node):
            return None
        if isinstance(node, ast.Call) and _is_message(node):
            return node
        if isinstance(node, _MAY_BE_TEXT) and self._take(node):
            return ast.Constant(WRITES if written_names(self.module.statements[-1].text) else READS)
        if isinstance(node, ast.Constant):
            return node
        outer = self._labels, self._params
        if label := self._label(node):
            self._labels = [*self._labels, label]
        if isinstance(node, ast.Call) and (params := _keyword(node, "params")):
            given = self._strings.literal(params)
            self._params = self._params | given if isinstance(given, dict) else self._params
        # A copy, since the constants must stay as they were written.
        result = self.generic_visit(self._without_descriptions(_shallow_copy(node)))
        is_dag = isinstance(node, ast.Call) and _is_dag(node.func)
        self._labels, self._params = outer[0], self._params if is_dag else outer[1]
        return result

    def _without_descriptions(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Call) and node.keywords and DESCRIBED.fullmatch(_last_name(node.func)):
            # The `params` of a task are compared in the SQL that they fill, if all of them are known.
            is_sql_task = any(named.arg == "sql" for named in node.keywords)
            node.keywords = [
                named
                for named in node.keywords
                if named.arg not in NOT_LOGIC
                and not (named.arg == "params" and is_sql_task and _is_literal(named.value))
            ]
        elif isinstance(node, ast.Dict) and any(
            _last_name(key) in ("retries", "start_date", "depends_on_past") for key in node.keys
        ):
            kept = [
                pair
                for pair in zip(node.keys, node.values, strict=True)
                if _last_name(pair[0]) not in NOT_LOGIC
            ]
            node.keys, node.values = [key for key, _ in kept], [value for _, value in kept]
        return node

    def _label(self, node: ast.AST) -> str | None:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            return node.name
        if isinstance(node, ast.Call):
            task_id = _keyword(node, "task_id")
            return self._strings.text(task_id) if task_id else None
        return next((name for name, _ in _assigned(node)), None) if isinstance(node, _ASSIGNMENTS) else None

    def _take(self, node: ast.expr) -> bool:
        self._strings.inlined = set()
        text = self._strings.text(node)
        if text is not None and text.endswith(".sql") and "\n" not in text:
            self.module.templates.append((text, self._params))
        elif text and _DOTTED.fullmatch(text):
            self.module.names.append(text)
        if text is None or not is_statement(text):
            return False
        self.module.inlined |= self._strings.inlined
        self.module.hole_words |= {word for hole in HOLE.findall(text) for word in WORD.findall(hole)}
        # A pattern that is filled in here is not also a statement of its own.
        patterns = [self._variables.pop(name) for name in self._strings.inlined if name in self._variables]
        self.module.statements = [found for found in self.module.statements if found not in patterns]
        label = ".".join(self._labels) or "sql"
        self._counts[label] += 1
        name = label if self._counts[label] == 1 else f"{label}.{self._counts[label]}"
        last = node.end_lineno or node.lineno
        lines = tuple(min(node.lineno + offset, last) for offset in range(text.count("\n") + 1))
        self.module.statements.append(
            EmbeddedSql(name, text, patterns[0].lines if patterns else lines, self._params)
        )
        self._variables[self._labels[-1] if self._labels else ""] = self.module.statements[-1]
        return True


def _keyword(call: ast.Call, name: str) -> ast.expr | None:
    for named in call.keywords:
        if named.arg == name:
            return named.value
    return None


def _last_name(node: ast.AST | None) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "value", ""))


def _is_dag(function: ast.expr) -> bool:
    return isinstance(function, (ast.Name, ast.Attribute)) and _last_name(function).lower().endswith("dag")


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(inner, ast.Name) for inner in ast.walk(node))


def does_nothing(node: ast.AST) -> bool:
    """Whether the node is a docstring, a log message, or a migration's `downgrade`."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.FunctionDef(name="downgrade"):
            return True
        case ast.Expr(value=ast.Call(func=function) as call) if _last_name(function) in _LOGGING:
            inner = (one for one in ast.walk(call) if isinstance(one, ast.Call) and one is not call)
            is_redirected = any(named.arg == "file" for named in call.keywords)
            return not is_redirected and all(_last_name(one.func) in _HARMLESS_CALLS for one in inner)
    return False


def _is_message(node: ast.AST) -> bool:
    """Whether it is a log or error message, where text such as "select one from the list" is not SQL."""
    match node:
        case ast.Call(
            func=ast.Name(id=name) | ast.Attribute(attr=name), args=[ast.Constant() | ast.JoinedStr(), *_]
        ):
            return name in _MESSAGES or name.endswith(("Error", "Exception"))
    return False


def _shallow_copy(node: ast.AST) -> ast.AST:
    copy = type(node).__new__(type(node))
    copy.__dict__ = {name: one[:] if type(one) is list else one for name, one in vars(node).items()}
    return copy
