"""Each kind of input file is edited and cut at random places. Event files have a test of their own.

The catalog is derived from a source's tables alone, so those are compared.
"""

import gzip
import io
import json
import os
import random
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import fastavro
import polars as pl
import pytest

from callisto_dagster.catalog.build.registry import usable_entries
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.avro import AVRO_DATASETS
from callisto_dagster.model.tables.control import REGISTRY_FILE
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import avro, registry, snowflake
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.faults.tables import lines_of

CUTS = 2
CONFIG = """
[[snowflake]]
account = "acme"
exports = "sf"
[[avro]]
path = "lake"
namespace = "s3://lake"
[catalog]
registry = "consumers.yml"
"""
TABLE = "TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME"
ENDS = [
    f"{end}_{part}" for end in ("REFERENCED", "REFERENCING") for part in ("DATABASE", "SCHEMA", "OBJECT_NAME")
]
REGISTRY = """# Ours
consumers:
  - name: board_pack
    kind: spreadsheet
    owner: {0}
    reads: [mart.revenue.total, mart.orders]
  - name: support_agent
    users:
      - SUPPORT_AGENT
    owner: "Équipe support"
confirm:
  - {{from: mart.revenue.total, to: weekly.net}}
tags:
  pii: raw.customers.email
"""
# For each view: its table, its header, and the rows of object number {n}, whose first has the edit {0}.
VIEWS = {
    "columns": (raw.COLUMNS, f"{TABLE},COLUMN_NAME,DATA_TYPE", "DB,S,T{n},ID,{0}\nDB,S,T{n},PRIX_É,NUMBER"),
    "tables": (raw.TABLES, f"{TABLE},TABLE_OWNER,ROW_COUNT", "DB,S,T{n},{0},12345"),
    "views": (raw.VIEWS, f"{TABLE},VIEW_DEFINITION", 'DB,S,V{n},"select {0},\n  b from t"'),
    "dynamic_tables": (raw.VIEWS, f"{TABLE},TEXT", "DB,S,D{n},select {0} from t"),
    "external_tables": (raw.EXTERNAL_TABLES, f"{TABLE},LOCATION", "DB,S,E{n},s3://lake/{0}"),
    "object_dependencies": (raw.DEPENDENCIES, ",".join(ENDS), "DB,S,{0},DB,S,V{n}_ALL"),
    "stages": (raw.STAGES, "STAGE_CATALOG,STAGE_SCHEMA,STAGE_NAME,STAGE_URL", "DB,S,G{n},s3://lake/{0}"),
    "pipes": (raw.PIPES, "PIPE_CATALOG,PIPE_SCHEMA,PIPE_NAME,DEFINITION", "DB,S,P{n},copy into {0} from @g"),
    "tag_references": (
        raw.TAGS,
        "TAG_NAME,OBJECT_DATABASE,OBJECT_SCHEMA,OBJECT_NAME,TAG_VALUE",
        "PII,DB,S,T{n},{0}",
    ),
}
HISTORIES = {
    "query_history": (raw.QUERIES, "QUERY_ID,QUERY_TEXT,BYTES_SCANNED", 'q{n},"select {0},\n b",12345'),
    "access_history": (raw.ACCESSES, "QUERY_ID,OBJECTS_MODIFIED", 'q{n},"[{{""objectName"":""DB.S.{0}""}}]"'),
    "copy_history": (raw.LOADS, "TABLE_CATALOG_NAME,TABLE_SCHEMA_NAME,TABLE_NAME,STATUS", "DB,S,T{n},{0}"),
    "sessions": (raw.SESSIONS, "SESSION_ID,CLIENT_APPLICATION_ID", "10{n},{0}"),
    "operator_stats": (
        raw.SCANS,
        "QUERY_ID,OPERATOR_ID,OPERATOR_ATTRIBUTES",
        'q{n},1,"{{""table_name"":""DB.S.{0}""}}"\nq{n},2,"{{""table_name"":""DB.S.B""}}"',
    ),
}


@dataclass
class Kind:
    step: object
    table: object
    before: bytes
    after: bytes
    # The lengths at which the file is a whole one too, of something that an edit could give.
    whole_at: frozenset = frozenset()


