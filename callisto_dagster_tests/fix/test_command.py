"""`callisto fix` as users run it, and the patch in a comment."""

import shutil
import subprocess
from pathlib import Path

import pytest

from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.doubles.pipelines import MAIN, REFORMAT, RENAME, connect
from callisto_dagster_tests.fix.patches import applied

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

READER = "models/revenue.sql"
MENDED = MAIN[READER].replace("sum(amount)", "sum(total)")
PATCH = """\
diff --git a/models/revenue.sql b/models/revenue.sql
--- a/models/revenue.sql
+++ b/models/revenue.sql
@@ -1,3 +1,3 @@
 create table shop.mart.revenue as
-select sum(amount) as revenue
+select sum(total) as revenue
 from shop.staging.orders
"""


@pytest.fixture
def git(tmp_path):
    git = Git(tmp_path / "pipes.git")
    git.commit("main", MAIN)
    git.commit("rename", RENAME, start="main")
    return git


def fix(callisto, git, *options, head="rename"):
    return callisto("fix", "--repo", git.folder, "--base", "main", "--head", head, *options)


def test_only_the_patch_goes_to_standard_output(git, callisto):
    finished = fix(callisto, git)
    assert (finished.status, finished.out) == (0, PATCH)
    assert finished.err == "The patch mends 1 file for the rename of orders.amount to total.\n"
    answer = fix(callisto, git, "--format", "json").json
    assert (answer["patch"], answer["left"]) == (PATCH, [])
    assert [one["file"] for one in answer["fixed"]] == [READER]


def test_with_nothing_to_mend_nothing_is_printed(git, callisto):
    git.commit("format", REFORMAT, start="main")
    git.commit("whole", RENAME | {READER: MENDED}, start="main")
    for head in ("format", "whole"):
        finished = fix(callisto, git, head=head)
        assert (finished.status, finished.out, finished.err) == (0, "", "There is nothing to mend.\n")


def test_a_column_that_gets_other_values_is_left(git, callisto):
    cents = MAIN["models/orders.sql"].replace("amount", "amount * 100 as cents")
    git.commit("cents", {"models/orders.sql": cents}, start="main")
    answer = fix(callisto, git, "--format", "json", head="cents").json
    assert (answer["patch"], [one["file"] for one in answer["left"]]) == ("", [READER])
    assert "may hold other values than `amount` did" in answer["warnings"][0]


@pytest.mark.parametrize(
    ("path", "saved"),
    [
        ("a b.sql", lambda text: text.replace("\n", "\r\n")),
        ("models/é 数.sql", lambda text: "\ufeff-- é\x0c\u2028😀\n" + text.rstrip()),
        ("models/it's #1.sql", lambda text: "\ufeff" + text.replace("\n", " ").rstrip()),
        ("models/-a\\b.sql", lambda text: text.replace("\n", "\r")),
    ],
    ids=["CRLF", "mark, odd characters, no final newline", "one line", "CR"],
)
def test_the_patch_applies_to_a_file_as_it_is_saved(git, callisto, path, saved):
    git.commit("main", {READER: None, path: saved(MAIN[READER])})
    git.commit("odd", RENAME, start="main")
    patch = fix(callisto, git, head="odd").out
    assert applied({path: saved(MAIN[READER])}, patch) == {path: saved(MENDED)}


def test_the_working_tree_is_read_and_not_changed(git, callisto, tmp_path, monkeypatch):
    subprocess.run(["git", "clone", "--quiet", git.folder, tmp_path / "work"], check=True)
    monkeypatch.chdir(tmp_path / "work")
    Path("models/orders.sql").write_text(RENAME["models/orders.sql"])
    Path(READER).chmod(0o755)
    patch = callisto("fix").out
    assert Path(READER).read_text() == MAIN[READER]
    assert callisto("working-tree-fix", "--format", "json").json["patch"] == patch == PATCH
    Git(Path.cwd())("apply", stdin=patch.encode())
    assert (Path(READER).read_text(), Path(READER).stat().st_mode & 0o111) == (MENDED, 0o111)
    assert callisto("impact", "--fail-on", "breaks").status == 0


