import json

import pytest

from callisto_dagster.openlineage import facets
from callisto_dagster.openlineage.decoding import split


def sent(**contents):
    return split(json.dumps(contents))


@pytest.mark.parametrize(
    ("value", "count"),
    [(7, 7), ("7", 7), (7.0, 7), (0, 0), (2**63 - 1, 2**63 - 1)]
    + [(odd, None) for odd in (-1, "-1", 7.5, 2**63, "soon", "", True, [7], None)],
)
def test_a_count_is_a_whole_number_and_a_bad_one_costs_no_other(value, count):
    statistics = facets.OUTPUT_STATISTICS.of(sent(outputStatistics={"rowCount": value, "size": 5}))
    assert (statistics.row_count, statistics.size) == (count, 5)


def test_a_malformed_field_of_a_nested_record_costs_only_itself():
    parent = facets.PARENT.of(sent(parent={"job": {"namespace": "", "name": "dag"}, "run": []}))
    assert (parent.job.namespace, parent.job.name, parent.run.run_id) == (None, "dag", None)


def test_one_malformed_column_makes_the_schema_absent():
    assert facets.SCHEMA.of(sent(schema={"fields": [{"name": "a"}]})).fields[0].name == "a"
    assert facets.SCHEMA.of(sent(schema={"fields": [{"name": "a"}, {"name": 1}]})) is None


def test_a_deleted_facet_is_absent():
    assert facets.SQL.of(sent(sql={"_deleted": True, "_producer": 5, "query": "select 1"})) is None


@pytest.mark.parametrize("wrap", [dict, json.dumps])
def test_bigquery_sends_its_properties_as_an_object_or_as_text(wrap):
    properties = wrap({"statistics": {"query": {"totalBytesProcessed": "12"}}})
    job = facets.BIGQUERY_JOB.of(sent(bigQueryJob={"billedBytes": -1, "properties": properties}))
    assert job.scanned_bytes == 12
