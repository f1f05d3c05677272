from callisto_dagster_tests.impact import row_oracle
from callisto_dagster_tests.impact.oracle import check
from callisto_dagster_tests.impact.scoring import Score


def test_reports_agree_with_duckdb_on_generated_edits(workspace):
    score = Score()
    for seed in range(4):
        check(workspace, seed, score)
    assert score.mistakes == []
    assert score.counts["failing"] > 3


def test_claims_about_rows_agree_with_duckdb(workspace):
    counts, mistakes = row_oracle.check(workspace, 1, 60)
    assert mistakes == []
    assert min(counts[kind] for kind in ("removes_rows", "adds_rows", "repeated")) > 0
