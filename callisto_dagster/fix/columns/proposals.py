"""The ways to mend one reader of renamed columns, the smallest edit first."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import islice, product

from msgspec.structs import replace

from callisto_dagster.fix.columns.marked import MarkedFiles
from callisto_dagster.fix.columns.old_names import with_old_names_at_reads
from callisto_dagster.fix.columns.roles import marker
from callisto_dagster.fix.columns.search import Choice, EditSearch, MarkedSql, texts_of, untaken_branches
from callisto_dagster.fix.formats.notebooks import renamed_in_cells
from callisto_dagster.fix.formats.python import renamed_after_reading
from callisto_dagster.fix.patch import TextEdit, exact_text
from callisto_dagster.fix.readers import AffectedReader, Goal, ReaderOutcome
from callisto_dagster.fix.renames import ColumnRenames
from callisto_dagster.fix.text import NewName, bare
from callisto_dagster.model.code import Rendering
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.sql import Column, Relation

# Each way to rename a DataFrame's columns that is tried costs one more reading of the files.
_MOST_WAYS = 5


@dataclass(frozen=True)
class RenamedTable:
    # As the head has it, with the patch so far.
    relation: Relation
    with_old_names: Relation
    renames: ColumnRenames
    # What a file may call it.
    words: frozenset[str]


@dataclass(frozen=True)
class ProposedEdit:
    edits: frozenset[TextEdit]
    goal: Goal
    # What the reader is expected to give with the edits.
    outcome: ReaderOutcome
    # The references stay as they are, and the table is given its old names.
    keeps_references: bool = False

    @property
    def needs_proof(self) -> bool:
        return bool(self.edits) or not self.goal.is_met(self.goal.unmended)


class ReaderMending:
    """One reader, on tables with one set of renames."""

    def __init__(
        self,
        reader: AffectedReader,
        renamed: Mapping[str, RenamedTable],
        others: Callable[[str], Relation | None],
        head: Codebase,
        marked: MarkedFiles,
    ) -> None:
        self.reader, self.renamed = reader, renamed
        self._others, self._marked = others, marked
        self._names = tuple(dict.fromkeys(n for table in renamed.values() for n in table.renames.values()))
        self._own = renamed[reader.writes[0]].renames if reader.writes[0] in renamed else {}
        self._sites = marked.sites_in(reader.files)
        self._nearest: Choice = {}
        self._outcomes: dict[tuple[str, ...], ReaderOutcome] = {}
        self._text = exact_text(head.tree, reader.file)
        self.rendering = reader.render(head, self._new_tables)
        self.goal = self._goal(reader.render(head, self._old_tables), self.rendering)

    def _new_tables(self, key: str) -> Relation | None:
        return self.renamed[key].relation if key in self.renamed else self._others(key)

    def _old_tables(self, key: str) -> Relation | None:
        return self.renamed[key].with_old_names if key in self.renamed else self._others(key)

    def _bind(self, rendering: Rendering) -> ReaderOutcome:
        texts = tuple(texts_of(rendering))
        if texts not in self._outcomes:
            self._outcomes[texts] = self.reader.bind(rendering, self._new_tables)
        return self._outcomes[texts]

    def outcome_in(self, patched: Codebase) -> ReaderOutcome:
        return self._bind(self.reader.render(patched, self._new_tables))

    def _goal(self, for_old_names: Rendering, for_new_names: Rendering) -> Goal:
        wanted = self.reader.bind(for_old_names, self._old_tables, self._own)
        unmended = self._bind(for_new_names)
        words = {word for name in self._names for word in (name.old, name.new)}
        missing = {error for error in wanted.errors if error[0] == "unknown_column" and error[1] in words}
        is_routine = any(table.relation.definitions for table in self.renamed.values())
        if not (missing and unmended.errors):
            return Goal(wanted, unmended, self._names, has_values=not is_routine)
        kept = unmended.errors.copy()
        for name in self._names:
            del kept["unknown_column", name.old]
        return Goal(changed(unmended, errors=kept), unmended, self._names, has_values=False)

    def proposals(self, keeps_names: bool) -> Iterator[ProposedEdit]:
        """With `keeps_names`, those come first in which no `*` passes a new name on."""
        # Python code may use a name where no SQL shows it.
        is_program = self.reader.file.endswith((".py", ".ipynb"))
        uses_a_name = any(self._sites[number].is_bare and self._names_at(number) for number in self._sites)
        keeps_names |= is_program and (uses_a_name or not self.goal.is_met(self.goal.unmended))
        goal = changed(self.goal, keeps_names=keeps_names)
        yield from self._at_references(goal)
        for edits in filter(None, self._at_reads() if goal.has_values else ()):
            yield ProposedEdit(edits, goal, goal.wanted, keeps_references=True)
        if keeps_names:
            yield from self._at_references(self.goal)
        if self.goal.is_met(self.goal.unmended):  # Only a branch that is not taken may fail.
            yield ProposedEdit(frozenset(), self.goal, self.goal.unmended)
        # The rest of what it lacks may be a setting in YAML, which the patch edits too.
        if self._own:
            yield ProposedEdit(self._edits(self._nearest), self.goal, self.goal.unmended)

    def _at_references(self, goal: Goal) -> Iterator[ProposedEdit]:
        is_met = goal.is_met(goal.unmended)
        if not self._sites or (is_met and not self.rendering.branches):
            yield from [ProposedEdit(frozenset(), goal, goal.unmended)] if is_met else ()
            return
        yield from self._in_copy(self._marked.codebase, goal, {})
        steering = {n: text for n, text in self._marked.steering.items() if n in self._sites}
        if steering and not is_met:
            yield from self._in_copy(self._marked.steered, goal, steering)

    def _in_copy(self, marked: Codebase, goal: Goal, written: Choice) -> Iterator[ProposedEdit]:
        """Searches the usual rendering, then other branches. `written` has the copy's own edits."""
        rendering = self.reader.render(marked, self._new_tables)
        sql = MarkedSql(rendering, self._marked.sites)
        choice, is_proved = self._searched(sql, goal, {})
        unseen = self._sites.keys() - sql.numbers - written.keys()
        for branch in untaken_branches(rendering) if unseen else ():
            other = MarkedSql(branch, self._marked.sites)
            if unseen & other.numbers:
                unedited = other.filled({})
                choice, in_branch = self._searched(other, self._goal(unedited, unedited), choice)
                is_proved, unseen = is_proved and in_branch, unseen - other.numbers
        self._nearest = self._nearest or choice
        if is_proved:
            yield ProposedEdit(self._edits(choice | written), goal, self._bind(sql.filled(choice)))

    def _searched(self, sql: MarkedSql, goal: Goal, start: Choice) -> tuple[Choice, bool]:
        search = EditSearch(sql, self._sites, goal, self.reader.definition.dialect, self._bind)
        choice = search.best(start, lambda: self._reached(sql))
        return choice, not any(search.distance(choice))

    def _names_at(self, number: int) -> list[NewName]:
        return [name for name in self._names if bare(name.old).lower() == self._sites[number].word.lower()]

    def _reached(self, sql: MarkedSql) -> dict[int, NewName]:
        """The sites from which a renamed column can be seen: each table gets a column for each marker."""
        numbers = sorted(sql.numbers & self._sites.keys())
        stand_ins: dict[str, tuple[int, NewName]] = {}
        tables = {}
        for key, table in self.renamed.items():
            own = [(n, name) for n in numbers for name in self._names_at(n) if (name.old,) in table.renames]
            columns = [Column(marker(number, "a"), key) for number, _ in own]
            stand_ins |= {column.name: site for column, site in zip(columns, own, strict=True)}
            tables[key] = replace(table.relation, columns=(*table.relation.columns, *columns))
        rendering = sql.filled({number: name for name, (number, _) in stand_ins.items()})
        found = self.reader.bind(rendering, lambda key: tables.get(key) or self._others(key), explain=True)
        named = {column for table, column in found.columns if table in tables}
        named -= {name for _, name in found.errors}
        return dict(site for name, site in stand_ins.items() if name in named)

    def _edits(self, choice: Choice) -> frozenset[TextEdit]:
        return frozenset(self._sites[number].edit(text) for number, text in choice.items())

    def _at_reads(self) -> Iterator[frozenset[TextEdit]]:
        file = self.reader.file
        in_program = renamed_in_cells if file.endswith(".ipynb") else renamed_after_reading
        in_sql: set[TextEdit] = set()
        by_method: list[list[list[TextEdit]]] = []
        for key, table in self.renamed.items():
            names = [name for path, name in table.renames.items() if len(path) == 1]
            if names and key not in self.reader.writes:
                in_sql.update(
                    with_old_names_at_reads(self.reader, self._text, table.relation, table.words, names)
                )
                ways = [
                    one for word in sorted(table.words) for one in in_program(file, self._text, word, names)
                ]
                by_method += [ways] if ways else []
        for combined in islice(product(*by_method), _MOST_WAYS):
            yield frozenset(edit for way in combined for edit in way)
        yield frozenset(in_sql)
