"""How clients for the outside are made. Dagster puts its own resources' clients in their place."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from callisto_dagster.model.config.aws import Aws
from callisto_dagster.model.config.snowflake import SnowflakeAccount
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.sources.warehouses.snowflake.session import (
    SnowflakeSession,
    login_arguments,
    login_errors,
)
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

    @contextmanager
    def snowflake(self, account: SnowflakeAccount) -> Iterator[SnowflakeSession]:
        """Logs in with the secrets that the environment holds for this account."""
        arguments = login_arguments(account)
        with login_errors(account.namespace), self.connect_snowflake(arguments) as connection:
            yield SnowflakeSession(connection, account.namespace)

    def connect_snowflake(self, arguments: dict[str, Any]) -> AbstractContextManager[Any]:
        """Takes the connector's keyword arguments; `private_key` is unencrypted DER."""
        from snowflake.connector import connect

        return closing(connect(**arguments))
