"""Shares the descriptions of a job's functions and classes between its runs.

Describing a function describes all that it uses, and imports the modules that hold it, which can be a whole
library. Evaluation is deterministic, so two runs are in the same state for as long as they have assumed the
same outcomes. Up to there, a later run takes the text from an earlier one, with what that added to its trace.

The later run then lacks those modules, and any attribute that importing them set. If it comes to need one, it
starts again and imports them. So the result is always that of a run which shares nothing.
"""

from typing import TYPE_CHECKING, NamedTuple, NoReturn

from callisto_dagster.readers.dataframe.python.import_changes import GlobalAttribute, StateCopy
from callisto_dagster.readers.dataframe.python.trace import RunTrace
from callisto_dagster.readers.dataframe.python.values import PythonValue, describe_anew

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

# A hash of the outcomes that a run has assumed so far, and how many descriptions it has asked for.
RunPosition = tuple[str, int]


class SkippedImportError(Exception):
    """A run needs something from the imports that it left out."""


class _LeftOut:
    """The value of an attribute that such an import sets. Even `isinstance` raises for it."""

    def __getattribute__(self, name: str) -> NoReturn:
        raise SkippedImportError


class ValueDescription(NamedTuple):
    text: str
    steps: int
    trace: RunTrace  # what it adds to that of the run
    modules: list[str]  # the files that it imports
    attributes: list[GlobalAttribute]  # those that its imports set
    packages: list[str]  # see `Evaluator.imported`


class Describer:
    """Describes code for one run."""

    def __init__(self, py: "Evaluator") -> None:
        self.outcomes = ""  # as in `RunPosition`
        self._py, self._asked = py, 0
        self._skipped: set[str] = set()
        self._is_describing = False
        self._before_imports: StateCopy | None = None

    def describe(self, value: PythonValue) -> str:
        if self._is_describing:  # An import for another description has led here.
            return describe_anew(value)
        self._asked += 1
        py, position = self._py, (self.outcomes, self._asked)
        known = py.environment.descriptions.get(position)
        if known is None or (known.modules and not py.environment.skips_imports):
            return self._work_out(value, position)
        py.spend(known.steps)
        py.trace.extend(known.trace)
        py.imported |= dict.fromkeys(known.packages)
        self._skipped.update(known.modules)
        for module, name, attribute in known.attributes:
            py.modules[module].namespace.names[name].attributes[attribute] = _LeftOut()
        return known.text

    def before_import(self, path: str) -> None:
        if path in self._skipped:
            raise SkippedImportError
        if self._is_describing and self._before_imports is None:
            self._before_imports = StateCopy(self._py.modules, self._py.state, self._py.widgets)

    def _work_out(self, value: PythonValue, position: RunPosition) -> str:
        py, environment, whole = self._py, self._py.environment, self._py.trace
        steps, events, modules = environment.running_steps, len(whole.events), len(py.modules)
        before = _progress(py)
        py.trace = own = RunTrace(whole.events, whole.decisions, whole.frames)
        self._is_describing, self._before_imports = True, None
        try:
            text = describe_anew(value)
        finally:
            self._is_describing, py.trace = False, whole
            own.events, own.decisions, own.frames = [], {}, []
            whole.extend(own)
        attributes = self._attributes_set()
        if attributes is not None and _progress(py) == before:
            own.events, steps = whole.events[events:], environment.running_steps - steps
            environment.descriptions[position] = ValueDescription(
                text, steps, own, list(py.modules)[modules:], attributes, list(py.imported)
            )
        return text

    def _attributes_set(self) -> list[GlobalAttribute] | None:
        return self._before_imports.changes() if self._before_imports else []


def _progress(py: "Evaluator") -> tuple[int, ...]:
    """Differs once a run has done something that a `ValueDescription` does not hold."""
    return len(py.trace.frames), len(py.trace.decisions), len(py.deferred)
