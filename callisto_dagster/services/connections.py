"""How clients for the outside are made. Dagster puts its own resources' clients in their place."""

from typing import Any

from callisto_dagster.model.config.aws import Aws


class Connections:
    def s3(self, aws: Aws) -> Any:
        """A boto3 S3 client."""
        import boto3

        session = boto3.Session(profile_name=aws.profile, region_name=aws.region)
        return session.client("s3", endpoint_url=aws.endpoint_url)
