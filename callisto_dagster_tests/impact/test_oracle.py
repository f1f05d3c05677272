from callisto_dagster_tests.impact.oracle import check
from callisto_dagster_tests.impact.scoring import Score


def test_reports_agree_with_duckdb_on_generated_edits(workspace):
    score = Score()
    for seed in range(4):
        check(workspace, seed, score)
    assert score.mistakes == []
    assert score.counts["failing"] > 3
