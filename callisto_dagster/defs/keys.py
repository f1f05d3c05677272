"""The keys and groups of Callisto's own assets."""

from typing import Any

import dagster as dg

from callisto_dagster.model.tables.control import SNAPSHOT
from callisto_dagster.model.tables.declare import Table


def key_of(table: Table[Any]) -> dg.AssetKey:
    return dg.AssetKey(table.name)


# What an asset or check that reads `store.snapshot()` depends on.
SNAPSHOT_KEY = key_of(SNAPSHOT)