def test_the_patch_fits_the_head_when_the_target_has_moved(git, callisto):
    later = "create table shop.mart.later as select amount from shop.staging.orders\n"
    git.commit("main", {READER: "-- By day.\n" + MAIN[READER], "models/later.sql": later})
    answer = fix(callisto, git, "--format", "json").json
    assert answer["patch"] == PATCH
    ((file, reason),) = [(one["file"], one["reason"]) for one in answer["left"]]
    assert file == "models/later.sql" and "merge that in" in reason


def test_readers_in_other_repositories_are_left_with_their_owners(sample, callisto, tmp_path, monkeypatch):
    folder = shutil.copytree(Path(sample.config.file).parent, tmp_path / "estate")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CALLISTO_HOME", str(folder / ".callisto"))
    # The repository keeps one model, so that the others are known from the catalog alone.
    repo = Git(folder / "repo")
    others = [path for path in repo("ls-files").split("\n") if not path.endswith("stg_orders.sql")]
    repo.commit("alone", dict.fromkeys(others), start="main")
    model = repo.raw("show", "main:sql/stg_orders.sql").decode().replace("o.amount,", "o.amount as total,")
    repo.commit("renamed", {"sql/stg_orders.sql": model}, start="alone")
    sides = ("--base", "alone", "--head", "renamed")
    answer = callisto("fix", "--repo", "repo", *sides, "--format", "json").json
    left = {one["dataset"]["name"].rpartition(".")[2]: one for one in answer["left"]}
    assert answer["patch"] == "" and left["revenue_daily"]["owners"]
    assert answer["alternatives"][0].startswith("Keep `amount` beside `total` in")


def test_a_pull_request_gets_the_patch_in_its_comment(github, callisto):
    workspace = connect(github)
    github.propose("rename", RENAME)
    assert callisto("fix", "--pr", "acme/pipelines#1").out == PATCH
    assert github.writes == []
    review_pull_request(workspace, "acme/pipelines#1", post=True)
    assert PATCH in github.comments[0]["body"]


KEY = "-- -----BEGIN PRIVATE KEY-----\n" + "-- MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7\n" * 9


@pytest.mark.parametrize(
    ("text", "hidden", "is_withheld"),
    [
        ("-- postgres://etl:hunter2@db/shop\n" + MAIN[READER], "hunter2", False),
        (MAIN[READER].replace("revenue\n", "revenue -- postgres://etl:hunter2@db/shop\n"), "hunter2", True),
        (MAIN[READER].replace("orders\n", "orders where 1 = 1 -- kim@example.com\n"), "kim@", True),
        (KEY + "-- -----END PRIVATE KEY-----\n" + MAIN[READER], "MIIEvQ", False),
    ],
    ids=["in the context", "on the edited line", "an address", "the end of a key"],
)
def test_a_comment_shows_no_credential_in_its_patch(github, callisto, text, hidden, is_withheld):
    workspace = connect(github)
    github.git.commit("main", {READER: text})
    github.propose("rename", RENAME)
    reviewed = review_pull_request(workspace, "acme/pipelines#1", post=True)
    assert hidden not in reviewed.comment + reviewed.row.report_json
    assert reviewed.report.fix.is_withheld == is_withheld
    for patch in filter(None, [reviewed.report.fix.patch, callisto("fix", "--pr", "acme/pipelines#1").out]):
        assert "sum(total)" in applied({READER: text}, patch)[READER]


def test_a_pull_request_and_a_folder_exclude_each_other(callisto):
    finished = callisto("fix", "--pr", "acme/pipes#1", "--base", "main")
    assert (finished.status, finished.out) == (2, "") and "Leave out" in finished.err
