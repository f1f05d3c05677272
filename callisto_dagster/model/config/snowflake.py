"""`[[snowflake]]`: an account whose metadata is read."""

from callisto_dagster.model.config.section import Section


class SnowflakeAccount(Section, frozen=True):
    account: str
