import shutil
from pathlib import Path

import pytest

from callisto_dagster.chat.context import QueryContext
from callisto_dagster.model.pulls import PullName
from callisto_dagster.sample.history import RENAME_COLUMN, REPOSITORY
from callisto_dagster.services.review.pull_requests import review_branch
from callisto_dagster.services.workspace import open_workspace


@pytest.fixture(scope="session")
def demo(sample, tmp_path_factory):
    """A copy of the sample with its pull request reviewed, as `callisto demo` leaves it."""
    folder = shutil.copytree(Path(sample.config.file).parent, tmp_path_factory.mktemp("ask") / "estate")
    workspace = open_workspace(folder / "callisto.toml", folder / ".callisto")
    review_branch(workspace, PullName(REPOSITORY, RENAME_COLUMN.pull_request), "main", RENAME_COLUMN.name)
    return workspace


@pytest.fixture(scope="session")
def desk(demo):
    return QueryContext(demo, remote=False)


@pytest.fixture
def in_demo(demo, monkeypatch):
    """Points the command line at the demo, and gives its folder."""
    folder = Path(demo.config.file).parent
    monkeypatch.setenv("CALLISTO_HOME", str(folder / ".callisto"))
    monkeypatch.setenv("CALLISTO_CONFIG", demo.config.file)
    return folder
