"""A real `callisto serve` on loopback, in this process or in one of its own."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import uvicorn

from callisto_dagster.server.access import tokens_for
from callisto_dagster.server.app import build_app, listen
from callisto_dagster.services.workspace import open_workspace


@contextmanager
def serving(workspace=None):
    """Yields the URL of a server on this test's store, config and tokens."""
    app = build_app(workspace or open_workspace(), tokens_for("127.0.0.1"))
    with listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            while thread.is_alive() and not server.started:
                time.sleep(0.01)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def start_process(port=0):
    """The process, and its URL once it listens."""
    program = "from callisto_dagster.cli.main import main; main()"
    command = [sys.executable, "-c", program, "serve", "--port", str(port)]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ)
    with process.stderr:
        first_line = process.stderr.readline()
    assert first_line.startswith("Serving"), first_line
    return process, first_line.split()[-1]
