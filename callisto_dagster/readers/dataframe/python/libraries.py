"""How a library tells the evaluator what its names mean."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python.harmless import is_inert_module
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    NOT_FOLLOWED,
    Arguments,
    Keywords,
    Method,
    PythonValue,
    Unknown,
)

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.frame import Frame
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator


@dataclass
class Library:
    """The table of one library. Names are dotted, as in `pandas.read_sql`."""

    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    values: dict[str, Callable[["Evaluator"], Any]] = field(default_factory=dict)
    # The name under which the tables list one that can be imported in several ways.
    canonical: Callable[[str], str] = lambda dotted: dotted
    # For a name that the tables lack: its value, or MISSING.
    other: Callable[["Evaluator", str], Any] = lambda py, dotted: MISSING
    # For a value of unknown type whose attribute is read: the library's object that it must be, or None.
    adopt: Callable[[Unknown, str], PythonValue | None] = lambda value, name: None
    # The objects that a name stands for when the code is handed them, as `spark` is in a notebook.
    given: dict[str, Callable[["Evaluator"], PythonValue | None]] = field(default_factory=dict)

    # A pattern for the names that only give a value when they are called, such as those of types.
    inert: str = ""
    # By package, what makes its DataFrame of a frame from elsewhere.
    wrappers: dict[str, Callable[["Frame"], PythonValue]] = field(default_factory=dict)

    def function(self, *names: str) -> Callable[[Method], Method]:
        """Registers `f(py, *args, **keywords)`. Like an `operation`, it may raise CannotFollowError."""

        def register(function: Method) -> Method:
            self.functions.update(dict.fromkeys(names, function))
            return function

        return register

    def value(self, *names: str) -> Callable[[Method], Method]:
        """Registers `f(py)`, which gives the value of a name that is read and not called."""

        def register(function: Method) -> Method:
            self.values.update(dict.fromkeys(names, function))
            return function

        return register


class External(Unknown):
    """A module, class or function from outside the repository, known by its dotted name."""

    def __init__(self, py: "Evaluator", dotted: str, run: Callable[..., Any] | None = None) -> None:
        self.name = dotted.rpartition(".")[2]
        super().__init__(py, dotted, label=self.name, is_inert=is_inert_module(dotted))
        self.dotted, self.run = dotted, run

    def get_attribute(self, name: str) -> Any:
        return self.py.external(f"{self.dotted}.{name}")

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        if self.run is not None:
            try:
                return self.run(self.py, *args, **self.py.keywords_for(self.run, keywords))
            except NOT_FOLLOWED as error:
                self.py.note_failure(error)
        return super().call(args, keywords)


@cache
def _load(module: str) -> Library:
    library: Library = import_module(module).LIBRARY
    return library


class Libraries:
    """The libraries that an evaluator knows. Each is loaded when the code first names it."""

    def __init__(self, modules: Mapping[str, str] | None = None, always: Iterable[str] = ()) -> None:
        """`modules` maps a package to our module whose `LIBRARY` covers it. The longest name wins.

        Those in `always` may apply to code that imports nothing.
        """
        self._modules, self._always = modules or {}, tuple(always)
        self._owner = lru_cache(maxsize=4096)(self._find_owner)

    def _find_owner(self, dotted: str) -> Library:
        packages = (".".join(dotted.split(".")[:parts]) for parts in (3, 2, 1))
        return _load(next(filter(None, map(self._modules.get, packages)), f"{__package__}.standard_library"))

    def resolve(self, py: "Evaluator", dotted: str) -> Any:
        library = self._owner(dotted)
        dotted = library.canonical(dotted)
        if dotted in library.functions:
            return External(py, dotted, library.functions[dotted])
        if dotted in library.values:
            return library.values[dotted](py)
        found = library.other(py, dotted)
        if found is MISSING and library.inert and re.match(library.inert, dotted):
            found = External(py, dotted)
            found.is_inert = True
        return found

    def _in_use(self, py: "Evaluator") -> Iterable[Library]:
        imported = (self._modules[package] for package in py.imported if package in self._modules)
        return map(_load, dict.fromkeys([*imported, *self._always]))

    def covers(self, package: str) -> bool:
        return package in self._modules

    def wrap(self, package: str, frame: "Frame") -> Any:
        """The frame as an object of this package."""
        frame.py.imported[package.partition(".")[0]] = None
        return self._owner(package).wrappers[package](frame)

    def by_name(self, py: "Evaluator", name: str) -> PythonValue | None:
        found = (library.given[name](py) for library in self._in_use(py) if name in library.given)
        return next(filter(None, found), None)

    def adopt(self, value: Unknown, name: str) -> PythonValue | None:
        return next(filter(None, (library.adopt(value, name) for library in self._in_use(value.py))), None)
