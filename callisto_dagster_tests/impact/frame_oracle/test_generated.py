import pytest

from callisto_dagster_tests.impact.frame_oracle import engines
from callisto_dagster_tests.impact.frame_oracle.oracle import Oracle
from callisto_dagster_tests.impact.scoring import Score


@pytest.mark.parametrize(("library", "run"), [("pandas", engines.run_pandas), ("polars", engines.run_polars)])
def test_reports_agree_with_the_library_on_generated_edits(workspace, library, run):
    oracle, score = Oracle(library, run), Score()
    for seed in (2, 10):
        oracle.check(workspace, seed, score)
    assert score.mistakes == []
    assert score.counts["failing"] > 3
