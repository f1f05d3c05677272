from callisto_dagster.services.admin.doctor import check_repositories
from callisto_dagster_tests.doubles.pipelines import connect

pytest_plugins = ["callisto_dagster_tests.doubles.github"]


def test_each_permission_is_tried_and_the_missing_one_named(github):
    github.fail("GET pulls", 403, message="Resource not accessible by personal access token")
    checks = {
        c.subject: c for c in check_repositories(connect(github, repository='manifest_artifact = "manifest"'))
    }
    assert {subject: check.status for subject, check in checks.items()} == {
        "login": "ok",
        "contents": "ok",
        "pull requests": "failed",
        "manifests": "limited",
        "comments": "skipped",
    }
    assert "Pull requests: read" in checks["pull requests"].fix
    assert github.writes == []


def test_a_wrong_token_is_one_failure(github, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "expired")
    (check,) = check_repositories(connect(github))
    assert (check.subject, check.status) == ("login", "failed")
    assert "Bad credentials" in check.detail
