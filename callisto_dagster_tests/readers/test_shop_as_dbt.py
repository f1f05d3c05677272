"""The 48 pull requests whose effect is known, with the estate converted to dbt."""

import re

import yaml

from callisto_dagster.services.ingest.files import ingest
from callisto_dagster_tests.impact.test_shop import SCHEMAS, SHOP, scored

SOURCE = {"name": "raw", "tables": [{"name": name.rpartition(".")[2]} for name in SCHEMAS["raw"]]}
PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\nmodels: {+materialized: table}\n",
    "profiles.yml": "shop: {outputs: {prod: {type: duckdb, path: analytics.duckdb}}}\n",
    "models/sources.yml": yaml.safe_dump({"sources": [SOURCE]}),
    "macros/names.sql": "{% macro generate_schema_name(custom, node) %}{{ custom }}{% endmacro %}",
}


def as_model(sql):
    sql = sql.rstrip().removesuffix(";")  # dbt puts a model's SQL in parentheses
    sql = re.sub(r"(?i)create or replace table analytics\.(\w+)\.\w+ as", r"{{ config(schema='\1') }}", sql)
    sql = re.sub(r"analytics\.raw\.(\w+)", r"{{ source('raw', '\1') }}", sql)
    return re.sub(r"analytics\.\w+\.(\w+)", r"{{ ref('\1') }}", sql)


def as_dbt(files):
    return PROJECT | {path: text and as_model(text) for path, text in files.items()}


def test_it_scores_as_it_does_in_plain_sql(workspace):
    ingest(workspace, [SHOP / "events.jsonl"])
    score = scored(workspace, as_dbt)
    assert score.mistakes == []
    assert score.counts == scored(workspace).counts
