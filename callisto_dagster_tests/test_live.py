"""`make live` against the doubles."""

from pathlib import Path

import pytest

from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, IngestedNamespaceRow
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.doubles.pipelines import MAIN, RENAME
from integration.live import check_live, main

pytest_plugins = ["callisto_dagster_tests.doubles.github"]


@pytest.fixture
def configured(snowflake, s3, github, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CALLISTO_HOME", "s3://lake/store")
    s3.put("s3://lake/events/a.json", b"{}")
    github.git.commit("main", MAIN)
    github.propose("rename", RENAME)
    events = '[events]\npaths = ["s3://lake/events"]\n'
    Path("callisto.toml").write_text(events + s3.config + snowflake.config + github.config())


def test_with_no_config_it_says_what_it_skipped(capsys, home):
    assert main() == 0
    said = capsys.readouterr().out
    assert all(f"no {what} is configured" in said for what in ("account", "bucket", "repository"))
    assert ("0 passed, 0 limited, 0 failed, 3 skipped" in said, home.exists()) == (True, False)


def test_with_no_credentials_nothing_is_asked(configured, snowflake, s3, github, monkeypatch):
    for name in (
        "SNOWFLAKE_PRIVATE_KEY",
        "SNOWFLAKE_TOKEN",
        "GITHUB_TOKEN",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    ):
        monkeypatch.delenv(name, raising=False)
    checks = list(check_live(open_workspace()))
    assert [(check.status, check.detail) for check in checks] == [("skipped", "there are no credentials")] * 3
    assert (snowflake.logins, s3.requests, github.requests) == ([], [], [])


def test_every_service_is_read_and_none_is_written(configured, snowflake, s3, github):
    store = open_workspace().store
    store.add(INGESTED_NAMESPACES, [IngestedNamespaceRow("kafka://a", "events")])
    store.publish([INGESTED_NAMESPACES], "")
    s3.requests.clear()
    snowflake.insert("columns", table_catalog="SHOP", table_schema="RAW", table_name="T", column_name="ID")
    snowflake.insert("pipes", pipe_catalog="SHOP", pipe_schema="RAW", pipe_name="P")
    snowflake.insert("copy_history", table_catalog_name="SHOP", table_schema_name="RAW", table_name="T")
    checks = {check.subject: check for check in check_live(open_workspace())}
    assert not [check for check in checks.values() if check.status in ("failed", "limited")]
    assert {"objects and a day of history", "files", "polling", "merge base"} <= set(checks)
    assert (checks["store"].detail, "`breaks`" in checks["review"].detail) == ("1 row", True)
    assert {statement.split()[0].lower() for statement in snowflake.statements} <= {"select", "show", "with"}
    assert ({verb for verb, *_ in s3.requests} <= {"GET", "HEAD"}, github.writes) == (True, [])


def test_a_failure_has_its_fix_and_the_rest_is_still_tried(configured, snowflake, s3, capsys):
    snowflake.login_error = (390144, "JWT token is invalid.")
    s3.failures["events/a.json"] = (403, "AccessDenied")
    assert main() == 2
    said = capsys.readouterr().out
    assert all(words in said for words in ("2 failed", "s3:GetObject", "nothing was posted"))
