"""Starts the sandbox when it is first needed, and again whenever a template gets it killed."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from callisto_dagster.model.cache import Cache
from callisto_dagster.readers.sandbox.messages import (
    DbtJob,
    Failure,
    GraphSearch,
    Project,
    RenderRequest,
    RenderResult,
    ScriptJob,
    receive,
    send,
)
from callisto_dagster.readers.sandbox.replies import JobReplies, ProjectInputs

CPU_SECONDS = 5.0
# One runaway macro can be called by every model, so later templates get less time, and at last none.
_PATIENT_KILLS, _HASTY_CPU_SECONDS, _MAX_KILLS = 3, 0.5, 40
_SIMPLIFY = "Simplify the template, or give Callisto a compiled manifest.json."


class Sandbox:
    def __init__(self, cache: Cache) -> None:
        self.clock = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        self._child: subprocess.Popen[bytes] | None = None
        self._projects: dict[str, ProjectInputs] = {}
        self._sent: set[str] = set()
        self._lasting, self._passing = cache, Cache()
        self._kills = 0
        self.has_stopped = False

    def register(self, project: Project) -> str:
        """The key by which jobs name this project."""
        key = str(len(self._projects))

        def run(search: GraphSearch) -> RenderResult:
            return self.run(
                DbtJob(project=key, text="", package=project.name, parsing=search.parsing, search=search)
            )

        self._projects[key] = ProjectInputs(project, self.clock, run)
        return key

    def run(self, job: DbtJob | ScriptJob) -> RenderResult:
        """Renders the job, unless it was rendered before with the same macros, variables and nodes."""
        project = self._projects[job.project] if isinstance(job, DbtJob) else None
        earlier = JobReplies(job, project, self._lasting, self._passing)
        if (reply := earlier.find()) is None:
            earlier.keep(reply := self._run(job))
            self.has_stopped |= bool(reply.failure and reply.failure.stopped)
        return reply

    def close(self) -> None:
        child, self._child = self._child, None
        self._sent.clear()
        if child is not None:
            child.kill()
            with suppress(BrokenPipeError), child:
                pass

    def _run(self, job: DbtJob | ScriptJob) -> RenderResult:
        if self._kills >= _MAX_KILLS:
            return _stopped(f"it was not rendered, since {_MAX_KILLS} other templates had to be stopped")
        seconds = CPU_SECONDS if self._kills < _PATIENT_KILLS else _HASTY_CPU_SECONDS
        request = RenderRequest(job, self.clock, seconds)
        if isinstance(job, DbtJob) and job.project not in self._sent:
            request.project = self._projects[job.project].project
            self._sent.add(job.project)
        child = self._child = self._child or _start()
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError, msgspec.DecodeError):
            send(child.stdin, msgspec.msgpack.encode(request))
            return msgspec.msgpack.decode(receive(child.stdout), type=RenderResult)
        self.close()
        self._kills += 1
        if child.returncode == -signal.SIGPROF:
            return _stopped(f"its template was stopped after {seconds:g} s of processor time")
        return _stopped(f"its template ended the sandbox (status {child.returncode})")


def _stopped(reason: str) -> RenderResult:
    return RenderResult(failure=Failure(reason, _SIMPLIFY, stopped=True))


def _start() -> subprocess.Popen[bytes]:
    # Only what the interpreter needs in order to start: none of our secrets is in the child at all.
    env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    env |= {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path)), "PYTHONHASHSEED": "0"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "callisto_dagster.readers.sandbox.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=env,
        cwd="/",
    )
