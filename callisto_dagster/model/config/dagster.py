"""`[dagster]`: when and where a refresh runs, and what the estate shows in the Dagster UI."""

from typing import Annotated, Literal

from msgspec import Meta

from callisto_dagster.model.config.section import Section


class Dagster(Section, frozen=True):
    # When to refresh: a cron line, in UTC.
    schedule: str = "*/15 * * * *"
    executor: Literal["in_process", "multiprocess", "celery"] = "in_process"
    # Into how many parts decoding and binding are each divided.
    shards: Annotated[int, Meta(ge=1, le=64)] = 1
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
