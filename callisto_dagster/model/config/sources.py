"""`[events]`, `[[snowflake]]`, `[[avro]]` and `[aws]`: where metadata is read from."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Annotated

from msgspec import Meta, field

from callisto_dagster.model.config.section import Section
from callisto_dagster.model.names import Dataset

_KAFKA_PREFIX = "CALLISTO_KAFKA_"
# Kubernetes sets other variables with that prefix if a service is called callisto-kafka.
_SECRET_ENDINGS = ("_PASSWORD", "_SECRET", "_PASSPHRASE", "_PEM")
_AROUND_ACCOUNT = re.compile(r"^(snowflake|https?)://|(\.privatelink)?\.snowflakecomputing\.(com|cn).*$|/+$")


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


def account_namespace(written: str) -> str:
    """
    >>> account_namespace("https://ACME-PROD.snowflakecomputing.com/")
    'snowflake://acme-prod'
    """
    return "snowflake://" + _AROUND_ACCOUNT.sub("", written.strip().lower())


class SnowflakeAccount(Section, frozen=True):
    account: str
    user: str | None = None
    role: str | None = None
    warehouse: str | None = None
    # The environment variables that hold the secrets. The key is PEM text, base64 of it, or a file's path.
    private_key_env: str = "SNOWFLAKE_PRIVATE_KEY"
    passphrase_env: str = "SNOWFLAKE_PRIVATE_KEY_PASSPHRASE"
    # A programmatic access token, used where there is no key.
    token_env: str = "SNOWFLAKE_TOKEN"
    # Where to connect, if not the account's usual address.
    url: str | None = None
    # A folder of exported views, read in place of the live account.
    exports: str | None = None
    # Other spellings of the account that producers use.
    aliases: tuple[str, ...] = ()
    # The databases whose objects are read; all by default.
    databases: tuple[str, ...] = ()
    # How far back the first refresh reads.
    history_days: int = 30
    # The least time between two reads, each of which resumes the warehouse; and between two of the objects.
    interval_minutes: Annotated[int, Meta(ge=0, le=525_600)] = 60
    objects_interval_minutes: Annotated[int, Meta(ge=0, le=525_600)] = 360
    # How many queries' operator statistics are fetched, at most, in one refresh.
    operator_stats: int = 200
    # Whether a pull request's SELECT may be sent to EXPLAIN for an estimate.
    explain: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"snowflake://[\w.-]+", self.namespace):
            raise ValueError('`account` must be an account identifier, such as "acme-prod"')
        if self.url and not re.match(r"https?://[^/@\s]+/?$", self.url):
            raise ValueError('`url` must be like "https://acme-prod.privatelink.snowflakecomputing.com"')
        if not 1 <= self.history_days <= 365:
            raise ValueError("`history_days` must be from 1 to 365, which is all that Snowflake keeps")
        if self.operator_stats < 0:
            raise ValueError("`operator_stats` must be 0 or more")
        for key in ("private_key_env", "passphrase_env", "token_env"):
            if not re.fullmatch(r"[A-Za-z_]\w{0,99}", getattr(self, key)):
                raise ValueError(f"`{key}` must be the name of an environment variable, not the secret")

    @property
    def namespace(self) -> str:
        return account_namespace(self.account)

    @property
    def host(self) -> str | None:
        """The host that `account` spells out. The namespace leaves out `.privatelink` and `.cn`."""
        found = re.search(r"[\w.-]+\.snowflakecomputing\.(com|cn)\b", self.account.lower())
        return found and found[0]


class AvroSource(Section, frozen=True):
    # An s3:// prefix or a folder. Without it, the entry only maps a repository's schema files.
    path: str | None = None
    # For a folder: the bucket that it stands for.
    namespace: str | None = None
    # Maps a schema file (the end of its path; `*` is allowed) to the prefix or topic that it describes.
    schemas: dict[str, str] = {}
    # How many objects of one dataset are listed, at most, in one refresh.
    max_objects: int = 100_000

    def __post_init__(self) -> None:
        if not (self.path or self.schemas):
            raise ValueError('it needs a path, such as path = "s3://acme-lake/topics"')
        if self.namespace and self.path and "://" in self.path:
            raise ValueError("`namespace` is only for a folder; a URL names its own bucket")
        if self.max_objects < 1:
            raise ValueError("`max_objects` must be at least 1")
        for pattern, url in self.schemas.items():
            if not (PurePosixPath(pattern).parts and "://" in url and dataset_at(url).name):
                example = '"order.avsc" = "s3://acme-lake/topics/orders" or "kafka://events/orders"'
                raise ValueError(f"`{pattern}` must be tied to a prefix or topic, such as {example}")


def dataset_at(url: str) -> Dataset:
    """
    >>> dataset_at("s3a://lake/topics/orders/")
    Dataset(namespace='s3://lake', name='topics/orders')
    """
    scheme, _, rest = url.strip().partition("://")
    host, _, path = rest.partition("/")
    scheme = "s3" if scheme.lower() in ("s3", "s3a", "s3n") else scheme.lower()
    return Dataset(f"{scheme}://{host}", path.strip("/"))


def mapped_dataset(sources: Iterable[AvroSource], path: str) -> Dataset | None:
    """The prefix or topic that config maps a schema file to, whether in a bucket or a repository."""
    pairs = (pair for source in sources for pair in source.schemas.items())
    return next((dataset_at(url) for pattern, url in pairs if PurePosixPath(path).match(pattern)), None)


class Aws(Section, frozen=True):
    # What is left out comes from the environment, as for any AWS client.
    region: str | None = None
    profile: str | None = None
    endpoint_url: str | None = None

    @property
    def settings(self) -> dict[str, str]:
        """What is set, under the names of the variables that it overrides."""
        named = {
            "AWS_REGION": self.region,
            "AWS_PROFILE": self.profile,
            "AWS_ENDPOINT_URL": self.endpoint_url,
        }
        return {name: value for name, value in named.items() if value}
