"""Evaluates a program from its syntax tree, and records what it would do. None of it runs."""

import ast
import inspect
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, TypeVar

from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.dataframe.python import builtins, functions, imports, natives, statements
from callisto_dagster.readers.dataframe.python.descriptions import Describer, RunPosition, ValueDescription
from callisto_dagster.readers.dataframe.python.harmless import (
    changes_its_object,
    is_harmless_call,
    without_descriptions,
)
from callisto_dagster.readers.dataframe.python.libraries import External, Libraries
from callisto_dagster.readers.dataframe.python.limits import (
    MAX_STEPS,
    EvaluationLimitError,
    TooManyOutcomesError,
)
from callisto_dagster.readers.dataframe.python.marks import FRAMES, Place
from callisto_dagster.readers.dataframe.python.objects import PythonFunction, PythonModule, PythonNamespace
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dataframe.python.trace import Decision, Effect, RunTrace
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    NOT_FOLLOWED,
    Arguments,
    Keywords,
    PythonValue,
    Unknown,
    are_inert,
    describe,
    describe_call,
    snake_case,
)
from callisto_dagster.readers.sandbox.messages import HOLE_START

Record = TypeVar("Record")

_LOG = logging.getLogger(__name__)
_NO_PLAIN_CALLS = {
    "": "a call", "__getitem__": "a selection by `[...]`", "__setitem__": "an assignment to `[...]`",
    "__delitem__": "a `del`", "__setattr__": "an assignment to an attribute",
}  # fmt: skip


@dataclass
class JobEnvironment:
    """What all evaluations of one job share."""

    sources: PythonSources
    libraries: Libraries = field(default_factory=Libraries)
    settings: Mapping[str, object] = field(default_factory=dict)  # from our config, by name
    dialect: str = "snowflake"  # of the database that the job talks to, unless its code says otherwise
    is_main: bool = True  # the file is run as a script
    names_conditions_by_place: bool = False  # see `runs.all_runs`
    most_outcomes: int | None = None  # in one run, besides those that it assumes
    steps: int = 0
    parsing_steps: int = 0  # those of them that are spent once for each module
    opened: set[str] = field(default_factory=set)  # the modules that any of them has run
    descriptions: dict[RunPosition, ValueDescription] = field(default_factory=dict)
    skips_imports: bool = True  # see `descriptions`

    @property
    def running_steps(self) -> int:
        return self.steps - self.parsing_steps


