import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from callisto_dagster.model.config.repositories import GitHub
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError, InputError, SourceError
from callisto_dagster.model.pulls import PullName, parse_pull
from callisto_dagster.model.tree import changed_paths
from callisto_dagster.services.review.pull_comment import OwnComment
from callisto_dagster.services.review.pull_requests import pull_sides
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster.sources.hosts.github import host
from callisto_dagster.sources.hosts.github.credentials import read_credentials
from callisto_dagster.sources.hosts.github.host import GitHubHost
from callisto_dagster.sources.hosts.github.merge_base import merge_base
from callisto_dagster.sources.hosts.github.trees import open_trees
from callisto_dagster.sources.hosts.host import NotFound, RateLimited

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

MARKER = "<!-- ours -->"


def api_of(github, **settings):
    return GitHubHost(read_credentials(Config(github=GitHub(url=github.url, **settings))), github.repository)


@pytest.fixture
def api(github):
    github.git.commit("main", {"a.sql": "select 1", "b.sql": "select 2"})
    github.propose("fix/#1-first", {"a.sql": "select 10"})
    return api_of(github)


@pytest.mark.parametrize(
    ("verb", "path"),
    [
        ("PUT", "pulls/1/merge"),
        ("PATCH", "pulls/1"),
        ("POST", "issues/1/labels"),
        ("DELETE", "issues/comments/1"),
        ("POST", "issues/1/comments/../labels"),
        ("POST", "/graphql"),
    ],
)
def test_no_other_write_leaves_the_client(github, api, verb, path):
    with pytest.raises(PermissionError):
        api.send(verb, path)
    assert github.requests == []


def test_our_comment_is_found_by_marker_and_author_on_any_page(github, api):
    github.most_per_page = 2
    for login in ("reviewer", None, "github-actions[bot]"):
        github.add_comment(1, login, f"{MARKER} pasted")
    github.add_comment(1, github.login, f"> {MARKER} quoted by the token's owner")
    OwnComment(api, 1, MARKER).write(f"{MARKER} first")
    OwnComment(api, 1, MARKER).write(f"{MARKER} second")
    assert github.writes == ["POST issues/1/comments", "PATCH issues/comments/1005"]
    assert github.comments[-1]["body"] == f"{MARKER} second"


@pytest.mark.parametrize("stored", [True, False])
def test_an_unclear_post_is_never_repeated(github, api, stored):
    github.fail("POST .*", 502, stored=stored)
    if stored:
        assert OwnComment(api, 1, MARKER).write(MARKER).body == MARKER
    else:
        with pytest.raises(SourceError, match="502"):
            OwnComment(api, 1, MARKER).write(MARKER)
    assert github.writes == ["POST issues/1/comments"]


def test_a_comment_deleted_meanwhile_is_posted_again(github, api):
    github.add_comment(1, github.login, MARKER)
    own = OwnComment(api, 1, MARKER)
    github.comments.clear()
    own.write(f"{MARKER} again")
    assert [comment["body"] for comment in github.comments] == [f"{MARKER} again"]


def test_a_workflow_token_knows_its_comment(github, api):
    github.login = "github-actions[bot]"
    for _ in range(2):
        OwnComment(api, 1, MARKER).write(MARKER)
    assert len(github.comments) == 1


def test_an_app_signs_in_and_knows_its_comment(github, api, monkeypatch):
    private = github.new_app_key()
    monkeypatch.setenv("GITHUB_APP_PRIVATE_KEY", private.replace("\n", "\\n"))
    app = api_of(github, app_id=12)
    for _ in range(2):
        OwnComment(app, 1, MARKER).write(MARKER)
    assert [comment["user"]["login"] for comment in github.comments] == ["callisto[bot]"]
    assert github.writes.count("POST /app/installations/7/access_tokens") == 1
    for wrong in (private[:200], github.app_public_key.decode()):
        monkeypatch.setenv("GITHUB_APP_PRIVATE_KEY", wrong)
        with pytest.raises(ConfigError, match="private key cannot be read"):
            api_of(github, app_id=12).pull(1)


