import pytest

from callisto_dagster.model.tables.code import CODE_BRANCHES, CODE_DEFINITIONS, CODE_EXPOSURES
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps.code import STEP
from callisto_dagster_tests.doubles.pipelines import connect

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

DBT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "seeds/rates.csv": "currency,rate\nEUR,1.1\n",
    "models/rates_now.sql": "select *, 1 as version from {{ ref('rates') }}",
    "models/report.sql": "select {{ dbt_utils.star(ref('rates_now'), except=['rate']) }} "
    "from {{ ref('rates_now') }}",
    "models/live.sql": "select {{ run_query('call f()').columns[0][0] }} from {{ ref('report') }}",
    "models/schema.yml": "exposures:\n- {name: weekly, type: dashboard, owner: {name: finance}, "
    "depends_on: [\"ref('report')\"]}\n",
}


def by_name(workspace):
    return {row.name: row for row in workspace.store.rows(CODE_DEFINITIONS)}


@pytest.mark.parametrize("local", [False, True])
def test_a_dbt_project_is_read_from_github_or_a_clone(github, local):
    github.git.commit("main", DBT)
    workspace = connect(github, repository='path = "origin.git"' if local else "")
    outcome = run_step(workspace, STEP)
    rows = by_name(workspace)
    assert [word in rows["report"].sql.lower() for word in ("currency", "version", '"rate"')] == [
        True,
        True,
        False,
    ]
    assert (rows["live"].sql, rows["live"].depends_on) == (None, [rows["report"].target])
    assert "1 item could not be read, such as models/live.sql" in outcome.notes[0]
    (exposure,) = workspace.store.rows(CODE_EXPOSURES)
    assert (exposure.name, exposure.depends_on) == ("weekly", [rows["report"].target])
    assert bool(github.requests) != local


def test_only_a_branch_that_moved_is_read_again_and_a_failure_keeps_its_rows(github):
    workspace = connect(github)
    assert [run_step(workspace, STEP).facts["definitions read"] for _ in range(2)] == [2, 0]
    commit = github.git.commit("main", {"models/revenue.sql": None})
    github.fail("GET git/trees/.*", 403, message="No")
    assert "Contents: read" in run_step(workspace, STEP).problems[0]
    assert len(by_name(workspace)) == 2
    run_step(workspace, STEP)
    assert [row.file for row in by_name(workspace).values()] == ["models/orders.sql"]
    assert [(row.branch, row.commit) for row in workspace.store.rows(CODE_BRANCHES)] == [("main", commit)]


def test_a_repository_that_leaves_the_config_leaves_the_tables(github):
    run_step(connect(github), STEP)
    github.repository = "acme/renamed"
    workspace = connect(github)
    run_step(workspace, STEP)
    assert {row.repository for row in workspace.store.rows(CODE_DEFINITIONS)} == {"acme/renamed"}


@pytest.mark.parametrize("file", ["models/schema.yml", "dbt_project.yml"])
def test_a_typo_in_a_yaml_file_takes_nothing_out_until_it_is_mended(github, file):
    github.git.commit("main", DBT)
    workspace = connect(github, repository='path = "origin.git"')
    run_step(workspace, STEP)
    github.git.commit("main", {file: DBT[file] + "oops: [\n"})
    for _ in range(2):
        (problem,) = run_step(workspace, STEP).problems
        assert file in problem
        assert (by_name(workspace)["report"].kind, workspace.store.count(CODE_EXPOSURES)) == ("model", 1)
    github.git.commit("main", DBT | {"models/schema.yml": "exposures: []"})
    assert (run_step(workspace, STEP).problems, workspace.store.count(CODE_EXPOSURES)) == ([], 0)
