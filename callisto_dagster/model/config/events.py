"""`[events]`: where OpenLineage events are read from."""

from typing import Annotated

from msgspec import Meta, field

from callisto_dagster.model.config.section import Section


class Kafka(Section, frozen=True):
    bootstrap_servers: str
    topics: tuple[str, ...]
    # The consumer group that holds our offsets.
    group: str = "callisto"
    # More librdkafka settings, such as "security.protocol". A password comes from CALLISTO_KAFKA_PASSWORD.
    options: dict[str, str | int | bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if secret := next((key for key in self.options if key.endswith(("password", "secret"))), None):
            raise ValueError(
                f"`{secret}` is a secret: set CALLISTO_KAFKA_PASSWORD in the environment instead"
            )


class Events(Section, frozen=True):
    # Files, folders, s3:// prefixes, and Delta tables of the ConnectRPC lineage service.
    paths: tuple[str, ...] = ()
    kafka: Kafka | None = None
    # `callisto maintain` deletes raw events older than this. By default all are kept.
    keep_days: Annotated[int, Meta(ge=1, le=36_500)] | None = None
