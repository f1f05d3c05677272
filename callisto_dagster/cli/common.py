"""What the commands share: the --format option, the workspace, and the two output streams."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
import typer

if TYPE_CHECKING:
    from rich.console import RenderableType

    from callisto_dagster.model.tables.declare import Table
    from callisto_dagster.render.blocks.document import Block
    from callisto_dagster.services.workspace import Workspace

Result = TypeVar("Result")

SET_UP, LOAD, REVIEW, EXPLORE, CONNECT = PANELS = ("Set up", "Load", "Review a change", "Explore", "Connect")

# Wide enough that piped output is never wrapped or cut.
_PIPE_WIDTH = 400


class Format(StrEnum):
    text = "text"
    json = "json"


RepoOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The git repository; by default the one that you are in."),
]
HeadOption = Annotated[
    str | None,
    typer.Option(metavar="REF", help="The change; by default the files as they are now, committed or not."),
]
FormatOption = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="Text for people, or JSON for scripts.")
]


@contextmanager
def workspace() -> Iterator["Workspace"]:
    """The configured workspace. In a terminal its progress shows until the block ends, so print after it."""
    from callisto_dagster.services.derive.damage import naming_damage
    from callisto_dagster.services.workspace import open_workspace

    opened = open_workspace()
    with naming_damage(opened.store, _all_tables()), _showing_progress(opened) as shown:
        yield shown


def _all_tables() -> Iterator["Table[Any]"]:
    """Lazy, so that the steps are imported only when there is damage to report."""
    from callisto_dagster.services.admin.upkeep import all_tables

    yield from all_tables()


@contextmanager
def _showing_progress(opened: "Workspace") -> Iterator["Workspace"]:
    if not sys.stderr.isatty():
        yield opened
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield replace(opened, progress=lambda words: status.update(Text(words)))


def readable_workspace() -> "Workspace":
    """For a long-running command: refuses a store from a newer release at the start, not at each request."""
    from callisto_dagster.services.workspace import open_workspace

    opened = open_workspace()
    opened.store.snapshot()
    return opened


def report(result: Result, output: str, as_text: Callable[[Result], "RenderableType"]) -> None:
    """Prints a typed result as JSON, or as `as_text` draws it."""
    if output == Format.json:
        print(msgspec.json.format(msgspec.json.encode(result).decode(), indent=2))
    else:
        show(as_text(result))


def report_blocks(result: object, output: str, blocks: Iterable["Block"]) -> None:
    from callisto_dagster.render.formats.terminal import document_text

    report(result, output, lambda _: document_text(blocks))


def show(drawing: "RenderableType") -> None:
    """Prints a result. Strings are never read as markup, since they hold users' names and SQL."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    Console(width=width, markup=False, highlight=False, emoji=False).print(drawing)


def warn(message: str) -> None:
    print(message, file=sys.stderr)
