"""Databricks notebooks whose language is SQL."""

import re

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import repr_digest

_HEADER = "-- Databricks notebook source"
_SEPARATOR = re.compile(r"(?m)^-- COMMAND -{3,}[ \t]*$")
_MAGIC = re.compile(r"(?m)^-- MAGIC ?(.*)$")
_COMMAND = re.compile(r"\s*%(\w+)")


def as_script(text: str) -> tuple[str, list[Skipped]]:
    """Ends each cell with a semicolon, line for line. Also gives the cells that are in another language."""
    if not text.startswith(_HEADER):
        return text, []
    cells, skipped, line = [], [], 1
    for cell in _SEPARATOR.split(text):
        magic = "\n".join(_MAGIC.findall(cell))
        command = found[1] if (found := _COMMAND.match(magic)) else "md"
        if command == "sql":
            cell = _MAGIC.sub(r"\1", cell).replace("%sql", "", 1)
        elif command not in ("md", "pip"):
            skipped.append(Skipped(what=f"a `%{command}` cell", digest=repr_digest(magic.split()), line=line))
        cells.append(cell)
        line += cell.count("\n")
    return ";".join(cells), skipped