@pytest.mark.parametrize(
    ("status", "headers", "message", "wait"),
    [
        (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": "soon"}, "API rate limit exceeded", 1800),
        (429, {"retry-after": 120}, "", 120),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (429, {}, "", 60),
    ],
)
def test_a_rate_limit_says_until_when_and_is_not_slept_through(github, api, status, headers, message, wait):
    headers = {name: int(time.time()) + wait if value == "soon" else value for name, value in headers.items()}
    github.fail("GET .*", status, headers=headers, message=message)
    with pytest.raises(RateLimited) as raised:
        api.pull(1)
    assert (raised.value.until - datetime.now(UTC)).total_seconds() == pytest.approx(wait, abs=20)
    assert len(github.requests) == 1


def test_a_read_is_tried_again_after_a_server_error(github, api):
    github.fail("GET .*", 503)
    assert api.pull(1).row.number == 1


@pytest.mark.parametrize(
    ("status", "kind", "said"),
    [
        (401, ConfigError, "Set GITHUB_TOKEN"),
        (403, ConfigError, "Pull requests: read"),
        (404, InputError, "the name"),
    ],
)
def test_a_refusal_names_the_remedy_and_never_the_token(github, api, status, kind, said):
    github.fail("GET .*", status, message="No")
    with pytest.raises(kind, match=said) as raised:
        api.pull(1)
    assert github.token not in f"{raised.value} {read_credentials(Config())}"


def test_listing_pages_back_to_the_cursor_and_then_costs_nothing(github, api):
    github.most_per_page = 2
    for _ in range(8):
        github.clock += timedelta(hours=1)
        github.propose("main")
    assert sum(map(len, api.open_pulls(1))) == 9
    github.requests.clear()
    pages = list(api.updated_pulls(github.pulls[7].updated_at, None, 1))
    assert sorted(pull.number for page in pages for pull in page.pulls) == [7, 8, 9]
    assert list(api.updated_pulls(github.clock, pages[0].etag, 1)) == []
    assert [request.status for request in github.requests] == [200, 200, 304]


@pytest.mark.parametrize("method", [None, "merge", "squash", "rebase", "fast-forward", "unnamed"])
def test_the_change_is_the_pull_request_s_own_however_it_was_merged(github, api, method):
    github.push(1, {"c.sql": "select 3"})
    if method != "fast-forward":
        github.change(1, base=github.git.commit("main", {"b.sql": "select 'someone else'"}))
    if method:
        github.merge(1, method.replace("unnamed", "merge"))
        github.git.commit("main", {"d.sql": "select 'later'"})
    if method == "unnamed":
        github.change(1, merge_commit=None)
    pull = api.pull(1)
    with open_trees(api) as trees:
        sides = pull_sides(api, trees.at, pull)
        assert changed_paths(sides.base, sides.head) == ["a.sql", "c.sql"]


@pytest.mark.parametrize("seed", range(3))
def test_where_github_will_not_compare_the_merge_base_is_still_git_s(github, seed):
    chance, script = random.Random(seed), ""
    for number in range(1, 31):
        # Some clocks are wrong, and some commits share a second.
        at = 1_700_000_000 + chance.choice([number, number, 0, chance.randrange(30)])
        script += f"commit refs/heads/c{number}\nmark :{number}\ncommitter A <a@example.com> {at} +0000\n"
        earlier = range(max(1, number - 6), number)
        parents = chance.sample(earlier, min(len(earlier), chance.choice([1, 1, 2])))
        script += f"data 2\n{number:02}\n" + "".join(
            f"{w} :{p}\n" for w, p in zip(("from", "merge"), parents, strict=False)
        )
    github.git("fast-import", "--quiet", stdin=script.encode())
    commits, api = github.git("for-each-ref", "--format=%(objectname)").split(), api_of(github)
    github.most_per_page = 12
    github.fail("GET compare/.*", 422, times=100, message="Sorry, this diff is taking too long to generate.")
    for _ in range(10):
        one, other = chance.sample(commits, 2)
        assert merge_base(api, one, other) in github.git("merge-base", "--all", one, other).split()
    with pytest.raises(NotFound, match="share no history"):
        merge_base(api, commits[0], github.git.commit("orphan", {"a": ""}))


def test_a_tree_equals_git_s_from_one_archive_whatever_the_archive_leaves_out(github, api):
    files = {f"models/{folder}/{n}.sql": f"select {n} as {folder}" for folder in "abc" for n in range(30)}
    files |= {
        ".gitattributes": "z_hidden.sql export-ignore\nz_stamped.sql export-subst\n",
        "z_hidden.sql": "select 'hidden'",
        "z_stamped.sql": "-- $Format:%H$",
        "z_large.csv": "x" * 3_000_000,
    }
    commit = github.git.commit("main", files)
    github.most_tree_entries = 40
    with open_trees(api) as trees, GitRepository(github.git.folder) as git:
        remote, local = trees.at(commit), git.tree(commit)
        assert remote.files == local.files
        assert all(remote.read(path) == local.read(path) for path in local.files)
    (download,) = [request for request in github.requests if request.path.startswith("/download")]
    assert "authorization" not in download.headers
    assert sum(request.path.startswith("git/blobs") for request in github.requests) == 23


def test_a_failed_download_does_not_show_its_signed_link(github, api):
    commit = github.git.commit("main", {"c.sql": ""})
    github.fail("GET /download/.*", 500)
    with open_trees(api) as trees, pytest.raises(SourceError) as raised:
        trees.fetch_archive(commit)
    assert "secret" not in str(raised.value)


def test_the_newest_live_artifact_of_a_commit_gives_its_manifests(github, api, monkeypatch):
    github.most_per_page, since = 2, github.clock
    github.upload("manifest", "aaa", {"manifest.json": "old"})
    newest = github.upload(
        "manifest", "aaa", {"one/manifest.json": "1", "two/manifest.json": "22", "log": ""}
    )
    github.upload("manifest", "aaa", {"manifest.json": "gone"}, expired=True)
    github.upload("coverage", "aaa", {"manifest.json": "other"})
    empty = github.upload("manifest", "bbb", {"run_results.json": "{}"})
    bomb = github.upload("manifest", "ccc", {"manifest.json": " " * 100_000})
    assert api.newest_artifacts("manifest", since) == {"aaa": newest, "bbb": empty, "ccc": bomb}
    assert api.manifests(newest) == (b"1", b"22")
    monkeypatch.setattr(host, "MAX_MANIFEST_BYTES", 10_000)
    for artifact, said in ((empty, "holds no manifest.json"), (bomb, "more than 10.0 KB")):
        with pytest.raises(InputError, match=said):
            api.manifests(artifact)


@pytest.mark.parametrize(
    "written", [" acme/data.io#7 ", "https://git.example.com/acme/data.io/pull/7/files?w=1"]
)
def test_a_pull_request_is_named_in_short_or_by_its_address(written):
    assert parse_pull(written) == PullName("acme/data.io", 7)


@pytest.mark.parametrize("written", ["7", "acme#7", "acme/data", "acme/..#7", "acme/data#0", "a/b#1\nc/d#2"])
def test_anything_else_is_refused(written):
    with pytest.raises(InputError, match="OWNER/REPO#NUMBER"):
        parse_pull(written)


@pytest.mark.parametrize("url", ["http://git.example.com/api/v3", "git.example.com", "https://github.com"])
def test_an_address_that_would_expose_the_token_or_is_no_api_is_refused(url):
    with pytest.raises(ValueError, match="`url`"):
        GitHub(url=url)
