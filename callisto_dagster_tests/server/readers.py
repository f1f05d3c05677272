"""What the tests of the read API and the explorer set up."""

from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from callisto_dagster.model.config.interfaces import Server
from callisto_dagster.model.tables.reports import IMPACT_REPORT, ImpactReportRow
from callisto_dagster.render.blocks.headline import headline


def withholding(workspace):
    config = msgspec.structs.replace(workspace.config, server=Server(withhold_sql=True))
    return replace(workspace, config=config)


def store_report(workspace, report, commit, day):
    """Stores it as the report on acme/pipelines#7."""
    row = ImpactReportRow(
        repository="acme/pipelines",
        number=7,
        head_commit=commit,
        base_commit="base",
        base_branch="main",
        reviewed_at=datetime(2026, 3, day, tzinfo=UTC),
        verdict=report.verdict,
        headline=headline(report),
        files=list(report.files),
        jobs=[],
        report_json=msgspec.json.encode(report).decode(),
        comment="",
        delivery="dry_run",
        comment_url=None,
        manifest_artifact=None,
        runs_token="",
    )
    workspace.store.upsert(IMPACT_REPORT, [row])
