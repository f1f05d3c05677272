"""Evaluates one entry point once for each outcome of the conditions that only a run can settle."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Literal

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.lowering import query_of, with_defaults
from callisto_dagster.readers.dataframe.python.control import ControlFlow
from callisto_dagster.readers.dataframe.python.descriptions import SkippedImportError
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator, JobEnvironment
from callisto_dagster.readers.dataframe.python.limits import (
    MAX_CALL_DEPTH,
    MAX_RUNS,
    EvaluationLimitError,
    TooManyOutcomesError,
)
from callisto_dagster.readers.dataframe.python.marks import FRAMES, PLACES, plain
from callisto_dagster.readers.dataframe.python.trace import Action, Decision, Effect, RunTrace
from callisto_dagster.readers.dataframe.python.values import NOT_FOLLOWED

Entry = Callable[[Evaluator], object]
# What a run may do or not: its kind, and a table's name or an effect's text.
Subject = tuple[str, str]

MOST_COMBINATIONS = 16


@dataclass(eq=False)
class JobRun:
    trace: RunTrace
    decisions: dict[str, Decision]
    events: dict[Subject, list[Action | Effect]]
    # The subjects that it does differently from the run in which `flipped` had another outcome.
    differs: set[Subject] = field(default_factory=set)
    flipped: str = ""
    # The other conditions that only one of those two runs comes to.
    leads_to: set[str] = field(default_factory=set)

    def outcome(self, subject: Subject) -> tuple[str, ...]:
        events = self.events.get(subject, ())
        return tuple(PLACES.sub("", one.sql) if isinstance(one, Action) else "" for one in events)

    @property
    def assumed(self) -> dict[str, int]:
        return {key: decision.chosen for key, decision in self.decisions.items()}


def all_runs(environment: JobEnvironment, entry: Entry) -> list[JobRun]:
    """Each condition is turned once. Those that matter are then combined, if they are few.

    A condition is known by what it tests, so turning one makes new conditions of those that test its result.
    If that gives too many, each is known by its place in the code instead.
    """
    environment.most_outcomes = MAX_RUNS - 1
    for by_place in (False, True):
        environment.names_conditions_by_place = by_place
        with suppress(TooManyOutcomesError):
            runs = _each_turned(environment, entry)
            environment.most_outcomes = None
            return runs + list(_combinations(environment, entry, runs))
    raise EvaluationLimitError(f"can run in more than {MAX_RUNS} ways")


def _each_turned(environment: JobEnvironment, entry: Entry) -> list[JobRun]:
    """Raises TooManyOutcomesError as soon as it is clear that there are too many."""
    runs = [_run(environment, entry, {})]
    turned: set[str] = set()
    met = dict(runs[0].decisions)
    for earlier in runs:
        for key, decision in earlier.decisions.items():
            others = [one for one in range(len(decision.outcomes)) if one != decision.chosen]
            for outcome in () if key in turned else others:
                if sum(len(one.outcomes) - 1 for one in met.values()) >= MAX_RUNS:
                    raise TooManyOutcomesError
                run = _run(environment, entry, earlier.assumed | {key: outcome})
                subjects = {*run.events, *earlier.events}
                run.flipped, run.differs = key, {s for s in subjects if run.outcome(s) != earlier.outcome(s)}
                run.leads_to = run.decisions.keys() ^ earlier.decisions.keys()
                runs.append(run)
                met |= run.decisions
            turned.add(key)
    return runs


def _combinations(environment: JobEnvironment, entry: Entry, runs: list[JobRun]) -> Iterator[JobRun]:
    every = {key: len(one.outcomes) for run in runs for key, one in run.decisions.items()}
    counts = {run.flipped: every[run.flipped] for run in runs if run.differs}
    counts = every if prod(every.values()) <= MOST_COMBINATIONS else counts
    if len(counts) < 2 or prod(counts.values()) > MOST_COMBINATIONS:
        return
    done = [run.assumed for run in runs]
    for outcomes in product(*map(range, counts.values())):
        assumed = dict(zip(counts, outcomes, strict=True))
        if not any(all(one.get(key, value) == value for key, value in assumed.items()) for one in done):
            yield (run := _run(environment, entry, assumed))
            done.append(run.assumed)


def _run(environment: JobEnvironment, entry: Entry, assumed: dict[str, int]) -> JobRun:
    py, steps = Evaluator(environment, assumed), environment.running_steps
    try:
        with suppress(ControlFlow):
            entry(py)
        for deferred in py.deferred:
            with suppress(ControlFlow):
                deferred()
        return _finished(py)
    except SkippedImportError:
        environment.steps, environment.skips_imports = steps + environment.parsing_steps, False
        return _run(environment, entry, assumed)
    except NOT_FOLLOWED as error:  # odd code must not end the whole report
        py.note_failure(error)
        raise EvaluationLimitError(f"has code at line {py.place.line} that is not understood") from error
    except RecursionError as error:
        raise EvaluationLimitError(f"nests code more than {MAX_CALL_DEPTH} calls deep") from error


def _finished(py: Evaluator) -> JobRun:
    """Adds a query for each frame that is not written, and takes the frames' numbers out of all text."""
    trace = py.trace
    written = 0
    for action in (event for event in trace.events if isinstance(event, Action)):
        written |= action.frames
    results = _results(trace, written)
    covered = written
    for frame in results:
        covered |= frame.lineage
    queries = [_query("result", str(at), frame) for at, frame in enumerate(results)]
    queries += [_query("check", "", frame) for frame in _unused(trace, covered)]
    names: list[str] = []
    for frame in trace.frames:
        # The binder compares what is written, so an edit to such a frame is not also an edit to a condition.
        own = "" if covered >> frame.number & 1 else FRAMES.sub(lambda f: names[int(f[1])], plain(frame.sql))
        names.append(digest(own))

    def settled(text: str) -> str:
        return FRAMES.sub(lambda found: names[int(found[1])], text)

    events: dict[Subject, list[Action | Effect]] = defaultdict(list)
    seen: Counter[str] = Counter()
    for event in (*trace.events, *queries):
        if isinstance(event, Action):
            events[event.kind, event.target].append(event)
            continue
        text = settled(event.text)
        seen[text] += 1
        if not event.only_if_lost or seen[text] == 1:
            events["effect", text].append(replace(event, text=text))
    decisions = {key: replace(one, text=settled(one.text)) for key, one in trace.decisions.items()}
    return JobRun(trace, decisions, dict(events))


