"""Folders of exported views, as Snowflake's clients and spreadsheets save them."""

import csv
import gzip
import io
import re
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps.snowflake import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.warehouses.snowflake import cells, views
from callisto_dagster.sources.warehouses.snowflake.exports import text as export_text
from callisto_dagster.sources.warehouses.snowflake.exports.folder import read_exports

EXPORTS = Path(__file__).with_name("snowflake_exports")
ACCOUNT = "snowflake://acme-prod"
QUERIES = (EXPORTS / "query_history.csv").read_text()
COLUMNS = "TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,COLUMN_NAME\n"


def folder(**files):
    made = Path("exports")
    made.mkdir(exist_ok=True)
    for old in made.iterdir():
        old.unlink()
    for name, text in files.items():
        (made / f"{name}.csv").write_text(text)
    return made


def columns(workspace):
    return sorted(f"{row.name}.{row.column}" for row in workspace.store.rows(raw.COLUMNS))


def test_every_view_is_loaded_in_our_spelling_and_twice_changes_nothing(workspace):
    assert STEP.load(workspace, [EXPORTS], "snowflake://ACME-PROD.snowflakecomputing.com").notes == []
    store = workspace.store
    assert {row.name: (row.kind, bool(row.dropped_at)) for row in store.rows(raw.TABLES)} == {
        "shop.raw.orders": ("table", False),
        "shop.raw.clicks": ("external_table", False),
        "shop.mart.revenue": ("table", False),
        "shop.mart.legacy": ("table", True),
        "shop.mart.latest": ("dynamic_table", False),
        'shop.mart."Big Orders"': ("view", False),
    }
    assert sorted(store.frame(raw.COLUMNS).select("name", "position", "column", "type").rows()) == [
        ('shop.mart."Big Orders"', 1, "Net Value", "NUMBER(12,2)"),
        ("shop.mart.revenue", 1, "revenue", "NUMBER(38,2)"),
        ("shop.raw.orders", 1, "id", "NUMBER(38,0)"),
        ("shop.raw.orders", 2, "amount", "NUMBER(12,2)"),
    ]
    assert store.rows(raw.STAGES) == [raw.StageRow(ACCOUNT, "@shop.raw.lake", "s3://acme-lake/topics/")]
    assert store.rows(raw.TAGS) == [
        raw.SnowflakeTagRow(ACCOUNT, "shop.raw.orders", "amount", "pii", "financial", "column")
    ]
    assert "@shop.raw.lake" in store.frame(raw.DEPENDENCIES)["upstream"]
    write, _, copy = sorted(store.rows(raw.QUERIES), key=lambda row: row.query_id)
    assert (write.ended_at, write.waiting_ms, write.rows_updated) == (
        datetime(2026, 1, 15, 17, 0, 38, tzinfo=UTC),
        1500,
        None,
    )
    assert copy.status == "fail" and "hunter2" not in copy.query_text and "AKIA" not in copy.query_text
    assert store.rows(raw.SCANS)[0].scans == [raw.Scan("shop.raw.orders", 92100, 1_200_000_000)]
    whole, cut = sorted(store.rows(raw.ACCESSES), key=lambda row: row.query_id)
    assert [read.name for read in whole.reads] == ["shop.raw.orders"] and not whole.truncated
    assert whole.writes[0].columns == [
        raw.AccessedColumn("revenue", [raw.ColumnSource("shop.raw.orders", "amount")])
    ]
    assert cut.truncated and cut.reads == [
        raw.Accessed("shop.mart.revenue", "table", [raw.AccessedColumn("revenue", [])])
    ]
    assert store.rows(raw.SESSIONS)[0].application == "Looker"

    versions = store.versions(STEP.writes)
    STEP.load(workspace, [EXPORTS], None)
    assert store.versions(STEP.writes) == versions


def rewritten(cell=lambda text: text, **options):
    out = io.StringIO()
    header, *rows = csv.reader(io.StringIO(QUERIES))
    csv.writer(out, **options).writerows([header, *([cell(text) for text in row] for row in rows)])
    return out.getvalue()


