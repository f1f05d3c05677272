"""Keeps every test on loopback and away from the developer's own store, config and credentials."""

import json
import os
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest

from callisto_dagster_tests.doubles.offline import isolate_environment
from callisto_dagster_tests.doubles.s3 import s3, s3_server  # noqa: F401
from callisto_dagster_tests.doubles.snowflake import private_key, snowflake, snowflake_server  # noqa: F401

isolate_environment()

SHARED = Path(os.environ.get("CALLISTO_SHARED", Path(__file__).parents[2] / "shared")).resolve()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    here = Path(__file__).parent
    lines = (here / "quick.txt").read_text().splitlines()
    quick = {here / line for line in lines if line and not line.startswith("#")}
    if missing := [str(path) for path in quick if not path.exists()]:
        warnings.warn(f"quick.txt names {', '.join(missing)}, which cannot be found", stacklevel=1)
    for item in items:
        if not quick.isdisjoint((item.path, item.path.parent)):
            item.add_marker("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, tmp_path_factory, monkeypatch):
    """The folder of this test's own store. The tests of one process share a cache, as reviews do."""
    monkeypatch.setenv("CALLISTO_CACHE", str(tmp_path_factory.getbasetemp() / "review-cache"))
    folder = tmp_path / "home"
    monkeypatch.setenv("CALLISTO_HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture(scope="session")
def shared():
    """Other projects' sample files, which are not part of this repository."""
    if not SHARED.is_dir():
        pytest.skip("third-party samples are absent: point CALLISTO_SHARED at them")
    return SHARED


@pytest.fixture
def workspace():
    """This test's store, with the default config."""
    from callisto_dagster.services.workspace import open_workspace

    return open_workspace()


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The demo's sample data, refreshed without Dagster. It is shared by the tests: do not change it."""
    from callisto_dagster.sample.folder import write_sample
    from callisto_dagster.services.derive.refresh import refresh
    from callisto_dagster.services.workspace import open_workspace

    folder = tmp_path_factory.mktemp("sample") / "estate"
    write_sample(folder)
    workspace = open_workspace(folder / "callisto.toml", folder / ".callisto")
    refresh(workspace)
    return workspace


@pytest.fixture(scope="session")
def sample_reviewed(sample, tmp_path_factory):
    """The folder of a copy of the sample with its pull request reviewed, as `callisto demo` leaves it."""
    from callisto_dagster.model.pulls import PullName
    from callisto_dagster.sample.history import RENAME_COLUMN, REPOSITORY
    from callisto_dagster.services.review.pull_requests import review_branch
    from callisto_dagster.services.workspace import open_workspace

    folder = shutil.copytree(Path(sample.config.file).parent, tmp_path_factory.mktemp("reviewed") / "estate")
    workspace = open_workspace(folder / "callisto.toml", folder / ".callisto")
    review_branch(workspace, PullName(REPOSITORY, RENAME_COLUMN.pull_request), "main", RENAME_COLUMN.name)
    return folder


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)


@pytest.fixture
def callisto(capsys):
    """Runs the command line in this process: `callisto("status", "--format", "json").json`."""
    from callisto_dagster.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with patch.dict(os.environ), pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Finished(ended.value.code, *capsys.readouterr())

    return run
