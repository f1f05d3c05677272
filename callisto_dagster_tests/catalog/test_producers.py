"""What producers leave out of schemas, names and edges."""

import pytest

from callisto_dagster.catalog.build.schemas import Columns, SchemaField
from callisto_dagster.catalog.lineage.copies import copied_from
from callisto_dagster.model.names import Dataset
from callisto_dagster_tests.catalog.estates import SNOWFLAKE, run, table

TRINO, POSTGRES = "trino://lake:8080", "postgres://db:5432"


def by(integration):
    return {"jobType": {"integration": integration, "jobType": "QUERY"}}


def test_a_schema_is_closed_only_where_its_producer_lists_every_column(estate):
    def trino(name, columns):
        return table(f"lake.s.{name}", columns, TRINO)

    def wrote(name, sql):
        return run(name, [trino("far", None)], [trino(name, "a b")], sql, **by("TRINO"))

    estate.events(
        run("q1", [trino("used", "a b"), trino("known", "a")], day=1, **by("TRINO")),
        run("q2", [trino("used", "c a"), trino("grown", "a z")], day=2, **by("TRINO")),
        run("task", [trino("known", "a b c")], [trino("grown", "a b")], **by("AIRFLOW")),
        wrote("some", "insert into lake.s.some (a, b) select a, b from lake.s.far"),
        wrote("every", "/* etl */ insert into lake.s.every (select a, b from lake.s.far)"),
        run("jdbc", [table("queried", "a", POSTGRES), table("folder", "a", "s3://b")], **by("SPARK")),
        run("stream", [table("declared", "a", "kafka://k")], **by("FLINK")),
        *(run("wide", [table("turns", "a b")], day=day) for day in (0, 2)),
        *(run("narrow", [table("turns", "a")], day=day) for day in (1, 3)),
        run("reader", [table("shrunk", "a b")]),
        run("reader", [table("shrunk", "a")], day=1),
    )
    catalog = estate.catalog
    assert {
        row.name.rpartition(".")[2]: (
            row.schema_closed,
            *(one.column for one in catalog.columns(row.dataset)),
        )
        for row in catalog.datasets()
        if row.column_count
    } == {
        "used": (False, "a", "b", "c"),
        "known": (True, "a", "b", "c"),
        "grown": (False, "a", "b"),
        "some": (False, "a", "b"),
        "every": (True, "a", "b"),
        "queried": (False, "a"),
        "folder": (True, "a"),
        "declared": (False, "a"),
        "turns": (False, "a"),
        "shrunk": (True, "a"),
    }


def test_a_facet_may_name_a_table_less_fully_than_its_run(estate):
    def job(name, inputs, **sources):
        fields = {
            column: {"inputFields": [{"namespace": POSTGRES, "name": source, "field": "x"}]}
            for column, source in sources.items()
        }
        output = table(f"ops.public.{name}", None, POSTGRES, columnLineage={"fields": fields})
        return run(name, [table(one, None, POSTGRES) for one in inputs], [output])

    estate.events(
        job("short", ["ops.public.src"], a="public.src", b="SRC", c="other.src"),
        job("unlisted", [], a="public.src"),
        job("twice", ["ops.public.src", "old.public.src"], a="public.src"),
    )
    assert estate.lines("ops.public.src.x") == {
        *(f"src.x > {column} declared" for column in ("short.a", "short.b", "unlisted.a")),
        "src.x > twice inferred",
    }
    assert "public.src" not in {row.name for row in estate.catalog.datasets()}


def test_a_wildcard_table_reads_its_shards(estate):
    def bigquery(name):
        return table(f"p.{name}", None, "bigquery")

    shards = ("ops.scans_20261102", "ops.scans_eu", "old.scans_eu", "ops.scans")
    estate.events(
        *(run(name, [], [bigquery(name)], f"create table p.{name} as select 1 as gate") for name in shards),
        run(
            "sum",
            [],
            [bigquery("ops.scans_all")],
            "insert into p.ops.scans_all (n) select gate from `p.ops.scans_*`",
        ),
    )
    assert estate.lines("scans_all.n", "--upstream") == {
        "scans_*.gate > scans_all.n",
        "scans_20261102.gate > scans_*.gate declared",
        "scans_eu.gate > scans_*.gate declared",
    }
    assert estate.lines("old.scans_eu") == set()


def test_a_job_that_copies_many_tables_has_an_edge_for_each(estate):
    inputs = [table(f"shop.public.t{n}", "id status", POSTGRES) for n in range(30)]
    estate.events(run("sync", inputs, [table(f"db.raw.T{n}", "ID STATUS _LOADED_AT") for n in range(30)]))
    assert estate.catalog.table_lineage.height == 30
    assert estate.lines("public.t1.status") == {"t1.status > t1.status inferred"}


def datasets(text):
    """From `name:a,b`, with the columns optional. A name with a slash is a path."""
    parts = (word.partition(":") for word in text.split())
    return {
        Dataset("s3://b" if "/" in name else SNOWFLAKE, name): [
            SchemaField(one) for one in listed.split(",") if one
        ]
        for name, _, listed in parts
    }


@pytest.mark.parametrize(
    ("inputs", "outputs", "expected"),
    [
        ("s.a s.b s.OrderLines", "r.stg_a r.stg_b r.stg_order_lines", "s.a s.b s.OrderLines"),
        ("x/a.csv x/b_*.csv x/c/*.avro", "r.a r.b r.c", "x/a.csv x/b_*.csv x/c/*.avro"),
        ("crm.a crm.b erp.a", "r.crm_a r.crm_b r.erp_a", "crm.a crm.b erp.a"),
        ("eu.a us.a eu.b", "raw_eu.a raw_us.a raw.a raw.b", "eu.a us.a eu.a,us.a eu.b"),
        ("s.a:x s.b:y s.c:z", "r.a:x r.b:y r.renamed:z", "s.a s.b s.c"),
        # What has no namesake may feed every output, or come from every input.
        ("s.a s.b s.c s.rates", "r.a r.b r.c r.audit", "s.a,s.rates s.b,s.rates s.c,s.rates all"),
        ("s.a:id s.b:id,name", "r.a:id,name r.b:id,name", "s.a,s.b s.b"),
        ("s.a s.b", "r.a r.b", "all all"),
        ("s.a s.b s.c", "s.a s.b s.c", "all all all"),
        ("s.a:id s.b:id", "r.a:id r.report:total", "all all"),
    ],
)
def test_which_inputs_a_copy_comes_from(inputs, outputs, expected):
    inputs, outputs = datasets(inputs), datasets(outputs)
    found = copied_from(list(inputs), list(outputs), lambda one: Columns(one, (inputs | outputs)[one]))
    named = (",".join(sorted(one.name for one in found.get(output, ()))) or "all" for output in outputs)
    assert " ".join(named) == expected
