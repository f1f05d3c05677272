"""The `estate` code location."""

import dagster as dg

from callisto_dagster.defs.estate.specs import estate_specs
from callisto_dagster.services.questions.asset_graph import read_asset_graph
from callisto_dagster.services.workspace import open_workspace


@dg.definitions
def estate() -> dg.Definitions:
    return dg.Definitions(assets=estate_specs(read_asset_graph(open_workspace())))