def _export(table, header, row, pack=bytes):
    def text(edit):
        return "".join(
            [f"{header}\n", *(row.format(edit if n == 1 else "OLD", n=n) + "\n" for n in range(1, 5))]
        ).encode()

    # The last object may have been dropped, or have lost a column.
    last = len(text("NEW")) - len(row.format("OLD", n=4).encode()) - 1
    ends = frozenset(found.end() for found in re.finditer(b"\n", text("NEW")) if found.end() >= last)
    if table.recency == "batch":
        # A history may have no rows.
        ends |= {len(header) + 1}
    return Kind(
        snowflake.STEP, table, pack(text("OLD")), pack(text("NEW")), ends if pack is bytes else frozenset()
    )


def _parquet(text):
    pl.read_csv(text).write_parquet(out := io.BytesIO())
    return out.getvalue()


def _schema(field):
    return {
        "type": "record",
        "name": "Order",
        "fields": [{"name": one, "type": "long"} for one in (field, "tax")],
    }


def _container(field):
    fastavro.writer(out := io.BytesIO(), _schema(field), [], sync_marker=b"0" * 16)
    return out.getvalue()


def _avro(make):
    return Kind(avro.STEP, AVRO_DATASETS, make("old"), make("new"))


def _registry():
    before, after = (REGISTRY.format(owner).encode() for owner in ("finance", "treasury"))
    # Whole entries may have been deleted from its end.
    ends = (found.end() for found in re.finditer(rb"orders]|support\"|net}", after))
    return Kind(
        registry.STEP, REGISTRY_FILE, before, after, frozenset(at + n for at in ends for n in range(4))
    )


KINDS = {
    **{f"sf/{name}.csv": _export(*view) for name, view in (VIEWS | HISTORIES).items()},
    "sf/columns.csv.gz": _export(*VIEWS["columns"], gzip.compress),
    "sf/columns.parquet": _export(*VIEWS["columns"], _parquet),
    "lake/order.avsc": _avro(lambda field: json.dumps(_schema(field), indent=1).encode()),
    "lake/registry.json": _avro(
        lambda field: json.dumps(
            {"subject": "orders", "version": 1, "schema": json.dumps(_schema(field))}
        ).encode()
    ),
    "lake/orders/a.avro": _avro(_container),
    "lake/orders/000000_0": _avro(_container),
    "consumers.yml": _registry(),
}
_seconds = count(1_700_000_000, 10)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (next(_seconds),) * 2)


def _rows(workspace, table):
    if table is REGISTRY_FILE:
        return [usable_entries(row.content) for row in workspace.store.rows(table)]
    return lines_of(workspace.store.frame(table).drop("modified_at", strict=False))


@pytest.mark.parametrize("name", KINDS)
def test_the_tables_are_as_before_or_as_after_and_the_check_names_the_file(name):
    kind, file, chance = KINDS[name], Path(name), random.Random(name)
    Path("callisto.toml").write_text(CONFIG)
    # A file that stays whole, so that the source as a whole can always be read.
    _write(Path("sf/query_attribution_history.csv"), b"QUERY_ID\nq1\n")
    _write(Path("lake/other/a.avro"), _container("id"))
    workspace = open_workspace()

    def load(content):
        _write(file, content)
        return run_step(workspace, kind.step).problems, _rows(workspace, kind.table)

    problems, before = load(kind.before)
    assert problems == []
    lengths = [at for at in range(len(kind.after)) if at not in kind.whole_at]
    line_ends = [at for at in lengths if kind.after[:at].endswith(b"\n")]
    cuts = {
        *chance.sample(lengths, min(CUTS, len(lengths))),
        *chance.sample(line_ends, min(CUTS // 2, len(line_ends))),
    }
    found = {at: load(kind.after[:at]) for at in sorted(cuts)}
    problems, after = load(kind.after)
    assert problems == [] and after != before
    for at, (problems, rows) in found.items():
        if file.stem in HISTORIES:
            # A history gives the whole rows before the cut.
            assert len(rows) == len(before) and set(rows) <= {*before, *after}, kind.after[:at]
        else:
            assert rows in (before, after), kind.after[:at]
        assert file.name in str(problems) or (rows == after and not kind.after[at:].strip()), kind.after[:at]
