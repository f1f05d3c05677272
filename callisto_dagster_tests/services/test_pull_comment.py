"""The sensor and a workflow, with their own names and stores, on one pull request."""

import pytest

from callisto_dagster.render.formats.comment import MARKER
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.doubles.pipelines import DROP_ID, ID_READER, MAIN, REFORMAT, RENAME, connect

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

WORKFLOW, APP, ACCOUNT = "github-actions[bot]", "callisto[bot]", "callisto-bot"


@pytest.fixture
def post(github):
    connect(github)
    github.propose("rename", RENAME)

    def post_as(login):
        github.login = login
        return review_pull_request(
            open_workspace(home=login.strip("]").replace("[", "-")), "acme/pipelines#1", post=True
        )

    return post_as


def reports(github):
    return [comment for comment in github.comments if comment["body"].startswith(MARKER)]


@pytest.mark.parametrize(("first", "second"), [(WORKFLOW, ACCOUNT), (ACCOUNT, WORKFLOW), (APP, WORKFLOW)])
def test_whoever_posts_first_both_keep_that_comment(github, post, first, second):
    assert [post(login).row.delivery for login in (first, second)] == ["posted", "unchanged"]
    github.push(1, REFORMAT)
    assert post(second).row.delivery == "edited"
    (comment,) = github.comments
    assert "Callisto: safe" in comment["body"]


def test_a_report_with_no_stored_lineage_replaces_only_one_of_an_older_commit(github, post):
    refresh(open_workspace(home=ACCOUNT))
    assert [post(login).row.delivery for login in (WORKFLOW, ACCOUNT)] == ["posted", "edited"]
    assert "Left the comment as it is" in post(WORKFLOW).said
    assert "no stored lineage" not in github.comments[0]["body"]
    github.push(1, REFORMAT)
    assert post(WORKFLOW).row.delivery == "edited"


def test_a_stranger_s_marker_neither_is_edited_nor_keeps_the_report_away(github, post):
    forged = f"{MARKER}\n### Callisto: safe\n<sub>Commit {github.pulls[1].head[:7]} · lineage 1 min old</sub>"
    for login in ("stranger", None):
        github.add_comment(1, login, forged)
    assert post(WORKFLOW).row.delivery == "posted"
    assert [comment["body"] for comment in github.comments[:2]] == [forged] * 2


def test_of_two_posted_at_once_the_later_points_to_the_earlier(github, post):
    def overtake(request):
        if request.verb == "POST":
            github.add_comment(1, APP, f"{MARKER}\nof an older commit")

    github.before_answer = overtake
    reviewed = post(WORKFLOW)
    earlier, later = github.comments
    assert (reports(github), earlier["body"]) == ([earlier], reviewed.comment)
    assert earlier["html_url"] in later["body"]


def test_where_the_other_s_comment_may_not_be_edited_the_report_is_posted_once(github, post):
    theirs = github.add_comment(1, APP, f"{MARKER}\nof an older commit")
    github.fail(f"PATCH issues/comments/{theirs['id']}", 403, times=9)
    post(WORKFLOW)
    reviewed = post(WORKFLOW)
    assert [comment["body"] for comment in github.comments[1:]] == [reviewed.comment]


def test_a_workflow_that_may_not_edit_the_sensor_s_comment_adds_none_on_the_same_commit(github, post):
    post(APP)
    (theirs,) = github.comments
    theirs["body"] = theirs["body"].replace("### Callisto", "### Callisto, in other words")
    github.fail(f"PATCH issues/comments/{theirs['id']}", 403, times=9)
    assert post(WORKFLOW).row.delivery == "unchanged"
    assert len(github.comments) == 1


def test_the_writer_of_the_oldest_comment_points_the_other_s_to_it(github, post):
    post(APP)
    github.add_comment(1, WORKFLOW, f"{MARKER}\nposted since the first could not be edited")
    post(APP)
    assert reports(github) == github.comments[:1]


def test_a_later_push_says_what_it_breaks_and_mends_with_no_store(github, post):
    github.git.commit("main", ID_READER)
    assert "Since" not in post(WORKFLOW).comment
    first = github.pulls[1].head
    github.push(1, DROP_ID)
    said = f"**Since {first[:7]},** newly broken: `mart.ids`; mended: `mart.revenue`."
    # Each login has a store of its own, so these know only what the comment keeps.
    assert said in post(APP).comment
    assert (post(ACCOUNT).row.delivery, said in github.comments[0]["body"]) == ("unchanged", True)
    github.push(1, {"models/orders.sql": MAIN["models/orders.sql"] + "and amount > 0"})
    since = post(WORKFLOW).report.since_push
    assert (since.broken, since.mended) == ((), ("mart.ids",))


def test_a_failure_that_can_no_longer_be_checked_is_not_called_mended(github, post):
    post(WORKFLOW)
    github.push(1, {"models/orders.sql": "create table shop.staging.orders as {{ unknown() }} {% endif %}"})
    reviewed = post(WORKFLOW)
    assert (reviewed.report.verdict != "safe", reviewed.report.since_push.mended) == (True, ())


def test_a_note_that_someone_has_edited_is_passed_over(github, post):
    post(WORKFLOW)
    github.comments[0]["body"] = github.comments[0]["body"].replace(":failing ", ":failing AAA")
    github.push(1, REFORMAT)
    assert post(WORKFLOW).report.since_push is None
