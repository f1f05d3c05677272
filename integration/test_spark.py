"""Generated PySpark jobs and edits run in real Spark, on loopback, and each report must agree with it."""

import shutil

from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.impact.frame_oracle import engines
from callisto_dagster_tests.impact.frame_oracle.oracle import SPARK_PYTHON, Oracle
from callisto_dagster_tests.impact.scoring import Score

ESTATES = 10


def test_reports_agree_with_spark_on_generated_edits(tmp_path):
    assert shutil.which("java"), "PySpark needs Java 17 or later on PATH."
    workspace, score = open_workspace(home=str(tmp_path / "store")), Score()
    with engines.pyspark(SPARK_PYTHON, tmp_path) as run:
        oracle = Oracle("pyspark", run)
        for seed in range(ESTATES):
            oracle.check(workspace, seed, score)
    assert score.mistakes == []
    assert score.counts["failing"] > ESTATES
