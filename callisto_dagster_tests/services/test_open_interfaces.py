"""Cypher, the Delta tables, Iceberg and the OpenLineage export, on the sample estate."""

import json
import re
from pathlib import Path

import dagster as dg
import jsonschema
import polars as pl
import pytest
import requests
from pyiceberg.catalog import load_catalog
from referencing import Registry, Resource

from callisto_dagster.defs.iceberg import iceberg_tables
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE, DATASETS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.services.admin.export import lineage_events, publish_iceberg
from callisto_dagster.services.catalog import open_catalog
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.questions.cypher import _graph_file, cypher
from callisto_dagster.services.questions.tagged import tagged
from callisto_dagster.services.questions.trace import trace
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.store.cypher import run
from callisto_dagster.store.cypher.guard import reading_query
from callisto_dagster_tests.events import write_lines
from callisto_dagster_tests.server.running import serving

PAGE = (Path(__file__).parents[2] / "docs/open-interfaces.md").read_text()
BREAKS, TRAINED, AGENTS, OWNERS = re.findall(r"```cypher\n(.*?)```", PAGE, re.DOTALL)


def downstream(workspace, name):
    graph = trace(open_catalog(workspace), name)
    return [one for one in graph.datasets if one.dataset != graph.roots[0].dataset]


def test_the_documented_queries_agree_with_trace(sample):
    affected = downstream(sample, "stg_orders")
    assert {tuple(row[:2]) for row in cypher(sample, BREAKS).rows} == {
        (one.name, one.kind) for one in affected
    }
    owned = {(owner, name) for owner, names in cypher(sample, OWNERS).rows for name in names}
    assert owned == {(owner, one.name) for one in affected for owner in one.owners} != set()
    models = [[one.name] for one in downstream(sample, "shop.customers") if one.kind == "ml_model"]
    assert cypher(sample, TRAINED).rows == models != []
    agents = [one.name for one in tagged(open_catalog(sample), "pii").consumers if one.kind == "agent"]
    assert [row[0] for row in cypher(sample, AGENTS).rows] == agents != []


@pytest.mark.parametrize(
    "query",
    [
        "LOAD FROM 'secret.csv' RETURN *",
        "WITH 1 AS one lOaD/**/FROM 'secret.csv' RETURN *",
        "WITH 1e1LOAD FROM 'secret.csv' RETURN *",
        "WITH 1 AS one\u00a0LOAD FROM 'secret.csv' RETURN *",
        "WITH '\\\\' AS one LOAD FROM 'secret.csv' RETURN * //'",
        "MATCH (d) CALL read_csv_serial('secret.csv') RETURN *",
        "COPY (MATCH (d) RETURN d.name) TO 'out.csv'",
        "EXPORT DATABASE 'out'",
        "RETURN 1; INSTALL httpfs",
        "/* RETURN */ ATTACH 'other' AS o (dbtype lbug)",
        "MATCH (d:Dataset) SET d.name = 'x'",
        "RETURN 'unclosed",
        "",
    ],
)
def test_only_one_reading_query_is_let_through(query):
    with pytest.raises(InputError):
        reading_query(query)


def test_words_in_strings_and_comments_are_no_clauses():
    assert reading_query("// load\nRETURN 'set; load' AS `call`;\n").strip() == "RETURN 'set; load' AS `call`"


def test_the_child_opens_no_file_even_past_the_guard(sample, tmp_path):
    (tmp_path / "secret.csv").write_text("hunter2\n")
    for query in (f"LOAD FROM '{tmp_path}/secret.csv' RETURN *", f"COPY (RETURN 1) TO '{tmp_path}/out.csv'"):
        with pytest.raises(InputError, match="failed"):
            run.run_query(_graph_file(sample, sample.store.snapshot()), query)
    assert not (tmp_path / "out.csv").exists()


def test_time_memory_and_rows_are_limited(sample, monkeypatch):
    many = cypher(sample, "UNWIND range(1, 20000) AS n RETURN n")
    assert (len(many.rows), many.truncated) == (10_000, True)
    with pytest.raises(InputError, match="memory"):
        cypher(sample, "RETURN size(range(1, 2000000000))")
    monkeypatch.setattr(run, "TIMEOUT_SECONDS", 2)
    with pytest.raises(InputError, match="stopped after"):
        cypher(
            sample,
            "MATCH (a), (b), (c), (d), (e) WHERE a.id + b.id + c.id < d.id + e.id RETURN count(*)",
        )


def test_the_command_on_an_empty_store_and_the_route(callisto, sample):
    assert callisto("cypher", "MATCH (d:Dataset) RETURN count(d)", "--format", "json").json["rows"] == [[0]]
    assert "Nope" in callisto("cypher", "MATCH (d:Nope) RETURN d").err
    with serving(sample) as url:
        answer = requests.post(f"{url}/api/v1/cypher", json={"query": "MATCH (t:Tag) RETURN t"})
        refused = requests.post(f"{url}/api/v1/cypher", json={"query": "CALL show_tables() RETURN *"})
    assert (answer.json()["rows"], refused.status_code) == ([[{"label": "Tag", "name": "pii"}]], 400)


def test_the_documented_python_reads_the_delta_tables(sample):
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1].replace(".callisto", sample.store.url), names)
    assert names["edges"].height == sample.store.snapshot().count(COLUMN_LINEAGE)
    assert names["most_read"][0][2] > 1


def test_iceberg_tables_read_back_with_the_same_rows(sample, tmp_path):
    properties = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": tmp_path.as_uri()}
    lines = "".join(f'{key} = "{value}"\n' for key, value in properties.items())
    (tmp_path / "callisto.toml").write_text(f"[iceberg.properties]\n{lines}")
    assert dg.materialize(
        [iceberg_tables], resources={"callisto": CallistoResource(home=sample.store.url)}
    ).success
    catalog = load_catalog("default", **properties)
    for table in (COLUMN_LINEAGE, DATASETS, FOLDED_RUNS):
        published = pl.from_arrow(catalog.load_table(f"callisto.{table.name}").scan().to_arrow())
        assert (
            published.sort(table.key).to_dicts()
            == sample.store.snapshot().frame(table).sort(table.key).to_dicts()
        )
    assert publish_iceberg(open_workspace(home=sample.store.url)).facts["tables published"] == 0


def test_exported_events_give_another_store_the_same_column_edges(sample, workspace, tmp_path):
    def edges(store):
        rows = store.snapshot().frame(
            COLUMN_LINEAGE, pl.col("ended_at").is_null(), pl.col("evidence") != "inferred"
        )
        return set(rows.select("from_name", "from_column", "to_name", "to_column").rows())

    ingest(workspace, [write_lines(tmp_path / "lineage.jsonl", lineage_events(sample))])
    assert edges(workspace.store) == edges(sample.store)
    assert "inferred: " in json.dumps(list(lineage_events(sample, inferred=True)))
    assert "inferred: " not in (tmp_path / "lineage.jsonl").read_text()


def test_exported_events_meet_the_specification(sample, shared):
    schemas = [json.loads(file.read_text()) for file in (shared / "openlineage/spec").glob("**/*.json")]
    registry = Registry().with_resources(
        (one["$id"], Resource.from_contents(one)) for one in schemas if "$id" in one
    )
    events = list(lineage_events(sample, inferred=True))
    facets = [facet for event in events for one in event["outputs"] for facet in one["facets"].values()]
    assert len(facets) > len(events) > 10
    for part in (*events, *facets):
        schema = {"$ref": part.get("schemaURL") or part["_schemaURL"]}
        jsonschema.Draft202012Validator(schema, registry=registry).validate(part)
