"""The sample's Avro container files, in a folder that stands for its bucket."""

import json
import os
from pathlib import Path
from typing import Any

import fastavro

from callisto_dagster.sample.jobs import LAKE
from callisto_dagster.sample.runs import SampleRun

_FILES_KEPT = 3


def write_lake(folder: Path, runs: list[SampleRun]) -> None:
    """What the latest runs of the Spark jobs wrote, cut down to a few records."""
    for topic, record in (("order", _order), ("customer", _customer)):
        prefix = f"topics/{topic}s"
        written = [run for run in runs if (run.writes.namespace, run.writes.name) == (LAKE, prefix)]
        for run in written[-_FILES_KEPT:]:
            file = folder / prefix / f"day={run.start:%Y-%m-%d}" / f"part-00000-{run.id}.avro"
            file.parent.mkdir(parents=True, exist_ok=True)
            schema = json.loads(run.commit.files[f"schemas/{topic}.avsc"])
            with file.open("wb") as out:
                fastavro.writer(out, schema, [record(number, run) for number in range(1, 6)], codec="deflate")
            os.utime(file, (run.end.timestamp(),) * 2)


def _order(number: int, run: SampleRun) -> dict[str, Any]:
    return {
        "order_id": 1000 + number,
        "customer_id": number,
        "amount": 19.5 * number,
        "currency": "EUR",
        "status": "paid",
        "source": {"channel": "web", "coupon": None},
        "ordered_at": run.start,
        "updated_at": run.start,
    }


def _customer(number: int, run: SampleRun) -> dict[str, Any]:
    email = f"customer{number}@example.com"
    return {"customer_id": number, "email": email, "country": "NL", "signed_up_at": run.start}
