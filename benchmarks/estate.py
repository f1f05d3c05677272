"""A generated estate for the benchmarks: its OpenLineage events, and a git repository of its SQL.

It grows by whole domains of 100 models, so a change in one has the same reach at any size. A domain has
wide sources, one deep chain and a hub that a fifth of its models join; every domain joins one shared hub.
dbt, Airflow and Spark each report a share of the models, daily, in events of about 4 KB. Every day
one model in 200 is edited.
"""

import json
import random
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid5
from zlib import crc32

ACCOUNT = "snowflake://acme-prod"
DAYS = 50
FIRST_DAY = datetime(2026, 1, 1, 2, tzinfo=UTC)
# Where `trace` starts, and the model that the branch `change` edits.
TRACED = ("dw.d0.m0", "c1")
EDITED = "dw.d0.m12"

_DOMAIN, _SOURCES, _CHAIN = 100, 10, 25
_SHARED_HUB = "dw.raw.calendar"
# Smaller events are filled up to this. With Spark's larger ones, the mean is 4 KB.
_EVENT_BYTES = 3_400
_DAYS_BETWEEN_EDITS = 200


@dataclass(frozen=True)
class Model:
    name: str
    producer: str
    inputs: list[str]
    columns: list[str]
    # With `{factor}` where its edits differ.
    template: str

    def sql(self, day: date) -> str:
        edits = (day.toordinal() + crc32(self.name.encode())) // _DAYS_BETWEEN_EDITS
        return self.template.format(factor=edits % 7 + 2)


