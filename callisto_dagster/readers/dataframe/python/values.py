"""The evaluator's values. Constants and collections are Python's own; all else is a `PythonValue`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.dataframe.python.marks import FRAMES, Place, frame_marks, plain

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]
Method = TypeVar("Method", bound=Callable[..., Any])

MISSING: Any = type("Missing", (), {})()
_MOST_DESCRIBED_CHARS = 200
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


class CannotFollowError(Exception):
    """An operation was given something that it does not model. The call then counts as unknown code."""


# An operation is handed whatever the user wrote, so it may also fail in any of these ways.
NOT_FOLLOWED = (CannotFollowError, TypeError, ValueError, AttributeError, LookupError, ArithmeticError)


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def operation(*names: str) -> Callable[[Method], Method]:
    """Lets the user's code call this method under these names. Keywords arrive in snake case."""

    def mark(method: Method) -> Method:
        vars(method)["operation_names"] = names or (method.__name__,)
        return method

    return mark


def attribute(*names: str) -> Callable[[Method], Method]:
    """Like `operation`, for what the user's code reads without calling it."""

    def mark(method: Method) -> Method:
        vars(method)["is_attribute"] = True
        return operation(*names)(method)

    return mark


class Text(str):
    """A string that remembers where it was written, since it may be SQL."""

    places: tuple[Place, ...]  # of each of its lines
    origins: frozenset[Place]  # the lines of every literal that went into it

    def __new__(cls, text: str, places: Sequence[Place], origins: Iterable[Place]) -> "Text":
        made = super().__new__(cls, text)
        made.places, made.origins = tuple(places), frozenset(origins)
        return made


class PythonValue:
    """An object of the user's program. What a subclass does not model gives `Unknown`.

    Any method may raise one of NOT_FOLLOWED, upon which the evaluator asks `unfollowed`.
    """

    operations: ClassVar[dict[str, Callable[..., Any]]] = {}
    is_code: ClassVar[bool] = False  # the user's own, which is slow to describe

    def __init_subclass__(cls) -> None:
        marked = [
            (name, own_name)
            for base in reversed(cls.__mro__)
            for own_name, method in vars(base).items()
            for name in getattr(method, "operation_names", ())
        ]
        # A base may also have operations that were added to its table afterwards.
        cls.operations = cls.operations | {name: getattr(cls, own_name) for name, own_name in marked}

    def __init__(self, py: "Evaluator") -> None:
        self.py = py

    def describe(self, inner: Callable[[Any], str]) -> str:
        """Text that differs whenever the value may, and holds none of the user's variable names."""
        fields = (inner(field) for name, field in vars(self).items() if name != "py")
        return f"{snake_case(type(self).__name__).strip('_')}({', '.join(fields)})"

    def get_attribute(self, name: str) -> Any:
        method = self.operations.get(name)
        if method is None:
            return self.other_attribute(name)
        if hasattr(method, "is_attribute"):
            return method(self)
        return BoundOperation(self, name, partial(self.run_operation, name))

    def run_operation(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        return self.operations[name](self, *args, **keywords)

    def other_attribute(self, name: str) -> Any:
        """An attribute that is not among its operations."""
        return BoundOperation(self, name, None)

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        """The result of a method or an operator that is not modelled, or not with these arguments."""
        return self.py.call_unknown(f"{describe(self)}.{name}", name, args, keywords)

    def set_attribute(self, name: str, value: Any) -> None:
        raise CannotFollowError

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        raise CannotFollowError

    def get_item(self, key: Any) -> Any:
        """A slice arrives as Python's `slice`."""
        raise CannotFollowError

    def set_item(self, key: Any, value: Any) -> None:
        raise CannotFollowError

    def delete_item(self, key: Any) -> None:
        raise CannotFollowError

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        """An operator or a comparison, such as `+` or `>=`. With `reflected`, this is the right operand."""
        return NotImplemented

    def unary(self, symbol: str) -> Any:
        """`-`, `+` or `~`."""
        raise CannotFollowError

    def items(self) -> list[Any] | None:
        """What a loop over it gives. None if that is not known."""
        return None

    def comprehension(self, apply: Callable[[Any], list[Any]]) -> list[Any] | None:
        """A list comprehension over items that are not known. `apply` gives what one item yields."""
        return None

    def contains(self, item: Any) -> Any:
        return Unknown(self.py, f"{describe(item)} in {describe(self)}")

    def truth(self) -> bool | None:
        """None if only a run can tell."""
        return True

    def entered(self) -> Any:
        """What `with ... as` binds."""
        return self


class BoundOperation(PythonValue):
    """A method of a library's object, before it is called."""

    def __init__(self, owner: PythonValue, name: str, run: Callable[..., Any] | None) -> None:
        super().__init__(owner.py)
        self.owner, self.name, self._run = owner, name, run

    def describe(self, inner: Callable[[Any], str]) -> str:
        return f"{inner(self.owner)}.{self.name}"

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        if self._run is not None:
            try:
                return self._run(*args, **self.py.keywords_for(self.owner.operations[self.name], keywords))
            except NOT_FOLLOWED as error:
                self.py.note_failure(error)
        return self.owner.unfollowed(self.name, args, keywords)

    def truth(self) -> bool | None:
        return True if self._run else None


class Builtin(PythonValue):
    """A function that the evaluator itself implements."""

    def __init__(self, py: "Evaluator", name: str, run: Callable[..., Any]) -> None:
        super().__init__(py)
        self.name, self._run = name, run

    def describe(self, inner: Callable[[Any], str]) -> str:
        return self.name

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        return self._run(*args, **keywords)


class Unknown(PythonValue):
    """A value that only a run knows. Two of them are the same if their `text` is."""

    negates: "Unknown | None" = None
    equates: tuple[str, Any] | None = None  # for `x == "a"`: the text of `x`, and the constant
    owner: "tuple[Unknown, str] | None" = None  # for `x.name`
    is_result = False  # of a call that was not followed, or a part of that
    task_id: Any = None  # for an Airflow operator
    arguments: Arguments = ()  # for what a call returns

    def __init__(
        self, py: "Evaluator", text: str, *, label: str = "", default: Any = MISSING, is_inert: bool = False
    ) -> None:
        """`label` is the name of the setting that it is. Calling the methods of an inert one does nothing."""
        self.py, self.label, self.default, self.is_inert = py, label, default, is_inert
        self.text = _bounded(text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unknown) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def describe(self, inner: Callable[[Any], str]) -> str:
        return self.text

    def get_attribute(self, name: str) -> Any:
        if (adopted := self.py.adopt(self, name)) is not None:
            return adopted.get_attribute(name)
        found = Unknown(self.py, f"{self.text}.{name}", label=name, is_inert=self.is_inert)
        found.owner = (self, name)
        return found

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        name = self.owner[1] if self.owner else self.label
        return self.py.call_unknown(self.text, name, args, keywords, is_inert=self.is_inert)

    def set_attribute(self, name: str, value: Any) -> None:
        if not (self.is_inert and self.text.startswith(("logging", "matplotlib"))):
            raise CannotFollowError

    def get_item(self, key: Any) -> Any:
        label = key if isinstance(key, str) else self.label
        found = Unknown(self.py, f"{self.text}[{describe(key)}]", label=label, is_inert=self.is_inert)
        found.is_result = self.is_result and isinstance(key, int)
        return found

    def truth(self) -> bool | None:
        return None


_COMPOUND = (PythonValue, list, tuple, set, frozenset, dict, slice)


def describe(value: Any) -> str:
    """Canonical text for any value. Frames stay in it as marks."""
    if type(value) is Unknown:
        return _bounded(value.text)
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, PythonValue) and value.is_code:
        return value.py.describer.describe(value)
    return describe_anew(value)


