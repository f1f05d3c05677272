"""`[catalog]`, `[[namespaces]]`, `[environments]` and `[runtime]`: how to interpret what sources say."""

import re

from callisto_dagster.model.config.section import Section
from callisto_dagster.model.graph import ConsumerKind
from callisto_dagster.model.names import Environment

_DATASET_URL = re.compile(r"((?:[^/]+://)?[^/]+)/(.+)")


def split_dataset(written: str) -> tuple[str, str]:
    """The namespace and the name in `namespace/name`.

    >>> split_dataset("s3://lake/raw/orders"), split_dataset("bigquery/shop.raw.orders")
    (('s3://lake', 'raw/orders'), ('bigquery', 'shop.raw.orders'))
    """
    found = _DATASET_URL.fullmatch(written.strip())
    if not found or found[1].endswith(":"):
        raise ValueError(
            f'`{written}` must be a namespace, a slash and a name, such as "s3://lake/raw/orders"'
        )
    return found[1], found[2]


class CatalogSection(Section, frozen=True):
    # A YAML file that registers consumers, and confirms or silences edges.
    registry: str | None = None
    # Maps a dataset's other name to its main one, each as `namespace/name`.
    aliases: dict[str, str] = {}
    # Jobs that no longer exist, by name or `namespace/name`; `*` is allowed.
    deleted_jobs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for written in (*self.aliases, *self.aliases.values()):
            split_dataset(written)


class Namespace(Section, frozen=True):
    """An account, bucket or cluster that the user declares. The entry makes it count as mapped."""

    namespace: str
    # Its other spellings, such as a second broker or a Snowflake locator.
    aliases: tuple[str, ...] = ()
    # The owner of those of its datasets that name none.
    owner: str | None = None
    # The dialect of SQL that runs there, where the namespace does not tell.
    dialect: str | None = None
    # Makes each of its datasets a consumer of this kind.
    kind: ConsumerKind | None = None

    def __post_init__(self) -> None:
        if not all(text.strip() for text in (self.namespace, *self.aliases)):
            raise ValueError('a namespace cannot be empty; write one such as "kafka://events"')


class EnvironmentRule(Section, frozen=True):
    """Runs that match every pattern given. `*` stands for any text, `{pr}` for a pull request's number."""

    environment: Environment
    # The full name of a dataset that the run writes.
    writes: str | None = None
    job_namespace: str | None = None
    job: str | None = None
    branch: str | None = None

    def __post_init__(self) -> None:
        if not (self.writes or self.job_namespace or self.job or self.branch):
            raise ValueError("a rule needs at least one of `writes`, `job_namespace`, `job` and `branch`")


class Environments(Section, frozen=True):
    # The first that matches decides; the built-in ones come after these.
    rules: tuple[EnvironmentRule, ...] = ()


class Runtime(Section, frozen=True):
    # The smallest step up that is listed as a regression.
    regression_ratio: float = 1.3
    # How far back from the newest execution to look for them.
    regression_days: int = 90

    def __post_init__(self) -> None:
        if not self.regression_ratio > 1:
            raise ValueError("`regression_ratio` must be above 1; 1.3 means 30% more")
        if not 1 <= self.regression_days <= 3650:
            raise ValueError("`regression_days` must be between 1 and 3650")
