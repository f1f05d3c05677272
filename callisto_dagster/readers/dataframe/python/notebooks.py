"""Turns a Databricks notebook or an `.ipynb` file into one Python module, with the file's own line numbers.

A magic command becomes a call of the built-in `%magic`, a name that no Python code can use.
"""

import ast
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = "%magic"

_HEADER = "# Databricks notebook source"
_SEPARATOR = re.compile(r"# COMMAND -{3,}\s*")
_MAGIC_PREFIX = re.compile(r"# MAGIC ?")
_COMMAND = re.compile(r"\s*(%%?|!)(\w*)[ \t]*(.*)")
_CELL_COMMANDS = ("sql", "scala", "r", "sh", "fs", "md", "run")
_WRAPPERS = ("python", "py", "pyspark", "time", "capture")
_SOURCE_KEY = re.compile(r'\s*"source": *')


class NotebookLine(NamedTuple):
    number: int
    text: str


def is_notebook(text: str) -> bool:
    return text.startswith(_HEADER)


def parse_notebook(text: str, is_json: bool) -> ast.Module:
    """Raises what `ast.parse` does."""
    try:
        cells = list(_json_cells(text) if is_json else _databricks_cells(text))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("it is not a notebook") from error
    return ast.Module([statement for cell in cells for statement in _statements(cell)], [])


def _databricks_cells(text: str) -> Iterator[list[NotebookLine]]:
    cell: list[NotebookLine] = []
    for number, line in enumerate(text.split("\n"), 1):
        if _SEPARATOR.fullmatch(line):
            yield cell
            cell = []
        elif not line.startswith((_HEADER, "# DBTITLE")):
            cell.append(
                NotebookLine(number, _MAGIC_PREFIX.sub("", line, 1) if line.startswith("# MAGIC") else line)
            )
    yield cell


def _json_cells(text: str) -> Iterator[list[NotebookLine]]:
    """Jupyter saves each line of a cell on a line of the file, below the key `source`."""
    notebook = json.loads(text)
    metadata = notebook.get("metadata", {})
    language = metadata.get("application/vnd.databricks.v1+notebook", {}).get("language")
    language = language or metadata.get("language_info", {}).get("name") or "python"
    starts = [number for number, line in enumerate(text.split("\n"), 1) if _SOURCE_KEY.match(line)]
    is_laid_out = len(starts) == len(notebook["cells"])
    for at, cell in enumerate(notebook["cells"]):
        if cell["cell_type"] != "code":
            continue
        is_listed = is_laid_out and isinstance(cell["source"], list)
        first = starts[at] + is_listed if is_laid_out else 1
        texts = "".join(cell["source"]).replace("\r\n", "\n").split("\n")
        lines = [NotebookLine(first + offset * is_listed, line) for offset, line in enumerate(texts)]
        own = cell.get("metadata", {}).get("language") or language
        if own.lower() != "python" and not texts[0].startswith("%"):
            lines.insert(0, NotebookLine(first, f"%{own.lower()}"))
        yield lines


def _statements(cell: list[NotebookLine]) -> list[ast.stmt]:
    start = next((at for at, line in enumerate(cell) if line.text.strip()), len(cell))
    cell = cell[start:]
    command = _COMMAND.fullmatch(cell[0].text) if cell else None
    if command and command[2] in _WRAPPERS and not command[3].strip("- \t"):
        return _statements(cell[1:])
    is_whole_cell = command and (command[1] == "%%" or command[2].partition("-")[0] in _CELL_COMMANDS)
    if command and is_whole_cell:
        body = "\n".join([command[3], *(line.text for line in cell[1:])])
        return [_magic(command[2], body, cell[0].number, cell[-1].number)]
    try:
        tree = ast.parse("\n".join(line.text for line in cell))
    except SyntaxError:
        tree = ast.parse("\n".join(map(_without_line_magic, cell)))
    for node in ast.walk(tree):
        for name in ("lineno", "end_lineno"):
            if number := getattr(node, name, None):
                setattr(node, name, cell[min(number, len(cell)) - 1].number)
        if isinstance(node, ast.Name) and node.id == "__magic__":
            node.id = MAGIC
    return tree.body


def _without_line_magic(line: NotebookLine) -> str:
    command = _COMMAND.fullmatch(line.text)
    if command is None or not command[2]:
        return line.text
    indent = line.text[: command.start(1)]
    return f"{indent}__magic__({command[2]!r}, {command[3]!r})"


def _magic(name: str, body: str, first: int, last: int) -> ast.stmt:
    call = ast.Call(ast.Name(MAGIC, ast.Load()), [ast.Constant(name), ast.Constant(body)], [])
    statement = ast.Expr(call, lineno=first, end_lineno=last, col_offset=0, end_col_offset=0)
    return ast.fix_missing_locations(statement)
