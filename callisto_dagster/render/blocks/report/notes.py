"""A report's short lists: the last push, tagged data, what was not analysed, warnings and fixed readers."""

from collections.abc import Sequence

from callisto_dagster.model.code_spans import SPAN
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Caution, Report, TaggedFlow, Unanalysed, WarningKind, column_words
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import Paragraph, Strong, Words, code, listed
from callisto_dagster.render.blocks.findings import unsaid_noun
from callisto_dagster.render.blocks.report.layout import (
    DisplayLimits,
    ReportSection,
    clipped,
    length,
    list_section,
)
from callisto_dagster.render.blocks.report.places import Places, owners

_MOST_NAMES = 3
_LONGEST_FIXES = 200
# Warnings that are listed as notes, since they need no step before deploying.
_NOTES = ("already_broken", "conflict", "manifest", "owners", "unmatched", "unread_reader")
# One line for all the warnings of a kind, where there are several.
_OF_SEVERAL: dict[WarningKind, str] = {
    "full_refresh": "{} each need a full refresh.",
    "history": "{} keep their earlier rows, which new ones will not match. Rebuild or backfill them.",
    "recreate_view": "{} are `select *` views whose columns change: each fails until its file is run again.",
    "already_broken": "{} do not bind at the base either.",
}


def since_push_section(report: Report) -> ReportSection:
    since = report.since_push
    if not (since and (since.broken or since.mended)):
        return ReportSection(0, lambda _: ())
    lists = {"newly broken": since.broken, "mended": since.mended}
    said = [
        f"{what}: {listed(list(map(code, names)), _MOST_NAMES)}" for what, names in lists.items() if names
    ]
    words = clipped([Strong(f"Since {since.commit[:7]},"), f" {'; '.join(said)}."])
    return ReportSection(1, lambda count: [Paragraph(words)] * count)


def tagged_section(report: Report, places: Places, limits: DisplayLimits) -> ReportSection:
    alike: dict[tuple[str, Dataset], list[TaggedFlow]] = {}
    for flow in report.tagged:
        alike.setdefault((flow.tag, flow.dataset), []).append(flow)
    items = [_flow(flows, places) for flows in alike.values()]
    return list_section("Tagged data in a new place:", items, limits, most=3, fold_title="Tagged data")


def _flow(flows: Sequence[TaggedFlow], places: Places) -> Words:
    first = flows[0]
    origins = listed(list(dict.fromkeys(places.node(flow.origin) for flow in flows)), 2)
    columns = [code(column_words(flow.column)) for flow in flows if flow.column]
    if len(columns) == 1:
        place = places.node(Node(first.dataset.namespace, first.dataset.name, first.column))
    else:
        place = places.dataset(first.dataset) + (f", as {listed(columns, _MOST_NAMES)}" if columns else "")
    noun = unsaid_noun(first.kind, places.names.of(first.dataset))
    verb = "reaches" if columns else "may reach"
    said = f"{code(first.tag)} data from {origins} {verb} {f'the {noun} ' if noun else ''}{place}"
    owned = [", owned by ", *owners(first.owners, 2)] if first.owners else []
    return [said, *places.in_brackets(first.file, first.line), *owned, "."]


def unanalysed_section(report: Report, places: Places, limits: DisplayLimits) -> ReportSection:
    alike: dict[str, list[Unanalysed]] = {}
    for item in report.unanalysed:
        alike.setdefault(item.reason, []).append(item)
    return list_section(
        "Not analysed, so more may be affected:",
        [_unread(items, places) for items in alike.values()],
        limits,
        most=3,
        fold_title="Not analysed",
        in_full=[_unread([item], places) for item in report.unanalysed],
    )


def _unread(items: Sequence[Unanalysed], places: Places) -> Words:
    first = items[0]
    others = f" and {plural(len(items) - 1, 'more file')}" if items[1:] else ""
    place = [places.path(first.file, first.line), f"{others}: "] if first.file else []
    feeds = listed([places.dataset(dataset) for dataset in first.downstream], _MOST_NAMES)
    after = [f" Downstream of it: {feeds}."] if feeds and not others else []
    return [*place, first.reason.rstrip(".") + ".", *after]


def warning_sections(report: Report, limits: DisplayLimits) -> tuple[ReportSection, ReportSection]:
    """What to do before deploying, and what only needs to be known."""
    # A full refresh also brings the earlier rows into line.
    rebuilt = {one.dataset for one in report.warnings if one.kind == "full_refresh"}
    warnings = [one for one in report.warnings if one.kind != "history" or one.dataset not in rebuilt]
    steps = [one for one in warnings if one.kind not in _NOTES]
    notes = [one for one in warnings if one.kind in _NOTES]
    return (
        _warnings("Before you deploy:", steps, limits, "Steps before deploying"),
        _warnings("Note:", notes, limits, "Notes"),
    )


def _warnings(
    title: str, warnings: Sequence[Caution], limits: DisplayLimits, fold_title: str
) -> ReportSection:
    by_kind: dict[WarningKind, list[str]] = {}
    for warning in warnings:
        by_kind.setdefault(warning.kind, []).append(warning.words)
    items: list[Words] = []
    for kind, sentences in by_kind.items():
        names = [subject[0] for subject in map(SPAN.match, sentences) if subject]
        if kind in _OF_SEVERAL and len(names) == len(sentences) > 1:
            items.append([_OF_SEVERAL[kind].format(listed(names, _MOST_NAMES))])
        else:
            items += ([sentence] for sentence in sentences)
    in_full = [[warning.words] for warning in warnings]
    return list_section(title, items, limits, most=3, fold_title=fold_title, in_full=in_full)


def fixed_section(report: Report, places: Places, limits: DisplayLimits) -> ReportSection:
    items = [[f"{places.dataset(item.dataset)}: {item.reason}"] for item in report.fixed]
    names = listed([places.dataset(item.dataset) for item in report.fixed], _MOST_NAMES)
    summary = [[f"{names}."]] if len(items) > 2 or sum(map(length, items)) > _LONGEST_FIXES else items
    return list_section(
        "Already fixed in this change:", summary, limits, most=2, fold_title="Already fixed", in_full=items
    )
