"""Avro files in folders and in the S3 double."""

import gzip
import io
import json
import os
from datetime import UTC, datetime
from pathlib import Path

import fastavro
import polars as pl
import pytest

from callisto_dagster.model.tables.avro import AVRO_DATASETS, AVRO_FILES, AVRO_SCHEMA_HISTORY
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps.avro import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources import s3 as s3_source


def schema(*fields, name="Order", kind="long"):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field in fields]}


def container(*fields, name="Order", **options):
    data = io.BytesIO()
    fastavro.writer(data, schema(*fields, name=name), [dict.fromkeys(fields, 1)], **options)
    return data.getvalue()


def write(path, content, day=1):
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    os.utime(file, (datetime(2026, 1, day, tzinfo=UTC).timestamp(),) * 2)
    return file


def refreshed(config):
    Path("callisto.toml").write_text(config)
    return run_step(open_workspace(), STEP)


def datasets(workspace):
    rows = workspace.store.rows(AVRO_DATASETS)
    return {
        f"{row.namespace} {row.name}": [field.name for field in row.fields] + row.partition_keys
        for row in rows
    }


def test_one_dataset_for_each_prefix_tie_subject_and_lone_schema(workspace):
    write("lake/topics/orders/day=2026-01-02/a.avro", container("id", "total"), day=2)
    write("lake/topics/orders/day=2026-01-01/backfill.avro", container("id", "amount"), day=1)
    write("lake/topics/orders/day=2026-01-02/a.keys.avro", container("key", name="Key"), day=3)
    write("lake/topics/orders/day=2026-01-02/empty.avro", b"", day=3)
    write("lake/topics/orders/_temporary/0/a.avro", b"half", day=3)
    write("lake/firehose/2026/01/05/09/stream-1", container("seen"))
    write("lake/mixed/a.avro", container("id", "opened", name="Opened"), day=1)
    write("lake/mixed/b.avro", container("id", "closed", name="Closed"), day=2)
    write("lake/schemas/click.avsc", b"\xef\xbb\xbf" + json.dumps(schema("at", name="Click")).encode())
    write("lake/schemas/user.avsc", schema("id", name="User"))
    exports = [
        {"subject": "refunds-value", "version": v, "schema": json.dumps(schema(f"v{v}"))} for v in (10, 9)
    ]
    write("lake/registry/all.json", exports)
    write("lake/README", b"Our lake")
    write("lake/settings.json", {"type": "object"})
    outcome = refreshed(
        '[[avro]]\npath = "lake"\nnamespace = "s3a://lake/"\nschemas = {"click.avsc" = "kafka://events/clicks"}'
    )
    assert (outcome.problems, outcome.notes) == ([], [])
    assert datasets(workspace) == {
        "kafka://events clicks": ["at"],
        "s3://lake firehose": ["seen"],
        "s3://lake mixed": ["id", "closed", "opened"],
        "s3://lake registry/refunds-value": ["v10"],
        "s3://lake schemas/user.avsc": ["id"],
        "s3://lake topics/orders": ["id", "total", "day"],
    }
    (change,) = workspace.store.rows(
        AVRO_SCHEMA_HISTORY, pl.col("name") == "topics/orders", pl.col("version") == 2
    )
    assert (change.changed_at.day, change.changed_by) == (2, "topics/orders/day=2026-01-02/a.avro")


