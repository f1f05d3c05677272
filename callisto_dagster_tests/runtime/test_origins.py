"""Versions tied to commits and pull requests through a local clone."""

from pathlib import Path

import pytest

from callisto_dagster.model.tables.runtime import JOB_VERSIONS
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import commits
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.runtime.events import day, load, model, run

HISTORY = [
    (-1, "Start", ["dbt/models/orders.sql", "jobs/train.py"]),
    (1.2, "Widen the orders (#7)", ["dbt/models/orders.sql"]),
    (1.4, "Merge pull request #8 from acme/docs", ["README.md"]),
    (1.6, "An empty commit", []),
    (2.5, "Train for longer (#9)", ["jobs/train.py"]),
]


@pytest.fixture
def ids(tmp_path):
    git, script = Git(tmp_path / "repo"), ""
    for at, subject, files in HISTORY:
        script += f"commit refs/heads/main\ncommitter A <a@example.com> {day(at).timestamp():.0f} +0000\n"
        script += f"data {len(subject)}\n{subject}\n"
        script += "".join(f"M 100644 inline {file}\ndata {len(subject)}\n{subject}\n" for file in files)
    git("fast-import", "--quiet", stdin=script.encode())
    Path("callisto.toml").write_text('[[repositories]]\nname = "acme/shop"\npath = "repo"')
    return git("rev-list", "--reverse", "main").split()


def links(reported):
    workspace = open_workspace()
    run_step(workspace, commits.STEP)
    return {
        row.version: (row.commit, row.pull_request) for row in load(workspace, reported).rows(JOB_VERSIONS)
    }


@pytest.mark.parametrize("reports_commits", [True, False])
def test_the_edit_is_blamed_and_not_the_last_merge_before_the_run(ids, reports_commits):
    deployed = [{"version": ids[n]} if reports_commits else None for n in (0, 2)]
    reported = [
        model(0, "select a", "table", code=deployed[0]),
        model(2, "select b", "table", code=deployed[1]),
    ]
    assert links(reported) == {1: (ids[0], None), 2: (ids[1], 7)}


def test_no_pull_request_is_guessed_among_several(ids):
    reported = [
        run("load", at, f"select {at}", writes=["totals"], code={"version": ids[at]}) for at in (0, 2)
    ]
    assert links(reported)[2] == (ids[2], None)


def test_an_unrelated_commit_makes_no_version_of_a_job_without_sql(ids):
    reported = [
        run("train", at, code={"path": "jobs/train.py", "version": ids[n]})
        for at, n in ((0, 0), (2, 2), (3, 4))
    ]
    assert links(reported) == {1: (ids[0], None), 2: (ids[4], 9)}
