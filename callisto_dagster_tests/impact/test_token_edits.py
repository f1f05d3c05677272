from callisto_dagster_tests.impact.token_edits import FILES, build, check, keeps_its_data


def test_safe_comes_only_with_a_rule_or_with_equal_results(workspace):
    verdicts, wrong = check(workspace, seed=1, count=120)
    assert wrong == []
    assert verdicts.keys() == {"safe", "changes", "unknown", "breaks"}


def test_the_second_opinion_sees_a_branch_that_the_default_does_not_take():
    before, path = build(FILES), "dbt/models/stg_trips.sql"
    assert keeps_its_data(before, FILES | {path: FILES[path].replace("sailed", "done")})
    assert not keeps_its_data(before, FILES | {path: FILES[path].replace("seats > 1", "seats > 2")})
