"""The lineage of Databricks' declarative pipelines, for statements that users have reported."""

import pytest

from callisto_dagster import sql

TRIPS = {"trip_id": "int", "port": "varchar", "fare": "decimal", "seats": "int", "sailed_at": "timestamp"}
KNOWN = {"ferry.ops.trips": sql.declare("ferry.ops.trips", list(TRIPS.items()))}


@pytest.mark.parametrize(
    "text",
    [
        "APPLY CHANGES INTO ops.paid FROM STREAM(ops.trips) KEYS (trip_id) SEQUENCE BY sailed_at "
        "COLUMNS * EXCEPT (port, seats, sailed_at)",
        "CREATE OR REFRESH STREAMING TABLE ops.paid (trip_id INT, fare DOUBLE) "
        "FLOW INSERT BY NAME SELECT trip_id, fare FROM STREAM ops.trips",
        "CREATE OR REFRESH STREAMING TABLE paid FLOW AUTO CDC FROM STREAM ops.trips KEYS (trip_id) "
        "IGNORE NULL UPDATES SEQUENCE BY STRUCT(sailed_at, seats) COLUMNS (trip_id, fare)",
        "CREATE FLOW f COMMENT 'x' AS INSERT INTO paid BY NAME SELECT fare, trip_id FROM STREAM(LIVE.trips)",
    ],
)
def test_a_flow_fills_its_table_by_name(text):
    bound = sql.bind(sql.parse(text, "databricks"), KNOWN.get, database="ferry", schema="ops")
    edges = {
        (source.table, source.column, column.name)
        for column in bound.relations["ferry.ops.paid"].columns
        for source in column.sources
        if source.type == "DIRECT"
    }
    assert edges == {("ferry.ops.trips", name, name) for name in ("trip_id", "fare")}
    assert bound.errors + bound.blind_spots == []
