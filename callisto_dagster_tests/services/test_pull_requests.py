import json

import pytest
import requests

from callisto_dagster.model.errors import ConfigError, SourceError
from callisto_dagster.model.tables.reports import IMPACT_REPORT
from callisto_dagster.services.admin.doctor import check_repositories
from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster.services.review.reports import latest_report
from callisto_dagster_tests.doubles.pipelines import DOCS, DROP_ID, ID_READER, MAIN, REFORMAT, RENAME, connect
from callisto_dagster_tests.server.running import serving

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

FIRST = "acme/pipelines#1"


def post(workspace):
    return review_pull_request(workspace, FIRST, post=True)


def test_one_comment_is_posted_left_alone_and_edited(github):
    workspace = connect(github, github='public_url = "https://callisto.example.com/"')
    github.propose("rename", RENAME)
    assert [post(workspace).row.delivery for _ in range(2)] == ["posted", "unchanged"]
    (comment,) = github.comments
    assert "### Callisto: 1 model fails" in comment["body"]
    assert f"/blob/{github.pulls[1].head}/models/revenue.sql#L2)" in comment["body"]
    assert "(https://callisto.example.com/#/reports/acme/pipelines/1)" in comment["body"]
    github.push(1, REFORMAT)
    reviewed = post(workspace)
    assert "### Callisto: safe" in comment["body"]
    assert github.writes == ["POST issues/1/comments", f"PATCH issues/comments/{comment['id']}"]
    stored = latest_report(workspace, "Acme/Pipelines", 1)
    assert (stored.report, stored.comment) == (reviewed.report, comment["body"])


def test_a_changed_literal_of_the_repository_is_shown(github):
    workspace = connect(github)
    github.propose(
        "filter", {"models/orders.sql": MAIN["models/orders.sql"].replace("a-literal", "kim-4711")}
    )
    reviewed = post(workspace)
    assert reviewed.report.verdict == "changes"
    assert "filter changed: from `note <> 'a-literal'` to `note <> 'kim-4711'`" in reviewed.comment


def test_docs_get_no_comment_but_one_on_reverted_code_is_corrected(github):
    workspace = connect(github)
    github.propose("docs", DOCS)
    assert post(workspace).row.delivery == "not_needed"
    assert github.writes == []
    for files in (RENAME, MAIN | DOCS):
        github.push(1, files)
        post(workspace)
    (comment,) = github.comments
    assert "no pipeline code is changed" in comment["body"]


def test_a_dry_run_stores_the_report_and_posts_nothing(github):
    workspace = connect(github, github="dry_run = true")
    github.propose("rename", RENAME)
    assert "dry_run" in post(workspace).said
    assert (latest_report(workspace, github.repository, 1).row.verdict, github.writes) == ("breaks", [])


def test_a_report_that_a_push_overtook_is_dropped(github):
    workspace = connect(github)
    github.propose("rename", RENAME)
    github.before_answer = lambda request: request.path.startswith("compare") and github.push(1, REFORMAT)
    assert post(workspace).row is None
    assert (workspace.store.count(IMPACT_REPORT), github.writes) == (0, [])


def test_an_artifact_that_cannot_be_used_is_named_and_the_report_stands(github):
    workspace = connect(github, repository='manifest_artifact = "dbt-manifest"')
    github.propose("rename", RENAME)
    artifact = github.upload("dbt-manifest", github.pulls[1].head, {"catalog.json": "{}"})
    reviewed = post(workspace)
    assert (reviewed.row.verdict, reviewed.row.manifest_artifact) == ("breaks", artifact)
    assert "holds no manifest.json" in reviewed.comment


def test_a_missing_actions_permission_is_named_and_the_report_stands(github):
    workspace = connect(github, repository='manifest_artifact = "dbt-manifest"')
    github.propose("rename", RENAME)
    github.fail("GET actions/artifacts", 403, message="Resource not accessible")
    assert "The credentials need `Actions: read`" in post(workspace).comment


def test_an_outage_midway_fails_the_review_and_posts_no_half_report(github):
    workspace = connect(github)
    github.propose("rename", RENAME)
    github.fail("GET git/blobs/.*", 429)
    with pytest.raises(SourceError, match="rate limit"):
        post(workspace)
    assert (workspace.store.count(IMPACT_REPORT), github.writes) == (0, [])


def test_a_manifest_makes_a_model_readable_that_needs_the_warehouse(github):
    model = "select {} from raw.orders where day = '{{{{ run_query('call f()').columns[0][0] }}}}'"
    github.git.commit(
        "main",
        {
            "dbt_project.yml": "name: shop\n",
            "models/orders.sql": model.format("id, amount"),
            "models/revenue.sql": "select amount from {{ ref('orders') }}",
        },
    )
    workspace = connect(github, repository='manifest_artifact = "dbt-manifest"')
    github.propose("drop", {"models/orders.sql": model.format("id")})
    assert post(workspace).row.verdict == "unknown"
    node = {
        "resource_type": "model",
        "original_file_path": "models/orders.sql",
        "raw_code": model.format("id"),
        "compiled_code": "select id from raw.orders where day = '1'",
    }
    manifest = {"metadata": {"project_name": "shop"}, "nodes": {"model.shop.orders": node}}
    github.upload("dbt-manifest", github.pulls[1].head, {"manifest.json": json.dumps(manifest)})
    assert post(workspace).row.delivery == "edited"
    assert "### Callisto: 1 model fails" in github.comments[0]["body"]


