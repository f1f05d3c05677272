import subprocess
from pathlib import Path

import pytest

from callisto_dagster_tests.doubles import pipelines
from callisto_dagster_tests.doubles.git import Git


@pytest.fixture
def git(tmp_path):
    git = Git(tmp_path / "pipes.git")
    git.commit("main", pipelines.MAIN)
    git.commit("rename", pipelines.RENAME, start="main")
    return git


@pytest.fixture
def checkout(git, tmp_path, monkeypatch):
    subprocess.run(["git", "clone", "--quiet", git.folder, tmp_path / "work"], check=True)
    monkeypatch.chdir(tmp_path / "work")


def test_the_target_s_own_changes_are_no_part_of_the_change(git, callisto):
    git.commit("format", pipelines.REFORMAT, start="main")
    git.commit("main", {"models/revenue.sql": None})
    report = callisto(
        "impact", "--repo", git.folder, "--base", "main", "--head", "format", "--format", "json"
    ).json
    assert (report["verdict"], report["files"]) == ("safe", ["models/orders.sql"])
    assert report["head_commit"] == git("rev-parse", "format")


def test_with_no_head_the_uncommitted_edits_are_the_change(checkout, callisto):
    assert callisto("impact", "--format", "json").json["files"] == []
    Path("models/orders.sql").write_text(pipelines.RENAME["models/orders.sql"])
    Path("models/new.sql").write_text("select id from shop.staging.orders")
    report = callisto("impact", "--format", "json").json
    assert (report["verdict"], report["head_commit"]) == ("breaks", None)
    assert report["files"] == ["models/new.sql", "models/orders.sql"]


@pytest.mark.parametrize(
    ("listed", "status"), [("breaks", 1), ("Unknown, changes", 1), ("unknown", 0), ("may-break", 0), ("", 0)]
)
def test_fail_on_sets_the_exit_status(git, callisto, listed, status):
    assert callisto("impact", "--repo", git.folder, "--head", "rename", "--fail-on", listed).status == status


def test_the_dialect_comes_from_the_option_before_the_config(git, callisto):
    git.commit("quoted", {"models/ids.sql": "select `id` from shop.staging.orders"}, start="main")
    arguments = ("impact", "--repo", git.folder, "--head", "quoted", "--format", "json")
    Path("callisto.toml").write_text('dialect = "bigquery"')
    assert callisto(*arguments).json["verdict"] == "safe"
    assert callisto(*arguments, "--dialect", "postgres").json["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--head", "rename", "--fail-on", "braeks"], "Did you mean breaks?"),
        (["--head", "rename", "--dialect", "snowflak"], "snowflake"),
        (["--head", "nowhere"], "nowhere"),
        (["--post"], "Add --pr"),
        (["--pr", "acme/pipes#1"], "Leave out --repo"),
    ],
)
def test_unusable_arguments_are_explained(git, callisto, options, said):
    finished = callisto("impact", "--repo", git.folder, *options)
    assert (finished.status, finished.out) == (2, "")
    assert said in finished.err


def test_a_merged_migration_is_replayed_on_the_table_as_it_was(git, callisto):
    Path("export").mkdir()
    Path("export/columns.csv").write_text("TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,COLUMN_NAME\nD,S,T,NEW\n")
    callisto("ingest", "export", "--kind", "snowflake", "--namespace", "acme-prod")
    migration = {"migrations/V2__rename.sql": "alter table d.s.t rename column old to new"}

    def effects(base, head):
        found = callisto("impact", "--repo", git.folder, "--base", base, "--head", head, "--format", "json")
        return [(impact["effect"], impact["column"]) for impact in found.json["impacts"]]

    git.commit("migrate", migration, start="main")
    assert ("fails", None) in effects("main", "migrate")
    git.commit("main", migration)
    assert effects("main~1", "main") == [("removed", "old"), ("added", "new")]
    namespaces = callisto("coverage", "--format", "json").json["namespaces"]
    assert [row["namespace"] for row in namespaces] == ["snowflake://acme-prod"]
