"""What an impact report says and in which order, for the comment, the terminal and chat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote

from callisto_dagster.model import units
from callisto_dagster.model.graph import is_consumer
from callisto_dagster.model.report import Hop, Report
from callisto_dagster.model.stored_reports import PullReport, Reviews
from callisto_dagster.model.units import moment, plural
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    Fold,
    Grid,
    Link,
    Owner,
    Paragraph,
    Picture,
    Piece,
    Strong,
    Words,
    code,
    grid,
    joined,
    lead,
    listed,
)
from callisto_dagster.render.blocks.findings import (
    FAILS,
    ImpactGroup,
    by_reason,
    counted,
    findings,
    foremost,
    names_in,
    unsaid_noun,
)
from callisto_dagster.render.blocks.headline import headline
from callisto_dagster.render.blocks.jobs import comparison_blocks
from callisto_dagster.render.blocks.lineage import unmapped_blocks
from callisto_dagster.render.blocks.report_runtime import runtime_blocks
from callisto_dagster.render.pictures.report_graph import column_paths

_MOST_COLUMNS = 4
_MOST_OWNERS = 3
_MOST_NAMES = 5
# Warnings that are listed as notes, since they need no step before deploying.
_NOTES = ("already_broken", "conflict", "manifest", "owners", "unmatched", "unread_reader")
_UNSTATED = {"sql": "which its syntax shows", "guess": "a guess", "default": "the default"}


@dataclass(frozen=True)
class DisplayLimits:
    """The most table rows, list items and jobs to show, and the most lines in a collapsed section."""

    lines: int = 12
    items: int = 6
    jobs: int = 3
    folded: int = 100


_CHAT_LIMITS = DisplayLimits(lines=30, items=12, jobs=5, folded=30)


class ReportBlocks:
    """`files_url` is the address under which the head's files can be seen. It ends in that commit."""

    def __init__(self, report: Report, files_url: str | None = None) -> None:
        self._report = report
        self._files_url = files_url
        self._names = names_in(report)
        self._found = findings(report)

    def body(self, limits: DisplayLimits) -> list[Block]:
        report = self._report
        unread = [self._unread(index) for index in range(len(report.unanalysed))]
        fixed = [[f"{code(self._names.of(item.dataset))}: {item.reason}"] for item in report.fixed]
        steps = [[item.words] for item in report.warnings if item.kind not in _NOTES]
        notes = [[item.words] for item in report.warnings if item.kind in _NOTES]
        # What was only reformatted matters least.
        edits = sorted(report.edits, key=lambda edit: edit.kind == "refactored")
        return [
            *_list(None, [[edit.words] for edit in edits], "edit", limits),
            *self._table(limits),
            *_list("Not analysed, so more may be affected:", unread, "item", limits),
            *_list("Before you deploy:", steps, "warning", limits),
            *_list("Note:", notes, "note", limits),
            *_list("Already fixed in this change:", fixed, "fix", limits),
            Picture(),
            *self._paths(limits),
            *runtime_blocks(report.runtime, limits.jobs, limits.folded // 10),
            *unmapped_blocks(report.not_yet_mapped, _MOST_NAMES),
        ]

    def footer(self) -> list[str]:
        report = self._report
        commit = f"Commit {report.head_commit[:7]}" if report.head_commit else "Not committed"
        files = f"{report.files_analysed:,} of {len(report.files):,} changed files analysed"
        if report.lineage_age_seconds is None:
            age = "no stored lineage, so only this repository was checked"
        else:
            age = f"lineage {units.span(report.lineage_age_seconds)} old"
        if report.files:
            return [commit, files, *self._dialects(), age]
        return [commit] if report.head_commit else []

    def _dialects(self) -> list[str]:
        """Names only the dialects that were guessed, so that the reader can correct a wrong one."""
        found = self._report.dialects
        return [
            f"read as {one.dialect} SQL, {_UNSTATED[one.source]}" for one in found if one.source in _UNSTATED
        ]

    def _table(self, limits: DisplayLimits) -> Iterator[Block]:
        found = self._found
        if len(detailed := by_reason(found)) <= limits.lines:
            yield from [self._grid(detailed)] if detailed else []
            return
        shown, rest = foremost(found, limits.lines)
        if rest:
            yield self._totals()
        yield self._grid(shown)
        if rest and limits.folded:
            folded, cut = foremost(rest, limits.folded)
            yield Fold(f"{len(rest):,} more", [self._grid(folded), *_cut(len(cut), "line")])
        else:
            yield from _cut(len(rest), "line")

    def _totals(self) -> Grid:
        labels: dict[str, list[ImpactGroup]] = {}
        for finding in self._found:
            labels.setdefault(finding.label, []).append(finding)
        rows: list[list[Words]] = [
            [
                [_effect(label)],
                [listed(counted(found), _MOST_NAMES)],
                [units.count(columns) if (columns := sum(len(f.columns) for f in found)) else ""],
                _owners([owner for finding in found for owner in finding.first.owners], _MOST_NAMES),
            ]
            for label, found in labels.items()
        ]
        return _without_empty_last(["Effect", "In all", "Columns", "Owners"], rows)

    def _grid(self, found: Sequence[ImpactGroup]) -> Grid:
        rows: list[list[Words]] = [
            [[_effect(f.label)], [self._subject(f)], self._why(f), _owners(f.first.owners, _MOST_OWNERS)]
            for f in found
        ]
        return _without_empty_last(["Effect", "Downstream", "Why", "Owner"], rows)

    def _subject(self, finding: ImpactGroup) -> str:
        name, columns, first = self._names.of(finding.first.dataset), finding.columns, finding.first
        if len(columns) <= 1:
            subject = code(self._names.of_node(first.node))
        elif first.through_rows and len(columns) > _MOST_COLUMNS:
            subject = f"{code(name)}: {len(columns):,} columns"
        else:
            subject = f"{code(name)}: {listed([code(column) for column in columns], _MOST_COLUMNS)}"
        notes = [
            *filter(None, [unsaid_noun(first.kind, name)]),
            *([f"read {units.plural(first.uses, 'time')}"] if first.uses else []),
            *(["stale"] if first.stale else []),
        ]
        return subject + (f" ({', '.join(notes)})" if notes else "")

    def _why(self, finding: ImpactGroup) -> Words:
        first, others = finding.first, len({impact.reason for impact in finding.impacts}) - 1
        words: list[Piece] = [first.reason]
        if place := first.defined_in:
            words += [f" ({code(f'{place.file}:{place.line}')} in {code(place.repository)})"]
        elif first.file and first.line and (first.effect == "fails" or is_consumer(first.kind)):
            words += [" (", self._place(first.file, first.line, PurePosixPath(first.file).name), ")"]
        return words + ([f"; {units.plural(others, 'more reason')}"] if others else [])

    def _place(self, file: str, line: int | None, shown: str) -> Piece:
        words = code(f"{shown}:{line}" if line else shown)
        if not self._files_url:
            return words
        files_url = self._files_url
        if file in self._report.target_files:
            files_url = f"{files_url.rpartition('/')[0]}/{self._report.target_commit}"
        return Link(words, f"{files_url}/{quote(file)}" + (f"#L{line}" if line else ""))

    def _unread(self, index: int) -> Words:
        item = self._report.unanalysed[index]
        place = [self._place(item.file, item.line, item.file), ": "] if item.file else []
        feeds = listed([code(self._names.of(dataset)) for dataset in item.downstream], _MOST_NAMES)
        return [*place, item.reason.rstrip(".") + ".", *([f" Downstream of it: {feeds}."] if feeds else [])]

    def _paths(self, limits: DisplayLimits) -> Iterator[Block]:
        """The graph's paths as text, if any has more hops than the table shows."""
        paths = [
            path for f in foremost(self._found, limits.lines)[0] for path in column_paths(f)[:_MOST_COLUMNS]
        ]
        on_the_way = {hop.node for path in paths for hop in path[:-1]}
        paths = [path for path in paths if len(path) > 1 and path[-1].node not in on_the_way]
        if limits.folded and any(len(path) > 2 for path in paths):
            yield Fold(
                "How the change gets there", [Bullets([self._path(p) for p in paths[: limits.folded]])]
            )

    def _path(self, path: Sequence[Hop]) -> Words:
        arrows = {"parsed": " → ", "declared": " → (declared) ", "inferred": " ⇢ (inferred) "}
        stops = [arrows[hop.evidence] + code(self._names.of_node(hop.node)) for hop in path]
        stops[0] = code(self._names.of_node(path[0].node))
        return stops if len(stops) <= 8 else [*stops[:4], f" → {len(stops) - 7} more", *stops[-3:]]


def _effect(label: str) -> Piece:
    return Strong(label) if label == FAILS else label


def _owners(owners: Sequence[str], most: int) -> Words:
    owners = list(dict.fromkeys(owners))
    more = [f" and {len(owners) - most:,} more"] if len(owners) > most else []
    return [*joined(([Owner(name)] for name in owners[:most]), ", "), *more]


def _without_empty_last(headers: list[str], rows: Sequence[Sequence[Words]]) -> Grid:
    return Grid(headers, rows) if any(row[-1] for row in rows) else Grid(headers[:-1], [r[:-1] for r in rows])


def _list(title: str | None, items: Sequence[Words], what: str, limits: DisplayLimits) -> Iterator[Block]:
    if len(items) <= 1:
        yield from (Paragraph([Strong(title), " ", *item] if title else item) for item in items)
        return
    yield from [Paragraph([Strong(title)])] if title else []
    yield Bullets(items[: limits.items])
    rest = items[limits.items :]
    if rest and limits.folded:
        folded = [Bullets(rest[: limits.folded]), *_cut(len(rest[limits.folded :]), what)]
        yield Fold(_more(len(rest), what), folded)
    else:
        yield from _cut(len(rest), what)


def _more(count: int, what: str) -> str:
    return units.plural(count, f"more {what}", "more fixes" if what == "fix" else None)


def _cut(count: int, what: str) -> list[Block]:
    said = f"Left out for space: {_more(count, what)}. `callisto impact --format json` lists everything."
    return [Paragraph([said])] if count else []


def report_blocks(report: Report, opening: str, *, footer: bool = True) -> Iterator[Block]:
    """What the pull request comment says, without its graph. `opening` comes before the headline."""
    blocks = ReportBlocks(report)
    yield lead(f"{opening}: {headline(report)}.")
    yield from (block for block in blocks.body(_CHAT_LIMITS) if not isinstance(block, Picture))
    if footer and (parts := blocks.footer()):
        yield Paragraph([" · ".join(parts)])


def pull_blocks(answer: PullReport) -> Iterator[Block]:
    name = f"Pull request {answer.number}" + (f" of {answer.repository}" if answer.repository else "")
    if answer.report:
        yield from report_blocks(answer.report, name)
        return
    jobs = plural(len(answer.comparisons), "job")
    yield lead(f"{name} has no stored report. It brought a new version of {jobs}.")
    for comparison in answer.comparisons[: _CHAT_LIMITS.jobs]:
        yield from comparison_blocks(comparison, detailed=False)


def pull_list_blocks(answer: Reviews) -> Iterator[Block]:
    yield lead(f"{plural(answer.total, 'pull request')} reviewed.")
    rows = [
        [code(f"{r.repository}#{r.number}"), r.title or "", r.state or "", r.headline, moment(r.reviewed_at)]
        for r in answer.reports
    ]
    yield from grid(["Pull request", "Title", "State", "Report", "Reviewed"], rows)