def test_a_token_of_another_app_is_told_what_to_set(github):
    github.login = "deployer[bot]"
    workspace = connect(github)
    github.propose("rename", RENAME)
    assert 'login = "deployer[bot]"' in post(workspace).said
    assert post(connect(github, github='login = "deployer[bot]"')).row.delivery == "unchanged"


def test_a_public_repository_is_read_with_no_token_but_not_posted_to(github, monkeypatch):
    workspace = connect(github)
    github.propose("rename", RENAME)
    monkeypatch.delenv("GITHUB_TOKEN")
    assert review_pull_request(workspace, FIRST, post=False).report.verdict == "breaks"
    with pytest.raises(ConfigError, match="Set GITHUB_TOKEN"):
        post(workspace)


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_the_command_replays_a_merged_pull_request_and_posts_only_when_told(github, callisto, home, method):
    github.git.commit("main", MAIN)
    github.merge(github.propose("rename", RENAME), method)
    assert callisto("impact", "--pr", FIRST, "--format", "json").json["verdict"] == "breaks"
    assert (github.writes, home.exists()) == ([], False)
    finished = callisto("impact", "--pr", FIRST, "--post", "--fail-on", "breaks")
    assert (finished.status, github.writes) == (1, ["POST issues/1/comments"])
    assert "Posted the comment" in finished.err


def test_a_reader_that_only_the_target_has_fails_and_is_linked_there(github):
    workspace = connect(github)
    github.propose("drop", DROP_ID)
    target = github.git.commit("main", ID_READER)
    # GitHub's test merge is stale.
    github.change(1, merge_commit=github.pulls[1].head)
    reviewed = post(workspace)
    report = reviewed.report
    assert (report.verdict, report.files) == ("breaks", ("models/orders.sql",))
    assert (report.base_commit, report.target_commit) == (github.pulls[1].base, target)
    assert f"/blob/{target}/models/ids.sql#L2)" in reviewed.comment


def test_a_conflict_is_named_in_the_comment(github):
    workspace = connect(github)
    github.propose("rename", RENAME)
    github.git.commit("main", DROP_ID)
    reviewed = post(workspace)
    assert reviewed.report.verdict == "breaks"
    assert "`models/orders.sql` conflicts with the target branch" in reviewed.comment


def test_a_move_of_the_target_that_changes_nothing_brings_back_no_deleted_comment(github):
    workspace = connect(github)
    github.propose("rename", RENAME)
    post(workspace)
    github.comments.clear()
    github.git.commit("main", ID_READER)
    assert (post(workspace).row.delivery, github.comments) == ("unchanged", [])


def test_a_pull_request_whose_target_is_gone_is_judged_from_where_it_started(github):
    workspace = connect(github)
    github.git.commit("release", DOCS, start="main")
    github.propose("rename", RENAME, base="release")
    github.git("update-ref", "-d", "refs/heads/release")
    assert post(workspace).report.verdict == "breaks"


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_merged_pull_request_is_judged_against_the_target_as_it_was_then(github, callisto, method):
    github.git.commit("main", MAIN)
    github.propose("drop", DROP_ID)
    target = github.git.commit("main", ID_READER)
    github.merge(1, method)
    github.git.commit("main", {"models/ids.sql": None})
    report = callisto("impact", "--pr", FIRST, "--format", "json").json
    assert (report["verdict"], report["target_commit"]) == ("breaks", target)


def test_the_command_of_the_example_workflow_judges_as_merged(github, callisto):
    github.login = "github-actions[bot]"
    github.git.commit("main", MAIN)
    github.propose("drop", DROP_ID)
    arguments = ("impact", "--pr", FIRST, "--post", "--fail-on", "breaks")
    assert callisto(*arguments).status == 0
    github.git.commit("main", ID_READER)
    assert callisto(*arguments).status == 1
    assert github.writes == ["POST issues/1/comments", "PATCH issues/comments/1001"]


@pytest.mark.parametrize("status", [422, 500])
def test_a_comparison_too_large_for_github_is_reviewed_all_the_same(github, status):
    workspace = connect(github)
    github.propose("drop", DROP_ID)
    github.git.commit("main", ID_READER)
    github.fail("GET compare/.*", status, times=4, message="Sorry, this diff is taking too long to generate.")
    report = post(workspace).report
    assert (report.verdict, report.base_commit) == ("breaks", github.pulls[1].base)


@pytest.mark.parametrize("key", ["", 'private_key_path = "not-checked-out.pem"'])
def test_without_the_app_s_key_the_token_signs_in(github, monkeypatch, key):
    workspace = connect(github, github=f"app_id = 12\n{key}")
    github.propose("rename", RENAME)
    post(workspace)
    assert github.comments[0]["user"]["login"] == github.login
    assert "the App's private key is not here" in check_repositories(workspace)[0].detail
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(ConfigError, match="private_key_path"):
        post(workspace)


def test_the_explorer_links_a_file_of_the_target_there_too(github):
    workspace = connect(github)
    github.propose("drop", DROP_ID)
    target = github.git.commit("main", ID_READER)
    post(workspace)
    with serving() as url:
        page = requests.get(f"{url}/views/pull_request", {"number": 1}, timeout=30)
    assert f"/blob/{target}/models/ids.sql#L2" in page.text
