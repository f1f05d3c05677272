import json
from pathlib import Path

from callisto_dagster_tests.sql import labelled, sql_score

CASES = Path(__file__).parent / "cases" / "sql-lineage.jsonl"


def test_the_labelled_cases_are_exact(callisto):
    answers = map(json.loads, callisto("sql-lineage", "--batch", CASES).out.splitlines())
    scored = sql_score.score(sql_score.read_lines(CASES), answers)
    assert (scored["misses"], scored["groups"]["all"]["direct"]["exact"]) == ({}, 50)


def test_the_wider_labelled_cases_are_exact_but_for_the_known_misses(callisto, tmp_path):
    cases = labelled.cases()
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, cases)))
    answers = map(json.loads, callisto("sql-lineage", "--batch", tmp_path / "in.jsonl").out.splitlines())
    assert sorted(sql_score.score(cases, answers)["misses"]) == [
        "aimed/bigquery-copy",
        "aimed/bigquery-with-expression",
        "aimed/tsql-output-into",
        "aimed/unknown-outer",
    ]


def test_a_bad_line_of_a_batch_costs_only_itself(callisto, tmp_path):
    good = {"id": "d", "sql": 'select "Net" from "Sheet"', "schema": {"SHEET": {"net": "unknown"}}}
    lines = ["{", '{"id": "b"}', "", '{"id": "c", "sql": "select 1", "dialect": "x"}', json.dumps(good)]
    file = tmp_path / "in.jsonl"
    file.write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode() + b'\r\n{"sql": "\xff"}')
    answers = [json.loads(line) for line in callisto("sql-lineage", "--batch", file).out.splitlines()]
    assert [(a["id"], bool(a["error"]), len(a["edges"])) for a in answers] == [
        (None, True, 0),
        ("b", True, 0),
        ("c", True, 0),
        ("d", False, 1),
        (None, True, 0),
    ]


def test_a_schema_matches_whatever_the_quotes(callisto, tmp_path):
    sql = 'select amount as "Amount", "v", v as w from t'
    (tmp_path / "in.jsonl").write_text(
        json.dumps({"sql": sql, "schema": {"T": {"Amount": "int", "v": "int", "V": "int"}}})
    )
    answer = callisto("sql-lineage", "--batch", tmp_path / "in.jsonl").json
    assert answer["error"] is None
    assert [edge["from"]["column"] for edge in answer["edges"]] == ["amount", '"v"', "v"]


def test_a_file_is_shown_by_target(callisto, tmp_path):
    file = tmp_path / "m.sql"
    file.write_text("create view v as\nselect sum(a) as s from t where b = 'x'")
    shown = callisto("sql-lineage", file)
    assert shown.out.splitlines() == [
        "v.s",
        "  <- t.a  (direct, aggregation)  SUM(a)",
        "v, every row",
        "  <- t.b  (indirect, filter)  b = ?",
    ]
    assert "line 2, column 25: the columns of t are not known" in shown.err


def test_a_file_that_is_not_sql_is_refused_with_its_place(callisto, tmp_path):
    file = tmp_path / "m.sql"
    file.write_text("\nselect a from from")
    refused = callisto("sql-lineage", file)
    assert refused.status == 2
    assert f"{file}:2:" in refused.err
