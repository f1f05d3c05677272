"""The child process: gives up files and sockets, then renders one job after another."""

import gc
import importlib
import random
import resource
import signal
import sys
from contextlib import suppress
from copy import deepcopy

import msgspec

from callisto_dagster.readers.dbt.templates.blocks import builtin_macros
from callisto_dagster.readers.sandbox.dbt_context import DbtContext
from callisto_dagster.readers.sandbox.messages import (
    USE_MANIFEST,
    DbtJob,
    Failure,
    GraphSearch,
    Project,
    RenderRequest,
    RenderResult,
    receive,
    send,
)
from callisto_dagster.readers.sandbox.script_context import render_script
from callisto_dagster.readers.sandbox.templates import failure_of
from callisto_dagster.readers.sandbox.warehouse.fetches import Assumptions

MEMORY_BYTES = 1 << 30
_MAX_PASSES = 8
# Each macro that calls another takes some twenty frames.
_MOST_FRAMES = 3_000
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
# Imported on first use by Jinja and `datetime`, by when no file can be opened.
_LATE_IMPORTS = ("_strptime", "encodings.unicode_escape", "jinja2.debug", "pprint", "textwrap", "unicodedata")


def _confine() -> None:
    for module in _LATE_IMPORTS:
        importlib.import_module(module)
    for package in ("dbt", "dbt_utils"):
        builtin_macros(package)
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    # With no descriptor left to take, even code that escaped Jinja could open no file and no socket.
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
        resource.setrlimit(limit, (0, 0))


def _answer(request: RenderRequest, projects: dict[str, Project]) -> RenderResult:
    """Renders a dbt template again for as long as it turns out to ask more about unknown values."""
    assumptions = Assumptions(columns=deepcopy(request.job.sought) if isinstance(request.job, DbtJob) else {})
    variables: dict[str, None] = {}
    names: dict[str, None] = {}
    searches: list[tuple[GraphSearch, str]] | None = []
    for _ in range(_MAX_PASSES):
        assumptions.has_grown = False
        reply = _one_pass(request, projects, assumptions)
        variables |= dict.fromkeys(reply.variables)
        names |= dict.fromkeys(reply.names)
        reply.variables, reply.names, reply.sought = list(variables), list(names), assumptions.columns
        searches = None if searches is None or reply.searches is None else searches + reply.searches
        reply.searches = searches
        is_raised = reply.failure and reply.failure.is_raised and assumptions.has_guessed
        if is_raised and not (assumptions.is_inverted or assumptions.has_grown):
            assumptions.is_inverted = True
        elif reply.wanted or reply.wanted_queries or not assumptions.has_grown:
            return reply
    return RenderResult(
        failure=Failure("it keeps testing more values from the warehouse", USE_MANIFEST),
        variables=list(variables),
        names=list(names),
    )


def _one_pass(request: RenderRequest, projects: dict[str, Project], assumptions: Assumptions) -> RenderResult:
    job, reply = request.job, RenderResult()
    random.seed(0)
    try:
        if isinstance(job, DbtJob):
            DbtContext(projects[job.project], job, request.clock, reply, assumptions).render()
        else:
            render_script(job, reply)
    except Exception as error:
        reply.text, reply.lines, reply.failure = "", [], failure_of(error)
    return reply


def _encoded(reply: RenderResult) -> bytes:
    try:
        return msgspec.msgpack.encode(reply)
    except Exception as error:
        names, variables = (
            [name.encode(errors="replace").decode() for name in read]
            for read in (reply.names, reply.variables)
        )
        return msgspec.msgpack.encode(
            RenderResult(failure=failure_of(error), names=names, variables=variables)
        )


def main() -> None:
    _confine()
    sys.setrecursionlimit(_MOST_FRAMES)
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    projects: dict[str, Project] = {}
    while payload := receive(sys.stdin.buffer):
        request = msgspec.msgpack.decode(payload, type=RenderRequest)
        if request.project is not None and isinstance(request.job, DbtJob):
            projects[request.job.project] = request.project
        # The signal's default action ends the process, even inside a call that Python cannot interrupt.
        signal.setitimer(signal.ITIMER_PROF, request.cpu_seconds)
        answer = _encoded(_answer(request, projects))
        signal.setitimer(signal.ITIMER_PROF, 0)
        send(sys.stdout.buffer, answer)


if __name__ == "__main__":
    main()
