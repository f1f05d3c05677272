"""`[server]`: what `callisto serve` accepts and shows. Its tokens come from the environment."""

from callisto_dagster.model.config.section import Section


class Server(Section, frozen=True):
    # Keeps SQL text and literals out of every answer to a reader.
    withhold_sql: bool = False
    # How much may wait for the next refresh before senders are told to come back later.
    max_backlog_mb: int = 10_000
