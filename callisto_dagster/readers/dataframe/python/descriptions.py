"""Shares the descriptions of a job's functions and classes between its runs.

Describing a function describes all that it uses, which can be a whole library. Evaluation is deterministic,
so two runs are in the same state for as long as they have assumed the same outcomes. Up to there, a later run
takes the text from an earlier one, unless working it out did something, such as run a module.
"""

from typing import TYPE_CHECKING, NamedTuple

from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.values import PythonValue, describe_anew

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

# The outcomes that a run has assumed so far, and how many descriptions it has asked for.
RunPosition = tuple[str, int]


class Description(NamedTuple):
    text: str
    steps: int
    covered: set[Place]  # what it adds to `RunTrace.covered`
    count: int  # that of `RunPosition` afterwards


def describe_code(py: "Evaluator", value: PythonValue) -> str:
    environment, trace = py.environment, py.trace
    py.descriptions_asked += 1
    position = (py.outcomes_digest, py.descriptions_asked)
    if known := environment.descriptions.get(position):
        py.spend(known.steps)
        trace.covered |= known.covered
        py.descriptions_asked = known.count
        return known.text
    before, steps, covered = _done(py), environment.steps, trace.covered
    trace.covered = added = set()
    try:
        text = describe_anew(value)
    finally:
        covered |= added
        trace.covered = covered
    if _done(py) == before:
        environment.descriptions[position] = Description(
            text, environment.steps - steps, added, py.descriptions_asked
        )
    return text


def _done(py: "Evaluator") -> list[int]:
    """Differs once the run has executed a statement, or has learnt something that it keeps."""
    trace = py.trace
    kept = (py.modules, py.imported, py.state, trace.events, trace.frames, trace.decisions, trace.missing)
    return [py.blocks_run, *map(len, kept)]