def in_a_sheet(text, date, group, mark):
    if text.endswith("-0800"):
        return datetime.strptime(text, "%Y-%m-%d %H:%M:%S.%f %z").astimezone(UTC).strftime(date)
    if text.isdecimal():
        return f"{int(text):,}".replace(",", group)
    return text.replace(".", mark) if re.fullmatch(r"0\.\d+", text) else text


SNOWSQL_BANNER = (
    '* SnowSQL * v1.3.2\nType SQL statements or !help\n"status"\n"Statement executed successfully."\n'
)
SAVED = {
    "QUERY_HISTORY (1).csv": "\ufeff" + QUERIES.replace("\n", "\r\n"),
    "query_history.tsv": rewritten(delimiter="\t"),
    "snowsql.query_history.csv": SNOWSQL_BANNER
    + rewritten(lambda text: text or "NULL", quoting=csv.QUOTE_ALL)
    + "3 Row(s) produced. Time Elapsed: 0.5s\nGoodbye!\n",
    "query history, German.csv": "sep=;\nVerlauf;;\n;;\n"
    + rewritten(lambda text: in_a_sheet(text, "%d.%m.%Y %H:%M:%S", ".", ","), delimiter=";")
    + ";;;\n",
    "query_history-us.csv": rewritten(lambda text: in_a_sheet(text, "%m/%d/%y %I:%M:%S %p", ",", ".")),
    "query_history_0_0_0.csv.gz": rewritten(lambda text: text or "\\N"),
    "query_history.parquet": None,
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_they_are_really_saved_give_the_same_rows(name):
    expected = read_exports([EXPORTS / "query_history.csv"]).frames[views.QUERY_HISTORY]
    file = Path(name)
    if SAVED[name] is None:
        typed = expected.with_columns(
            pl.col(pl.Int64).cast(pl.Decimal(38, 0)), pl.col(cells.TIME).dt.convert_time_zone("Asia/Tokyo")
        )
        typed.rename(str.upper).write_parquet(file)
    else:
        file.write_bytes(
            gzip.compress(SAVED[name].encode()) if name.endswith(".gz") else SAVED[name].encode()
        )
    exports = read_exports([file])
    assert exports.frames[views.QUERY_HISTORY].equals(expected)
    assert exports.rejects == [] and all("taken as UTC" in note for note in exports.notes)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("query_history.csv", b"QUERY_ID,END_TIME\na,01/02/2026 09:00\n", "01/02/2026 09:00` is ambiguous"),
        ("query_history.csv", QUERIES.encode("utf-16"), "encoding is not UTF-8"),
        (
            "query_history.csv",
            b"+----------+\n| QUERY_ID |\n|----------|\n| a        |\n",
            "output_format=csv",
        ),
        ("query_history.csv", b"QUERYID,END_TIME\n", "no header row with QUERY_ID.*Did you mean QUERYID"),
        ("query_history.csv", b"", "no header row"),
        ("query_history.csv", b"QUERY_ID\n" + b"x" * 5000, "past the limits"),
        ("query_history.csv.gz", gzip.compress(QUERIES.encode())[:-30], "cannot be read"),
        ("query_history.parquet", b"PAR1", "cannot be read"),
        ("query_history.xlsx", b"PK", "Save the sheet as CSV"),
        ("2026-01-05 9_00am.csv", QUERIES.encode(), "Name each CSV or Parquet file after its view"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_names_the_cause(name, content, cause, monkeypatch):
    monkeypatch.setattr(export_text, "MAX_LINE_CHARACTERS", 4000)
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_exports([Path(name)])


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["18,420", "18.420", "18 420", "18420.0", "1.842E+04", "18'420", "18.420,00"], [18420] * 7),
        (["38.000", "0.000", "18420.000"], [38, 0, 18420]),
        (["12.5", "1.2 GB", "9" * 30, "1e99", "1,2,3"], [None] * 5),
    ],
)
def test_counts(written, read):
    assert cells.counts(pl.Series(written)).to_list() == read


def test_times():
    written = ["2026-01-05T01:30:00-08:00", "2026-01-05 09:30:00.000 Z", "Mon, 05 Jan 2026 01:30:00 -0800",
               "5/1/26 9:30", "2026/01/05 09:30", "46027.395833333", "1767605400000"]  # fmt: skip
    assert set(cells.times(pl.Series(written), True)) == {datetime(2026, 1, 5, 9, 30, tzinfo=UTC)}
    assert set(
        cells.times(pl.Series(["30:00.0", "########", "2026-01-05 09:30 CST", "2026-13-45"]), True)
    ) == {None}


