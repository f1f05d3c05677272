"""A Spark job whose code is in one repository, seen from a dbt pull request in another."""

import subprocess
from pathlib import Path

import pytest

from callisto_dagster.model.names import Job
from callisto_dagster.model.report import CodePlace
from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.catalog.estates import run, table
from callisto_dagster_tests.impact.scoring import Files

SPARK = {
    "lib/steps.py": "from pyspark.sql import functions as F\n\n\ndef scored(df):\n"
    "    return df.select('id', (F.col('amount') * 2).alias('score'), F.lit(0).alias('note'))\n",
    "jobs/score.py": "from pyspark.sql import SparkSession\n\nfrom lib.steps import scored\n\n"
    "spark = SparkSession.builder.getOrCreate()\n"
    "orders = spark.read.format('snowflake').option('dbtable', 'db.s.orders').load()\n"
    "scored(orders).write.mode('overwrite').saveAsTable('ml.scores')\n"
    "orders.select('id').write.mode('overwrite').saveAsTable('ml.ids')\n",
}
DBT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": "shop: {target: prod, outputs: {prod: {type: snowflake, database: db, schema: s}}}\n",
    "models/orders.sql": "select id, amount, note from db.raw.orders",
}
ORDERS = table("db.s.orders", "id amount note")
OUTPUTS = [table("ml.scores", "id score note", "hive://lake"), table("ml.ids", "id", "hive://lake")]


@pytest.fixture
def with_spark(estate):
    for path, text in SPARK.items():
        Path("spark", path).parent.mkdir(parents=True, exist_ok=True)
        Path("spark", path).write_text(text)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-qb", "main"], ["add", "."], [*identity, "commit", "-qm", "Add the job"]):
        subprocess.run(["git", "-C", "spark", *command], check=True)
    estate.config('[[repositories]]\nname = "acme/spark"\npath = "spark"\n')
    runs = (run("scoring", [ORDERS], OUTPUTS, day=day, jobType={"integration": "SPARK"}) for day in range(3))
    estate.events(run("orders", [], [ORDERS]), *runs)
    assert estate.callisto("refresh").status == 0
    return estate


def reviewed(base, edited):
    return review(open_workspace(), Proposal(base=Files(base), head=Files(base | edited)))


def test_the_code_is_tied_to_its_job_and_named_from_another_repository(with_spark):
    assert with_spark.lines("orders.amount") == {"orders.amount > scores.score"}
    assert with_spark.lines("orders.note") == set()  # by name alone, it would feed `scores.note`
    assert {edge["job"]["name"] for edge in with_spark.trace("orders.id")} == {"scoring"}

    report = reviewed(DBT, {"models/orders.sql": "select id, note from db.raw.orders"})
    failures = {
        one.dataset.name: one.defined_in for one in report.impacts if one.effect == "fails" and not one.column
    }
    assert (report.verdict, failures) == ("breaks", {"ml.scores": CodePlace("acme/spark", "lib/steps.py", 5)})
    assert "`lib/steps.py:5` in `acme/spark`" in comment(report)

    report = reviewed(SPARK, {"lib/steps.py": SPARK["lib/steps.py"].replace("* 2", "* 3")})
    assert {(one.dataset.namespace, one.column) for one in report.impacts} == {("hive://lake", "score")}
    assert [one.job for one in report.runtime] == [Job("jobs", "scoring")]