def describe_anew(value: Any) -> str:
    seen: dict[int, str] = {}

    def inner(part: Any) -> str:
        if isinstance(part, str):
            return _quoted(part)
        if type(part) is Unknown:
            return _bounded(part.text)
        if (found := seen.get(key := id(part))) is not None:
            return found
        if not isinstance(part, _COMPOUND):
            return "" if callable(part) or part is MISSING else plain(str(part))
        seen[key] = "..."
        kept.append(part)  # so that its id is not used again
        found = seen[key] = _bounded(_described(part, inner))
        return found

    kept: list[Any] = []
    return inner(value)


@lru_cache(maxsize=4096)
def _quoted(text: str) -> str:
    return "'" + plain(text).replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


def _described(value: Any, inner: Callable[[Any], str]) -> str:
    if isinstance(value, PythonValue):
        return value.describe(inner)
    if isinstance(value, dict):
        return "{" + ", ".join([f"{inner(key)}: {inner(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, slice):
        return ":".join(map(inner, (value.start, value.stop, value.step)))
    parts = list(map(inner, value))
    return "[" + ", ".join(sorted(parts) if isinstance(value, set | frozenset) else parts) + "]"


def are_inert(values: Iterable[Any]) -> bool:
    """Whether none of these is an object of unknown code, which a library might hand back."""
    return not any(isinstance(value, Unknown) and not value.is_inert for value in values)


def describe_call(callee: str, args: Arguments, keywords: Keywords) -> str:
    named = [f"{name}={describe(value)}" for name, value in sorted(keywords.items())] if keywords else ()
    return f"{callee}({', '.join([*map(describe, args), *named])})"


def _bounded(text: str) -> str:
    """A long text is cut to its start, a hash and the frames that it mentions."""
    if len(text) <= _MOST_DESCRIBED_CHARS:
        return text
    if text.isascii():  # so it mentions no frame
        return f"{text[:60]}...{digest(text)}"
    frames = "".join(dict.fromkeys(frame_marks(text)))
    anonymous = FRAMES.sub("frame", text)
    return f"{anonymous[:60]}...{digest(anonymous)}{frames}"
