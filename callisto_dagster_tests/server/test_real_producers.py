"""The producers' own clients deliver events that show up in `trace`."""

import os
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest
from confluent_kafka import Producer
from connectrpc.codec import proto_binary_codec, proto_json_codec
from connectrpc.errors import ConnectError
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from protobuf.wkt import Timestamp

from callisto_dagster.model.errors import StoreError
from callisto_dagster.model.tables.events import RAW_EVENTS
from callisto_dagster.server.rpc import lineage_pb as pb
from callisto_dagster.server.rpc.lineage_connect import LineageServiceClientSync
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps.events import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.store.store import Store
from callisto_dagster_tests.server.running import serving

DATABASE = "postgres://db:5432"


def emit(transport, source="shop.public.orders"):
    client = OpenLineageClient(config={"transport": transport})
    client.emit(
        RunEvent(
            eventType=RunState.COMPLETE,
            eventTime="2026-01-05T10:00:00Z",
            run=Run(str(uuid4())),
            job=Job("etl", "load"),
            inputs=[InputDataset(DATABASE, source)],
            outputs=[OutputDataset(DATABASE, "shop.public.daily")],
        )
    )
    client.close()


def downstream(callisto, name, *options):
    assert callisto("refresh").status == 0
    edges = callisto("trace", name, *options, "--format", "json").json["edges"]
    return {(edge["to"]["name"].rpartition(".")[2], edge["to"]["column"]) for edge in edges}


def test_the_python_client_over_http(callisto, monkeypatch):
    monkeypatch.setenv("CALLISTO_WRITE_TOKEN", "write")
    with serving() as url:
        emit(
            {
                "type": "http",
                "url": url,
                "compression": "gzip",
                "auth": {"type": "api_key", "apiKey": "write"},
            }
        )
    assert ("daily", None) in downstream(callisto, "orders")


@pytest.fixture
def kafka(tmp_path):
    """The transport to librdkafka's mock cluster, which lives as long as the client that asked for it."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics(timeout=10).brokers.values()
    address = f"{broker.host}:{broker.port}"
    (tmp_path / "callisto.toml").write_text(
        f'[events.kafka]\nbootstrap_servers = "{address}"\ntopics = ["lineage"]'
    )
    yield {"type": "kafka", "topic": "lineage", "config": {"bootstrap.servers": address}}
    del owner


def test_the_python_client_over_kafka(callisto, kafka):
    emit(kafka)
    assert ("daily", None) in downstream(callisto, "orders")
    emit(kafka, "shop.public.refunds")
    facts = run_step(open_workspace(), STEP).facts
    assert (facts["new events"], facts["duplicates"]) == (1, 0)


def test_kafka_offsets_move_only_after_the_store_has_the_events(kafka, home):
    emit(kafka)
    in_the_way = home / "tables" / RAW_EVENTS.name
    in_the_way.parent.mkdir(parents=True)
    in_the_way.touch()
    with pytest.raises(StoreError):
        run_step(open_workspace(), STEP)
    in_the_way.unlink()
    run_step(open_workspace(), STEP)
    assert Store().count(RAW_EVENTS) == 1


@pytest.mark.parametrize("codec", [proto_binary_codec(), proto_json_codec()], ids=["protobuf", "json"])
def test_a_generated_connectrpc_client(callisto, codec):
    source = pb.InputField(namespace=DATABASE, name="shop.public.orders", field="amount")
    lineage = pb.ColumnLineageDatasetFacet(fields={"revenue": pb.OutputFieldLineage(input_fields=[source])})
    run = pb.RunEvent(
        event_type="COMPLETE",
        event_time=Timestamp(seconds=1_767_607_200),
        run=pb.Run(run_id="r1"),
        job=pb.Job(namespace="etl", name="load"),
        inputs=[pb.InputDataset(namespace=DATABASE, name="shop.public.orders")],
        outputs=[pb.OutputDataset(namespace=DATABASE, name="shop.public.daily", column_lineage=lineage)],
    )
    mixed = pb.IngestOpenLineageBatchRequest.from_json(
        '{"events": [{}, {"datasetEvent": {"eventTime": "2026-01-05T10:00:00Z",'
        '"dataset": {"namespace": "file", "name": "a"}}}]}'
    )
    with serving() as url, LineageServiceClientSync(url, codec=codec) as client:
        assert client.ingest_event(pb.IngestEventRequest(event=run)).status == "ok"
        assert client.ingest_batch(pb.IngestBatchRequest(events=[run, pb.RunEvent()])).ingested == 1
        reply = client.ingest_open_lineage_batch(mixed)
        assert (reply.summary.successful, [failed.index for failed in reply.failed_events]) == (1, [0])
        with pytest.raises(ConnectError, match="not an OpenLineage event"):
            client.ingest_event(pb.IngestEventRequest())
    assert ("daily", "revenue") in downstream(callisto, "orders", "--column", "amount")


DBT_PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": "shop:\n  target: prod\n  outputs:\n    prod: {type: duckdb, path: shop.duckdb}\n",
    "models/orders.sql": "select 1 as id, 5 as amount",
    "models/daily.sql": "select sum(amount) as revenue from {{ ref('orders') }}",
}


def test_a_real_dbt_ol_build(callisto, tmp_path):
    for name, text in DBT_PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    tools = Path(sys.executable).parent
    with serving() as url:
        settings = {"OPENLINEAGE_URL": url, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
        command = [tools / "dbt-ol", "build", "--profiles-dir", "."]
        built = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    assert ("daily", "revenue") in downstream(callisto, "orders", "--column", "amount")
