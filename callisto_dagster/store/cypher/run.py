"""Runs a query in a child process that holds none of our secrets and can be killed."""

import os
import subprocess
import sys
from pathlib import Path

import msgspec

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.property_graph import QueryResult
from callisto_dagster.store.cypher import child

TIMEOUT_SECONDS = 20

_NARROW_IT = "Narrow the match, bound the path as in [:FEEDS* SHORTEST 1..10], or add a LIMIT."


def run_query(file: Path, query: str) -> QueryResult:
    command = [sys.executable, "-P", "-m", child.__name__, str(file)]
    environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(filter(os.path.isabs, sys.path))
    try:
        done = subprocess.run(
            command,
            input=query.encode(errors="replace"),
            env=environment,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(
            f"the query was stopped after {TIMEOUT_SECONDS} seconds", next_step=_NARROW_IT
        ) from None
    if not done.returncode:
        return msgspec.json.decode(done.stdout, type=QueryResult)
    stderr = done.stderr.decode(errors="replace").strip()
    if done.returncode < 0 or "alloc" in stderr or "memory" in stderr or "larger than" in stderr:
        raise InputError("the query was stopped: it needs too much memory", next_step=_NARROW_IT)
    cause = stderr.splitlines()[-1 if stderr.startswith("Traceback") else 0][:500]
    raise InputError(f"the query failed: {cause}", next_step="docs/open-interfaces.md lists the labels.")
