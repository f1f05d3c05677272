import hmac
import json
import os
from urllib.parse import urlencode

import dagster as dg
import pytest
import requests

from callisto_dagster.services.review import pull_watch
from callisto_dagster.services.review.reports import latest_report
from callisto_dagster_tests.defs.reviewing import Daemon, shown
from callisto_dagster_tests.doubles.pipelines import DOCS, DROP_ID, ID_READER, REFORMAT, RENAME, connect
from callisto_dagster_tests.server.running import serving

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

SECRET = "secret-of-the-hook"


@pytest.fixture
def daemon(github):
    connect(github)
    started = Daemon()
    assert started.tick(seconds=0) == []
    return started


def test_with_nothing_configured_the_sensor_says_so():
    assert Daemon().evaluate().skip_message == "no GitHub repository is configured"


def test_a_failed_review_is_tried_again_after_a_wait(github, daemon):
    github.propose("rename", RENAME)
    github.fail("POST .*", 502, times=3)
    assert [run.success for _ in range(3) for run in daemon.tick()] == [False] * 3
    assert "tried again" in daemon.evaluate(seconds=60).skip_message
    (run,) = daemon.tick(seconds=120)
    assert shown(run)["comment"] == github.comments[0]["html_url"]
    assert (daemon.tick(), len(github.comments)) == ([], 1)


def test_a_pull_request_has_one_run_at_a_time_unless_that_one_was_killed(github, daemon):
    github.propose("rename", RENAME)
    (request,) = daemon.evaluate().run_requests
    daemon.instance.add_run(
        dg.DagsterRun("review_pull_request", tags=request.tags, status=dg.DagsterRunStatus.STARTED)
    )
    github.push(1, REFORMAT)
    assert daemon.tick() == []
    assert [shown(run)["verdict"] for run in daemon.tick(seconds=3600)] == ["safe"]


def test_a_stale_report_materialises_nothing_and_the_new_commit_is_reviewed(github, daemon):
    github.propose("rename", RENAME)
    github.before_answer = lambda request: request.path.startswith("compare") and github.push(1, REFORMAT)
    (stale,) = daemon.tick()
    assert (stale.success, stale.get_asset_materialization_events(), github.writes) == (True, [], [])
    github.before_answer = None
    assert [shown(run)["commit"] for run in daemon.tick()] == [github.pulls[1].head]


def test_a_move_of_the_target_edits_the_comment_only_if_it_changes_the_report(github, daemon):
    def verdicts_after(files):
        github.git.commit("main", files)
        runs = daemon.tick()
        assert daemon.tick() == []
        return [shown(run)["verdict"] for run in runs]

    github.propose("drop", DROP_ID)
    assert [shown(run)["verdict"] for run in daemon.tick()] == ["changes"]
    assert verdicts_after(DOCS) == []
    assert verdicts_after({"models/one.sql": "select 1 as one"}) == ["changes"]
    assert github.writes == ["POST issues/1/comments"]
    assert verdicts_after(ID_READER) == ["breaks"]
    assert "1 model fails" in github.comments[0]["body"]
    assert verdicts_after({"models/two.sql": "select 2 as two"}) == ["breaks"]
    assert github.writes == ["POST issues/1/comments", "PATCH issues/comments/1001"]
    assert verdicts_after({"models/ids.sql": None}) == ["changes"]
    assert "fails" not in github.comments[0]["body"]


def test_a_local_branch_is_reviewed_with_no_github(github, monkeypatch):
    workspace = connect(github, repository='path = "origin.git"')
    github.git.commit("rename", RENAME, start="main")
    daemon = Daemon()
    daemon.instance.add_dynamic_partitions("pull_requests", ["acme/pipelines#42"])
    run = daemon.review(
        "acme/pipelines#42", run_config={"ops": {"impact_report": {"config": {"head": "rename"}}}}
    )
    assert shown(run)["headline"].startswith("1 model fails")
    assert "](data:image/svg+xml;base64," in shown(run)["report"]
    assert "```mermaid" in latest_report(workspace, "acme/pipelines", 42).comment
    github.git.commit("rename", ID_READER)
    again = shown(daemon.review("acme/pipelines#42"))
    assert again["commit"] != shown(run)["commit"]
    assert again["headline"].startswith("1 model fails")
    daemon.instance.add_dynamic_partitions("pull_requests", ["acme/pipelines#43"])
    monkeypatch.delenv("GITHUB_TOKEN")
    (failure,) = daemon.review("acme/pipelines#43").get_step_failure_events()
    assert "Name its branch as `head`" in failure.step_failure_data.error.message
    assert github.requests == []


def test_every_tick_fails_with_the_cause_until_github_takes_the_token(github, daemon, monkeypatch):
    token = os.environ["GITHUB_TOKEN"]
    monkeypatch.setenv("GITHUB_TOKEN", "rejected")
    github.propose("rename", RENAME)
    for seconds in (60, 1, 1):
        with pytest.raises(dg.Failure, match=r"acme/pipelines: .*401"):
            daemon.evaluate(seconds)
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(dg.Failure, match=r"is not watched: .*GITHUB_TOKEN"):
        daemon.evaluate()
    monkeypatch.setenv("GITHUB_TOKEN", token)
    assert [run.success for run in daemon.tick()] == [True]
    assert daemon.evaluate().skip_message == "no pull request is due"


def test_a_repository_that_hangs_fails_the_tick_and_loses_the_others_no_review(github, monkeypatch):
    github.copies = ("acme/slow",)
    connect(github, repository='[[repositories]]\nname = "acme/slow"')
    monkeypatch.setattr(pull_watch, "REQUEST_LIMIT_SECONDS", 1)
    github.hangs = lambda request: request.repository == "acme/slow"
    daemon = Daemon()
    with pytest.raises(dg.Failure, match="acme/slow: GitHub did not answer"):
        daemon.evaluate()
    github.propose("rename", RENAME)
    assert [request.partition_key for request in daemon.evaluate().run_requests] == ["acme/pipelines#1"]


def deliver(url, action, secret=SECRET, form=False):
    payload = json.dumps({"action": action, "number": 1, "repository": {"full_name": "acme/pipelines"}})
    body = (urlencode({"payload": payload}) if form else payload).encode()
    signature = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    headers = {"X-GitHub-Event": "pull_request", "X-Hub-Signature-256": signature}
    return requests.post(f"{url}/webhooks/github", body, headers=headers, timeout=30).status_code


def test_only_a_signed_new_delivery_starts_a_review_and_polling_adds_no_comment(github, daemon, monkeypatch):
    github.propose("rename", RENAME)
    with serving() as url:
        assert deliver(url, "opened") == 403
    monkeypatch.setenv("CALLISTO_WEBHOOK_SECRET", SECRET)
    with serving() as url:
        assert deliver(url, "opened", secret="another") == 401
        assert daemon.tick(seconds=0) == []
        assert deliver(url, "opened") == 202
        assert [shown(run)["verdict"] for run in daemon.tick(seconds=0)] == ["breaks"]
        assert daemon.tick() == []
        github.push(1, REFORMAT)
        assert deliver(url, "opened") == 200
        assert daemon.tick(seconds=0) == []
        assert deliver(url, "synchronize", form=True) == 202
        assert [shown(run)["verdict"] for run in daemon.tick(seconds=0)] == ["safe"]
    assert daemon.tick() == []
    assert github.writes == ["POST issues/1/comments", "PATCH issues/comments/1001"]
