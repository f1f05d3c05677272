"""The names of tables, stages and files, as a statement gives them."""

import re

from sqlglot import exp

from callisto_dagster.model.spelling import split_name, table_part
from callisto_dagster.sql.expressions.values import Value
from callisto_dagster.sql.records import Location
from callisto_dagster.sql.session import BindSession

_FILE_FORMATS = frozenset({"parquet", "delta", "csv", "json", "orc", "avro", "text", "binaryfile"})
_DATA_FILE = re.compile(r"://|^\.{0,2}/|\.(parquet|csv|tsv|json|jsonl|ndjson|avro|orc)(\.gz|\.zst)?$", re.I)
_STEPS_PER_PIECE = 50
_CREDENTIALS = re.compile(r"(?<=://)[^/@]*:[^/@]*@|\?.*")


def text_of(node: exp.Expr, session: BindSession) -> str | None:
    """The string that a literal, a session variable or a concatenation of them holds."""
    if isinstance(node, exp.Literal | exp.RawString):
        return node.name
    if isinstance(node, exp.DPipe | exp.Concat):
        pieces = [text_of(piece, session) for piece in node.iter_expressions()]
        return None if None in pieces else "".join(filter(None, pieces))
    if isinstance(node, exp.Parameter | exp.Placeholder | exp.Column):
        value = session.variable(node.name.lower())
        return constant_text(value, session) if value else None
    return None


def constant_text(value: Value, session: BindSession) -> str | None:
    """What a variable holds, if it was put together from constants."""
    session.spend(_STEPS_PER_PIECE)
    if isinstance(value.node, exp.Literal | exp.RawString):
        return value.node.name
    is_copy = len(value.inputs) == 1 and value.fp == value.inputs[0].fp
    if not (is_copy or isinstance(value.node, exp.DPipe | exp.Concat)):
        return None
    pieces = [constant_text(piece, session) for piece in value.inputs]
    return None if None in pieces else "".join(filter(None, pieces))


def _dynamic_parts(node: exp.Expr, session: BindSession) -> list[str] | None:
    if isinstance(node, exp.DynamicIdentifier):
        node = node.this
    elif isinstance(node, exp.Anonymous) and node.name.lower() == "identifier" and node.expressions:
        node = node.expressions[0]
    text = text_of(node, session)
    return [table_part(*part, session.dialect) for part in split_name(text)] or None if text else None


def name_parts(table: exp.Expr, session: BindSession) -> list[str] | None:
    """The spelled parts of a table's name; None if it is only known when the statement runs."""
    if type(table) is not exp.Table:
        return _dynamic_parts(table, session)
    parts: list[str] = []
    for key in ("catalog", "db", "this"):
        given = table.args.get(key)
        if given is None or given == "":
            if parts and key == "db":
                parts.append("")
            continue
        for part in given.flatten() if type(given) is exp.Dot else (given,):
            if type(part) is exp.Identifier:
                args = part.args
                mark = "#" if args.get("temporary") else "##" if args.get("global_") else ""
                parts.append(mark + table_part(args["this"], bool(args.get("quoted")), session.dialect))
            elif isinstance(part, exp.Parameter) and session.dialect in ("tsql", "fabric"):
                parts.append(f"#@{part.name.lower()}")
            elif dynamic := _dynamic_parts(part, session):
                parts.extend(dynamic)
            else:
                return None
    return parts or None


def table_named(table: exp.Expr, session: BindSession) -> str | None:
    """The full name of a statement's table, with a note if it cannot be known."""
    parts = name_parts(table.this if isinstance(table, exp.Schema) else table, session)
    if parts is None:
        session.unsupported("", "a table's name is only known when the statement runs", table)
        return None
    return session.qualified(parts)


def location_at(text: str, session: BindSession) -> Location:
    if not text.startswith("@"):
        return Location(_CREDENTIALS.sub("", text))
    stage, _, path = text[1:].partition("/")
    parts = [table_part(*part, session.dialect) for part in split_name(stage)]
    return Location("@" + (session.qualified(parts) if parts and stage != "~" else stage), path)


def location_of(node: exp.Expr, session: BindSession) -> Location | None:
    """The stage or the files that stand where a table could."""
    this = node.args.get("this") if type(node) in (exp.Table, exp.Directory) else node
    if type(this) is exp.Identifier:
        if not this.args.get("quoted"):
            return None
        folder = node.text("db").lower()
        is_file = "/" in this.name if folder in _FILE_FORMATS else not folder and _DATA_FILE.search(this.name)
        return location_at(this.name, session) if is_file else None
    if isinstance(this, exp.Literal) or (isinstance(this, exp.Var) and this.name.startswith("@")):
        return location_at(this.name, session)
    return None
