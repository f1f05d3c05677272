"""A store follows any change of the code that derives it."""

import shutil
from importlib.metadata import version

import fastavro
import polars as pl
import pytest
from deltalake import write_deltalake

from callisto_dagster.catalog.lineage import lineage_order
from callisto_dagster.model import code_version as module
from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.tables.avro import AVRO_DATASETS
from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE
from callisto_dagster.model.tables.events import RUNS
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster_tests.events import dataset, event, write_lines


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Adds a line to a file of the package, as the hash sees it."""
    copy = shutil.copytree(module._PACKAGE, tmp_path / "package", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(module, "_PACKAGE", copy)

    def add_line(path):
        with (copy / path).open("a") as file:
            file.write("\n")
        code_version.cache_clear()

    yield add_line
    code_version.cache_clear()


def test_the_hash_follows_sources_and_libraries_that_derive(edit, monkeypatch):
    seen = [code_version()]
    for path in ("cli/main.py", "sql/.script.py.swp"):
        edit(path)
        assert code_version() == seen[0]
    for path in (
        "sql/script.py",
        "runtime/executions/fold.py",
        "readers/dbt/templates/macros/dbt_utils.jinja",
        "catalog/new.py",
    ):
        edit(path)
        seen.append(code_version())
    for library in ("sqlglot", "polars", "jinja2", "fastavro", "boto3"):
        monkeypatch.setattr(module, "version", lambda name, new=library: version(name) + "1" * (name == new))
        code_version.cache_clear()
        seen.append(code_version())
    assert len(set(seen[:-1])) == len(seen) - 1
    assert seen[-1] == seen[4]


def test_a_refresh_redoes_what_other_code_derived(edit, workspace, tmp_path, monkeypatch):
    store, sql = workspace.store, {"sql": {"query": "insert into shop.public.b select id from shop.public.a"}}
    write_lines(tmp_path / "a.jsonl", [event(job_facets=sql, outputs=[dataset("shop.public.b")])])
    with (tmp_path / "clicks.avro").open("wb") as stream:
        fastavro.writer(stream, {"type": "record", "name": "C", "fields": [{"name": "a", "type": "int"}]}, [])
    with monkeypatch.context() as earlier:
        read = lineage_order.lineage_of
        earlier.setattr(lineage_order, "lineage_of", lambda one, *rest: read(_without_sql(one), *rest))
        ingest(workspace, [tmp_path / "a.jsonl"])
        ingest(workspace, [tmp_path / "clicks.avro"], "avro", "s3://lake")
        refresh(workspace)
    store.clear(AVRO_DATASETS)
    retyped = store.frame(RUNS).with_columns(duration_ms=pl.lit("long"))
    write_deltalake(f"{store.url}/tables/runs", retyped, mode="overwrite", schema_mode="overwrite")
    assert store.snapshot().count(COLUMN_LINEAGE) == 0

    edit("sql/script.py")
    refresh(workspace)
    snapshot = store.snapshot()
    assert [len(snapshot.rows(table)) for table in (COLUMN_LINEAGE, RUNS, AVRO_DATASETS)] == [1, 1, 1]
    assert snapshot.row.binder_version == code_version()
    assert all(outcome.skipped for outcome in refresh(workspace).values())


def _without_sql(spec):
    spec.sql = None
    return spec
