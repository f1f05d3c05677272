"""The table of what a change affects: the few rows worth acting on, and the rest folded."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import PurePosixPath

from callisto_dagster.model import units
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Hop, Impact, Report, column_words
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    Fold,
    Grid,
    Piece,
    Strong,
    Words,
    code,
    listed,
)
from callisto_dagster.render.blocks.findings import (
    FAILS,
    ImpactGroup,
    by_reason,
    counted,
    essential,
    findings,
    foremost,
    unsaid_noun,
)
from callisto_dagster.render.blocks.report.layout import DisplayLimits, ReportSection, clipped, left_out
from callisto_dagster.render.blocks.report.places import Places, owners
from callisto_dagster.render.pictures.report_graph import column_paths

_MOST_COLUMNS = 3
_MOST_OWNERS = 3
_MOST_KINDS = 4
_LONGEST_CELL = 260
_READS = re.compile(r"(still reads|may still read) (`[^`]+`)")
_ARROWS = {"parsed": " → ", "declared": " → (declared) ", "inferred": " ⇢ (inferred) "}


class ImpactTable:
    def __init__(self, report: Report, places: Places) -> None:
        self._places = places
        self._found = findings(report)
        self._failing = {one.dataset for one in report.impacts if one.effect == "fails"}
        starts = {one.path[0].node.dataset for found in self._found for one in found.impacts if one.path}
        self._has_one_start = len(starts) == 1

    def section(self, limits: DisplayLimits) -> ReportSection:
        detailed = by_reason(self._found)
        found = (
            detailed if len(essential(detailed)) <= min(limits.lines, DisplayLimits.lines) else self._found
        )
        row = cache(lambda at: self._row(found[at]))
        places = {id(finding): at for at, finding in enumerate(found)}

        def rows(these: Sequence[ImpactGroup]) -> list[list[Words]]:
            return [row(places[id(finding)]) for finding in these]

        def shown(count: int) -> list[Block]:
            short = [
                [clipped(cell, _LONGEST_CELL) for cell in one] for one in rows(foremost(found, count)[0])
            ]
            return _grid(short)

        def folded(count: int) -> list[Fold]:
            if not (rest := foremost(found, count)[1]):
                return []
            inside = [*self._totals(), *_grid(rows(rest[: limits.folded]))]
            title = f"{'Also affected' if count else 'Affected'}: {listed(counted(rest), _MOST_KINDS)}"
            return [Fold(title, [*inside, *left_out(len(rest) - limits.folded, "line")])]

        return ReportSection(min(len(essential(found)), limits.lines), shown, folded)

    def paths(self, limits: DisplayLimits) -> list[Block]:
        """The graph's paths as text, if any has more hops than the table shows."""
        first = foremost(essential(self._found), limits.lines)[0]
        paths = [path for finding in first for path in column_paths(finding)[:_MOST_COLUMNS]]
        on_the_way = {hop.node for path in paths for hop in path[:-1]}
        paths = [path for path in paths if len(path) > 1 and path[-1].node not in on_the_way]
        if limits.folded and any(len(path) > 2 for path in paths):
            return [Bullets([self._path(path) for path in paths[: limits.folded]])]
        return []

    def _totals(self) -> list[Block]:
        """Of a long list, how many have each effect and whom to tell."""
        labels: dict[str, list[ImpactGroup]] = {}
        for finding in self._found if len(self._found) > 2 * DisplayLimits.lines else ():
            labels.setdefault(finding.label, []).append(finding)
        rows: list[list[Words]] = [
            [
                [_effect(label)],
                [listed(counted(found), _MOST_KINDS)],
                [units.count(columns) if (columns := sum(len(one.columns) for one in found)) else ""],
                owners([owner for finding in found for owner in finding.first.owners], 5),
            ]
            for label, found in labels.items()
        ]
        return _grid(rows, ["Effect", "In all", "Columns", "Owners"])

    def _row(self, finding: ImpactGroup) -> list[Words]:
        return [
            [_effect(finding.label)],
            self._subject(finding),
            self._why(finding),
            owners(finding.first.owners, _MOST_OWNERS),
        ]

    def _subject(self, finding: ImpactGroup) -> Words:
        columns, first = finding.columns, finding.first
        if len(columns) <= 1:
            name, which = self._places.node(first.node), ""
        elif first.through_rows and len(columns) > _MOST_COLUMNS:
            name, which = self._places.dataset(first.dataset), f": {len(columns):,} columns"
        else:
            named = [code(column_words(column)) for column in columns]
            most = _MOST_COLUMNS - (len(named) > _MOST_COLUMNS)
            name, which = self._places.dataset(first.dataset), f": {listed(named, most)}"
        notes = [
            *filter(None, [unsaid_noun(first.kind, self._places.names.of(first.dataset))]),
            *([f"read {units.plural(first.uses, 'time')}"] if first.uses else []),
            *(["stale"] if first.stale else []),
        ]
        subject = name if _names_its_file(first) else self._places.linked(name, first.file)
        return [subject, which + (f" ({', '.join(notes)})" if notes else "")]

    def _why(self, finding: ImpactGroup) -> Words:
        first = finding.first
        words: list[Piece] = [self._cause(first)]
        if place := first.defined_in:
            words += [f" ({code(f'{place.file}:{place.line}')} in {code(place.repository)})"]
        elif _names_its_file(first):
            words += self._places.in_brackets(first.file, first.line)
        others = len({impact.reason for impact in finding.impacts}) - 1
        if others and first.effect != "changed":
            words += [f"; {units.plural(others, 'more reason')}"]
        return words

    def _cause(self, impact: Impact) -> str:
        """The reason, which names the last step; and where it all starts, if that is not plain."""
        earlier = list(dict.fromkeys(hop.node.dataset for hop in impact.path))[:-1]
        reason = _merged(impact.reason)
        if impact.effect == "blocked":
            failing = next((one for one in reversed(earlier) if one in self._failing), None)
            is_far = failing and failing != earlier[-1]
            return (
                f"{reason}, which waits for {self._places.dataset(failing)}" if failing and is_far else reason
            )
        if len(earlier) < 2 or impact.effect == "fails" or self._has_one_start:
            return reason
        start = self._places.node(impact.path[0].node)
        if impact.effect == "changed" and reason.startswith(("its rows come from ", "through ")):
            return f"the edit to {start}, {self._last_step(impact, earlier[-1])}"
        return f"{reason}, after the edit to {start}"

    def _last_step(self, impact: Impact, source: Dataset) -> str:
        is_by_column = impact.reason.startswith("through ")
        return impact.reason if is_by_column else f"through {self._places.dataset(source)}"

    def _path(self, path: Sequence[Hop]) -> Words:
        stops = [_ARROWS[hop.evidence] + self._places.node(hop.node) for hop in path]
        stops[0] = self._places.node(path[0].node)
        return stops if len(stops) <= 8 else [*stops[:4], f" → {len(stops) - 7} more", *stops[-3:]]


