import json
from datetime import UTC, datetime, timedelta

import pytest

from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.review import pull_watch
from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster.services.review.pull_watch import poll, queue_pull_request
from callisto_dagster.services.review.reports import current_pulls
from callisto_dagster.services.review.target_watch import BURST, INTERVAL
from callisto_dagster.sources.hosts.deadline import Deadline, OutOfTime
from callisto_dagster_tests.doubles.pipelines import DOCS, DROP_ID, ID_READER, REFORMAT, RENAME, connect

pytest_plugins = ["callisto_dagster_tests.doubles.github"]


class Watcher:
    def __init__(self, workspace):
        self.workspace, self.cursor, self.now = workspace, None, datetime.now(UTC)

    def poll(self, seconds=60):
        self.now += timedelta(seconds=seconds)
        polled = poll(self.workspace, self.cursor, self.now)
        self.cursor = polled.cursor
        return polled

    def due(self, seconds=60):
        return {due.name.number: due.why for due in self.poll(seconds).due}

    def review(self, number):
        review_pull_request(self.workspace, f"acme/pipelines#{number}", post=True)


@pytest.fixture
def watcher(github):
    started = Watcher(connect(github, repository='manifest_artifact = "dbt-manifest"'))
    assert started.due() == {}
    return started


def test_old_pull_requests_are_left_alone_until_they_get_a_push(github):
    watcher = Watcher(connect(github))
    for name in ("talked-about", "pushed-to", "merged-later", "merged-unseen"):
        github.propose(name, {f"{name}.sql": "select 1"})
    refresh(watcher.workspace)
    github.merge(4)
    assert watcher.due() == {}
    github.add_comment(1, "reviewer", "Looks good")
    github.push(2, RENAME)
    github.merge(3)
    assert watcher.due() == {2: "not reviewed yet"}


def test_work_stays_due_until_it_is_done_and_our_comment_starts_none(github, watcher):
    github.propose("rename", RENAME)
    first, second = watcher.poll().due, watcher.poll().due
    assert len(first) == 1
    assert first == second
    watcher.review(1)
    assert watcher.due() == watcher.due() == {}
    assert [request.status for request in github.requests if request.path == "pulls"][-1] == 304


def test_each_reason_for_another_review(github, watcher):
    github.git.commit("release", DOCS, start="main")
    github.propose("rename", RENAME)
    first = github.pulls[1].head
    changes = [
        ("not reviewed yet", lambda: None),
        ("a new push", lambda: github.push(1, REFORMAT, start="main")),
        ("a new push", lambda: github.change(1, head=first)),
        ("a new base branch", lambda: github.change(1, base_branch="release")),
        ("a new manifest", lambda: github.upload("dbt-manifest", first, {"manifest.json": "{}"})),
    ]
    for why, happen in changes:
        happen()
        assert watcher.due() == {1: why}
        watcher.review(1)
    assert watcher.due() == {}
    assert [pull.head_commit for pull in current_pulls(watcher.workspace, github.repository)] == [first]


def test_one_merged_between_two_polls_is_due_and_a_closed_one_is_not(github, watcher):
    github.merge(github.propose("quick", RENAME))
    github.change(github.propose("abandoned", REFORMAT), open=False)
    assert watcher.due() == {1: "not reviewed yet"}


def test_a_webhook_starts_at_once_the_work_that_polling_would(github, watcher):
    github.propose("rename", RENAME)
    assert watcher.due(seconds=1) == {}
    assert queue_pull_request(watcher.workspace, "ACME/pipelines", 1, "delivery-1")
    (pushed,) = watcher.poll(seconds=1).due
    assert watcher.poll().due == [pushed]
    assert not queue_pull_request(watcher.workspace, "acme/pipelines", 1, "delivery-1")
    assert not queue_pull_request(watcher.workspace, "acme/other", 1, "delivery-2")
    assert watcher.due(seconds=1) == {}


def test_a_rate_limit_pauses_polling_and_loses_nothing(github, watcher):
    github.propose("rename", RENAME)
    github.fail("GET pulls", 429, headers={"retry-after": 600})
    assert "rate limit" in watcher.poll().failures[0]
    github.requests.clear()
    assert "rate limit" in watcher.poll().skipped
    assert github.requests == []
    assert watcher.due(seconds=600) == {1: "not reviewed yet"}


def test_a_failing_repository_stops_no_other(github):
    watcher = Watcher(connect(github, github='[[repositories]]\nname = "acme/absent"'))
    watcher.poll()
    github.propose("rename", RENAME)
    polled = watcher.poll()
    assert [due.name.number for due in polled.due] == [1]
    assert polled.failures[0].startswith("acme/absent: GitHub answered 404")


