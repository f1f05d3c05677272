"""What one evaluation of a program did, apart from the frames that it built."""

import ast
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from callisto_dagster.readers.dataframe.python.marks import Place

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.frame import Frame


@dataclass(frozen=True)
class Effect:
    """Something that the program does and that may shape data, but that no SQL expresses."""

    what: str  # a noun phrase with no literal in it: "the call to `screen`"
    text: str  # all that it depends on, as `describe` gives it
    place: Place
    only_if_lost: bool = False
    takes_rows: bool = False  # it is handed the frames that its text names
    is_call: bool = False


@dataclass(frozen=True)
class Action:
    """SQL that the program runs.

    A `write` fills `target`. A `result` is a query whose rows go to code that we cannot follow. A `check`
    must bind, and its rows shape nothing.
    """

    kind: Literal["write", "result", "check"]
    target: str
    sql: str
    dialect: str
    frames: int  # the `lineage` of the frames in it
    place: Place
    guessed_reads: frozenset[str] = frozenset()
    states_dialect: bool = False  # see `FrameSql`


@dataclass(frozen=True)
class Decision:
    """A condition that only a run can settle, and the outcome that this evaluation assumed."""

    text: str
    outcomes: tuple[str, ...]
    chosen: int
    place: Place


@dataclass
class RunTrace:
    events: list[Effect | Action] = field(default_factory=list)
    decisions: dict[str, Decision] = field(default_factory=dict)
    frames: list["Frame"] = field(default_factory=list)
    # The functions that were entered or hashed, and the statements of modules and classes that were run.
    covered: set[Place] = field(default_factory=set)
    # The branches of `if` statements, by their first line: those run, and those that constants ruled out.
    taken: set[Place] = field(default_factory=set)
    untaken: dict[Place, list[ast.stmt]] = field(default_factory=dict)
    # The names that it asks of the repository's modules and that those lack, each in a sentence.
    missing: dict[str, Place] = field(default_factory=dict)
    called: set[Place] = field(default_factory=set)
    files: set[str] = field(default_factory=set)  # all that were read, Python or not
    sql_lines: set[Place] = field(default_factory=set)  # of the literals that became SQL
    details: dict[tuple[str, str | None], Place] = field(default_factory=dict)  # see `Evaluator.note_detail`
    reads: int = 0  # how many tables, files and queries were read

    def extend(self, later: "RunTrace") -> None:
        """Adds what a stretch of the run did that assumed no outcome and built no frame."""
        self.events += later.events
        self.covered |= later.covered
        self.taken |= later.taken
        self.untaken |= later.untaken
        self.missing |= {key: place for key, place in later.missing.items() if key not in self.missing}
        self.called |= later.called
        self.files |= later.files
        self.sql_lines |= later.sql_lines
        self.details |= {key: place for key, place in later.details.items() if key not in self.details}
        self.reads += later.reads
