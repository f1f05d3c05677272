"""Compares the clauses and the steps of a table's edited SQL at the base and at the head."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.quoting.own_files import OwnFiles
from callisto_dagster.impact.explain.quoting.stand_ins import readable, stands_for_code
from callisto_dagster.impact.explain.quoting.text_diff import TextDifference, difference, likeness, opening
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.units.unit import EditedSql, Output, TableState
from callisto_dagster.model.fetched import PLACEHOLDER
from callisto_dagster.readers.part import grouped
from callisto_dagster.sql import Clause
from callisto_dagster.sql.expressions.excerpts import Excerpt

_CLAUSE_NAMES = {
    "having": "HAVING filter", "distinct": "DISTINCT", "qualify": "QUALIFY filter", "limit": "LIMIT",
    "set_operation": "set operation",
}  # fmt: skip
_IN_MODE = {"hook": "a hook's ", "post_hook": "a hook's ", "incremental": "incremental "}
_QUALIFIER = re.compile(r"'(?:[^']|'')*'|(\b[a-z_]\w*\.)(?=([a-z_\"`]\w*)\b(?![.(]))")
_LONGEST_QUALIFIED = 100
# Two clauses or steps that have less in common are not taken for versions of each other.
_ALIKE = 0.5
# Finding the closest pairs takes quadratic time.
_MOST_PAIRED = 40


class ClauseEdit(NamedTuple):
    words: str
    # At the head.
    line: int | None
    # It only reads its columns under other names.
    is_renaming: bool


class _QuotedClause(NamedTuple):
    # Such as "filter", or "a hook's DELETE".
    name: str
    excerpt: Excerpt
    line: int


class EditedStatements:
    def __init__(self, pair: TablePair, files: OwnFiles) -> None:
        self._pair = pair
        own = (output.unit.file for output in pair.outputs if output.unit.differs)
        self._may_show = partial(files.may_show, tuple(dict.fromkeys(filter(None, own))))
        self._steps = cache(self._find_steps)

    def of_column(self, name: str, copied: tuple[str, str]) -> str | None:
        """How the expressions behind a column differ. `copied` has its inputs on each side, as SQL."""
        before, after = self._steps(name)
        if bool(before) != bool(after):
            old, new = before[0].text if before else copied[0], after[0].text if after else copied[1]
            return str(difference(old, new)) if old != new else None
        found = _step_difference(before, after)
        if found is None:
            return None
        step, said = found
        is_last = step in (before[0], after[0]) or step.label in ("", name.strip('"').lower())
        return str(said) if is_last else f"is made from {words.code(step.label)}, which {said}"

    def keeps_its_steps(self, name: str) -> bool:
        """Whether the same expressions compute the column, whatever their inputs are called."""
        before, after = (Counter(step.shape for step in side) for side in self._steps(name))
        return before.keys() == after.keys()

    def last_step(self, name: str) -> str | None:
        """The expression that gave the column its values at the base."""
        return next((step.text for step in self._steps(name)[0]), None)

    @cached_property
    def of_rows(self) -> str | None:
        """The expression that differs behind filters, joins and groupings that read as they did."""
        found = _step_difference(*self._steps(None))
        if found is None:
            return None
        step, said = found
        subject = words.code(step.label) if step.label else "an expression"
        return f"its rows depend on {subject}, which {said}"

    @cached_property
    def clauses(self) -> list[ClauseEdit]:
        """Each filter, join, grouping and the like that is added, removed or changed."""
        base, head = self._pair.base, self._pair.head
        lost, gained = (
            grouped((one.name, one) for one in _outermost(list(self._clauses_only_in(*sides))))
            for sides in ((base, head), (head, base))
        )
        edits: dict[str, ClauseEdit] = {}
        for name in dict.fromkeys((*gained, *lost)):
            lines = {one.excerpt: one.line for one in gained[name]}
            olds, news = ([one.excerpt for one in side[name]] for side in (lost, gained))
            for old, new in _paired(olds, news, _clause_likeness):
                said = _clause_words(name, old, new)
                is_renaming = bool(old and new and old.shape == new.shape)
                edits.setdefault(said, ClauseEdit(said, lines[new] if new else None, is_renaming))
        return list(edits.values())

    def quoted(self, clause: Clause) -> str:
        """A clause of either side, with its literals."""
        holders = (_holder(output, clause.fingerprint) for output in self._pair.outputs)
        sql = next(filter(None, holders), None)
        text = sql.excerpts.clause(clause.fingerprint, self._may_show).text if sql else clause.text
        return _shortened(readable(text))

    def _clauses_only_in(self, state: TableState, other: TableState) -> Iterator[_QuotedClause]:
        seen = {clause.fingerprint for one in other.outputs if one.unit.differs for clause in one.clauses}
        for output in (one for one in state.outputs if one.unit.differs):
            for clause in output.clauses:
                sql = _holder(output, clause.fingerprint)
                if sql is None or clause.fingerprint in seen:
                    continue
                seen.add(clause.fingerprint)
                excerpt = _readable(sql.excerpts.clause(clause.fingerprint, self._may_show))
                name = _CLAUSE_NAMES.get(clause.kind, clause.kind)
                if excerpt.label and clause.kind == "filter":
                    name = f"{excerpt.label.upper()} condition"
                yield _QuotedClause(_IN_MODE.get(sql.mode, "") + name, excerpt, clause.line)

    def _find_steps(self, name: str | None) -> list[list[Excerpt]]:
        """On each side, the steps behind a column, or behind the rows for None."""
        return [
            list(dict.fromkeys(step for output in state.outputs for step in self._steps_in(output, name)))
            for state in (self._pair.base, self._pair.head)
        ]

    def _steps_in(self, output: Output, name: str | None) -> Iterator[Excerpt]:
        field = (output.fields or {}).get(name or "")
        for sql in output.edited_sql:
            if name is None:
                steps = sql.excerpts.row_steps((one.rows for one in sql.relations), self._may_show)
            elif field and field.relation:
                steps = sql.excerpts.steps(
                    name, (one.value for one in field.relation.columns), self._may_show
                )
            else:
                columns = (one for table in reversed(sql.relations) for one in table.columns)
                steps = sql.excerpts.steps(
                    name, (one.value for one in columns if one.name == name), self._may_show
                )
            yield from map(_readable, steps)


def _holder(output: Output, fingerprint: str) -> EditedSql | None:
    return next((one for one in output.edited_sql if fingerprint in one.excerpts.clauses), None)


def _outermost(clauses: Sequence[_QuotedClause]) -> Iterator[_QuotedClause]:
    """Leaves out the filters of a subquery that stands in one of the other clauses."""
    with_queries = [one.excerpt.text for one in clauses if "SELECT " in one.excerpt.text][:_MOST_PAIRED]
    for clause in clauses:
        if not any(clause.excerpt.text in text.partition("SELECT ")[2] for text in with_queries):
            yield clause


def _readable(excerpt: Excerpt) -> Excerpt:
    """Also drops an alias that a reader has made up."""
    is_written = excerpt.label.isidentifier() and not (
        excerpt.label.startswith("_") or PLACEHOLDER.search(excerpt.label)
    )
    return excerpt._replace(text=readable(excerpt.text), label=excerpt.label if is_written else "")


def _step_difference(
    before: Sequence[Excerpt], after: Sequence[Excerpt]
) -> tuple[Excerpt, TextDifference] | None:
    """The step that best tells how two sides differ, and how it does."""
    old_texts, new_texts = ({step.exact for step in side} for side in (before, after))
    lost = [step for step in before if step.exact not in new_texts]
    gained = [step for step in after if step.exact not in old_texts]
    # A step that only reads its input under another name tells the least.
    pairs = sorted(
        _paired(lost, gained, _step_likeness),
        key=lambda pair: 1 if not (pair[0] and pair[1]) else 2 if pair[0].shape == pair[1].shape else 0,
    )
    for old, new in pairs:
        if old and new:
            return new, _compared(old, new)
        if new:
            return new._replace(label=""), TextDifference("gains", f"the step {words.code(new.text)}")
        if old:
            return old._replace(label=""), TextDifference("loses", f"the step {words.code(old.text)}")
    return None


def _step_likeness(old: Excerpt, new: Excerpt) -> float:
    return likeness(old.text, new.text) + (old.label == new.label != "")


def _clause_likeness(old: Excerpt, new: Excerpt) -> float:
    """Two joins of one table are versions of each other, whatever their conditions."""
    old_table, new_table = (one.text.partition("JOIN ")[2].partition(" ")[0] for one in (old, new))
    if old_table or new_table:
        return likeness(old.text, new.text) + (0.5 if old_table == new_table else -0.1)
    return likeness(old.text, new.text)


def _paired(
    olds: Sequence[Excerpt], news: Sequence[Excerpt], score: Callable[[Excerpt, Excerpt], float]
) -> list[tuple[Excerpt | None, Excerpt | None]]:
    """Each new one with the old one that it replaces, if any; then the old ones that are left."""
    scored = [(score(old, new), old, new) for old in olds[:_MOST_PAIRED] for new in news[:_MOST_PAIRED]]
    is_only_pair = len(scored) == 1 and "JOIN " not in news[0].text
    replaced: dict[Excerpt, Excerpt] = {}
    for alike, old, new in sorted(scored, key=lambda one: -one[0]):
        if (alike >= _ALIKE or is_only_pair) and new not in replaced and old not in replaced.values():
            replaced[new] = old
    left = [(old, None) for old in olds if old not in replaced.values()]
    return [*((replaced.get(new), new) for new in news), *left]


def _shortened(text: str) -> str:
    """A long join reads better without the table's name before each column, unless it then says `id = id`.

    >>> _shortened(f"JOIN b ON {'a' * 99}.id = b.id AND a.day > b.since")
    'JOIN b ON id = b.id AND day > since'
    """
    start, on, condition = text.partition(" ON ")
    if "JOIN " not in start or len(text) <= _LONGEST_QUALIFIED:
        return text

    def unqualified(found: re.Match[str]) -> str:
        is_repeated = condition.endswith((f".{found[2]} = ", f" {found[2]} = "), 0, found.start())
        return "" if found[1] and not is_repeated else found[0]

    return start + on + _QUALIFIER.sub(unqualified, condition)


def _compared(old: Excerpt, new: Excerpt) -> TextDifference:
    if old.text != new.text:
        short = [_shortened(one.text) for one in (old, new)]
        return difference(*short) if short[0] != short[1] else difference(old.text, new.text)
    if stands_for_code(new.text):
        return TextDifference("changes", f"in the code behind {words.code(new.text)}")
    if old.shape == new.shape:
        return TextDifference("changes", f"in what {words.code(new.text)} reads")
    where = "" if new.text == "?" else f" of {words.code(new.text)}"
    return TextDifference("changes", f"in a hidden constant{where}")


def _clause_words(name: str, old: Excerpt | None, new: Excerpt | None) -> str:
    if old and new:
        verb, rest = _compared(old, new)
        if verb != "changes":
            return f"{name} {opening(old.text)} {verb} {rest}"
        return f"{name} changed{': ' if rest.startswith('from') else ' '}{rest}"
    text = _shortened("".join(one.text for one in (old, new) if one))
    if name.endswith("DELETE condition"):
        verb = "removes the rows where" if new else "is gone, or no longer requires"
        return f"{name.removesuffix(' condition')} {verb} {words.code(text)}"
    return f"{name} {'added' if new else 'removed'}" + (
        "" if name.endswith(text) else f": {words.code(text)}"
    )
