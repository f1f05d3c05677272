"""The `/views` routes. Only the explorer uses them, and they change with it."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from callisto_dagster.model.runtime import VersionChoice
from callisto_dagster.server.bodies import read_json
from callisto_dagster.server.presenters import present_blocks, present_pull, present_tagged, reached_rows
from callisto_dagster.server.questions import QUESTIONS, Presenter, endpoint, json_response
from callisto_dagster.services.questions import listings
from callisto_dagster.services.questions.context import ContextCache, QueryContext
from callisto_dagster.services.questions.job_history import compare_job, find_job
from callisto_dagster.services.questions.neighbours import Among, among, downstream
from callisto_dagster.services.questions.overview import overview
from callisto_dagster.services.questions.runs import latest_runs
from callisto_dagster.services.questions.status import events_waiting
from callisto_dagster.services.questions.trace import find_node, trace_from

_MOST_RUNS = 5000
_MAX_NAMES_BYTES = 1_000_000

Number = Annotated[int | None, Query(ge=1, le=10**10)]


def view_router(contexts: ContextCache) -> APIRouter:
    router = APIRouter(prefix="/views", include_in_schema=False)
    for add_routes in (_add_lists, _add_graphs, _add_jobs):
        add_routes(router, contexts)
    presenters: dict[str, Presenter] = {
        "why": present_blocks,
        "freshness": present_blocks,
        "tagged": present_tagged,
        "pull_request": present_pull,
    }
    for name, present in presenters.items():
        router.get(f"/{name}")(endpoint(QUESTIONS[name], contexts, present))
    return router


def _reply(context: QueryContext, answer: Any) -> Response:
    return json_response(context.for_reader(answer))


def _add_lists(router: APIRouter, contexts: ContextCache) -> None:
    @router.get("/estate")
    def estate() -> Response:
        context = contexts.current()
        found = msgspec.structs.asdict(overview(context.catalog, context.workspace))
        waiting = events_waiting(context.workspace)
        return json_response(found | {"events_waiting": waiting, "config_problem": contexts.config.problem})

    @router.get("/datasets")
    def datasets(limit: Annotated[int, Query(ge=0)] = 0, namespace: str | None = None) -> Response:
        context = contexts.current()
        return _reply(context, listings.datasets(context.catalog, namespace, limit))

    @router.get("/consumers")
    def consumers() -> Response:
        context = contexts.current()
        return _reply(context, listings.consumers(context.catalog))

    @router.get("/jobs")
    def jobs() -> Response:
        context = contexts.current()
        return _reply(context, listings.jobs(context.catalog))

    @router.get("/tags")
    def tags() -> Response:
        context = contexts.current()
        return _reply(context, listings.tags(context.catalog))


def _add_graphs(router: APIRouter, contexts: ContextCache) -> None:
    @router.get("/downstream")
    def all_downstream(name: str, column: str | None = None) -> Response:
        context = contexts.current()
        found = downstream(context.catalog, find_node(context.catalog, name, column))
        return json_response(reached_rows(context.for_reader(found)))

    @router.get("/uses")
    def uses(name: str, column: str) -> Response:
        """The edges behind `/downstream`."""
        context = contexts.current()
        start = find_node(context.catalog, name, column)
        return _reply(context, trace_from(context.catalog, start, possible=True))

    def between(names: list[str]) -> Among:
        context = contexts.current()
        return context.for_reader(among(context.catalog, names))

    # It only reads, but its names may not fit an address.
    @router.post("/among")
    async def edges_among(request: Request) -> Response:
        names = await read_json(request, list[str], _MAX_NAMES_BYTES, '["namespace/name"]')
        return json_response(await run_in_threadpool(between, names))


def _add_jobs(router: APIRouter, contexts: ContextCache) -> None:
    @router.get("/runs")
    def runs(job: str) -> Response:
        context = contexts.current()
        found = latest_runs(context.catalog, [find_job(context.snapshot, job)], _MOST_RUNS)
        return json_response({"runs": context.for_reader(found), "is_cut": len(found) == _MOST_RUNS})

    @router.get("/compare")
    def compare(
        job: str,
        before: Number = None,
        before_pr: Number = None,
        before_id: str | None = None,
        after: Number = None,
        pr: Number = None,
        after_id: str | None = None,
    ) -> Response:
        """Unlike the API's, it can name any version: also an earlier push of a pull request."""
        context = contexts.current()
        sides = VersionChoice(before, before_pr, before_id), VersionChoice(after, pr, after_id)
        return _reply(context, compare_job(context.snapshot, job, *sides, with_difference=True))