def test_s3_is_read_by_range_newest_first_and_only_once(s3, workspace):
    for day in range(1, 12):
        s3.put(f"s3://lake/topics/orders/day={day}/a.avro", container("id", f"v{day}"))
    s3.put("s3://lake/topics/orders/day=11/z.avro", b"cold", StorageClass="GLACIER")
    s3.put("s3://lake/topics/wide/a.avro", container("id", metadata={"note": "x" * 100_000}))
    s3.put("s3://lake/topics-old/a.avro", container("other"))
    config = f'{s3.config}[[avro]]\npath = "s3://lake/topics"'
    assert refreshed(config).notes == [
        "s3://lake/topics/orders/day=11/z.avro: it is archived, and Callisto never restores an object"
    ]
    expected = {"s3://lake topics/orders": ["id", "v11", "day"], "s3://lake topics/wide": ["id"]}
    assert datasets(workspace) == expected
    assert sorted((path, bytes_asked) for _, path, bytes_asked in s3.requests if ".avro" in path) == [
        ("/lake/topics/orders/day=10/a.avro", "bytes=0-65535"),
        ("/lake/topics/orders/day=11/a.avro", "bytes=0-65535"),
        ("/lake/topics/wide/a.avro", "bytes=0-1048575"),
        ("/lake/topics/wide/a.avro", "bytes=0-65535"),
    ]
    assert {method for method, _, _ in s3.requests} == {"GET"}

    versions = workspace.store.versions(STEP.writes)
    s3.requests.clear()
    refreshed(config)
    assert workspace.store.versions(STEP.writes) == versions
    assert not [path for _, path, _ in s3.requests if ".avro" in path]

    s3.put("s3://lake/topics/wide/a.avro", container("id", "more"))
    for refused, grant in (("wide/a.avro", "s3:GetObject"), ("lake", "s3:ListBucket")):
        s3.failures[refused] = (403, "AccessDenied")
        assert grant in refreshed(config).problems[0]
        assert datasets(workspace) == expected
    s3.failures.clear()
    s3.client.delete_object(Bucket="lake", Key="topics/wide/a.avro")
    refreshed(config)
    assert list(datasets(workspace)) == ["s3://lake topics/orders"]


def test_listings_page_and_a_capped_one_says_so(s3):
    for key in ("logs", "logs/", "logs/a", "logs/b", "logs/c/d", "logs-old/e"):
        s3.put(f"s3://lake/{key}", container("id"))
    assert [found.key for found in s3_source.list_objects(s3.client, "s3://lake/logs")] == [
        "logs",
        "logs/a",
        "logs/b",
        "logs/c/d",
    ]
    assert len(list(s3_source.list_pages(s3.client, "lake", "", page_size=2))) == 3
    assert (
        "Raise `max_objects`"
        in refreshed(f'{s3.config}[[avro]]\npath = "s3://lake/logs/"\nmax_objects = 1').notes[0]
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (container("id")[:40], "cut short"),
        (gzip.compress(container("id")), "gzipped"),
        (b"Obj\x00old", "before Avro 1.3"),
        (b"\xc3\x01fingerprint", "single-object"),
        (b"Obj\x01\x02" + b"\xfe" * 9 + b"\x01", "header"),
        (b"id,amount\n", "does not start as an Avro container"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_its_reason(workspace, content, cause):
    (problem,) = STEP.load(workspace, [write("a.avro", content)], None).problems
    assert problem.startswith("a.avro: ") and cause in problem


def test_a_schema_file_finds_its_siblings_and_keeps_its_fields_when_it_breaks(workspace):
    write("schemas/money.avsc", schema("cents", name="Money"))
    order = write("schemas/order.avsc", schema("net", kind="Money"))
    STEP.load(workspace, [order], "s3://lake/schemas")
    outcome = STEP.load(workspace, [write(order, b"{oops")], "s3://lake/schemas")
    assert "not valid JSON" in outcome.problems[0]
    assert datasets(workspace)["s3://lake schemas/order.avsc"] == ["net", "net.cents"]


def test_apache_avros_samples(shared, workspace):
    STEP.load(workspace, [shared / "avro"], "s3://samples")
    files = workspace.store.rows(AVRO_FILES)
    assert {Path(row.path).name for row in files if row.problem} == {
        "test.avro12",
        "test_message.bin",
        "namespace.avpr",
    }
    assert sum(bool(row.schema_id) for row in files) == len(
        [*shared.glob("avro/*/*.avro"), *shared.glob("avro/*/*.avsc")]
    )
    rows = {row.name: row for row in workspace.store.rows(AVRO_DATASETS)}
    assert [name for name, row in rows.items() if not row.fields] == ["schemas/reserved.avsc"]
    names = {name: {field.name for field in row.fields} for name, row in rows.items()}
    assert "documents.filePath" in names["multi-file/ApplicationEvent.avsc"]
    for file in shared.glob("avro/containers/w*.avro"):
        with file.open("rb") as stream:
            assert {field["name"] for field in fastavro.reader(stream).writer_schema["fields"]} <= names[
                "containers"
            ]


def test_a_corrected_namespace_takes_the_place_of_the_earlier_one(workspace):
    write("lake/orders/a.avro", container("id"))
    for line in ("", 'namespace = "s3://laek"', 'namespace = "s3://lake"'):
        refreshed(f'[[avro]]\npath = "lake"\n{line}')
    assert datasets(workspace) == {"s3://lake orders": ["id"]}