def test_bad_rows_are_set_aside_and_counted_and_the_rest_is_loaded(workspace):
    given = folder(
        query_history="QUERY_ID,BYTES_SCANNED,QUERY_TEXT\n"
        'a,1,x\n,2,x\nc,lots,x\nd,1,x,y\ne,1.23457E+11,x\nTotal,9,\nf,1,"sel',
        columns=COLUMNS + "A,B,WHOLE,X\nA,B,HOLED,X\nA,B,HOLED,\n",
        stages="what is this",
    )
    outcome = STEP.load(workspace, [given], ACCOUNT)
    assert {row.query_id: row.bytes_scanned for row in workspace.store.rows(raw.QUERIES)} == {
        "a": 1,
        "c": None,
        "e": 123457000000,
    }
    assert columns(workspace) == ["a.b.whole.x"]
    assert outcome.facts["rows set aside"] == 5
    assert sorted(row.line for row in workspace.store.rows(raw.EXPORT_REJECTS)) == [3, 4, 5, 7, 8]
    assert "4: BYTES_SCANNED 'lots' is not a whole number" in str(outcome.notes) and "rounded" in str(
        outcome.notes
    )
    assert [problem.split(":")[0] for problem in outcome.problems] == ["exports/stages.csv"]


def test_a_later_export_adds_to_an_earlier_one_but_a_configured_folder_is_the_whole_account(workspace):
    text = "select " + "x" * 99_993
    STEP.load(
        workspace,
        [
            folder(
                columns=COLUMNS + "A,B,ONE,X\nA,B,TWO,X\n",
                query_history=f"QUERY_ID,QUERY_TEXT,EXECUTION_STATUS\nq,{text},fail\n",
            )
        ],
        ACCOUNT,
    )
    STEP.load(
        workspace,
        [folder(columns=COLUMNS + "A,B,ONE,Y\n", query_history="QUERY_ID,BYTES_SCANNED\nQ,5\n")],
        ACCOUNT,
    )
    assert columns(workspace) == ["a.b.one.y", "a.b.two.x"]
    (query,) = workspace.store.rows(raw.QUERIES)
    assert (query.query_text == text, query.truncated, query.status, query.bytes_scanned, query.batch) == (
        True,
        True,
        "fail",
        5,
        2,
    )
    Path("callisto.toml").write_text('[[snowflake]]\naccount = "acme-prod"\nexports = "exports"')
    run_step(open_workspace(), STEP)
    assert columns(workspace) == ["a.b.one.y"]


def test_pruning_history_gives_records_read_only_for_a_query_that_ran_alone(workspace):
    given = folder(
        query_history="QUERY_ID,QUERY_HASH,START_TIME\n"
        "alone,h,2026-01-05 09:10Z\na,h,2026-01-05 10:10Z\nb,h,2026-01-05 10:20Z\n",
        table_query_pruning_history="INTERVAL_START_TIME,DATABASE_NAME,SCHEMA_NAME,TABLE_NAME,"
        "QUERY_HASH,NUM_QUERIES,ROWS_SCANNED\n"
        "2026-01-05 09:00Z,A,B,C,h,1,500\n2026-01-05 10:00Z,A,B,C,h,2,900\n",
    )
    STEP.load(workspace, [given], ACCOUNT)
    assert [(row.query_id, row.scans) for row in workspace.store.rows(raw.SCANS)] == [
        ("alone", [raw.Scan("a.b.c", 500, None)])
    ]


def test_names_in_lower_case_are_pointed_out():
    (note,) = read_exports([folder(columns=COLUMNS + "shop,raw,orders,id\n")]).notes
    assert "TABLE_CATALOG 'shop' is in lower case" in note


def test_the_command_asks_which_account(callisto):
    for arguments in ((), ("--namespace", "s3://lake")):
        finished = callisto("ingest", "--kind", "snowflake", EXPORTS, *arguments)
        assert finished.status == 2 and "--namespace, such as snowflake://" in finished.err
