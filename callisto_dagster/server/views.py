"""What the explorer reads besides the read API. These routes are its own, and may change with it."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter
from msgspec import Meta

from callisto_dagster.api import Callisto
from callisto_dagster.model.answers import Tagged
from callisto_dagster.model.graph import Graph
from callisto_dagster.model.stored_reports import StoredReport
from callisto_dagster.render.blocks import answers
from callisto_dagster.render.blocks.document import Block, Picture
from callisto_dagster.render.blocks.report_blocks import DisplayLimits, ReportBlocks
from callisto_dagster.render.formats.document_json import blocks_json
from callisto_dagster.render.pictures.report_graph import report_drawing
from callisto_dagster.server.reading import endpoint
from callisto_dagster.services.catalog import open_catalog
from callisto_dagster.services.questions.job_history import find_job
from callisto_dagster.services.questions.overview import Listing, listing, neighbour_counts, overview
from callisto_dagster.services.questions.runs import production_runs
from callisto_dagster.services.workspace import Workspace

# A page has far more room than a comment.
_ROOM = DisplayLimits(lines=100, items=100, jobs=20, folded=5000)
_CHARTED_RUNS = 200
_CHARTED = ("started_at", "version", "duration_ms", "rows_returned", "bytes_scanned", "credits")


def view_router(workspace: Workspace, callisto: Callisto) -> APIRouter:
    router, config = APIRouter(prefix="/views", include_in_schema=False), workspace.config

    def estate() -> dict[str, object]:
        return {"estate": overview(open_catalog(workspace)), "withhold_sql": config.server.withhold_sql}

    def datasets(
        limit: Annotated[int, Meta(ge=1, le=1000)], namespace: Annotated[str | None, Meta()] = None
    ) -> Listing:
        return listing(open_catalog(workspace), namespace, limit)

    def runs(job: Annotated[str, Meta()]) -> list[dict[str, Any]]:
        snapshot = workspace.store.snapshot()
        found = find_job(snapshot, job)
        counted = (
            pl.col("job_namespace") == found.namespace,
            pl.col("state") == "COMPLETE",
            ~pl.col("cached"),
        )
        latest = production_runs(open_catalog(workspace), [found]).filter(*counted).sort("started_at")
        return latest.select(_CHARTED).tail(_CHARTED_RUNS).collect().to_dicts()

    def with_neighbours(graph: Graph) -> dict[str, object]:
        return {"graph": graph, "neighbours": neighbour_counts(open_catalog(workspace), graph.datasets)}

    endpoints = {
        "trace": endpoint(callisto.trace, config, with_neighbours),
        "estate": endpoint(estate, config),
        "datasets": endpoint(datasets, config),
        "runs": endpoint(runs, config),
        "why": endpoint(callisto.why, config, _worded(answers.root_cause_blocks)),
        "freshness": endpoint(callisto.freshness, config, _worded(answers.freshness_blocks)),
        "unused": endpoint(callisto.unused, config, _worded(answers.unused_blocks)),
        "tagged": endpoint(callisto.tagged, config, _tagged),
        "report": endpoint(callisto.report, config, _report),
    }
    for name, answer in endpoints.items():
        router.get(f"/{name}")(answer)
    return router


def _worded(as_blocks: Callable[[Any], Iterable[Block]]) -> Callable[[Any], object]:
    return lambda answer: blocks_json(list(as_blocks(answer)))


def _tagged(answer: Tagged) -> dict[str, object]:
    return {"blocks": blocks_json(list(answers.tagged_blocks(answer))), "graph": answer.graph}


def _report(stored: StoredReport) -> dict[str, object]:
    review, drawing = stored.review, report_drawing(stored.report)
    files_url = review.url and f"{review.url.rpartition('/pull/')[0]}/blob/{review.head_commit}"
    blocks = ReportBlocks(stored.report, files_url)
    body = blocks.body(_ROOM)
    picture = body.index(Picture())
    marks = drawing.marks.items() if drawing else ()
    return {
        "review": review,
        "above": blocks_json(body[:picture]),
        "graph": drawing and drawing.graph,
        "marks": [{"node": node, "tone": tone, "word": word} for node, (tone, word) in marks],
        "not_drawn": drawing.left_out if drawing else 0,
        "below": blocks_json(body[picture + 1 :]),
        "jobs": [
            {
                "job": one.job,
                "before": one.before and one.before.version,
                "after": one.after and one.after.version,
            }
            for one in stored.report.runtime
        ],
        "footer": blocks.footer(),
    }
