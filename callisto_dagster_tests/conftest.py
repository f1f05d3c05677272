"""Keeps every test on loopback and away from the developer's own store, config and credentials."""

import os
from pathlib import Path

import pytest

os.environ.update(
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_REGION="us-east-1",
    AWS_DEFAULT_REGION="us-east-1",
    DAGSTER_DISABLE_TELEMETRY="1",
    DBT_SEND_ANONYMOUS_USAGE_STATS="false",
    DO_NOT_TRACK="1",
)
for name in ("CALLISTO_CONFIG", "DAGSTER_HOME", "GITHUB_TOKEN", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
    os.environ.pop(name, None)

SHARED = Path(os.environ.get("CALLISTO_SHARED", Path(__file__).parents[2] / "shared")).resolve()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The folder of this test's own store."""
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
