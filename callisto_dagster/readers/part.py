"""`CodeReader`, the interface for one kind of pipeline code, with its results and shared helpers."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeVar

from callisto_dagster.model.code import ColumnsOf, Definition, Exposure, Rendering, Skipped, Unreadable
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.sql_text import created_names, table_word, without_comments, written_names
from callisto_dagster.readers.word_hashes import word_hashes

WORD = re.compile(r"\w+")
_WILDCARD = re.compile(r"(?<![\w{}])([\w{}]*+)`?\.`?(\w*+)\*`")
REVIEW_OR_EXCLUDE = "Review it yourself, or name it under `exclude` if it shapes no data."

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Item:
    """A definition, with the function that renders its SQL on demand."""

    definition: Definition
    render: Callable[[ColumnsOf], Rendering]
    text: str = ""  # SQL that may name relations which `depends_on` does not list
    # The files and lines that its SQL comes from, if a DataFrame job may run it. See `Part.taken_lines`.
    source_lines: Collection[tuple[str, int]] = ()

    @property
    def key(self) -> bytes | None:
        """A key for the cache that covers its text and its rendering, if it has one."""
        return None

    @cached_property
    def word_hashes(self) -> bytes:
        return word_hashes(self.text) if self.text else b""

    @cached_property
    def created_names(self) -> set[str]:
        return created_names(self.text)

    @cached_property
    def wildcards(self) -> list[tuple[str, str]]:
        """The dataset and the start of the name of each BigQuery wildcard table that it may read."""
        return _WILDCARD.findall(self.text.lower()) if "*`" in self.text else []

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(without_comments(self.text).lower()))

    @cached_property
    def written_names(self) -> set[str]:
        # Code that puts its SQL together may write any table whose name it holds.
        lowered = self.text.lower()
        words = self.words if "immediate" in lowered or "procedure" in lowered else set()
        builds_sql = "immediate" in words or ("procedure" in words and "language" in words)
        return written_names(self.text) | (words if builds_sql else set())

    def may_write(self, word: str) -> bool:
        """Whether it may create, fill or alter a table whose name ends in this word."""
        return word in map(table_word, self.written_names)


@dataclass(frozen=True)
class Evaluated:
    """How much of a Python file went into the DataFrame jobs that use it."""

    lines: frozenset[int]  # where each function or statement that was evaluated starts
    # Takes the last word of a table's name. True if those jobs use that table only in ways that are read.
    follows: Callable[[str], bool]


class UnlistedItems:
    """The items that are the same on both sides of a change, for a reader that makes them only on demand.

    Each search takes a table's own name and the last word of its schema, in lower case. An empty schema
    stands for any. By default there are no such items.
    """

    def item(self, id: str) -> Item | None:
        """One that a search has found."""
        return None

    def readers(self, table: str, schema: str) -> Iterable[Definition]:
        return ()

    def builders(self, table: str, schema: str) -> Iterable[Definition]:
        """The models and seeds."""
        return ()

    def sources(self, table: str, schema: str) -> Iterable[Definition]:
        return ()

    def tables(self, start: str) -> Iterable[Definition]:
        """The models, seeds and sources whose own name begins so. With an empty start, that is slow."""
        return ()

    def wildcard_readers(self) -> Iterable[Item]:
        """The items whose text may name a BigQuery wildcard table."""
        return ()

    def has_unique_id(self, unique_id: str) -> bool:
        return False

    def has_package(self, name: str) -> bool:
        return False

    def leaves_out(self, path: str) -> bool:
        """Whether a file among `Part.files` turns out to be no pipeline code, as a disabled model is."""
        return False

    def problems(self, words: Collection[str]) -> Iterable[Unreadable]:
        """The files that cannot be read and that may hold any of these words."""
        return ()


class NameFilter(Protocol):
    """What some code that is not yet read may name. Each takes the last part of a name, in lower case."""

    def may_name(self, name: str, is_qualified: bool = False) -> bool:
        """With `is_qualified`, the name has a dot before it. Otherwise it may be a folder's whole path."""

    def may_start(self, start: str) -> bool: ...

    def may_call(self, function: str) -> bool: ...