def _results(trace: RunTrace, written: int) -> list[Frame]:
    """The frames that go to code which we cannot follow, unless what that code returns is written."""
    passed = (event.text for event in trace.events if isinstance(event, Effect) and event.takes_rows)
    numbers = dict.fromkeys(int(number) for text in passed for number in FRAMES.findall(text))
    opaque = [frame for frame in trace.frames if frame.is_opaque and written >> frame.number & 1]
    followed = {source.number for frame in opaque for source in frame.inputs}
    return [trace.frames[number] for number in numbers if number not in followed]


def _unused(trace: RunTrace, covered: int) -> Iterator[Frame]:
    """The last steps of the frames that nothing writes. An eager library still checks their columns."""
    for frame in reversed(trace.frames):
        is_checked = frame.engine.is_eager or frame.is_run
        if is_checked and not (covered >> frame.number & 1 or frame.is_imported or frame.is_opaque):
            covered |= frame.lineage
            yield frame


def _query(kind: Literal["result", "check"], target: str, frame: Frame) -> Action:
    py = frame.py
    py.place = frame.place
    sql = with_defaults(py, frame.place.mark + query_of(frame))
    return Action(
        kind,
        target,
        sql,
        frame.engine.dialect,
        0,
        frame.place,
        states_dialect=frame.engine.sees_earlier_steps,
    )
