"""A store and an events folder on SeaweedFS, reached through a named profile."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from callisto_dagster.sample.folder import write_sample
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.faults.tables import contents, differences
from integration.conftest import BUCKET


@pytest.fixture(scope="module")
def events(programs, s3):
    """The config for the demo's events, which are in the bucket."""
    write_sample(programs.folder / "sample")
    for file in (programs.folder / "sample" / "events").iterdir():
        s3.upload_file(str(file), BUCKET, f"events/{file.name}")
    return f'[events]\npaths = ["s3://{BUCKET}/events"]\n'


def test_without_the_profile_the_store_is_refused(machine):
    finished = machine("stranger", "refused", profile="").run("status")
    assert (finished.returncode, "Traceback" in finished.stderr) == (2, False)
    assert "[aws]" in finished.stderr


def test_the_server_honours_the_conditions_that_the_lease_rests_on(s3):
    first = s3.put_object(Bucket=BUCKET, Key="conditional", Body=b"1", IfNoneMatch="*")["ETag"]
    s3.put_object(Bucket=BUCKET, Key="conditional", Body=b"2", IfMatch=first)
    for condition in ({"IfNoneMatch": "*"}, {"IfMatch": first}):
        with pytest.raises(ClientError, match="PreconditionFailed"):
            s3.put_object(Bucket=BUCKET, Key="conditional", Body=b"3", **condition)


def test_two_machines_refreshing_at_once_build_what_one_builds_in_a_folder(machine, events):
    both = [machine(name, "shared", events) for name in ("one", "other")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.output("refresh"), both))
    both[0].output("maintain")
    config = both[0].folder / "callisto.toml"
    refresh(local := open_workspace(config, both[0].folder / "local"))
    assert both[1].json("status")["events"] > 100
    assert differences(contents(open_workspace(config, both[0].store)), contents(local)) == {}


def test_the_live_checks_pass_on_this_bucket_and_write_nothing(machine, events, s3):
    def listed():
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="live/")
        return [(entry["Key"], entry["ETag"]) for page in pages for entry in page["Contents"]]

    operator = machine("operator", "live", events)
    operator.output("refresh")
    before = listed()
    finished = operator.run(command=(sys.executable, "-m", "integration.live"))
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "2 passed, 0 limited, 0 failed, 2 skipped" in finished.stdout
    assert listed() == before
