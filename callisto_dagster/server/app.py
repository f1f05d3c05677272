"""Assembles the routes into one application, and runs it."""

import gc
import socket
import sys
from functools import cache

import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from callisto_dagster.model.errors import CallistoError, ConfigError, InputError
from callisto_dagster.server.access import Access, Tokens
from callisto_dagster.server.events import event_routes
from callisto_dagster.server.explorer import explorer_routes
from callisto_dagster.server.intake import Intake
from callisto_dagster.server.openapi import openapi_document
from callisto_dagster.server.queries import ask_router, cypher_router
from callisto_dagster.server.questions import question_router
from callisto_dagster.server.rpc.service import rpc_route
from callisto_dagster.server.slack import slack_route
from callisto_dagster.server.views import view_router
from callisto_dagster.server.webhook import webhook_route
from callisto_dagster.services.questions.context import ContextCache
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.spool import Spool

_EXPLAINED = (HTTPException, CallistoError, ClientDisconnect, RequestValidationError)


def build_app(workspace: Workspace, tokens: Tokens) -> FastAPI:
    intake = Intake(Spool(workspace.store.folder), workspace.config.server.max_backlog_mb * 1_000_000)
    app = FastAPI(
        title="Callisto",
        routes=[*event_routes(intake), rpc_route(intake), webhook_route(workspace), slack_route(workspace)],
        exception_handlers=dict.fromkeys(_EXPLAINED, _explain),
        # FastAPI's own pages load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Access, tokens=tokens)
    contexts = ContextCache(workspace, remote=True)
    app.include_router(question_router(contexts))
    app.include_router(view_router(contexts))
    app.routes.extend(explorer_routes())
    app.include_router(cypher_router(contexts))
    app.include_router(ask_router(contexts))
    app.openapi = cache(lambda: openapi_document(app))  # type: ignore[method-assign]

    @app.get("/healthz", summary="Answers 200 when the server is ready")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    return app


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"message": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        faults = "; ".join(f"`{fault['loc'][-1]}`: {fault['msg']}" for fault in error.errors())
        return JSONResponse({"message": f"{faults}. /docs lists the parameters."}, 400)
    return JSONResponse(
        {"message": str(error)}, 400 if isinstance(error, InputError | ClientDisconnect) else 503
    )


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        problem = f"cannot listen on {host}:{port}: {error.strerror}"
        raise ConfigError(problem, next_step="Choose another --host or --port.") from None


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Runs until the process is told to stop. There is no access log: URLs hold users' questions."""
    config = uvicorn.Config(app, log_level="warning", access_log=False, server_header=False, ws="none")
    # Requests that wait for a disk sync survive collections, which would trigger full ones constantly.
    gc.freeze()
    gc.set_threshold(50_000)
    # All senders wait for the thread that writes the spool, which by default waits 5 ms for the GIL.
    sys.setswitchinterval(0.00005)
    uvicorn.Server(config).run([listener])
