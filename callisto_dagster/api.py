"""Callisto's questions, for Python programs: one method for each question in the registry."""

from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

from callisto_dagster.services.questions.context import ContextCache
from callisto_dagster.services.questions.question import Answer, Question
from callisto_dagster.services.questions.registry import changes, datasets, jobs, questions
from callisto_dagster.services.workspace import Workspace, open_workspace

if TYPE_CHECKING:
    _Fields = ParamSpec("_Fields")

    def _typed(kind: Callable[_Fields, Question[Answer]]) -> "staticmethod[_Fields, Answer]": ...


class Callisto:
    """Each call reads the store as its latest finished refresh left it. Nothing is written."""

    def __init__(self, workspace: Workspace) -> None:
        self._contexts = ContextCache(workspace, remote=False)

    # Type checkers cannot see the methods that are added below. One that is not named here is untyped.
    if TYPE_CHECKING:
        search, show, trace = _typed(datasets.Search), _typed(datasets.Show), _typed(datasets.Trace)
        why, freshness = _typed(datasets.Why), _typed(datasets.HowFresh)
        tagged, unused = _typed(datasets.FollowTag), _typed(datasets.FindUnused)
        coverage, regressions = _typed(datasets.CheckCoverage), _typed(jobs.ListRegressions)
        compare, history = _typed(jobs.Compare), _typed(jobs.ListVersions)
        reports, report = _typed(changes.ListReports), _typed(changes.GetReport)

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


def _method(kind: type[Question[Any]]) -> Callable[..., Any]:
    parameters = [one.in_signature(one.kind) for one in kind.parameters()]
    arguments = Signature(parameters)

    def method(self: Callisto, *positional: Any, **named: Any) -> Any:
        return kind(**arguments.bind(*positional, **named).arguments).ask(self._contexts.current())

    method.__name__, method.__qualname__ = kind.called, f"Callisto.{kind.called}"
    method.__doc__ = "\n\n".join(kind.paragraphs())
    method.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *parameters],
        return_annotation=kind.answer_type(),
    )
    return method


for _name, _kind in questions().items():
    setattr(Callisto, _name, _method(_kind))


def connect(config: str | Path | None = None, home: str | Path | None = None) -> Callisto:
    """Opens the store that the arguments name, else the one that the CLI would use."""
    return Callisto(open_workspace(Path(config) if config else None, home))
