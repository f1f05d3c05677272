"""Keeps a small store of the present format, which every later release must open.

Run `python -m callisto_dagster_tests.faults.make_store` after raising FORMAT_VERSION, and keep the others.
"""

import json
import os
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.tables.control import STEP_STATE
from callisto_dagster.model.tables.reports import IMPACT_REPORT
from callisto_dagster.services.admin.upkeep import all_tables
from callisto_dagster.services.derive.refresh import all_steps, refresh, take_snapshot
from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.store import FORMAT_VERSION, Store
from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.doubles.github import TOKEN, GitHubDouble
from callisto_dagster_tests.doubles.pipelines import RENAME, connect
from callisto_dagster_tests.faults.estate import Estate

STORES = Path(__file__).with_name("stores")


def fill(folder):
    """A day of the sample, and one reviewed pull request."""
    estate = Estate(folder / "estate", waves=1, days=1, repository=True)
    estate.deliver(0)
    workspace = estate.open(folder / "home")
    refresh(workspace)
    with chdir(folder), GitHubDouble(Git(folder / "origin.git")) as github:
        os.environ.update(GITHUB_TOKEN=TOKEN, GITHUB_API_URL=github.url, CALLISTO_HOME=workspace.store.url)
        reviewing = connect(github)
        review_pull_request(reviewing, f"acme/pipelines#{github.propose('rename', RENAME)}", post=True)
    return workspace.store


def without_paths(filled, folder):
    """Written anew, since Delta's log quotes values too."""
    store, sources = Store(folder / "store"), [step.name for step in all_steps() if step.is_source]
    relative = pl.col(pl.String).str.replace_all(f"{folder}/", "", literal=True)
    for table in all_tables():
        if table.raw or table is IMPACT_REPORT:
            store.add(table, filled.frame(table).with_columns(relative))
    store.add(STEP_STATE, filled.frame(STEP_STATE, pl.col("step").is_in(sources)).with_columns(relative))
    take_snapshot(Workspace(Config(), store))
    assert not any(folder.name in str(store.rows(table)) for table in all_tables())
    return store


def unowned(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(folder):
    store = without_paths(fill(folder), folder)
    counts = folder / "counts.json"
    counts.write_text(json.dumps({table.name: store.count(table) for table in all_tables()}, indent=1))
    STORES.mkdir(exist_ok=True)
    with tarfile.open(STORES / f"format-{FORMAT_VERSION}.tar.xz", "w:xz") as archive:
        archive.add(store.folder / "tables", "tables", filter=unowned)
        archive.add(counts, counts.name, filter=unowned)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
