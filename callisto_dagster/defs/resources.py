"""The one resource that every asset, check and sensor takes, under the name `callisto`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from callisto_dagster.model.config.sources import Aws
from callisto_dagster.model.errors import CallistoError
from callisto_dagster.services.connections import Connections
from callisto_dagster.services.workspace import Workspace, open_workspace

_SNOWFLAKE_FIELDS = ("account", "user", "role", "warehouse", "private_key", "password", "authenticator")


class DagsterConnections(Connections):
    """Gets its clients from Dagster's own libraries. Those take seconds to load, so are imported late."""

    def connect_s3(self, aws: Aws) -> Any:
        from dagster_aws.s3 import S3Resource

        resource = S3Resource(region_name=aws.region, profile_name=aws.profile, endpoint_url=aws.endpoint_url)
        return resource.get_client()

    @contextmanager
    def connect_snowflake(self, arguments: dict[str, Any]) -> Iterator[Any]:
        from dagster_snowflake import SnowflakeResource

        others = dict(arguments)
        login = {name: others.pop(name) for name in _SNOWFLAKE_FIELDS if name in others}
        if "private_key" in login:
            login["private_key"] = _as_pem(login["private_key"])
        # The resource is not registered in the definitions, so the UI never sees the private key.
        resource = SnowflakeResource(**login, autocommit=True, additional_snowflake_connection_args=others)
        # The resource leaves its connection open when the block raises.
        with resource.get_connection() as connection, closing(connection):
            yield connection


def _as_pem(key: bytes) -> str:
    from cryptography.hazmat.primitives import serialization as keys

    loaded = keys.load_der_private_key(key, password=None)
    return loaded.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.NoEncryption()).decode()


class CallistoResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Callisto's config, store and clients. It holds only paths: secrets stay in the environment."""

    config_file: str | None = Field(
        default=None, description="By default CALLISTO_CONFIG, else ./callisto.toml."
    )
    home: str | None = Field(
        default=None, description="The store; by default CALLISTO_HOME, else ./.callisto."
    )

    def workspace(self) -> Workspace:
        """Reads the config anew, so that an edit applies to the next run with no reload."""
        opened = open_workspace(Path(self.config_file) if self.config_file else None, self.home)
        return replace(opened, connections=DagsterConnections(), progress=dg.get_dagster_logger().debug)


@contextmanager
def plain_failures() -> Iterator[None]:
    """Turns a CallistoError into a Dagster failure that shows its message, without the cause's traceback."""
    try:
        yield
    except CallistoError as error:
        raise dg.Failure(str(error), allow_retries=error.retryable) from None
