"""A change is judged as it will be once merged, with no store."""

from pathlib import Path

import pytest

from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.doubles.pipelines import DROP_ID, ID_READER, MAIN, ORDERS, RENAME

WIDE = "create table wide as\nselect\n  id,\n  1 as a,\n  2 as b,\n  3 as c\nfrom shop.staging.orders\n"


@pytest.fixture
def git(tmp_path):
    git = Git(tmp_path / "pipes.git")
    git.commit("main", MAIN)
    return git


@pytest.fixture
def report(git, callisto):
    """The report on a branch that makes one set of edits, after the target has made the other."""

    def of(head, target):
        git.commit("change", head, start="main")
        git.commit("main", target)
        return callisto("impact", "--repo", git.folder, "--head", "change", "--format", "json").json

    return of


def failures(report):
    failing = (impact for impact in report["impacts"] if impact["effect"] == "fails" and not impact["column"])
    return [(impact["file"], impact["line"]) for impact in failing]


def test_a_reader_that_reached_the_target_counts(git, report):
    found = report(DROP_ID, ID_READER)
    assert (found["verdict"], failures(found)) == ("breaks", [("models/ids.sql", 2)])
    assert found["files"] == ["models/orders.sql"]
    commits = [found[f"{side}_commit"] for side in ("base", "target", "head")]
    assert commits == git("rev-parse", "main~1", "main", "change").split()


@pytest.mark.parametrize("reader", [None, MAIN["models/revenue.sql"].replace("amount", "id")])
def test_a_reader_that_the_target_removed_or_mended_does_not(report, reader):
    found = report(RENAME, {"models/revenue.sql": reader})
    assert (found["verdict"], failures(found), found["fixed"]) == ("changes", [], [])


def test_a_new_reader_of_a_column_that_the_target_removed_fails(report):
    found = report(ID_READER, DROP_ID)
    assert (failures(found), found["files"]) == ([("models/ids.sql", 2)], ["models/ids.sql"])


def test_what_the_target_broke_is_not_blamed_on_the_change(report):
    found = report({"models/one.sql": "select 1 as one"}, RENAME)
    assert (found["verdict"], found["files"]) == ("safe", ["models/one.sql"])


def test_a_file_that_both_edit_is_merged_and_its_lines_are_the_head_s(git, report):
    git.commit("main", {"models/wide.sql": WIDE})
    target = "-- One.\n-- Two.\n" + WIDE.replace("id,", "id,\n  amount,")
    found = report({"models/wide.sql": WIDE.replace("3 as c", "absent as c")}, {"models/wide.sql": target})
    assert (failures(found), found["warnings"]) == ([("models/wide.sql", 6)], [])
    assert "amount" not in [impact["column"] for impact in found["impacts"]]


def test_an_edit_follows_a_file_that_the_target_moved(report):
    moved = {"models/orders.sql": None, "staging/orders.sql": MAIN["models/orders.sql"]}
    found = report(RENAME, moved)
    assert (failures(found), found["files"]) == ([("models/revenue.sql", 2)], ["staging/orders.sql"])
    assert found["warnings"] == []


def test_a_conflict_is_named_and_the_rest_is_judged_as_merged(report):
    found = report(DROP_ID, ID_READER | {"models/orders.sql": ORDERS.format("amount, tax")})
    assert failures(found) == [("models/ids.sql", 2)]
    assert [(warning["kind"], warning["file"]) for warning in found["warnings"]] == [
        ("conflict", "models/orders.sql")
    ]
    assert "tax" not in [impact["column"] for impact in found["impacts"]]


def test_a_head_that_the_target_holds_changes_nothing(git, callisto):
    git.merge("main", git.commit("change", RENAME, start="main"))
    found = callisto("impact", "--repo", git.folder, "--head", "change", "--format", "json").json
    assert (found["verdict"], found["files"]) == ("safe", [])


def everything_in(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def test_uncommitted_edits_are_merged_too_and_nothing_is_written(git, callisto, tmp_path):
    git.commit("main", {"models/wide.sql": WIDE})
    git("clone", "--quiet", git.folder, tmp_path / "work")
    work = Git(tmp_path / "work")
    git.commit("main", ID_READER | {"models/wide.sql": None, "marts/wide.sql": "-- Moved.\n" + WIDE})
    work("fetch", "--quiet")
    edits = DROP_ID | {"models/wide.sql": WIDE.replace("  id,\n", "")}
    git.commit("change", edits, start="main~1")
    for path, text in edits.items():
        Path(work.folder, path).write_text(text)
    for folder, options in ((work.folder, ["--base", "origin/main"]), (git.folder, ["--head", "change"])):
        before = everything_in(folder)
        found = callisto("impact", "--repo", folder, *options, "--format", "json").json
        assert (failures(found), found["warnings"]) == ([("models/ids.sql", 2)], [])
        assert found["files"] == ["marts/wide.sql", "models/orders.sql"]
        assert everything_in(folder) == before
