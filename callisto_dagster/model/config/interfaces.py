"""`[dagster]`, `[server]`, `[ask]` and `[iceberg]`: how Callisto is run, asked and published."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field

from callisto_dagster.model.config.section import Section

_PROVIDERS = ("openai", "anthropic")


class Dagster(Section, frozen=True):
    # When to refresh: a cron line, in UTC.
    schedule: str = "*/15 * * * *"
    executor: Literal["in_process", "multiprocess", "celery"] = "in_process"
    # Into how many parts each heavy step is divided. By default 1 in one process, and else 2.
    shards: Annotated[int, Meta(ge=1, le=64)] | None = None
    # The checks warn when the newest event is older than this.
    max_event_age_hours: Annotated[float, Meta(gt=0)] = 26
    # Where the web server listens, for reloading the estate. `callisto ui` needs none.
    url: str | None = None
    # Patterns over `namespace/name`, with * and ?, in any letter case.
    estate_include: tuple[str, ...] = ("*",)
    estate_exclude: tuple[str, ...] = ()
    estate_max_assets: Annotated[int, Meta(ge=0, le=10_000)] = 1_000

    def __post_init__(self) -> None:
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")


class Server(Section, frozen=True):
    # Keeps SQL text and literals out of every answer to a reader.
    withhold_sql: bool = False
    # How much may wait for the next refresh before senders are told to come back later.
    max_backlog_mb: int = 10_000


class Ask(Section, frozen=True):
    # `openai:NAME` or `anthropic:NAME`; with `base_url`, a bare name will do.
    # With none, no question leaves the machine.
    model: str | None = None
    # A server of your own, or a gateway.
    base_url: str | None = None
    # The variable that holds the key. By default the provider's own, which `base_url` never gets.
    api_key_env: str | None = None
    # How many requests, and how long, the model has for one question.
    max_steps: int = 6
    timeout_seconds: float = 60

    def __post_init__(self) -> None:
        if self.base_url is not None and urlsplit(self.base_url).scheme not in ("http", "https"):
            raise ValueError("`base_url` must start with https:// or http://")
        if self.base_url and not self.model:
            raise ValueError("`base_url` needs `model`, the name that the server knows the model by")
        if self.model and not (self.base_url or self.model.partition(":")[0] in _PROVIDERS):
            raise ValueError("`model` must start with `openai:` or `anthropic:`, unless `base_url` is set")
        if self.max_steps < 2:
            raise ValueError("`max_steps` must be at least 2: one to call a tool, and one to answer")
        if self.timeout_seconds <= 0:
            raise ValueError("`timeout_seconds` must be above 0")

    @property
    def provider_and_name(self) -> tuple[str, str]:
        """A local model's own name may hold a colon, as in `qwen3:8b`."""
        provider, _, name = (self.model or "").partition(":")
        return (provider, name) if provider in _PROVIDERS else ("openai", self.model or "")


class Iceberg(Section, frozen=True):
    # A catalog of pyiceberg's own settings: .pyiceberg.yaml, or PYICEBERG_CATALOG__<NAME>__... variables.
    catalog: str = "default"
    namespace: str = "callisto"
    # More of that catalog's properties, such as `uri` and `warehouse`. Credentials belong in the variables.
    properties: dict[str, str] = field(default_factory=dict)
