"""What every use case works with: the config, the store and a way to reach the outside."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from callisto_dagster.model.config.aws import Aws
from callisto_dagster.model.config.load import load_config
from callisto_dagster.model.config.root import Config
from callisto_dagster.services.connections import Connections
from callisto_dagster.store.store import Store


@dataclass(frozen=True)
class Workspace:
    config: Config
    store: Store
    connections: Connections = field(default_factory=Connections)
    # Receives a few words about what is being done now.
    progress: Callable[[str], None] = lambda _: None


def open_workspace(config_file: Path | None = None, home: str | Path | None = None) -> Workspace:
    """The workspace that the arguments name, else the environment. Opening it writes nothing."""
    config = load_config(config_file)
    return Workspace(config, Store(home, storage_options(config.aws)))


def storage_options(aws: Aws) -> dict[str, str]:
    """How delta-rs and polars reach S3."""
    options = {"AWS_REGION": aws.region, "AWS_PROFILE": aws.profile, "AWS_ENDPOINT_URL": aws.endpoint_url}
    if (aws.endpoint_url or "").startswith("http://"):
        options["AWS_ALLOW_HTTP"] = "true"
    return {name: value for name, value in options.items() if value}
