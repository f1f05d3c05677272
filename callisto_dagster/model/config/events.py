"""`[events]`: where OpenLineage events are read from."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, field

from callisto_dagster.model.config.section import Section

_KAFKA_PREFIX = "CALLISTO_KAFKA_"
# Kubernetes sets other variables with that prefix if a service is called callisto-kafka.
_SECRET_ENDINGS = ("_PASSWORD", "_SECRET", "_PASSPHRASE", "_PEM")


class Kafka(Section, frozen=True):
    bootstrap_servers: str
    topics: tuple[str, ...]
    # The consumer group named to the brokers, for their access rules. No offsets are committed to it.
    group: str = "callisto"
    # More librdkafka settings, such as "security.protocol". Secret ones come from the environment.
    options: dict[str, str | int | bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if secret := next((key for key in self.options if key.endswith(("password", "secret"))), None):
            name = "PASSWORD" if secret == "sasl.password" else secret.upper().replace(".", "_")
            raise ValueError(f"`{secret}` is a secret: set {_KAFKA_PREFIX}{name} in the environment instead")


def kafka_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """librdkafka's secret settings, each from the variable that is named after it.

    >>> kafka_secrets({"CALLISTO_KAFKA_SSL_KEY_PASSWORD": "a", "CALLISTO_KAFKA_PASSWORD": "b"})
    {'ssl.key.password': 'a', 'sasl.password': 'b'}
    """
    found = {
        name.removeprefix(_KAFKA_PREFIX).lower().replace("_", "."): value
        for name, value in environment.items()
        if value and name.startswith(_KAFKA_PREFIX) and name.endswith(_SECRET_ENDINGS)
    }
    return {"sasl.password" if key == "password" else key: value for key, value in found.items()}


class Events(Section, frozen=True):
    # Files, folders, s3:// prefixes, and Delta tables of the ConnectRPC lineage service.
    paths: tuple[str, ...] = ()
    kafka: Kafka | None = None
    # `callisto maintain` deletes raw events older than this. By default all are kept.
    keep_days: Annotated[int, Meta(ge=1, le=36_500)] | None = None
