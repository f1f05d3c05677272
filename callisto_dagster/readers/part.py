"""What a reader of one kind of pipeline code does, and the helpers that the readers share."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeVar

from callisto_dagster.model.code import ColumnsOf, Definition, Exposure, Rendering, Skipped, Unreadable
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.sql_text import without_comments, written_names

WORD = re.compile(r"\w+")

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Item:
    definition: Definition
    render: Callable[[ColumnsOf], Rendering]
    text: str = ""  # SQL that may name relations which `depends_on` does not list

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(without_comments(self.text).lower()))

    @cached_property
    def written_names(self) -> set[str]:
        return written_names(self.text)


@dataclass
class Part:
    items: list[Item] = field(default_factory=list)
    exposures: list[Exposure] = field(default_factory=list)
    problems: list[Unreadable] = field(default_factory=list)
    files: set[str] = field(default_factory=set)  # pipeline code, whether or not it defines anything
    # What one of those files holds beyond its definitions and its harmless settings. Asked of changed files.
    skipped: Callable[[str], Iterable[Skipped]] = lambda path: ()
    # The rule by which a file that the reader claims, and leaves out of `files`, cannot shape data.
    # Without one, the file is judged as if no reader had claimed it.
    why_ignored: Callable[[str], str | None] = lambda path: None
    # The folders that each stand for one table, so that the other files in them are about that table.
    table_folders: Collection[str] = ()
    # The programs of which it reads only the SQL, each with a hash of the parameters that it gives SQL files.
    programs: dict[str, str] = field(default_factory=dict)


class CodeReader(Protocol):
    """Reads one kind of pipeline code. The first reader to claim a path owns it."""

    def claims(self, tree: Tree) -> Collection[str]: ...

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        """`paths` are the claims that it won. For a change's head, `base` is what it made of the base."""


class UnreadableError(Exception):
    """Sets one file or definition aside."""

    def __init__(
        self, file: str, reason: str, remedy: str, line: int | None = None, is_malformed: bool = False
    ) -> None:
        """`is_malformed` means that no tool could read it, as against its passing a limit of ours."""
        super().__init__(reason)
        self.is_malformed = is_malformed
        self.unreadable = Unreadable(file, reason, remedy, line)


def read_text(tree: Tree, path: str) -> str:
    try:
        text = tree.read(path).decode("utf-8-sig")
    except InputError as error:
        raise UnreadableError(path, error.problem, error.next_step or "Split the file.") from error
    except UnicodeDecodeError as error:
        raise UnreadableError(path, "the file is not UTF-8 text", "Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def skim(tree: Tree, path: str) -> str:
    """What can be made out of a file that cannot be read: enough to see which tables it may name."""
    try:
        return tree.read(path).decode(errors="backslashreplace").replace("\0", "")
    except InputError:
        return ""


def grouped(pairs: Iterable[tuple[Key, Value]]) -> defaultdict[Key, list[Value]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def refused(id: str, name: str, why: Unreadable, dialect: str, line: int = 1) -> Item:
    """A check that always fails. It stands for something that the user's own tool would reject."""
    definition = Definition(
        id=id, kind="test", name=name, file=why.file, line=line, fingerprint=why.reason, dialect=dialect
    )
    return Item(definition, prerendered(Rendering(broken=why)))


def prerendered(rendering: Rendering) -> Callable[[ColumnsOf], Rendering]:
    """The renderer of a definition whose rendering is already known."""
    return lambda _: rendering
