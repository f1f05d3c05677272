"""Puts rows of Snowflake's views into a store, as exports or through the double."""

import csv
import json
from pathlib import Path

from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.warehouses.snowflake import views

ACCOUNT = "snowflake://acme-prod"
_KEYS = {view.name: view.keys[:3] for view in views.ALL} | {
    "policy_references": ["policy_db", "policy_schema", "policy_name"]
}


def spelled_out(view, row):
    """The row with a dotted `name` spread over the view's columns for database, schema and name."""
    parts = row.get("name", "").split(".")
    if len(parts) < 3:
        return row
    return {key: cell for key, cell in row.items() if key != "name"} | dict(
        zip(_KEYS[view], parts, strict=True)
    )


def columns(table, listed):
    """The rows of COLUMNS for `ID NUMBER, NAME TEXT`."""
    pairs = enumerate((column.split() for column in listed.split(",")), 1)
    return [
        {"name": table, "column_name": name, "data_type": kind, "ordinal_position": at}
        for at, (name, kind) in pairs
    ]


def write_exports(folder, account):
    folder.mkdir(parents=True, exist_ok=True)
    for view, rows in account.items():
        rows = [spelled_out(view, row) for row in rows]
        with (folder / f"{view}.csv").open("w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            for row in rows:
                writer.writerow(
                    {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()}
                )


def exported(account, folder=Path()):
    """A workspace that has ingested these rows, which are given by view."""
    write_exports(folder / "exports", account)
    workspace = open_workspace(home=folder / "store")
    assert ingest(workspace, [folder / "exports"], "snowflake", ACCOUNT).problems == []
    return workspace


def insert(snowflake, account):
    for view, rows in account.items():
        for row in rows:
            snowflake.insert(view, **spelled_out(view, row))
