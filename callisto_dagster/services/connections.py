"""Picks the adapter for each warehouse and code host, and makes the clients for outside services.

Clients are slow to import, so each is imported when first used. Dagster overrides the `connect_` methods.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path
from typing import Any

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import Aws, SnowflakeAccount
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.sources.hosts.deadline import Deadline
from callisto_dagster.sources.hosts.github.credentials import HOW_TO_SIGN_IN, can_sign_in, read_credentials
from callisto_dagster.sources.hosts.host import CodeHost
from callisto_dagster.sources.warehouses.warehouse import Warehouse
from callisto_dagster.store.aws import login_for


class Connections:
    def s3(self, aws: Aws) -> Any:
        """A boto3 S3 client."""
        from botocore.exceptions import BotoCoreError

        try:
            return self.connect_s3(aws)
        except (BotoCoreError, ValueError) as error:
            raise ConfigError(str(error), next_step="Check [aws] and the AWS_ variables.") from None

    def connect_s3(self, aws: Aws) -> Any:
        return login_for(aws.settings).client()

    def warehouse(self, account: SnowflakeAccount) -> Warehouse:
        from callisto_dagster.sources.warehouses.snowflake.account import SnowflakeWarehouse

        return SnowflakeWarehouse(account, self.connect_snowflake)

    def connect_snowflake(self, arguments: dict[str, Any]) -> AbstractContextManager[Any]:
        """Takes the connector's keyword arguments; `private_key` is unencrypted DER."""
        from snowflake.connector import connect

        return closing(connect(**arguments))

    def missing_login(self, config: Config) -> str | None:
        """How to give Callisto credentials for the code host, or None if it has some."""
        return None if can_sign_in(config) else HOW_TO_SIGN_IN

    def code_host(self, config: Config, repository: str) -> CodeHost:
        return self.code_hosts(config)(repository)

    def code_hosts(
        self, config: Config, folder: Path | None = None, deadline: Deadline | None = None
    ) -> Callable[[str], CodeHost]:
        """Opens repositories by name. They share a deadline, and tokens that are kept in `folder`."""
        from callisto_dagster.sources.hosts.github.app_tokens import AppTokens
        from callisto_dagster.sources.hosts.github.host import GitHubHost

        credentials = read_credentials(config)
        tokens = AppTokens(credentials, folder and folder / "github-app-tokens")
        return partial(GitHubHost, credentials, tokens=tokens, deadline=deadline)
