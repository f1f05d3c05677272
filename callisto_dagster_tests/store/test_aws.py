"""Who signs the store's requests: boto3, delta-rs and polars must all be the one login that is configured."""

import json
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from callisto_dagster.model.errors import ConfigError, StoreError
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES as TABLE
from callisto_dagster.model.tables.control import IngestedNamespaceRow
from callisto_dagster.services.workspace import open_workspace, storage_options
from callisto_dagster.store import aws


@pytest.fixture
def folder(s3, tmp_path, monkeypatch):
    """An empty ~/.aws, with another login and no region in the environment."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-the-other-login")
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.delenv(name, raising=False)
    s3.client.create_bucket(Bucket="lake")
    s3.signers.clear()
    Path("callisto.toml").write_text(f'[aws]\nprofile = "lake"\nendpoint_url = "{s3.url}"\n')
    (tmp_path / ".aws").mkdir()
    return tmp_path / ".aws"


def keys(name):
    return f"[lake]\naws_access_key_id = {name}\naws_secret_access_key = secret\n"


def store():
    return open_workspace(home="s3://lake/store").store


def write_and_read(store, name="kafka://a"):
    with store.locked():
        store.add(TABLE, [IngestedNamespaceRow(name, "events")])
    assert name in store.frame(TABLE)["namespace"]


def issue(folder, name, lasts):
    """Has the profile's program hand out these keys, and note each call."""
    ends = (datetime.now(UTC) + lasts).isoformat()
    issued = {
        "Version": 1,
        "AccessKeyId": name,
        "SecretAccessKey": "s",
        "SessionToken": name,
        "Expiration": ends,
    }
    (folder / "issued").write_text(json.dumps(issued))
    if not (folder / "config").exists():
        program = f"sh -c 'echo >> {folder}/calls; cat {folder}/issued'"
        (folder / "config").write_text(
            f"[profile lake]\nregion = eu-west-2\ncredential_process = {program}\n"
        )


def test_the_profile_gives_the_keys_the_region_and_the_endpoint(s3, folder, monkeypatch):
    # Whatever misses the profile's endpoint stays on loopback, and fails.
    monkeypatch.setenv("HTTPS_PROXY", s3.url)
    Path("callisto.toml").write_text('[aws]\nprofile = "lake"\n')
    (folder / "config").write_text(f"[profile lake]\nregion = eu-west-2\nendpoint_url = {s3.url}\n")
    (folder / "credentials").write_text(keys("LAKE"))
    write_and_read(store())
    assert s3.signers == {("LAKE", "eu-west-2", None)}


def test_the_config_s_endpoint_beats_the_environment_s(s3, folder, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"{s3.url}/elsewhere")
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    (folder / "credentials").write_text(keys("LAKE"))
    write_and_read(store())
    assert s3.signers == {("LAKE", "ap-south-1", None)}
    assert not [path for _, path, _ in s3.requests if "elsewhere" in path]


def test_with_no_region_anywhere_the_bucket_names_it(s3, folder):
    s3.client.create_bucket(Bucket="far", CreateBucketConfiguration={"LocationConstraint": "sa-east-1"})
    (folder / "credentials").write_text(keys("LAKE"))
    assert storage_options(open_workspace().config.aws, "s3://far/events")["AWS_REGION"] == "sa-east-1"


def test_the_keys_are_asked_for_once_however_many_tables_are_opened(s3, folder):
    issue(folder, "FIRST", timedelta(hours=1))
    for name in ("kafka://a", "kafka://b"):
        write_and_read(store(), name)
    workspace = open_workspace()
    workspace.connections.s3(workspace.config.aws).list_buckets()
    assert (folder / "calls").read_text() == "\n"
    assert s3.signers == {("FIRST", "eu-west-2", "FIRST")}


def test_renewed_keys_reach_an_open_table_and_a_frame_made_earlier(s3, folder, monkeypatch):
    monkeypatch.setattr(aws, "_KEPT_SECONDS", 0)
    issue(folder, "FIRST", timedelta(minutes=12))
    opened = store()
    with opened.locked():
        write_and_read(opened)
        write_and_read(opened, "kafka://b")
        earlier = opened.scan(TABLE)
        issue(folder, "SECOND", timedelta(hours=1))
        s3.signers.clear()
        assert earlier.collect().height == 2
        write_and_read(opened, "kafka://c")
    assert s3.signers == {("SECOND", "eu-west-2", "SECOND")}


def test_a_rewritten_credentials_file_is_read_again(s3, folder):
    opened = store()
    for age, name in ((60, "FIRST"), (0, "SECOND")):
        (folder / "credentials").write_text(keys(name))
        os.utime(folder / "credentials", (time.time() - age,) * 2)
        s3.signers.clear()
        write_and_read(opened, f"kafka://{name}")
        assert {signer[0] for signer in s3.signers} == {name}


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("", r"profile \(lake\) could not be found"),
        ("[profile lake]\ncredential_process = false", "custom-process"),
    ],
)
def test_a_login_that_fails_is_explained_and_nobody_else_signs(s3, folder, config, said):
    (folder / "config").write_text(config)
    with pytest.raises(StoreError, match=f"{said}.*Check `profile`"):
        store().snapshot()
    with pytest.raises(ConfigError, match=said):
        storage_options(open_workspace().config.aws, "s3://lake/events")
    assert not s3.signers