class Evaluator:
    """One evaluation. `assumed` gives the outcomes of conditions that only a run can settle."""

    def __init__(self, environment: JobEnvironment, assumed: Mapping[str, int] | None = None) -> None:
        self.environment, self.sources = environment, environment.sources
        self.trace = RunTrace()
        self.place = Place("", 1)
        self.namespace = PythonNamespace("")  # of the call that is being made
        self.depth = 0  # of calls
        self.importing = 0
        self.modules: dict[str, PythonModule] = {}
        self.functions: list[PythonFunction] = []  # all that were defined
        self.holes: dict[str, Unknown] = {}  # the values that stand in strings, by their text
        self.imported: dict[str, None] = {}  # the top-level packages, in order
        self.widgets: dict[str, Any] = {}  # a notebook's parameters, with their defaults
        self.under_way: set[object] = set()  # notebooks and `*` imports, which may lead back to themselves
        self.state: dict[Any, Any] = {}  # for libraries: see `shared`
        self.deferred: list[Callable[[], None]] = []  # see `outside_calls.call_later`
        self.describer = Describer(self)
        self._assumed, self._other_outcomes = assumed or {}, 0
        self._by_place: dict[str, str] = {}  # each condition's key, if that is by its place
        self._met: Counter[Place] = Counter()  # how many conditions each line has had
        self._equal: dict[str, Any] = {}

    def run_module(self, path: str, *, as_main: bool = True) -> PythonModule:
        """Raises EvaluationLimitError, and `statements.Raised` if the program itself stops."""
        return imports.run_module(self, path, as_main)

    def run_function(self, function: PythonFunction, args: Arguments, keywords: Keywords) -> Any:
        return functions.run_function(self, function, args, keywords)

    def execute(self, body: list[ast.stmt], namespace: PythonNamespace) -> None:
        statements.execute(self, body, namespace)

    def shared(self, kind: type[Record]) -> Record:
        """This evaluation's one instance of a class in which a library keeps its state."""
        if kind not in self.state:
            self.state[kind] = kind()
        found: Record = self.state[kind]
        return found

    def spend(self, steps: int = 1) -> None:
        self.environment.steps += steps
        if self.environment.steps > MAX_STEPS:
            raise EvaluationLimitError(f"takes more than {MAX_STEPS:,} steps to follow")

    def lookup(self, name: str, namespace: PythonNamespace) -> Any:
        found = namespace.find(name)
        if found is MISSING:
            found = builtins.builtin(self, name, namespace)
        return imports.undefined(self, name, namespace) if found is MISSING else found

    def exported(self, module: PythonValue, name: str) -> Any:
        return imports.exported(self, module, name)

    def submodule(self, package: PythonModule, name: str) -> Any:
        return imports.submodule(self, package, name)

    def imported_by(self, node: ast.Import | ast.ImportFrom, file: str) -> list[Any]:
        namespace = PythonNamespace(file)
        imports.bind(self, node, namespace)
        return [namespace.own(name) for name in list(namespace.names)]

    def named_unknown(self, name: str, text: str, default: Any = MISSING) -> Any:
        """A value that comes from outside. Its name may tell a library what it is, as `spark` does."""
        found = self.environment.libraries.by_name(self, name)
        return found or Unknown(self, text, label=name, default=default)

    def adopt(self, value: Unknown, name: str) -> PythonValue | None:
        """The library's object that an unknown value must be, given that it has this attribute."""
        return self.environment.libraries.adopt(value, name)

    def setting(self, source: str, name: Any, default: Any = MISSING) -> Any:
        """A parameter of the job, such as a widget. It is known only if our config gives it a value."""
        if not isinstance(name, str) or HOLE_START in name:
            return Unknown(self, f"{source}[{describe(name)}] or {describe(default)}", is_inert=True)
        if name in self.environment.settings:
            return self.environment.settings[name]
        default = MISSING if default is None or default == "" else default
        text = f"{source}.{name}" + ("" if default is MISSING else f" or {describe(default)}")
        return Unknown(self, text, label=name, default=default, is_inert=True)

    def call(self, callee: Any, args: Arguments = (), keywords: Keywords | None = None) -> Any:
        keywords = keywords or {}
        if not isinstance(callee, PythonValue):
            return self.call_unknown(describe(callee), "", args, keywords)
        try:
            return callee.call(args, keywords)
        except NOT_FOLLOWED as error:
            self.note_failure(error)
        name = getattr(callee, "name", "")
        return self.call_unknown(describe(callee), name, args, keywords)

    def call_unknown(
        self, callee: str, name: str, args: Arguments, keywords: Keywords, *, is_inert: bool = False
    ) -> Unknown:
        """A call that cannot be followed. Unless it is known to be harmless, an edit to it is unread."""
        keywords = without_descriptions(name, keywords)
        masked = partial(natives.masked_if_read_as_script, self)
        text = describe_call(
            callee, [masked(one) for one in args], {key: masked(one) for key, one in keywords.items()}
        )
        is_plain_copy = name == "copy" and not args
        does_nothing = is_inert or is_plain_copy or is_harmless_call(callee, name, keywords)
        if not does_nothing or changes_its_object(callee, name):
            what = _NO_PLAIN_CALLS.get(name) or f"the call to {code(name)}"
            self.trace.events.append(Effect(what, text, self.place, takes_rows=True, is_call=True))
            for empty in (one for one in (*args, *keywords.values()) if isinstance(one, list) and not one):
                empty.append(natives.UnknownItems(self, f"what {text} adds"))
        label = args[0] if name == "get" and args and isinstance(args[0], str) else name
        result = Unknown(
            self, text, label=label, is_inert=is_inert and are_inert([*args, *keywords.values()])
        )
        result.task_id, result.is_result = keywords.get("task_id"), True
        result.arguments = [*args, *keywords.values()]
        return result

    def effect(self, what: str, text: str, *, only_if_lost: bool = False, takes_rows: bool = False) -> None:
        """Records something that may shape data and is in no SQL. An edit that changes `text` is unread."""
        self.trace.events.append(Effect(what, text, self.place, only_if_lost, takes_rows))

    def note_detail(self, what: str, value: str | None) -> None:
        """Records something that no SQL shows, and that counts only if both sides of a change have it.

        A value that only the head has makes the edit unread. None says that any value would do here.
        """
        self.trace.details.setdefault((what, value and FRAMES.sub("", value)), self.place)

    def note_failure(self, error: Exception) -> None:
        _LOG.debug("not followed at %s:%s", *self.place, exc_info=error)

    def keywords_for(self, method: Callable[..., Any], keywords: Keywords) -> Keywords:
        """Respells `colName` as `col_name` where the method has such a parameter."""
        known = _parameters(method) if keywords else ()
        return {snake_case(key) if snake_case(key) in known else key: one for key, one in keywords.items()}

    def get_attribute(self, value: Any, name: str) -> Any:
        if not isinstance(value, PythonValue):
            return natives.get_attribute(self, value, name)
        try:
            return value.get_attribute(name)
        except NOT_FOLLOWED as error:
            self.note_failure(error)
        return value.unfollowed(name, (), {})

    def items(self, value: Any) -> list[Any] | None:
        """What a loop over the value gives. None if that is not known."""
        found = value.items() if isinstance(value, PythonValue) else natives.items(value)
        self.spend(len(found or ()) // 10)
        return found

    def is_true(self, value: Any, prefer: bool = True) -> bool:
        """Where only a run can tell, this evaluation assumes one outcome and another takes the other."""
        known = value.truth() if isinstance(value, PythonValue) else natives.truth(value)
        if known is not None:
            return known
        if isinstance(value, Unknown) and value.negates:
            return not self.is_true(value.negates, not prefer)
        equates = value.equates if isinstance(value, Unknown) else None
        if equates and equates[0] in self._equal:
            return bool(self._equal[equates[0]] == equates[1])
        outcome = bool(self.choose(describe(value), ("false", "true"), int(prefer)))
        if equates and outcome:
            self._equal[equates[0]] = equates[1]
        return outcome

    def choose(self, text: str, outcomes: Sequence[str], prefer: int = 0, key: str = "") -> int:
        """Which of several outcomes this evaluation assumes for the condition that `text` describes."""
        key = key or FRAMES.sub(lambda found: self.trace.frames[int(found[1])].digest, text)
        key = digest(key, *outcomes)
        if self.environment.names_conditions_by_place:
            if key not in self._by_place:
                self._met[self.place] += 1
                self._by_place[key] = digest(str(self.place), str(self._met[self.place]), *outcomes)
            key = self._by_place[key]
        if key not in self.trace.decisions:
            self._other_outcomes += len(outcomes) - 1
            most = self.environment.most_outcomes
            if most is not None and self._other_outcomes > most:
                raise TooManyOutcomesError
            chosen = self._assumed.get(key, prefer)
            self.trace.decisions[key] = Decision(text, tuple(outcomes), chosen, self.place)
            self.describer.outcomes = digest(self.describer.outcomes, key, str(chosen))
        return self.trace.decisions[key].chosen

    def external(self, dotted: str) -> Any:
        """A name from outside the repository: what a library's table has for it, else an unknown value."""
        found = self.environment.libraries.resolve(self, dotted)
        return External(self, dotted) if found is MISSING else found


@lru_cache(maxsize=2048)
def _parameters(method: Callable[..., Any]) -> frozenset[str]:
    parameters = inspect.signature(method).parameters.values()
    return frozenset(one.name for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL))
