"""The methods of strings, lists, dicts and sets. Only those listed here are ever applied."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.control import Raised
from callisto_dagster.readers.dataframe.python.harmless import READ_AS_SCRIPT
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.objects import Instance
from callisto_dagster.readers.dataframe.python.values import (
    NOT_FOLLOWED,
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Text,
    Unknown,
    describe,
    describe_call,
)
from callisto_dagster.readers.sandbox.messages import HOLE, HOLE_START
from callisto_dagster.readers.scripts.python_sql import embedded_texts

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

_METHODS: dict[type, str] = {
    str: "lower upper casefold title capitalize strip lstrip rstrip replace split rsplit splitlines "
    "partition rpartition startswith endswith removeprefix removesuffix find rfind index count isdigit "
    "isalpha isalnum isnumeric isupper islower isspace isidentifier zfill ljust rjust",
    list: "append extend insert remove pop index count copy clear reverse",
    tuple: "index count",
    dict: "get items keys values update pop setdefault copy clear",
    set: "add update discard remove union difference intersection issubset issuperset isdisjoint copy",
}
_ALLOWED = {kind: frozenset(names.split()) for kind, names in _METHODS.items()}
# On a string with holes these still give a string with the same holes.
_KEEP_HOLES = frozenset({"strip", "lstrip", "rstrip", "replace", "lower", "upper", "split", "splitlines"})
_MOST_CHOICES = 40


class UnknownItems(Unknown):
    """Stands in a list for any number of items that are not known."""

    def looped(self) -> Any:
        """What the variable of a `for` loop holds for these items."""
        return Unknown(self.py, f"item of {self.text}", label="item")


def unknown_items(py: "Evaluator", value: Any) -> list[Any]:
    spread = value.comprehension(lambda item: [item]) if isinstance(value, PythonValue) else None
    return spread or [UnknownItems(py, f"*{describe(value)}")]


def plain_value(value: Any) -> Any:
    return value.attributes["value"] if isinstance(value, Instance) and value.stands_for_value else value


def is_known(value: Any) -> bool:
    if isinstance(value, str):
        return HOLE_START not in value
    if isinstance(value, list | tuple | set | dict):
        return strings.is_constant(value) and all(map(is_known, value))
    return not isinstance(value, PythonValue)


def truth(value: Any) -> bool | None:
    if isinstance(value, str) and value:
        return True if HOLE.sub("", value) else None
    if isinstance(value, list | tuple | set | dict) and value:
        return None if all(isinstance(item, Unknown) for item in value) else True
    return bool(value)


def items(value: Any) -> list[Any] | None:
    if isinstance(value, set | frozenset):
        return sorted(value, key=describe)
    if isinstance(value, list | tuple | dict) or (isinstance(value, str) and is_known(value)):
        return list(value)
    return None


def flat(values: Iterable[Any]) -> list[Any]:
    """Most methods of a frame take their columns one by one, or in collections."""
    found, pending, seen = [], list(values)[::-1], 0
    while pending:
        value, seen = pending.pop(), seen + 1
        check_size(seen, is_text=False)
        if isinstance(value, list | tuple | set):
            pending += reversed(items(value) or [])
        else:
            found.append(value)
    return found


def get_item(py: "Evaluator", owner: Any, key: Any) -> Any:
    if isinstance(owner, dict) and not is_known(key) and key not in owner and isinstance(key, Unknown):
        return _any_entry(py, owner, key, [])
    if isinstance(owner, str) and not is_known(owner):
        raise CannotFollowError
    if isinstance(owner, list | tuple) and any(isinstance(item, UnknownItems) for item in owner):
        raise CannotFollowError
    return owner[key if isinstance(key, slice) or key in _keys(owner) else plain_value(key)]


def _keys(owner: Any) -> Any:
    return owner if isinstance(owner, dict) else ()


def _any_entry(py: "Evaluator", entries: dict[Any, Any], key: Unknown, others: list[Any]) -> Any:
    """Each entry is one outcome of looking up a key that is not known."""
    keys = sorted(entries, key=describe)
    if not 0 < len(keys) <= _MOST_CHOICES:
        raise CannotFollowError
    options = [*(entries[one] for one in keys), *others]
    chosen = py.choose(key.text, [*map(describe, keys), "anything else"])
    if chosen == len(options):
        raise Raised("KeyError")
    return options[chosen]


class NativeMethod(PythonValue):
    def __init__(self, py: "Evaluator", owner: Any, name: str) -> None:
        super().__init__(py)
        self.owner, self.name = owner, name

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        py, owner, name = self.py, self.owner, self.name
        py.spend(len(owner) // 500 if isinstance(owner, str | list) and name != "append" else 0)
        try:
            result = (
                self._text(args, keywords) if isinstance(owner, str) else self._collection(args, keywords)
            )
        except NOT_FOLLOWED as error:
            py.note_failure(error)
            if isinstance(owner, list | dict | set) and name not in ("get", "index", "count"):
                raise
            return Unknown(py, describe_call(f"{describe(owner)}.{name}", args, keywords), is_inert=True)
        check_size(len(owner) if isinstance(owner, list | dict | set) else 0, is_text=False)
        return result

    def _text(self, args: Arguments, keywords: Keywords) -> Any:
        py, text, name = self.py, self.owner, self.name
        if name in ("format", "format_map"):
            return strings.formatted(py, text, args, args[0] if name == "format_map" else keywords)
        if name == "join":
            parts = py.items(args[0])
            if parts is None:
                raise CannotFollowError
            pieces = [piece for part in parts for piece in (text, strings.shown(py, part))]
            return strings.concatenated(pieces[1:])
        if name == "replace":
            args = [args[0], strings.shown(py, args[1]), *args[2:]]
            check_size(len(text) + text.count(args[0]) * len(args[1]), is_text=True)
        if name in ("zfill", "ljust", "rjust"):
            check_size(args[0], is_text=True)
        if name not in _ALLOWED[str] or not (is_known(args[:1]) and (is_known(text) or name in _KEEP_HOLES)):
            raise CannotFollowError
        holes = HOLE.findall(text)
        bare = HOLE.sub(HOLE_START, text)
        result = getattr(str, name)(bare, *args, **keywords)
        if isinstance(result, str):
            return strings.derived(text, _with_holes(result, holes), *args)
        if isinstance(result, list):
            return [strings.derived(text, _with_holes(part, holes)) for part in result]
        return result

    def _collection(self, args: Arguments, keywords: Keywords) -> Any:
        py, owner, name = self.py, self.owner, self.name
        if name == "sort" and isinstance(owner, list):
            owner[:] = py.call(py.external("builtins.sorted"), [owner], keywords)
            return None
        if name == "extend":
            added = py.items(args[0])
            args = [unknown_items(py, args[0]) if added is None else added]
        if name == "get" and isinstance(args[0], Unknown) and args[0] not in owner:
            return _any_entry(py, owner, args[0], [args[1] if args[1:] else None])
        kind = next(kind for kind in _ALLOWED if isinstance(owner, kind))
        is_searching = name in ("index", "count", "remove") and not (is_known(owner) and is_known(args))
        if name not in _ALLOWED[kind] or is_searching:
            raise CannotFollowError
        result = getattr(kind, name)(owner, *args, **keywords)
        return list(result) if name in ("items", "keys", "values") else result


def _with_holes(text: str, holes: list[str]) -> str:
    """Puts back the holes that were taken out, in order. It uses them up."""
    first, *others = text.split(HOLE_START) if holes else [text]
    return first + "".join(f"{HOLE_START}{holes.pop(0)}\ue001{other}" for other in others)


def get_attribute(py: "Evaluator", value: Any, name: str) -> Any:
    if isinstance(value, str | list | tuple | dict | set):
        return NativeMethod(py, value, name)
    return Unknown(py, f"{describe(value)}.{name}", label=name, is_inert=True)


def masked_if_read_as_script(py: "Evaluator", value: Any) -> Any:
    """SQL that the reader of scripts takes from the same file is compared there, and not as an argument.

    What is left to compare are the values that fill its holes.
    """
    if isinstance(value, Text) and " " in value.strip() and value.origins:
        for known in embedded_texts(py.sources.text(value.places[0].file)):
            if (values := _filling(HOLE.split(known)[::2], value.strip())) is not None:
                return [READ_AS_SCRIPT, *values]
    return value


def _filling(pieces: list[str], text: str) -> list[str] | None:
    """What stands between these pieces in the text. None if the text is not made of them."""
    if not text.startswith(pieces[0]):
        return None
    values, start = [], len(pieces[0])
    for at, piece in enumerate(pieces[1:], 2):
        end = text.rfind(piece, start) if at == len(pieces) else text.find(piece, start)
        if end < 0:
            return None
        values.append(text[start:end])
        start = end + len(piece)
    return values if start == len(text) else None
