"""What each kind of pipeline code hands to the codebase, and the helpers that they share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import xxhash

from callisto_dagster.model.code import ColumnsOf, Definition, Exposure, Rendering, Skipped, Unreadable
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tree import Tree
from callisto_dagster.repo.sql_text import written_names

WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Item:
    definition: Definition
    render: Callable[[ColumnsOf], Rendering]
    text: str = ""  # SQL that may name relations which `depends_on` does not list

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(self.text.lower()))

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


class UnreadableError(Exception):
    """Sets one file or definition aside."""

    def __init__(self, file: str, reason: str, remedy: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.unreadable = Unreadable(file, reason, remedy, line)


def digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(values).encode(errors="replace"))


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


def ready(rendering: Rendering) -> Callable[[ColumnsOf], Rendering]:
    """The renderer of a definition whose rendering is already known."""
    return lambda _: rendering
