"""Small OpenLineage histories, written as a producer would send them."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from uuid import UUID

from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import events, folded_runs, identities, job_versions, regressions, runs

START = datetime(2026, 3, 2, 4, tzinfo=UTC)
SNOWFLAKE = "snowflake://acme-prod"
POSTGRES = "postgres://db:5432"

_numbers = count(1)


def new_id():
    return str(UUID(int=next(_numbers) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128))


def day(number):
    return START + timedelta(days=number)


def dataset(name, namespace=POSTGRES, facets=None, rows=None, size=None, **io_facets):
    statistics = {key: value for key, value in {"rowCount": rows, "size": size}.items() if value is not None}
    return {"namespace": namespace, "name": name, "facets": facets or {}, "own": (statistics, io_facets)}


def _listed(datasets, side):
    listed = []
    for given in datasets:
        one = dataset(given) if isinstance(given, str) else dict(given)
        statistics, facets = one.pop("own")
        listed.append(
            one | {f"{side}Facets": facets | ({f"{side}Statistics": statistics} if statistics else {})}
        )
    return listed


def run(
    job,
    at,
    sql=None,
    *,
    seconds=30,
    state="COMPLETE",
    reads=("shop.raw.orders",),
    writes=("shop.mart.orders",),
    namespace="etl",
    kind=None,
    code=None,
    query_id=None,
    parent=None,
    run_id=None,
    job_facets=None,
    **run_facets,
):
    """The START of one run and, unless `state` is None, its end. `at` is a time, or a number of days."""
    at = at if isinstance(at, datetime) else day(at)
    facets = dict(job_facets or {})
    if sql:
        facets["sql"] = {"query": sql}
    if kind:
        facets["jobType"] = dict(zip(("integration", "jobType"), kind.split(), strict=True))
    if code:
        facets["sourceCodeLocation"] = {"type": "git", "url": "https://github.com/acme/shop.git"} | code
    if query_id:
        run_facets["externalQuery"] = {"externalQueryId": query_id, "source": SNOWFLAKE}
    if parent:
        run_facets["parent"] = {
            "job": {"namespace": namespace, "name": parent[0]},
            "run": {"runId": parent[1]},
        }
    event = {
        "producer": "https://example.com/producer",
        "run": {"runId": run_id or new_id(), "facets": run_facets},
        "job": {"namespace": namespace, "name": job, "facets": facets},
        "inputs": _listed(reads, "input"),
        "outputs": _listed(writes, "output"),
    }
    times = {"START": at} | ({state: at + timedelta(seconds=seconds)} if state else {})
    return [event | {"eventType": kind, "eventTime": time.isoformat()} for kind, time in times.items()]


def model(at, sql, materialized="incremental", schema="mart", **more):
    """A run of the dbt model `orders`, in dbt's default naming mode."""
    output = dataset(
        f"shop.{schema}.orders",
        more.pop("platform", POSTGRES),
        {"dbt_model": {"config": {"materialized": materialized}}},
        rows=more.pop("rows", None),
    )
    node = {"dbt_node": {"unique_id": "model.shop.orders", "original_file_path": "models/orders.sql"}}
    return run(
        f"shop.{schema}.shop.orders", at, sql, writes=[output], kind="DBT MODEL", job_facets=node, **more
    )


def save(reported):
    path = Path(f"events-{next(_numbers)}.jsonl")
    path.write_text("\n".join(json.dumps(event) for one in reported for event in one))
    return path


def load(workspace, reported, *, with_regressions=False):
    """Runs just the steps that versions need, and returns the store."""
    if reported:
        events.STEP.load(workspace, [save(reported)], None)
    for step in (runs, folded_runs, job_versions, *((identities, regressions) if with_regressions else ())):
        run_step(workspace, step.STEP)
    return workspace.store
