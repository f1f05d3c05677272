"""Keeps the sandbox's replies, each for as long as all that its template looked up stays the same."""

from collections.abc import Callable
from datetime import datetime
from functools import cache, cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.readers.sandbox.messages import (
    CLOCKS,
    DbtJob,
    GraphSearch,
    Project,
    RenderResult,
    ScriptJob,
)

# How many replies to keep for one job, each for other macros, variables or nodes.
_MOST_KEPT = 4


class ProjectInputs:
    """Hashes what a dbt project gives to its templates."""

    def __init__(self, project: Project, clock: datetime, run: Callable[[GraphSearch], RenderResult]) -> None:
        """`run` makes a search of this project's graph."""
        self.project, self._clock, self._run = project, clock, run
        self._of_name = cache(self._hash_name)
        self._found: dict[GraphSearch, str | None] = {}

    @cached_property
    def settings(self) -> bytes:
        """All but the macros, the variables and what the graph holds."""
        none: frozenset[str] = frozenset()
        packages: dict[str, dict[str, str]] = {package: {} for package in self.project.macros}
        rest = replace(
            self.project,
            macros=packages,
            variables={},
            retired_macros=none,
            retired_variables=none,
            graph=b"",
        )
        return cache_key("dbt settings", rest, bool(self.project.graph))

    def read_by(self, job: DbtJob, reply: RenderResult) -> bytes:
        """The macros and variables that the template looked up. One that was stopped could not say which.

        The graph counts too, unless the template only made searches of it.
        """
        values, retired = self.project.variables.get(job.package, {}), self.project.retired_variables
        names, variables = (self._macros, values) if _is_stopped(reply) else (reply.names, reply.variables)
        given = repr([[values[name]] if name in values else name in retired for name in variables])
        graph = self._graph_digest if reply.searches is None or job.search else b""
        return cache_key("dbt inputs", list(map(self._of_name, names)), given, graph)

    def note_searches(self, reply: RenderResult) -> None:
        """Takes what the searches of a new reply found."""
        self._found.update(reply.searches or ())

    def finds_the_same(self, reply: RenderResult) -> bool:
        """Whether this graph answers the searches of an earlier reply as that one's graph did."""
        for search, found in reply.searches or ():
            if search not in self._found:
                self._found[search] = dict(self._run(search).searches or ()).get(search)
            if self._found[search] != found:
                return False
        return True

    @cached_property
    def _graph_digest(self) -> bytes:
        return cache_key("dbt graph", self.project.graph)

    def _hash_name(self, name: str) -> bytes:
        is_retired = name in self.project.retired_macros
        return cache_key("dbt name", self._macros.get(name), is_retired, name in CLOCKS and self._clock)

    @cached_property
    def _macros(self) -> dict[str, list[tuple[str, str, str]]]:
        """Each macro under its own name, and under the one that `adapter.dispatch` is given."""
        found: dict[str, list[tuple[str, str, str]]] = {}
        for package, macros in self.project.macros.items():
            for name, text in macros.items():
                for called in dict.fromkeys((name, name.partition("__")[2] or name)):
                    found.setdefault(called, []).append((package, name, text))
        return found


class _Kept(Struct, array_like=True):
    inputs: bytes
    reply: RenderResult


class JobReplies:
    """The earlier replies to one job."""

    def __init__(
        self, job: DbtJob | ScriptJob, project: ProjectInputs | None, lasting: Cache, passing: Cache
    ) -> None:
        """`passing` takes the replies of templates that were stopped, which may not happen again."""
        self._job, self._project, self._lasting, self._passing = job, project, lasting, passing
        # A template can see the order of a mapping, which `cache_key` alone would ignore.
        if isinstance(job, DbtJob) and project:
            encoded = msgspec.msgpack.encode(replace(job, project=""))
            self._key = cache_key("dbt reply", encoded, project.settings)
        elif isinstance(job, ScriptJob):
            self._key = cache_key("script reply", job, repr(job.variables))

    def find(self) -> RenderResult | None:
        kept = (*self._in(self._passing), *self._in(self._lasting))
        return next((one.reply for one in kept if self._holds(one)), None)

    def keep(self, reply: RenderResult) -> None:
        if self._project:
            self._project.note_searches(reply)
        home = self._passing if _is_stopped(reply) else self._lasting
        home.put(self._key, [_Kept(self._inputs(reply), reply), *self._in(home)][:_MOST_KEPT])

    def _holds(self, kept: _Kept) -> bool:
        if kept.inputs != self._inputs(kept.reply):
            return False
        is_search = isinstance(self._job, DbtJob) and self._job.search is not None
        return is_search or self._project is None or self._project.finds_the_same(kept.reply)

    def _in(self, home: Cache) -> list[_Kept]:
        return home.get(self._key, list[_Kept]) or []

    def _inputs(self, reply: RenderResult) -> bytes:
        job = self._job
        return self._project.read_by(job, reply) if isinstance(job, DbtJob) and self._project else b""


def _is_stopped(reply: RenderResult) -> bool:
    return reply.failure is not None and reply.failure.stopped
