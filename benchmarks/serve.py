"""The rate at which `callisto serve` takes events, beside a bare handler and beside file ingest.

python benchmarks/serve.py
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import uvloop
from estate import FIRST_DAY, build_models, run_events
from measure import CALLISTO, measure, show, show_header

CONNECTIONS = 32
EVENTS = 40_000
BATCH = 500

# The same server, with a route in front whose handler only reads the body.
_WITH_A_BARE_ROUTE = """
from starlette.responses import Response
from starlette.routing import Route
from callisto_dagster.cli.main import main
from callisto_dagster.server import app

async def bare(request):
    await request.body()
    return Response()

routes = app.event_routes
app.event_routes = lambda intake: [Route("/lineage/bare", bare, methods=["POST"]), *routes(intake)]
main()
"""


@contextmanager
def server(home: Path) -> Iterator[int]:
    command = [sys.executable, "-c", _WITH_A_BARE_ROUTE, "serve", "--port", "0"]
    environment = os.environ | {"CALLISTO_HOME": str(home)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as process:
        try:
            yield int(process.stderr.readline().rpartition(b":")[2])
        finally:
            process.terminate()


async def post_all(port: int, path: str, bodies: list[bytes]) -> float:
    """The seconds until every body is acknowledged. A minimal client leaves the server the bottleneck."""
    waiting = iter(bodies)

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in waiting:
            head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
            reply = await reader.readuntil(b"\r\n\r\n")
            assert reply.startswith(b"HTTP/1.1 200"), reply
            await reader.readexactly(int(reply.partition(b"content-length: ")[2].partition(b"\r")[0]))
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return time.perf_counter() - started


def compare(work: str, seconds: float, baseline_seconds: float) -> None:
    rates = [f"{EVENTS / taken:,.0f} events/s" for taken in (seconds, baseline_seconds)]
    show(work, *rates, baseline_seconds / seconds, "at least 0.5x", baseline_seconds / seconds >= 0.5)


def run(folder: Path) -> None:
    chance, models = random.Random(0), build_models(200)
    days = [FIRST_DAY + timedelta(days=day) for day in range(EVENTS // 400)]
    events = [
        json.dumps(e).encode() for day in days for model in models for e in run_events(model, day, chance)
    ]
    batches = [b"[" + b",".join(events[at : at + BATCH]) + b"]" for at in range(0, EVENTS, BATCH)]
    show_header()
    with server(folder / "single") as port:
        paths = ["/lineage/bare", "/api/v1/lineage"] * 3
        taken = [uvloop.run(post_all(port, path, events)) for path in paths]
    compare(
        f"Single posts from {CONNECTIONS} connections, against a bare handler",
        min(taken[1::2]),
        min(taken[::2]),
    )

    (folder / "events.jsonl").write_bytes(b"\n".join(events))
    from_file = measure(CALLISTO, "ingest", folder / "events.jsonl", home=folder / "file").wall_seconds
    with server(folder / "batch") as port:
        acknowledged = uvloop.run(post_all(port, "/api/v1/lineage/batch", batches))
    refreshed = measure(CALLISTO, "refresh", home=folder / "batch").wall_seconds
    compare(f"Batches of {BATCH} until acknowledged, against file ingest", acknowledged, from_file)
    compare("The same and the refresh after them, against file ingest", acknowledged + refreshed, from_file)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch))