def _merged(reason: str) -> str:
    """
    >>> _merged("still reads `a`; still reads `b`")
    'still reads `a` and `b`'
    """
    found = [_READS.fullmatch(part) for part in reason.split("; ")]
    reads = [(one[1], one[2]) for one in found if one]
    if len(reads) < len(found) or len({verb for verb, _ in reads}) != 1:
        return reason
    return f"{reads[0][0]} {listed([name for _, name in reads], len(reads))}"


def _names_its_file(impact: Impact) -> bool:
    """Whether the file is worth its space: it has a line to look at, or its name is not the table's."""
    if not impact.file:
        return False
    is_named_alike = impact.dataset.name.lower().endswith(PurePosixPath(impact.file).stem.lower())
    return bool(impact.line and impact.effect == "fails") or not is_named_alike


def _effect(label: str) -> Piece:
    return Strong(label) if label == FAILS else label


def _grid(
    rows: Sequence[Sequence[Words]], headers: Sequence[str] = ("Effect", "Downstream", "Why", "Owner")
) -> list[Block]:
    """The column of owners is left out if it is empty."""
    if not rows:
        return []
    has_owners = any(row[-1] for row in rows)
    return [Grid(headers, rows) if has_owners else Grid(headers[:-1], [row[:-1] for row in rows])]
