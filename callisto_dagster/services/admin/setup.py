"""Writes the starter config, and works out the least access that Callisto needs."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Any

from callisto_dagster.model.admin import Setup
from callisto_dagster.model.config.load import DEFAULT_FILE, load_config
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.sources import s3
from callisto_dagster.sources.warehouses.snowflake.grants import setup_script

_GITHUB_PERMISSIONS = {
    "Pull requests": "read and write",
    "Contents": "read",
    "Metadata": "read",
    "Actions": "read, only with `manifest_artifact`",
}


def set_up() -> Setup:
    """Writes the starter config unless one exists. The IAM policy names the config's buckets."""
    file = Path(os.environ.get("CALLISTO_CONFIG") or DEFAULT_FILE).expanduser()
    is_new = not file.exists()
    if is_new:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(files(__package__).joinpath("starter.toml").read_bytes())
        except OSError as error:
            next_step = "Name another place with --config."
            raise ConfigError(
                f"cannot be written: {error.strerror}", place=str(file), next_step=next_step
            ) from None
    return Setup(str(file), is_new, setup_script(), _iam_policy(load_config(file)), _GITHUB_PERMISSIONS)


def _iam_policy(config: Config) -> dict[str, Any]:
    paths = [*config.events.paths, *(source.path or "" for source in config.avro)]
    sources = [s3.split_url(path) for path in paths if s3.is_s3(path)] or [("<bucket>", "<prefix>")]
    home = os.environ.get("CALLISTO_HOME", "")
    store = [s3.split_url(home)] if s3.is_s3(home) else []

    def allow(actions: list[str], resources: list[str]) -> dict[str, Any]:
        arns = sorted({f"arn:aws:s3:::{resource}" for resource in resources})
        return {"Effect": "Allow", "Action": actions, "Resource": arns}

    def below(places: list[tuple[str, str]]) -> list[str]:
        # A key with an extension may name one object instead of a folder.
        objects = [f"{bucket}/{key}" for bucket, key in places if "." in key.rpartition("/")[2]]
        return objects + [f"{bucket}/{s3.as_folder(key)}*" for bucket, key in places]

    statements = [
        allow(["s3:ListBucket"], [bucket for bucket, _ in sources + store]),
        allow(["s3:GetObject"], below(sources + store)),
    ]
    if store:
        statements.append(allow(["s3:PutObject", "s3:DeleteObject"], below(store)))
    return {"Version": "2012-10-17", "Statement": statements}
