from pathlib import Path

import pytest

from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.workspace import open_workspace


@pytest.fixture(scope="session")
def demo(sample_reviewed):
    return open_workspace(sample_reviewed / "callisto.toml", sample_reviewed / ".callisto")


@pytest.fixture(scope="session")
def context(demo):
    return QueryContext(demo, remote=False)


@pytest.fixture
def in_demo(demo, monkeypatch):
    """Points the command line at the demo, and gives its folder."""
    folder = Path(demo.config.file).parent
    monkeypatch.setenv("CALLISTO_HOME", str(folder / ".callisto"))
    monkeypatch.setenv("CALLISTO_CONFIG", demo.config.file)
    return folder
