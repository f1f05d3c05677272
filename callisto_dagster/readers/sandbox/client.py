"""Starts the sandbox when it is first needed, and again whenever a template gets it killed."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.sandbox.messages import (
    DbtJob,
    Failure,
    Project,
    RenderRequest,
    RenderResult,
    ScriptJob,
    receive,
    send,
)

CPU_SECONDS = 5.0
# One runaway macro can be called by every model, so later templates get less time, and at last none.
_PATIENT_KILLS, _HASTY_CPU_SECONDS, _MAX_KILLS = 3, 0.5, 40
_SIMPLIFY = "Simplify the template, or give Callisto a compiled manifest.json."


class Sandbox:
    def __init__(self) -> None:
        self._clock = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        self._child: subprocess.Popen[bytes] | None = None
        self._projects: dict[str, Project] = {}
        self._sent: set[str] = set()
        self._replies: dict[str, list[tuple[RenderResult, str]]] = {}
        self._kills = 0

    def register(self, project: Project) -> str:
        """The key by which jobs name this project."""
        key = str(len(self._projects))
        self._projects[key] = project
        return key

    def run(self, job: DbtJob | ScriptJob, *identity: object) -> RenderResult:
        """Renders the job, unless one of the same identity was rendered with the same variables."""
        earlier = self._replies.setdefault(repr_digest(*identity), [])
        for reply, values in earlier:
            if self._values(job, reply) == values:
                return reply
        reply = self._run(job)
        earlier.append((reply, self._values(job, reply)))
        return reply

    def _values(self, job: DbtJob | ScriptJob, reply: RenderResult) -> str:
        if not isinstance(job, DbtJob):
            return ""
        project = self._projects[job.project]
        values, retired = project.variables.get(job.package, {}), project.retired_variables
        # Only those that it read count. One that was stopped could not say which.
        names = values if reply.failure and reply.failure.stopped else reply.variables
        return repr([[values[name]] if name in values else name in retired for name in names])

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
        request = RenderRequest(job, self._clock, seconds)
        if isinstance(job, DbtJob) and job.project not in self._sent:
            request.project = self._projects[job.project]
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
