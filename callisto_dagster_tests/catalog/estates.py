"""Builds small estates from events and Snowflake exports, and reads their graph back as short lines."""

import csv
import json
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from callisto_dagster.services.catalog import open_catalog
from callisto_dagster.services.workspace import open_workspace

SNOWFLAKE = "snowflake://acme-prod"
START = datetime(2026, 3, 1, tzinfo=UTC)

_numbers = count()


def at(day):
    return (START + timedelta(days=day)).isoformat()


def table(name, columns=None, namespace=SNOWFLAKE, **facets):
    if columns:
        facets["schema"] = {"fields": [{"name": column} for column in columns.split()]}
    return {"namespace": namespace, "name": name, "facets": facets}


def symlink(namespace, name, kind="TABLE"):
    return {"identifiers": [{"namespace": namespace, "name": name, "type": kind}]}


def run(job, inputs=(), outputs=(), sql=None, day=0, state="COMPLETE", run_facets=None, **facets):
    """A run's events. A dataset may be given by its name alone."""
    if sql:
        facets["sql"] = {"query": sql}
    event = {
        "producer": "https://example.com/tests",
        "job": {"namespace": "jobs", "name": job, "facets": facets},
        "run": {"runId": f"run-{next(_numbers)}", "facets": run_facets or {}},
        "inputs": [table(one) if isinstance(one, str) else one for one in inputs],
        "outputs": [table(one) if isinstance(one, str) else one for one in outputs],
    }
    started = [{**event, "eventType": "START", "eventTime": at(day)}]
    return started + ([{**event, "eventType": state, "eventTime": at(day + 0.001)}] if state else [])


def short(node):
    name = node["name"].rpartition(".")[2]
    return f"{name}.{node['column']}" if node["column"] else name


class Estate:
    def __init__(self, callisto):
        self.callisto = callisto

    def _done(self, *arguments):
        finished = self.callisto(*arguments)
        assert finished.status == 0, finished.err
        return finished

    def config(self, text="", registry=None):
        if registry is not None:
            Path("registry.yml").write_text(registry)
            text = f'[catalog]\nregistry = "registry.yml"\n{text}'
        Path("callisto.toml").write_text(text)

    def write(self, *runs):
        path = Path("events", f"{next(_numbers)}.jsonl")
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{json.dumps(event)}\n" for events in runs for event in events))
        return path

    def events(self, *runs):
        return self._done("ingest", self.write(*runs))

    def snowflake(self, **views):
        folder = Path(f"export-{next(_numbers)}")
        folder.mkdir()
        for view, rows in views.items():
            with (folder / f"{view}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
                writer.writeheader()
                writer.writerows(rows)
        return self._done("ingest", folder, "--kind", "snowflake", "--namespace", SNOWFLAKE)

    def trace(self, *arguments):
        return self.callisto("trace", *arguments, "--format", "json").json["edges"]

    def lines(self, *arguments):
        """Such as `a.x > b.y`, with `~` for an indirect edge, and the evidence unless it is parsed."""
        return {
            f"{short(edge['from'])} {'>' if edge['type'] == 'DIRECT' else '~'} {short(edge['to'])}"
            + ("" if edge["evidence"] == "parsed" else f" {edge['evidence']}")
            for edge in self.trace(*arguments)
        }

    @property
    def catalog(self):
        return open_catalog(open_workspace())


def columns(**tables):
    """Rows of COLUMNS for tables of the schema DB.S, from `orders="ID AMOUNT:NUMBER"`."""
    return [
        {
            "TABLE_CATALOG": "DB",
            "TABLE_SCHEMA": "S",
            "TABLE_NAME": name.upper() if name.islower() else name,
            "COLUMN_NAME": column.partition(":")[0],
            "ORDINAL_POSITION": position,
            "DATA_TYPE": column.partition(":")[2] or "TEXT",
        }
        for name, listed in tables.items()
        for position, column in enumerate(listed.split(), 1)
    ]


def query(text, day=0, **more):
    return {
        "QUERY_ID": f"q{next(_numbers)}",
        "QUERY_TEXT": text,
        "QUERY_TYPE": text.split()[0].upper(),
        "DATABASE_NAME": "DB",
        "SCHEMA_NAME": "S",
        "USER_NAME": "SVC",
        "EXECUTION_STATUS": "SUCCESS",
        "START_TIME": at(day),
        "END_TIME": at(day + 0.001),
        **more,
    }