def test_with_no_credentials_nothing_is_asked(github, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "GITHUB_TOKEN" in Watcher(connect(github)).poll().skipped
    assert github.requests == []


MOVED = "the base branch moved"


def test_only_a_move_that_could_matter_makes_an_open_pipeline_change_due(github, watcher):
    for name, files in {"drop": DROP_ID, "docs": DOCS, "merged": {"models/a.sql": "select 1 as a"}}.items():
        github.propose(name, files)
    github.merge(3)
    for number in (1, 2, 3):
        watcher.review(number)
    github.git.commit("main", {"docs/guide.md": "# Guide", "logo.PNG": b"\0"})
    assert watcher.due() == {}
    github.git.commit("main", ID_READER)
    (first,) = watcher.poll().due
    assert (first.name.number, first.why) == (1, MOVED)
    github.git.commit("main", {"models/b.sql": "select 1 as b"})
    assert watcher.poll().due == [first]
    watcher.review(1)
    assert watcher.due() == {}
    github.requests.clear()
    assert watcher.due() == {}
    assert [request.status for request in github.requests if request.path.startswith("git/")] == [304]


def test_reviews_for_a_busy_target_are_rationed_and_each_gets_its_turn(github, watcher):
    numbers = [github.propose(f"p{n}", {f"models/p{n}.sql": "select 1 as a"}) for n in range(BURST + 2)]
    for number in numbers:
        watcher.review(number)
    turns = []
    for move in range(4):
        github.git.commit("main", {"models/busy.sql": f"select {move} as a"})
        github.requests.clear()
        turns.append(list(watcher.due(INTERVAL.total_seconds())))
        assert sum(request.path.startswith("git/") for request in github.requests) == 2
        for number in turns[-1]:
            watcher.review(number)
    assert turns == [numbers[:BURST], [BURST + 1], [BURST + 2], [1]]
    github.push(BURST, RENAME)
    assert watcher.due() == {BURST: "a new push"}


def test_a_target_that_holds_the_head_or_is_gone_starts_no_endless_reviews(github, watcher):
    github.git.commit("release", DOCS, start="main")
    github.propose("rename", RENAME, base="release")
    watcher.review(1)
    github.git.merge("release", github.pulls[1].head)
    assert watcher.due() == {1: MOVED}
    watcher.review(1)
    assert watcher.due() == {}
    github.git("update-ref", "-d", "refs/heads/release")
    polled = watcher.poll()
    assert (polled.due, polled.failures) == ([], [])


def test_the_cursor_of_the_first_release_still_holds(github):
    watcher = Watcher(connect(github))
    for name in ("old", "new"):
        github.propose(name, {f"{name}.sql": "select 1"})
    then = github.pulls[1].updated_at.isoformat()
    watch = {"started": then, "seen": then, "old": {1: github.pulls[1].head}, "polled_at": then, "settled": 3}
    watcher.cursor = json.dumps({"repositories": {github.repository: watch}, "paused_until": then})
    assert watcher.due() == {2: "not reviewed yet"}


def with_copies(github, count, settings=""):
    github.copies = tuple(f"acme/copy-{number}" for number in range(count))
    entries = "".join(f'\n[[repositories]]\nname = "{name}"' for name in github.copies)
    return Watcher(connect(github, github=settings + entries))


def test_an_app_keeps_one_token_for_all_polls_so_that_they_cost_nothing(github, monkeypatch, home):
    monkeypatch.setenv("GITHUB_APP_PRIVATE_KEY", github.new_app_key())
    watcher = with_copies(github, 1, "app_id = 12")
    watcher.poll()
    github.requests.clear()
    watcher.poll()
    assert [request.status for request in github.requests] == [304, 304]
    (token,) = github.app_tokens
    assert token not in watcher.cursor + (home / "github-app-tokens").read_text()

    github.app_tokens.clear()
    assert (watcher.poll().failures, len(github.app_tokens)) == ([], 1)
    (home / "github-app-tokens").write_text("damaged")
    assert (watcher.poll().failures, len(github.app_tokens)) == ([], 2)


def test_a_token_near_its_end_is_replaced(github, monkeypatch):
    monkeypatch.setenv("GITHUB_APP_PRIVATE_KEY", github.new_app_key())
    watcher, github.app_token_life = with_copies(github, 0, "app_id = 12"), timedelta(minutes=2)
    watcher.poll()
    ending, github.app_token_life = list(github.app_tokens), timedelta(hours=1)
    watcher.poll()
    assert github.app_tokens[:-1] == ending
    assert github.app_tokens[-1] in github.requests[-1].headers["authorization"]


def test_a_repository_that_hangs_is_given_up_and_stops_no_other(github, monkeypatch):
    watcher = with_copies(github, 1)
    watcher.poll()
    github.propose("rename", RENAME)
    monkeypatch.setattr(pull_watch, "REQUEST_LIMIT_SECONDS", 1)
    github.hangs = lambda request: request.repository == "acme/copy-0"
    polled = watcher.poll()
    assert [str(due.name) for due in polled.due] == ["acme/pipelines#1"]
    assert polled.failures[0].startswith("acme/copy-0: GitHub did not answer GET pulls in time")


def test_a_poll_that_hangs_ends_in_time_with_what_it_found(github, watcher, monkeypatch):
    github.propose("drop", DROP_ID)
    watcher.review(1)
    github.propose("rename", RENAME)
    monkeypatch.setattr(pull_watch, "POLL_LIMIT_SECONDS", 1.5)
    github.hangs = lambda request: request.path.startswith("actions/")
    polled = watcher.poll()
    assert [due.name.number for due in polled.due] == [2]
    assert "ran out of time" in polled.failures[0]


def test_with_time_for_two_requests_a_poll_all_is_reached_in_turn(github, monkeypatch):
    def check(_):
        if len(github.requests) == 2:
            raise OutOfTime

    def due_within(polls):
        found = set()
        for _ in range(polls):
            github.requests.clear()
            found |= {str(due.name) for due in watcher.poll().due}
        return found

    monkeypatch.setattr(Deadline, "check", check)
    watcher, github.most_per_page = with_copies(github, 2), 2
    old = [github.propose("main") for _ in range(5)]
    assert due_within(12) == set()
    new = [github.propose("main") for _ in range(5)]
    for number in old[:3]:
        queue_pull_request(watcher.workspace, github.repository, number, f"delivery-{number}")
    expected = {f"{name}#{number}" for name in (github.repository, *github.copies) for number in new}
    assert due_within(14) == expected | {f"{github.repository}#{number}" for number in old[:3]}