def build_models(count: int) -> list[Model]:
    models: list[Model] = []
    for domain in range(count // _DOMAIN):
        chance, own = random.Random(domain), []
        for number in range(_DOMAIN):
            name = f"dw.d{domain}.m{number}"
            own.append(_source(name, chance) if number < _SOURCES else _model(name, own, chance))
        models += own
    return models


def _source(name: str, chance: random.Random) -> Model:
    columns = ["id", "day", *(f"c{n}" for n in range(chance.choice([10, 10, 20, 20, 40, 150])))]
    return Model(name, "spark", [name.replace("dw.", "dw.landing_")], columns, "")


def _model(name: str, earlier: list[Model], chance: random.Random) -> Model:
    in_chain = len(earlier) < _SOURCES + _CHAIN
    parent = earlier[0 if len(earlier) == _SOURCES else -1] if in_chain else chance.choice(earlier)
    kind, new = chance.random(), f"x{len(earlier)}"
    inputs, columns = [parent.name], [*parent.columns, new]
    if in_chain or kind < 0.3:
        computed = f"coalesce(c0, 0) * {{factor}} as {new}"
        sql = f"with src as (select * from {parent.name})\nselect *, {computed} from src"
    elif kind < 0.75:
        other = chance.choice([earlier[1].name, earlier[1].name, _SHARED_HUB])
        kept = ",\n  ".join(f"a.{column}" for column in parent.columns)
        joined = f"{parent.name} a\nleft join {other} b on a.id = b.id"
        sql = f"select {kept},\n  b.c0 * {{factor}} + a.c0 as {new}\nfrom {joined}"
        inputs.append(other)
    else:
        columns = parent.columns[:10]
        sums = ",\n  ".join(f"sum({column}) as {column}" for column in columns[2:])
        sql = f"select id, day,\n  {sums}\nfrom {parent.name}\nwhere c0 > {{factor}}\ngroup by id, day"
    return Model(name, "airflow" if kind > 0.85 and not in_chain else "dbt", inputs, columns, sql)


def write_events(folder: Path, models: list[Model], days: Iterable[int]) -> None:
    """One file a day, with a START and a COMPLETE for each model."""
    folder.mkdir(parents=True, exist_ok=True)
    for day in days:
        chance = random.Random(day)
        with (folder / f"day-{day:03}.jsonl").open("w") as file:
            for number, model in enumerate(models):
                start = FIRST_DAY + timedelta(days=day, seconds=number % _DOMAIN * 60)
                file.writelines(json.dumps(event) + "\n" for event in run_events(model, start, chance))


def run_events(model: Model, start: datetime, chance: random.Random) -> Iterator[dict[str, Any]]:
    run_id = str(UUID(int=chance.getrandbits(128)))
    output = {"namespace": ACCOUNT, "name": model.name, "facets": _dataset_facets(model)}
    event: dict[str, Any] = {
        "eventType": "START",
        "eventTime": start.isoformat(),
        **_facet(model.producer, producer=f"https://example.com/{model.producer}"),
        "run": {"runId": run_id, "facets": _run_facets(model, start)},
        "job": {"namespace": model.producer, "name": model.name, "facets": _job_facets(model, start.date())},
        "inputs": [{"namespace": ACCOUNT, "name": name, "facets": _SOURCE} for name in model.inputs],
        "outputs": [output],
    }
    # Like Airflow's own facet, these differ from run to run. Their size makes an event cost `json.loads`
    # about what a real one does: many smaller values would slow the baseline, and flatter the ratio.
    settings = range(max(0, _EVENT_BYTES - len(json.dumps(event))) // 56)
    values = {
        f"engine.setting.number.{n}": f"the value in this run: {chance.randrange(100)}" for n in settings
    }
    event["run"]["facets"]["settings"] = values
    yield event
    rows = int(50_000 * chance.uniform(0.95, 1.05))
    statistics = {"outputStatistics": _facet("OutputStatistics", rowCount=rows, size=rows * 90)}
    end = start + timedelta(seconds=40 * chance.uniform(0.9, 1.1))
    outputs = [{**output, "outputFacets": statistics}]
    yield {**event, "eventType": "COMPLETE", "eventTime": end.isoformat(), "outputs": outputs}


def _facet(kind: str, **fields: Any) -> dict[str, Any]:
    return {
        "_producer": "https://example.com/OpenLineage/tree/1.56.0/integration/benchmark",
        "_schemaURL": f"https://example.com/spec/facets/1-0-1/{kind}Facet.json#/$defs/{kind}Facet",
        **fields,
    }


_SOURCE = {"dataSource": _facet("DataSource", name=ACCOUNT, uri=ACCOUNT)}


def _dataset_facets(model: Model) -> dict[str, Any]:
    if model.producer != "spark":
        return _SOURCE
    source = {"namespace": ACCOUNT, "name": model.inputs[0], "transformations": [{"type": "DIRECT"}]}
    lineage = {name: {"inputFields": [{**source, "field": name}]} for name in model.columns}
    return {
        "schema": _facet("Schema", fields=[{"name": name, "type": "long"} for name in model.columns]),
        "columnLineage": _facet("ColumnLineage", fields=lineage),
    }


def _run_facets(model: Model, start: datetime) -> dict[str, Any]:
    parent = {"namespace": model.producer, "name": model.name.rpartition(".")[0]}
    parent_run = {"runId": str(uuid5(NAMESPACE_URL, f"{parent} {start.date()}"))}
    return {
        "parent": _facet("Parent", job=parent, run=parent_run),
        "nominalTime": _facet("NominalTime", nominalStartTime=start.isoformat()),
        "processing_engine": _facet("ProcessingEngine", name=model.producer, version="1.0"),
    }


def _job_facets(model: Model, day: date) -> dict[str, Any]:
    kind = {"dbt": "MODEL", "airflow": "TASK", "spark": "SQL_JOB"}[model.producer]
    facets = {
        "jobType": _facet("JobType", processingType="BATCH", integration=model.producer.upper(), jobType=kind)
    }
    if model.producer == "airflow":
        daily = model.sql(day).replace("where ", f"where day = '{day}' and ")
        facets["sql"] = _facet("Sql", query=f"insert into {model.name} ({', '.join(model.columns)})\n{daily}")
    elif model.producer == "dbt":
        facets["sql"] = _facet("Sql", query=model.sql(day), dialect="snowflake")
    return facets


def write_repository(folder: Path, models: list[Model]) -> None:
    """`main` holds each SQL model; `change` renames a column in one."""

    def git(*arguments: str) -> None:
        identity = ["-c", "user.name=Benchmark", "-c", "user.email=bench@example.com"]
        subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)

    def file_of(name: str) -> Path:
        return folder / "models" / f"{name.replace('.', '/')}.sql"

    today = FIRST_DAY.date() + timedelta(days=DAYS)
    for model in models:
        if model.producer == "dbt":
            file_of(model.name).parent.mkdir(parents=True, exist_ok=True)
            file_of(model.name).write_text(f"create or replace table {model.name} as\n{model.sql(today)}\n")
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "-m", "Add the models")
    git("switch", "-c", "change")
    file_of(EDITED).write_text(file_of(EDITED).read_text().replace(" as x12 ", " as doubled "))
    git("commit", "-am", "Rename a column")
