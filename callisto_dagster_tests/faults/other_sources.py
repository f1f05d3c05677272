"""Snowflake's objects, Avro schemas, a repository and a registry around the jobs of `daily`."""

import json
import re
from pathlib import Path

from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.faults.daily import LAKE
from callisto_dagster_tests.runtime.events import POSTGRES, SNOWFLAKE

_CONFIG = f"""
[[snowflake]]
account = "acme-prod"
exports = "exports"
[[avro]]
path = "lake"
namespace = "{LAKE}"
[[repositories]]
name = "acme/shop"
path = "repo"
dialect = "snowflake"
[catalog]
registry = "consumers.yml"
"""
_FUNCTION = "create function shop.mart.twice(n int) returns int as 'n * 2'"


def in_snowflake(waves):
    """Every third job names a file of the repository. Where that is missing, the job counts as deleted."""
    text = json.dumps(waves).replace(POSTGRES, SNOWFLAKE)
    return json.loads(
        re.sub(r"jobs/t(\d+)", lambda found: "elsewhere/t" if int(found[1]) % 3 else found[0], text)
    )


def write_other_sources(count):
    """Into the current folder, with their config. `count` is the number of jobs."""
    tables = [
        "TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,TABLE_TYPE,VIEW_DEFINITION",
        "SHOP,RAW,ORDERS,BASE TABLE,",
    ]
    tables += [f"SHOP,MART,V{n},VIEW,create view v{n} as select * from t{n}" for n in range(0, count, 3)]
    columns = ["TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,COLUMN_NAME,ORDINAL_POSITION,DATA_TYPE"]
    for table in ("RAW,ORDERS", *(f"MART,T{n}" for n in range(2, count, 5))):
        columns += [f"SHOP,{table},{name},{n},NUMBER" for n, name in enumerate(("ID", "D", "BATCH"), 1)]
    schema = {"type": "record", "name": "Row", "fields": [{"name": "id", "type": "long"}]}
    files = {
        "callisto.toml": _CONFIG,
        "consumers.yml": f"consumers: [{{name: board, reads: shop.mart.v{(count - 1) // 3 * 3}}}]",
        "exports/tables.csv": "\n".join([*tables, ""]),
        "exports/views.csv": "\n".join([tables[0], *tables[2:], ""]),
        "exports/columns.csv": "\n".join([*columns, ""]),
        "lake/folder_4/row.avsc": json.dumps(schema),
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Git(Path("repo")).commit("main", _code(count))


def _code(count):
    """Scripts that are matched to their job by file, by what they write, or to none, and LookML views."""
    files = {"shop.model.lkml": 'connection: "warehouse"\ninclude: "*.view"\n', "twice.sql": _FUNCTION}
    for n in range(count):
        path, table = [(f"jobs/t{n}", f"t{n}"), (f"other/s{n}", f"t{n}"), (f"other/p{n}", f"p{n}")][n % 3]
        source = f"shop.mart.t{n // 2}" if n > 1 else "shop.raw.orders"
        if n % 4:
            select = f"select *, {'id' if n % 5 else 'shop.mart.twice(id)'} as c{n} from {source}"
            files[f"{path}.sql"] = f"create table shop.mart.{table} as {select}"
        else:
            fields = f"dimension: id {{}}\n  dimension: extra_{n} {{}}"
            files[f"t{n}.view.lkml"] = f"view: t{n} {{\n  sql_table_name: mart.t{n} ;;\n  {fields}\n}}"
    return files
