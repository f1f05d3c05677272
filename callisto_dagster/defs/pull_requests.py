"""The `impact_report` asset, with one partition per pull request, and the sensor that starts its runs."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from callisto_dagster.defs.metadata import SNAPSHOT_KEY, image, key_of, table_spec_metadata
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.code_spans import unmarked
from callisto_dagster.model.config.repositories import MIN_POLL_SECONDS
from callisto_dagster.model.pulls import parse_pull
from callisto_dagster.model.tables.reports import IMPACT_REPORT, ImpactReportRow

# The code of a review is imported late: each process of a refresh loads this module, and needs none of it.
if TYPE_CHECKING:
    from callisto_dagster.services.review.pull_requests import Reviewed
    from callisto_dagster.services.review.repository_watch import Due

PULL_REQUESTS = dg.DynamicPartitionsDefinition(name="pull_requests")
REVIEW_JOB = "review_pull_request"

_PULL_TAG, _WORK_TAG = "callisto/pull_request", "callisto/work"
# The wait before each retry. They add up to a day, which outlasts rate limits and most outages.
_RETRY_AFTER = [timedelta(minutes=minutes) for minutes in (0.5, 2, 5, 15, 40, 60, 120, 240, 480, 480)]
# A run whose process was killed stays STARTED, and must not block its pull request's reviews forever.
_ABANDONED_AFTER = timedelta(minutes=30)
_MAX_RUNS_PER_TICK = 20
_UNSAVED_CURSOR = "callisto/pull_request_sensor"


class Branch(dg.Config):
    """Leave this empty for a pull request on GitHub, or to review a local branch again."""

    head: str | None = Field(None, description="Review this branch of the repository's local `path` instead.")
    base: str | None = Field(
        None, description="What `head` is to be merged into; by default the main branch."
    )


@dg.asset(
    key=key_of(IMPACT_REPORT),
    deps=[SNAPSHOT_KEY],
    partitions_def=PULL_REQUESTS,
    group_name="pull_requests",
    kinds={"github", "deltalake"},
    metadata=table_spec_metadata(IMPACT_REPORT),
    description="What a pull request does downstream and at run time, posted as its one comment. "
    "A partition is named OWNER/REPO#NUMBER.",
    output_required=False,
)
def impact_report(
    context: dg.AssetExecutionContext, config: Branch, callisto: CallistoResource
) -> Iterator[dg.MaterializeResult[None]]:
    from callisto_dagster.services.review.pull_requests import is_local, review_branch, review_pull_request

    with plain_failures():
        workspace = callisto.workspace()
        name = parse_pull(context.partition_key)
        if config.head or is_local(workspace, name):
            reviewed = review_branch(workspace, name, config.base, config.head)
        else:
            reviewed = review_pull_request(workspace, context.partition_key, post=True)
    context.log.info(reviewed.said)
    if reviewed.row:
        yield dg.MaterializeResult(metadata=_metadata(reviewed, reviewed.row))


def _metadata(reviewed: "Reviewed", row: ImpactReportRow) -> dict[str, Any]:
    from callisto_dagster.render.blocks.findings import affected_columns
    from callisto_dagster.render.formats.comment import plain_markdown
    from callisto_dagster.render.pictures.svg import report_svg

    svg = report_svg(reviewed.report)
    page = plain_markdown(reviewed.report, reviewed.options, svg and image(svg, "Affected columns"))
    return {
        "verdict": row.verdict,
        "headline": unmarked(row.headline),
        "report": dg.MetadataValue.md(page),
        "comment": dg.MetadataValue.url(row.comment_url) if row.comment_url else reviewed.said,
        "commit": row.head_commit,
        "affected columns": len(affected_columns(reviewed.report)),
        "items not analysed": len(reviewed.report.unanalysed),
    }


review_job = dg.define_asset_job(
    REVIEW_JOB, [impact_report], description="Reviews one pull request, and posts or edits its comment."
)


@dg.sensor(
    job=review_job,
    minimum_interval_seconds=MIN_POLL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Reviews a pull request when it is opened or pushed to, and again when its target branch "
    "moves, or a manifest or runs of its new version arrive. Those that were open at its first tick wait "
    "for their next push.",
)
def pull_request_sensor(context: dg.SensorEvaluationContext, callisto: CallistoResource) -> dg.SensorResult:
    from callisto_dagster.services.review.pull_watch import poll

    now = datetime.now(UTC)
    with plain_failures():
        polled = poll(callisto.workspace(), _latest_cursor(context), now)
    wanted = (request for due in polled.due if (request := _request(context.instance, due, now)))
    requests = list(islice(wanted, _MAX_RUNS_PER_TICK))
    if polled.failures and not requests:
        kept = {_UNSAVED_CURSOR: json.dumps([context.cursor, polled.cursor])}
        context.instance.daemon_cursor_storage.set_cursor_values(kept)
        raise dg.Failure(" ".join(dict.fromkeys(polled.failures)))
    for problem in polled.failures:
        context.log.error(problem)
    if not requests:
        idle = (
            "waiting for reviews to finish or to be tried again" if polled.due else "no pull request is due"
        )
        return dg.SensorResult(skip_reason=polled.skipped or idle, cursor=polled.cursor)
    partitions = PULL_REQUESTS.build_add_request([request.tags[_PULL_TAG] for request in requests])
    return dg.SensorResult(requests, cursor=polled.cursor, dynamic_partitions_requests=[partitions])


def _latest_cursor(context: dg.SensorEvaluationContext) -> str | None:
    """Dagster drops the cursor of a failed tick, and with it the progress on the repositories that work."""
    stored = context.instance.daemon_cursor_storage.get_cursor_values({_UNSAVED_CURSOR})
    continued, cursor = json.loads(stored.get(_UNSAVED_CURSOR) or "[null, null]")
    return str(cursor) if cursor and continued == context.cursor else context.cursor


def _request(instance: dg.DagsterInstance, due: "Due", now: datetime) -> dg.RunRequest | None:
    """None while the pull request has a run under way, or its last try was too recent."""
    runs = instance.get_run_records(
        dg.RunsFilter(tags={_PULL_TAG: str(due.name)}), limit=len(_RETRY_AFTER) + 1
    )
    if any(not run.dagster_run.is_finished and now - run.update_timestamp < _ABANDONED_AFTER for run in runs):
        return None
    tries = [run for run in runs if run.dagster_run.tags.get(_WORK_TAG) == due.work]
    if len(tries) > len(_RETRY_AFTER) or (
        tries and now - tries[0].update_timestamp < _RETRY_AFTER[len(tries) - 1]
    ):
        return None
    # Dagster never runs a key twice, so each try needs its own.
    key = f"{due.name}@{due.head_commit[:12]}/{due.work}/{runs[0].storage_id if runs else 0}"
    tags = {_PULL_TAG: str(due.name), _WORK_TAG: due.work, "callisto/reason": due.why}
    return dg.RunRequest(key, partition_key=str(due.name), tags=tags)
