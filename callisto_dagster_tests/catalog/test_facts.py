"""What the catalog keeps besides edges: owners, tags, schema history, assertions and last reads."""

from callisto_dagster.model.tables.catalog import QUALITY_ASSERTIONS, SCHEMA_VERSIONS
from callisto_dagster_tests.catalog.estates import SNOWFLAKE, at, columns, run, table


def checked(day, success):
    dataset = table("db.s.b")
    result = {"assertion": "not_null", "column": "X", "success": success}
    dataset["inputFacets"] = {"dataQualityAssertions": {"assertions": [result]}}
    return run("check", [dataset], day=day)


def test_facts_from_events(estate):
    owned = {"owners": [{"name": "analytics"}]}
    tagged = {"tags": [{"key": "pii", "value": "email", "field": "X"}]}
    retracted = {"eventTime": at(9), "dataset": table("db.s.c", tags={"_deleted": True})}
    estate.events(
        run("load", [], [table("db.s.a", "x", tags=tagged)], day=0),
        run("load", [], [table("db.s.a", "x y")], day=1),
        run("copy", ["db.s.a"], ["db.s.b"], "select x from db.s.a", day=2, ownership=owned),
        run("odd", [], [table("db.s.c", tags=tagged, schema={"fields": "name"}, columnLineage=7)]),
        [retracted],
        *(checked(day, success) for day, success in enumerate([True, False, True, False], 3)),
    )
    catalog = estate.catalog
    a, b, c = (catalog.find_dataset(name) for name in "abc")
    assert [(tag.column, tag.tag) for tag in catalog.tags(a) + catalog.tags(c)] == [("x", "pii")]
    assert catalog.dataset(b).owners == ["analytics"]
    assert not catalog.dataset(c).schema_closed
    assert catalog.consumers() == []
    versions = [row for row in catalog.snapshot.rows(SCHEMA_VERSIONS) if row.name == a.name]
    assert sorted((row.first_seen.day, row.columns) for row in versions) == [(1, ["x"]), (2, ["x", "y"])]
    results = catalog.snapshot.rows(QUALITY_ASSERTIONS)
    assert sorted((row.checked_at.day, row.success) for row in results) == [(5, False), (6, True), (7, False)]
    assert [(edge.from_.column, edge.last_seen.day) for edge in catalog.column_edges(out_of=[a])] == [
        ("x", 3)
    ]


def test_facts_from_snowflake(estate):
    def listed(name, **more):
        return {"TABLE_CATALOG": "DB", "TABLE_SCHEMA": "S", "TABLE_NAME": name, "TABLE_OWNER": "ETL", **more}

    tag = {"TAG_NAME": "PII", "OBJECT_DATABASE": "DB"}
    estate.events(*(run(name, ["db.s.orders"], [f"db.s.{name}"]) for name in ("kept", "gone")))
    estate.snowflake(
        tables=[listed("ORDERS"), listed("Orders"), listed("GONE", DELETED=at(5))],
        columns=columns(orders="EMAIL", Orders="ID"),
        tag_references=[
            {
                **tag,
                "OBJECT_SCHEMA": "S",
                "OBJECT_NAME": "ORDERS",
                "DOMAIN": "COLUMN",
                "COLUMN_NAME": "EMAIL",
            },
            {**tag, "TAG_NAME": "FINANCE", "OBJECT_NAME": "S", "DOMAIN": "SCHEMA"},
        ],
    )
    catalog = estate.catalog
    assert [row.name for row in catalog.datasets()] == ['db.s."Orders"', "db.s.kept", "db.s.orders"]
    assert estate.lines(f"{SNOWFLAKE}/DB.S.ORDERS") == {"orders > kept declared"}
    tags = catalog.tags(catalog.find_dataset("orders"))
    assert {(tag.column, tag.tag.lower()) for tag in tags} == {("email", "pii"), (None, "finance")}
