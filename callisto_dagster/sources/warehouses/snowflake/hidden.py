"""Some views answer with only what the role has a privilege on. This finds the signs of that."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.units import plural
from callisto_dagster.sources.warehouses.snowflake import definition_views, views
from callisto_dagster.sources.warehouses.snowflake.definitions import LOWERINGS
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView
from callisto_dagster.sources.warehouses.warehouse import AccountTables

# No other view shows whether these have rows that are hidden from us.
MAY_HIDE_ALL: dict[UsageView, Table[Any]] = {views.PIPES: raw.PIPES, views.COPY_HISTORY: raw.LOADS}


def shows_nothing(view: UsageView) -> str:
    return f"shows nothing to our role. Unless the account loads no files, {view.cost}"


def hidden_rows(stored: AccountTables) -> Iterator[tuple[UsageView, str]]:
    """Each view that seems to withhold rows, with the words for that."""
    for view, table in MAY_HIDE_ALL.items():
        if stored.scan(table).select("namespace").head(1).collect().is_empty():
            yield view, shows_nothing(view)
    defined = stored.scan(raw.DEFINITIONS).filter(pl.col("sql").is_not_null()).select("kind", "name")
    # Only their own databases count, since `databases` may leave out what a dependency refers to.
    dependents = stored.scan(raw.DEPENDENCIES).select(kind="downstream_domain", name="downstream")
    attached = stored.scan(raw.POLICY_REFERENCES).select("kind", name="policy")
    lacking = pl.concat([dependents, attached]).unique().join(defined, on=("kind", "name"), how="anti")
    counts = dict(lacking.group_by("kind").len().collect().iter_rows())
    for view in (
        definition_views.STREAMS,
        definition_views.FUNCTIONS,
        definition_views.MASKING_POLICIES,
        definition_views.ROW_ACCESS_POLICIES,
    ):
        if count := counts.get(LOWERINGS[view].kind):
            yield view, f"hides {plural(count, 'definition')} that another view names, and such {view.cost}"
