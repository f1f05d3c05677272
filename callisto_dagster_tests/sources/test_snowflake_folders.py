"""A configured folder of exports over time: later copies, real drops, and an account that is renamed."""

import os
from pathlib import Path

import pytest

from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.catalog import DATASETS
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps.snowflake import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.exports.folder import read_exports

TABLES = "TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME"


def write(name, rows, day=1, header=f"{TABLES},COLUMN_NAME"):
    """`rows` are such as "DB.T.X DB.T.Y", with the schema left out."""
    file = Path("sf", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    lines = [row.replace(".", ",S,", 1).replace(".", ",") for row in rows.split()]
    file.write_text("\n".join([header, *lines, ""]))
    os.utime(file, (1_700_000_000 + day * 86_400,) * 2)


def configured(*accounts, folder="sf"):
    entries = (f'[[snowflake]]\naccount = "{account}"\nexports = "{folder}"\n' for account in accounts)
    Path("callisto.toml").write_text("".join(entries))
    return open_workspace()


def stored(workspace):
    rows = workspace.store.rows(raw.COLUMNS)
    return " ".join(sorted(f"{row.name}.{row.column}".replace(".s.", ".").upper() for row in rows))


OLD, NEW = "A.T.X A.T.Y A.U.X A.V.X", "A.T.X A.T.Z A.V.X"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([("columns.csv", OLD, 1), ("columns (1).csv", NEW, 2)], NEW),
        ([("columns.csv", NEW, 2), ("columns (1).csv", OLD, 1)], NEW),
        ([("columns.csv", OLD, 1), ("columns (9).csv", OLD, 1), ("columns (10).csv", NEW, 1)], NEW),
        ([("columns.csv", OLD, 1), ("COLUMNS - Copy.csv", NEW, 2)], NEW),
        ([("2026-01-31/columns.csv", OLD, 2), ("2026-02-01/columns.csv", NEW, 1)], NEW),
        ([("columns.csv", f"{OLD} B.T.X", 1), ("columns (1).csv", NEW, 2)], f"{NEW} B.T.X"),
        ([("columns.csv", OLD, 1), ("columns_of_t.csv", "A.T.X", 2)], "A.T.X A.U.X A.V.X"),
        ([("columns.csv", "A.T.X", 1), ("columns (1).csv", "A.T.Y A.U.X A.V.X", 2)], OLD),
        ([("columns_0_0_0.csv", "A.T.X A.U.X", 1), ("columns_0_1_0.csv", "A.T.Y A.U.X A.V.X", 2)], OLD),
    ],
    ids=[
        "later",
        "saved over",
        "same time",
        "copy",
        "dated",
        "other database",
        "one table",
        "pages",
        "parts",
    ],
)
def test_a_later_export_counts_in_place_of_an_earlier_one_and_parts_add_up(files, expected):
    for file in files:
        write(*file)
    rows = read_exports([Path("sf")], whole=True).frames[views.COLUMNS]
    assert (
        " ".join(sorted({row.replace(".S.", ".") for row in rows.select(views.COLUMNS.row_name).to_series()}))
        == expected
    )


def test_a_later_copy_that_is_cut_brings_back_no_earlier_one():
    workspace = configured("acme")
    write("columns.csv", OLD)
    write("columns (1).csv", NEW, 2)
    run_step(workspace, STEP)
    Path("sf/columns (1).csv").write_text(f"{TABLES},COLUMN_NAME\nA,S,T,X\nA,S")
    assert "columns (1).csv: at line 3" in run_step(workspace, STEP).problems[0]
    assert stored(workspace) == NEW


def test_real_drops_leave_at_once_or_when_the_file_is_saved_again():
    workspace = configured("acme")
    steps = [
        ("A.T.X A.U.X A.V.X A.W.X A.X.X A.Y.X A.Y.Y", True),
        ("A.T.X A.V.X A.W.X A.X.X A.Y.X A.Y.Y", True),
        ("A.T.X A.V.X A.W.X A.X.X A.Y.X", True),
        ("A.T.X A.V.X A.W.X A.X.X", True),
        ("A.T.X A.V.X", False),
        ("A.T.X A.V.X", True),
    ]
    for day, (rows, taken) in enumerate(steps):
        write("columns.csv", rows, day)
        for _ in range(2 - taken):
            assert (not run_step(workspace, STEP).problems, stored(workspace) == rows) == (taken, taken), rows


def test_tables_says_whether_the_last_one_is_gone_or_cut_off():
    workspace, every = configured("acme"), "A.T.X A.U.X A.V.X"
    for day, (tables, columns, expected) in enumerate(
        [("A.T A.U A.V", every, every), ("A.T A.U A.V", "A.T.X A.U.X", every), ("A.T", "A.T.X", "A.T.X")]
    ):
        write("tables.csv", tables, day, TABLES)
        write("columns.csv", columns, day)
        assert (not run_step(workspace, STEP).problems, stored(workspace)) == (columns == expected, expected)


def test_a_cut_shows_in_rows_that_come_in_another_order():
    workspace, rows = configured("acme"), [f"A.T{n // 4}.C{n}" for n in range(100)]
    write("columns.csv", " ".join(rows))
    run_step(workspace, STEP)
    write("columns.csv", " ".join(rows[::-2]), 2)
    assert "has 50 rows where the last export had 100" in run_step(workspace, STEP).problems[0]
    assert workspace.store.count(raw.COLUMNS) == 100


def test_a_corrected_name_takes_the_account_and_its_history_along():
    write("columns.csv", "A.T.X")
    history = Path("sf/query_history.csv")
    history.write_text(
        "QUERY_ID,END_TIME,QUERY_TEXT\nq,2026-01-05 09:00Z,insert into a.s.u select x from a.s.t\n"
    )
    refresh(configured("acme-prd"))
    history.unlink()
    assert refresh(configured("acme-prod", folder="mistyped"))["snowflake"].problems
    workspace = configured("acme-prod")
    assert "acme-prd is now snowflake://acme-prod" in refresh(workspace)["snowflake"].notes[0]
    snapshot = workspace.store.snapshot()
    assert sorted((row.namespace, row.name) for row in snapshot.rows(DATASETS)) == [
        ("snowflake://acme-prod", "a.s.t"),
        ("snowflake://acme-prod", "a.s.u"),
    ]
    assert [table.name for table in STEP.writes if "acme-prd" in str(snapshot.rows(table))] == []


def test_an_account_that_leaves_the_config_keeps_only_its_queries_and_can_return(callisto):
    write("columns.csv", "A.T.X")
    Path("sf/query_history.csv").write_text("QUERY_ID\nq\n")
    write("../other/columns.csv", "B.T.X")
    run_step(configured("first"), STEP)
    run_step(workspace := configured("second", folder="other"), STEP)
    assert (stored(workspace), [row.namespace for row in workspace.store.rows(raw.QUERIES)]) == (
        "B.T.X",
        ["snowflake://first"],
    )
    callisto("ingest", "other", "--kind", "snowflake", "--namespace", "second")
    run_step(configured("first"), STEP)
    assert stored(workspace) == "A.T.X B.T.X"
