"""Warns while a job still pays for a regression, and shows a chart of each."""

from typing import Any

import dagster as dg

from callisto_dagster.defs.keys import SNAPSHOT_KEY, key_of
from callisto_dagster.defs.metadata import bullets, image
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.code_spans import unmarked
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.tables.runtime import REGRESSIONS
from callisto_dagster.render.pictures.chart import regression_chart, summary
from callisto_dagster.services.derive.regressions import read_regressions

# Each refresh stores its charts in Dagster's event log; `callisto regressions --charts` draws them all.
_MOST_CHARTS = 30


@dg.asset_check(asset=key_of(REGRESSIONS), additional_deps=[SNAPSHOT_KEY])
def no_regressions(callisto: CallistoResource) -> dg.AssetCheckResult:
    """No production job has stepped up in bytes scanned, credits or duration and stayed there."""
    with plain_failures():
        ongoing = [row for row in read_regressions(callisto.workspace().store.snapshot()) if row.ongoing]
    metadata: dict[str, Any] = {"count": len(ongoing)}
    if ongoing:
        charts = [image(regression_chart(row), summary(row)) for row in ongoing[:_MOST_CHARTS]]
        metadata["found"] = bullets([unmarked(summary(row)) for row in ongoing])
        metadata["charts"] = dg.MetadataValue.md("\n\n".join(charts))
    return dg.AssetCheckResult(passed=not ongoing, severity=dg.AssetCheckSeverity.WARN, metadata=metadata)


def definitions(_: Config) -> dg.Definitions:
    return dg.Definitions(asset_checks=[no_regressions])
