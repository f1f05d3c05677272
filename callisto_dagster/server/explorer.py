"""The explorer's static files, and the `/views` routes that only it uses and that may change with it.

The files hold nothing from the store, so they need no token.
"""

from pathlib import Path
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Query
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from callisto_dagster.model.graph import Graph
from callisto_dagster.model.stored_reports import StoredReport
from callisto_dagster.render.blocks.document import Picture
from callisto_dagster.render.blocks.reports import DisplayLimits, ReportBlocks
from callisto_dagster.render.formats.document_json import blocks_json
from callisto_dagster.render.pictures.report_graph import report_drawing
from callisto_dagster.server.questions import QUESTIONS, Presenter, endpoint, json_response
from callisto_dagster.services.questions.context import ContextCache, QueryContext
from callisto_dagster.services.questions.job_history import find_job
from callisto_dagster.services.questions.overview import listing, neighbour_counts, overview
from callisto_dagster.services.questions.question import Question
from callisto_dagster.services.questions.runs import production_runs

# Trusted types make the browser refuse any string as HTML, so a name can only ever be text.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Checked against the ETag each time, so that an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
}
# A web page can show far more than a comment.
_LIMITS = DisplayLimits(lines=100, items=100, jobs=20, folded=5000)
_CHARTED_RUNS = 200
_CHARTED = ("started_at", "version", "duration_ms", "rows_returned", "bytes_scanned", "credits")


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def explorer_routes() -> list[BaseRoute]:
    files = _Files(directory=Path(__file__).with_name("static"))

    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    # Relative, as every address in the explorer is, so that a proxy can serve it under a path.
    return [Route("/", page), Route("/docs", RedirectResponse("./#/api")), Mount("/static", files)]


def view_router(contexts: ContextCache) -> APIRouter:
    router = APIRouter(prefix="/views", include_in_schema=False)

    @router.get("/estate")
    def home() -> Response:
        context = contexts.current()
        found, withheld = overview(context.catalog), context.workspace.config.server.withhold_sql
        return json_response({"estate": context.for_reader(found), "withhold_sql": withheld})

    @router.get("/datasets")
    def datasets(limit: Annotated[int, Query(ge=1, le=1000)], namespace: str | None = None) -> Response:
        context = contexts.current()
        return json_response(context.for_reader(listing(context.catalog, namespace, limit)))

    @router.get("/runs")
    def runs(job: str) -> Response:
        context = contexts.current()
        found = find_job(context.snapshot, job)
        counted = production_runs(context.catalog, [found]).filter(
            ~pl.col("cached"), job_namespace=found.namespace, state="COMPLETE"
        )
        return json_response(
            counted.sort("started_at").select(_CHARTED).tail(_CHARTED_RUNS).collect().to_dicts()
        )

    presenters: dict[str, Presenter] = {
        **dict.fromkeys(("why", "freshness", "unused"), _blocks),
        "trace": _with_neighbours,
        "tagged": lambda asked, answer, context: {
            "blocks": _blocks(asked, answer, context),
            "graph": answer.graph,
        },
        "report": lambda _, answer, __: _report(answer),
    }
    for name, present in presenters.items():
        router.get(f"/{name}")(endpoint(QUESTIONS[name], contexts, present))
    return router


def _blocks(question: Question[Any], answer: Any, context: QueryContext) -> object:
    return blocks_json(question.blocks(answer, context))


def _with_neighbours(_: Question[Any], graph: Graph, context: QueryContext) -> object:
    return {"graph": graph, "neighbours": neighbour_counts(context.catalog, graph.datasets)}


def _report(stored: StoredReport) -> dict[str, object]:
    review, drawing = stored.review, report_drawing(stored.report)
    files_url = review.url and f"{review.url.rpartition('/pull/')[0]}/blob/{review.head_commit}"
    blocks = ReportBlocks(stored.report, files_url)
    body = blocks.body(_LIMITS)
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
