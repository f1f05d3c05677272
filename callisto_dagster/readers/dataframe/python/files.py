"""Files of the repository that a job opens, such as its SQL and its settings."""

from collections.abc import Callable
from posixpath import basename, dirname, join, splitext
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.marks import Place, without_marks
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Text,
    Unknown,
    attribute,
    describe,
    operation,
)
from callisto_dagster.readers.sandbox.messages import HOLE, HOLE_END, HOLE_START

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

_MOST_FILES_TRIED = 20


def read_file(py: "Evaluator", path: Any) -> Text:
    """The folders before the last unknown part of the path are taken to be where the repository is."""
    written = strings.shown(py, path).rpartition(HOLE_END)[2] if not isinstance(path, Unknown) else ""
    is_whole = written == strings.shown(py, path) or written.startswith("/")
    found = py.sources.find_file(written, py.place.file) if written and is_whole else _any_fitting(py, path)
    if found is None:
        raise CannotFollowError
    text = py.sources.text(found)
    check_size(len(text), is_text=True)
    py.trace.files.add(found)
    places = [Place(found, line) for line in range(1, text.count("\n") + 2)]
    return Text(without_marks(text), places, places[:1])


def _any_fitting(py: "Evaluator", path: Any) -> str | None:
    """For `conf/{name}.yaml`, each file of the folder that fits is one outcome, if several do."""
    folder, _, name = strings.shown(py, path).rpartition("/")
    pieces, folder = HOLE.split(name), folder.rpartition(HOLE_END)[2]
    if len(pieces) != 3 or not folder.strip("./") or "." not in pieces[2]:
        return None
    start, parameter, end = pieces
    names = py.sources.names_ending_in(end)
    py.spend(len(names) // 10)
    found = (py.sources.find_file(f"{folder}/{one}", py.place.file) for one in names if one.startswith(start))
    fitting = sorted(one for one in found if one and basename(dirname(one)) == basename(folder))
    if not 1 < len(fitting) <= _MOST_FILES_TRIED:
        return None
    return fitting[py.choose(parameter, [basename(one) for one in fitting])]


class OpenFile(PythonValue):
    def __init__(self, py: "Evaluator", text: Text) -> None:
        super().__init__(py)
        self.text = text

    @operation()
    def read(self) -> Text:
        return self.text

    @operation()
    def close(self) -> None:
        pass


def open_file(py: "Evaluator", file: Any, mode: str = "r", **options: Any) -> OpenFile:
    if not set(mode) <= set("rtb"):
        raise CannotFollowError
    return OpenFile(py, read_file(py, file))


class FilePath(PythonValue):
    """`pathlib.Path`. A module's `__file__` is its path from the repository's root."""

    def __init__(self, py: "Evaluator", *parts: Any) -> None:
        super().__init__(py)
        self.as_text = join("", *(strings.shown(py, part) for part in parts))

    def describe(self, inner: Callable[[Any], str]) -> str:
        return inner(self.as_text)

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if symbol != "/":
            return NotImplemented
        return FilePath(self.py, other, self) if reflected else FilePath(self.py, self, other)

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        is_inert = name in ("exists", "is_file", "is_dir", "mkdir", "glob", "iterdir", "stat", "with_suffix")
        is_inert |= name == "is_absolute"
        return self.py.call_unknown(f"{describe(self)}.{name}", name, args, keywords, is_inert=is_inert)

    @attribute()
    def parent(self) -> "FilePath":
        return FilePath(self.py, dirname(self.as_text))

    @attribute()
    def parents(self) -> list["FilePath"]:
        parts = self.as_text.split("/")
        return [FilePath(self.py, "/".join(parts[:end])) for end in range(len(parts) - 1, -1, -1)]

    @attribute()
    def name(self) -> str:
        return basename(self.as_text)

    @attribute()
    def stem(self) -> str:
        return splitext(self.name())[0]

    @operation("resolve", "absolute", "expanduser")
    def same(self) -> "FilePath":
        return self

    @operation("as_posix", "__str__")
    def text(self) -> str:
        return self.as_text

    @operation()
    def is_absolute(self) -> bool:
        if self.as_text.startswith(HOLE_START):
            raise CannotFollowError
        return self.as_text.startswith("/")

    @operation()
    def joinpath(self, *parts: Any) -> "FilePath":
        return FilePath(self.py, self, *parts)

    @operation()
    def with_name(self, name: Any) -> "FilePath":
        return FilePath(self.py, self.parent(), name)

    @operation()
    def read_text(self, *args: Any, **options: Any) -> Text:
        return read_file(self.py, self)

    @operation("open")
    def opened(self, mode: str = "r", **options: Any) -> OpenFile:
        return open_file(self.py, self, mode)
