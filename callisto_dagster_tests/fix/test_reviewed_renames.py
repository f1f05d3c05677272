"""The renames among the cases that reviews are tested on: the patch applies, and then nothing fails.

For all of them: `python -m callisto_dagster_tests.fix.test_reviewed_renames [FILE.toml...]`.
"""

import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import duckdb
import pytest

from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.fix import oracle
from callisto_dagster_tests.fix.patches import applied, failures, head_of, report_for
from callisto_dagster_tests.impact.pull_request_cases import BROAD, DEEP, load_cases
from callisto_dagster_tests.impact.test_shop import BASE, SCENARIOS, SHOP, edits_of

# Kinds of reader that `cases/` lacks. Their names do not all say so, but each renames a column.
RENAMES = (
    "column-under-a-measure-renamed", "workbook-calculation-loses-a-column", "python-model-loses-a-column",
    "snapshot-loses-its-checked-column", "loop-over-a-query-loses-a-column", "alembic-renames-a-column",
    "struct_field", "column-renamed-behind-a-stream", "table-function-renames-its-output",
    "javascript-procedure-loses-a-column", "semantic-view-loses-a-column", "object-key-renamed",
)  # fmt: skip


def mended(workspace, base, head, dialect=None):
    """The report on the change, and what fails once its patch is applied."""
    report = report_for(workspace, base, head, dialect)
    files = applied(head, report.fix.patch)
    return report, files, failures(report_for(workspace, base, files, dialect) if files != head else report)


@pytest.mark.parametrize("case", [one for one in load_cases(BROAD) if one.id.partition(": ")[2] in RENAMES])
def test_a_pull_request_that_renames_is_mended(workspace, case):
    report, _, failing = mended(workspace, case["files"], head_of(case))
    assert report.fix.patch and (failing, report.fix.left) == (set(), ())


def rows_of(files):
    """Builds the shop's models, each as soon as its tables are there."""
    database = duckdb.connect(config={"threads": 1})
    database.execute("attach ':memory:' as analytics;" + (SHOP / "raw.sql").read_text())
    for schema in set(re.findall(r"table (analytics\.\w+)\.", "".join(files.values()))):
        database.execute(f"create schema if not exists {schema}")
    waiting = list(files.values())
    for sql in waiting:
        try:
            database.execute(sql)
        except duckdb.CatalogException:
            assert len(waiting) < 500
            waiting.append(sql)
    names = database.execute(
        "select concat_ws('.', database, schema, name) from (show all tables)"
    ).fetchall()
    return {name: Counter(database.execute(f"from {name}").fetchall()) for (name,) in names}


def open_shop(home):
    workspace = open_workspace(home=home)
    ingest(workspace, [SHOP / "events.jsonl"])
    return workspace


def check_shop(shop, scenario):
    report, files, failing = mended(shop, BASE, BASE | edits_of(scenario))
    assert bool(report.fix.patch) == (report.verdict == "breaks")
    assert (failing, report.fix.left) == (set(), ())
    assert rows_of(files) == rows_of(BASE)


def test_a_rename_behind_a_star_leaves_the_shop_the_same_data(home):
    check_shop(open_shop(home), "rename-through-star-used-later")


def test_generated_renames_leave_the_same_data(workspace):
    score = Counter()
    assert oracle.check(workspace, 0, score) == []
    assert score["renames"] == oracle.RENAMES_PER_ESTATE


def score_cases(workspace, paths):
    total = Counter()
    for one in load_cases(paths):
        (case,) = one.values
        if "breaks" not in case["verdict"]:
            continue
        report, _, failing = mended(workspace, case["files"], head_of(case))
        if report.fix.renames and (report.fix.patch or failing):
            total.update(renames=1, mended=not failing)
            for left in report.fix.left:
                print(f"{one.id}: {left.file}: {left.reason}", flush=True)
    print(f"After {total['mended']} of {total['renames']} patches, nothing fails")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        score_cases(open_workspace(home=folder), [Path(name) for name in sys.argv[1:]] or [*BROAD, *DEEP])
        scenarios, shop = [name for name in SCENARIOS if name.startswith("rename")], open_shop(folder)
        for name in scenarios:
            check_shop(shop, name)
        print(f"All {len(scenarios)} renames in the shop leave the same data")