@dataclass(frozen=True, eq=False)
class LaterPart:
    """Files that are the same on both sides of a change, and are read once it reaches a table of theirs.

    They create no function, call no procedure and read no wildcard table.
    """

    files: Container[str]
    jobs: int  # how many of them read or write data
    names: NameFilter
    read: Callable[[], "Part"]


@dataclass
class Part:
    """What one reader found in one tree. A reader may subclass it to pass state from base to head."""

    items: list[Item] = field(default_factory=list)
    exposures: list[Exposure] = field(default_factory=list)
    problems: list[Unreadable] = field(default_factory=list)
    files: set[str] = field(default_factory=set)  # pipeline code, whether or not it defines anything
    # For a changed file among `files`: what may shape data but is in no definition.
    skipped: Callable[[str], Iterable[Skipped]] = lambda path: ()
    # For a claimed file that is not among `files`: why it cannot shape data.
    # If there is no reason, an edit to it is classified like one to an unclaimed file.
    why_ignored: Callable[[str], str | None] = lambda path: None
    # The folders that each stand for one table, so that the other files in them are about that table.
    table_folders: Collection[str] = ()
    # Programs whose SQL alone is read, each with a hash of the parameters that it passes to SQL files.
    programs: dict[str, str] = field(default_factory=dict)
    evaluated: dict[str, Evaluated] = field(default_factory=dict)
    # The lines with SQL that went into its own items. Another reader's item for that SQL is dropped.
    taken_lines: Collection[tuple[str, int]] = ()
    later: Sequence[LaterPart] = ()  # for a head; they are added to its base too
    # For a file of which only parts are read: the other lines, to be searched for the names of tables.
    remainders: dict[str, str] = field(default_factory=dict)
    # For a head, and a changed file of another reader: its lines on each side whose edits this one covers.
    covered_lines: Callable[[str], tuple[Collection[int], Collection[int]]] = lambda path: ((), ())
    # With this, `items` holds at least those that may differ between the two sides.
    unlisted: UnlistedItems | None = None


class CodeReader(Protocol):
    """Reads one kind of pipeline code. The first reader to claim a path owns it."""

    def claims(self, tree: Tree) -> Collection[str]: ...

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        """`paths` are the claimed paths that it owns. For a head, `base` is its own result for the base."""


class UnreadableError(Exception):
    """One file or definition cannot be read. The rest of the tree still is."""

    def __init__(
        self, file: str, reason: str, remedy: str, line: int | None = None, is_malformed: bool = False
    ) -> None:
        """`is_malformed` means that no tool could read it, not just that it exceeds a limit of ours."""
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
    """The file's text, decoded leniently and without raising: good enough to search for names."""
    try:
        return tree.read(path).decode(errors="backslashreplace").replace("\0", "")
    except InputError:
        return ""


def grouped(pairs: Iterable[tuple[Key, Value]]) -> defaultdict[Key, list[Value]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def by_file_name(tree: Tree) -> dict[str, list[str]]:
    """The tree's paths, by their last part."""
    return grouped((path.rpartition("/")[2], path) for path in tree.files)


def refused(id: str, name: str, why: Unreadable, dialect: str, line: int = 1) -> Item:
    """A check that always fails. It stands for something that the user's own tool would reject."""
    definition = Definition(
        id=id, kind="test", name=name, file=why.file, line=line, fingerprint=why.reason, dialect=dialect
    )
    return Item(definition, prerendered(Rendering(broken=why)))


def prerendered(rendering: Rendering) -> Callable[[ColumnsOf], Rendering]:
    """The renderer of a definition whose rendering is already known."""
    return lambda _: rendering
