"""The small estate that the binder's cases are written against, and the format of their files."""

from pathlib import Path

import pytest

from callisto_dagster.sql import bind, declare, gone, parse

TABLES = {
    "o": {"id": "int", "cid": "int", "status": "varchar", "amt": "int", "day": "date"},
    "c": {"cid": "int", "name": "varchar", "land": "varchar"},
    "r": {"rid": "int", "id": "int", "back": "int"},
    "t": {"k": "int", "v": "int"},
    "e": {
        "eid": "int",
        "doc": "variant",
        "tags": "array<string>",
        "attrs": "map<string,string>",
        "home": "struct<city:string,zip:int>",
        "lines": "array<struct<sku:string,qty:int>>",
    },
}
KNOWN = {name: declare(name, columns) for name, columns in TABLES.items()} | {"lost": gone("lost")}


def bound(sql, dialect="snowflake", known=KNOWN, **options):
    return bind(parse(sql, dialect), known.get, **options)


def cases(name):
    """Paragraphs of a case file: `dialect: title`, SQL, a line `--`, and what is expected."""
    text = (Path(__file__).parent / "cases" / f"{name}.txt").read_text(encoding="utf-8")
    for paragraph in text.strip().split("\n\n"):
        title, _, body = paragraph.partition("\n")
        sql, _, expected = body.partition("\n--")
        yield pytest.param(title.partition(":")[0], sql, expected.strip(), id=title)
