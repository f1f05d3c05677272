"""Real servers on loopback: SeaweedFS, which checks every signature, and a Callisto whose store is there."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError

from callisto_dagster_tests.doubles.offline import OFFLINE
from callisto_dagster_tests.programs import Programs, free_port, is_listening, program, wait_for

CALLISTO = Path(sys.executable).parent / "callisto"
BUCKET, KEY, SECRET = "lake", "key-of-the-profile", "secret-of-the-profile"


@pytest.fixture(scope="session")
def programs(request):
    for name in [
        name
        for name in os.environ
        if name.startswith(("AIRFLOW", "AWS_", "CALLISTO_", "GITHUB_", "OPENLINEAGE"))
    ]:
        del os.environ[name]
    # Another login stays in the environment, which SeaweedFS refuses. Only the profile has a region.
    os.environ.update({name: value for name, value in OFFLINE.items() if "REGION" not in name})
    os.environ["AWS_SESSION_TOKEN"] = "of-the-other-login"
    folder = Path(tempfile.mkdtemp(prefix="callisto-integration-"))
    folder.chmod(0o711)
    with Programs(folder) as started:
        yield started
    if request.session.testsfailed:
        print(f"\nThe logs are in {folder}.")
    else:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def s3(programs):
    """A client of SeaweedFS, with one empty bucket. The profile `lake` holds its keys."""
    folder, port = programs.folder, free_port()
    identity = {
        "name": "lake",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    parts = [f"-{part}.port" for part in ("master", "volume", "filer")]
    ports = [
        f"{flag}={free_port()}" for flag in (*parts, *(f"{part}.grpc" for part in parts), "-s3.port.grpc")
    ]
    server = programs.start(
        "seaweedfs", program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports,
        "-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=30",
        "-s3", f"-s3.port={port}", "-s3.port.iceberg=0", f"-s3.config={folder / 'identities.json'}",
        # SeaweedFS would take the keys in its environment for an administrator's.
        variables={"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
    )  # fmt: skip
    wait_for("SeaweedFS", lambda: is_listening(port), server)
    (folder / "aws-config").write_text("[profile lake]\nregion = eu-west-2\n")
    (folder / "aws-keys").write_text(f"[lake]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")
    os.environ.update(
        AWS_CONFIG_FILE=str(folder / "aws-config"), AWS_SHARED_CREDENTIALS_FILE=str(folder / "aws-keys")
    )
    client = boto3.Session(profile_name="lake").client("s3", endpoint_url=f"http://127.0.0.1:{port}")
    client.create_bucket(Bucket=BUCKET, CreateBucketConfiguration={"LocationConstraint": "eu-west-2"})

    def takes_writes():
        try:
            return client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
        except (BotoCoreError, ClientError):
            return False

    wait_for("SeaweedFS to take writes", takes_writes, server)
    return client


@dataclass
class Machine:
    """Runs `callisto` with its own home folder, and a config there."""

    folder: Path
    store: str

    @property
    def variables(self):
        config = str(self.folder / "callisto.toml")
        return {"HOME": str(self.folder), "CALLISTO_HOME": self.store, "CALLISTO_CONFIG": config}

    def run(self, *arguments, command=(CALLISTO,)):
        whole = [*command, *map(str, arguments)]
        return subprocess.run(whole, env=os.environ | self.variables, capture_output=True, text=True)

    def output(self, *arguments):
        finished = self.run(*arguments)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    def json(self, *arguments):
        return json.loads(self.output(*arguments, "--format", "json"))


@pytest.fixture(scope="session")
def machine(programs, s3):
    def make(name, store, config="", profile='profile = "lake"'):
        (folder := programs.folder / name).mkdir()
        aws = f'[aws]\n{profile}\nendpoint_url = "{s3.meta.endpoint_url}"\n'
        (folder / "callisto.toml").write_text(f"{config}\n{aws}")
        return Machine(folder, f"s3://{BUCKET}/{store}")

    return make
