"""Design-time lineage beside what ran."""

import subprocess
import sys
from datetime import timedelta

import pytest
from msgspec.structs import replace

from callisto_dagster.model.tables.code import (
    CODE_BRANCHES,
    CODE_DEFINITIONS,
    CODE_EXPOSURES,
    CodeBranchRow,
    CodeDefinitionRow,
    CodeExposureRow,
)
from callisto_dagster_tests.catalog.estates import START, run

GONE = {"type": "git", "url": "https://github.com/acme/shop", "path": "models/old.sql"}


def definition(name, sql=None, depends_on=(), kind="model", materialization="table"):
    return CodeDefinitionRow(
        repository="acme/shop",
        id=name,
        kind=kind,
        name=name,
        file=f"models/{name}.sql",
        line=1,
        dialect="snowflake",
        target=f"dev.{name}" if kind == "model" else f"s.{name}",
        default_db=None,
        default_schema=None,
        unique_id=f"{kind}.shop.{name}",
        materialization=materialization,
        sequence=None,
        depends_on=list(depends_on),
        columns=[],
        owners=["analytics"],
        sql=sql,
        opaque=[],
        problem=None,
    )


def built(name, sql):
    node = {"unique_id": f"model.shop.{name}"}
    return run(name, ["db.s.orders"], [f"db.s.{name}"], sql, dbt_node=node, jobType={"integration": "DBT"})


def test_code_is_tied_to_the_jobs_that_run_it(estate, workspace):
    definitions = [
        definition("orders", kind="source"),
        definition("paid", "select amount from s.orders", ["s.orders"], materialization="ephemeral"),
        definition("revenue", "select sum(amount) total from dev.paid", ["dev.paid"]),
        definition("planned", "select total from dev.revenue", ["dev.revenue"]),
    ]
    workspace.store.replace(CODE_DEFINITIONS, definitions)
    branch = CodeBranchRow(repository="acme/shop", branch="main", commit="a1", read_at=START + timedelta(5))
    workspace.store.replace(CODE_BRANCHES, [branch])
    fields = {"name": "weekly", "kind": "dashboard", "file": "e.yml", "owners": ["finance"], "url": None}
    exposure = CodeExposureRow(repository="acme/shop", id="e", depends_on=["dev.revenue"], **fields)
    workspace.store.replace(CODE_EXPOSURES, [exposure])
    estate.events(
        built("revenue", "select sum(amount) total from db.s.orders"),
        built("removed", "select amount from db.s.orders"),
        run(
            "script", ["db.s.orders"], ["db.s.old"], "select amount from db.s.orders", sourceCodeLocation=GONE
        ),
    )

    seen = {
        (edge["to"]["name"], edge["to"]["column"], edge["seen_in"]) for edge in estate.trace("orders.amount")
    }
    assert seen == {
        ("db.s.revenue", "total", "both"),
        ("dev.planned", "total", "code"),
        ("weekly", None, "code"),
    }
    assert estate.lines("orders", "--as-of", "2026-03-02") == {
        "orders > revenue",
        "orders > removed",
        "orders > old",
    }
    assert estate.catalog.dataset(estate.catalog.find_dataset("revenue")).owners == ["analytics"]

    script = (
        "import sys\nfrom callisto_dagster.cli.main import main\n"
        "try: main(['trace', 'orders.amount'])\n"
        "finally: print(sorted({'sqlglot', 'pyarrow', 'dagster'} & set(sys.modules)))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "only in code" in printed
    assert printed.endswith("[]\n")


def add_code(workspace, *definitions):
    workspace.store.replace(CODE_DEFINITIONS, list(definitions))
    branch = CodeBranchRow(repository="acme/shop", branch="main", commit="a1", read_at=START)
    workspace.store.replace(CODE_BRANCHES, [branch])


@pytest.mark.parametrize(
    ("url", "seen_in"),
    [("https://github.com/fork/shop", "both"), ("https://github.com/acme/other", "runtime")],
)
def test_a_job_matches_its_file_in_a_subfolder_of_a_fork(estate, workspace, url, seen_in):
    model = definition("revenue", "select amount from db.s.orders", ["db.s.orders"])
    add_code(workspace, replace(model, file="dbt/models/revenue.sql", unique_id=None))
    location = {"type": "git", "url": url, "path": "models/revenue.sql"}
    estate.events(run("nightly", ["db.s.orders"], ["db.s.takings"], model.sql, sourceCodeLocation=location))

    assert {edge["to"]["name"]: edge["seen_in"] for edge in estate.trace("orders")}["db.s.takings"] == seen_in


def test_code_finds_the_table_that_a_producer_names_without_its_database(estate, workspace):
    model = definition("revenue", "select amount from s.orders", ["s.orders"])
    add_code(workspace, replace(model, target="db.s.revenue"))
    estate.events(run("nightly", ["s.orders"], ["s.revenue"], model.sql))

    assert [(edge["to"]["name"], edge["seen_in"]) for edge in estate.trace("orders")] == [
        ("s.revenue", "both")
    ]
