"""What the change does: a line for each model, and one for all models that get the same edit."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callisto_dagster.model.code_spans import SPAN
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Edit, EditKind, Report, column_words, rank_by_use
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import Words, code, listed
from callisto_dagster.render.blocks.report.layout import (
    LONGEST_ITEM,
    DisplayLimits,
    ReportSection,
    clipped,
    length,
    list_section,
)
from callisto_dagster.render.blocks.report.places import Places
from callisto_dagster.render.blocks.report.rows import proved_of_rows

# Past this length, a line counts its model's other edits and does not spell them out.
_LONGEST_LINE = 280
_LONGEST_LIST = 100
_MOST_NAMES = 3
_VERBS: dict[EditKind, str] = {"renamed": "renames", "removed": "removes", "added": "adds"}
_OF_SEVERAL: dict[EditKind, str] = {
    "created": "are new",
    "deleted": "are deleted",
    "refactored": "are rewritten and give the same results",
}
_OF_COLUMNS = re.compile(r"^The columns of `[^`]*`")
_LAST: tuple[EditKind, ...] = ("added", "created", "refactored")


class _Part(NamedTuple):
    words: str
    # The edits that it tells of, and whether it names them all.
    edits: Sequence[Edit]
    is_whole: bool = True


def edits_section(report: Report, places: Places, limits: DisplayLimits) -> ReportSection:
    by_dataset: dict[Dataset, list[Edit]] = {}
    unread = {item.file for item in report.unanalysed}
    for edit in report.edits:
        if edit.kind != "unreadable" or edit.file not in unread:
            by_dataset.setdefault(edit.dataset, []).append(edit)
    weights, proofs = _weights(report), proved_of_rows(report)
    ordered = sorted(
        by_dataset.values(),
        key=lambda edits: (weights.get(edits[0].dataset, (2, 0)), min(map(_lateness, edits))),
    )
    alike: dict[tuple[str, str], list[Sequence[Edit]]] = {}
    for edits in ordered:
        alike.setdefault((_summary(edits), proofs.get(edits[0].dataset, "")), []).append(edits)
    lines = [
        [*clipped(_line(models, said, places), LONGEST_ITEM - len(proof)), proof]
        for (said, proof), models in alike.items()
    ]
    in_full = [_sentence(edit, places) for edits in ordered for edit in edits]
    is_told = all(len(models) <= _MOST_NAMES and _is_told_in_full(models[0]) for models in alike.values())
    is_told = is_told and len(lines) <= limits.items and all(length(line) < LONGEST_ITEM for line in lines)
    return list_section(
        None, lines, limits, most=limits.items, fold_title="All edits", in_full=None if is_told else in_full
    )


def _weights(report: Report) -> dict[Dataset, tuple[int, int]]:
    """Lower for an edited model that breaks something, and then for one that reaches what people use."""
    weights: dict[Dataset, tuple[int, int]] = {}
    for impact in report.impacts:
        if impact.path and impact.effect != "added" and (impact.effect == "fails" or not impact.edited):
            source, weight = impact.path[0].node.dataset, (impact.effect != "fails", rank_by_use(impact.kind))
            weights[source] = min(weights.get(source, weight), weight)
    return weights


def _lateness(edit: Edit) -> int:
    return _LAST.index(edit.kind) if edit.kind in _LAST else -1


def _line(models: Sequence[Sequence[Edit]], summary: str, places: Places) -> Words:
    edits = models[0]
    if len(models) == len(edits) == 1:
        return _sentence(edits[0], places)
    if len(models) == 1:
        line = next((edit.line for edit in edits if edit.line), None)
        return [places.linked(places.dataset(edits[0].dataset), edits[0].file, line), f": {summary}."]
    names = _few([places.dataset(one[0].dataset) for one in models])
    if len(edits) == 1 and edits[0].kind in _OF_SEVERAL:
        return [f"{names} {_OF_SEVERAL[edits[0].kind]}."]
    return [f"In each of {names}: {summary}."]


def _sentence(edit: Edit, places: Places) -> Words:
    subject = SPAN.match(edit.words)
    if not subject:
        return [edit.words]
    return [places.linked(subject[0], edit.file, edit.line), edit.words[subject.end() :]]


def _summary(edits: Sequence[Edit]) -> str:
    """Such as "removes 19 columns; adds `a` and `b`; filter added: `paid`"."""
    shown, untold = _fitting(edits)
    columns = sum(edit.kind in ("redefined", "retyped") and bool(edit.column) for edit in untold)
    others = len(untold) - columns
    more = " more" * any(part.edits[0].kind in ("redefined", "retyped") for part in shown)
    rest = [f"changes {columns:,}{more} column{'s' * (columns > 1)}"] if columns else []
    rest += [f"and {plural(others, 'more edit')}"] if others else []
    return "; ".join([*(part.words for part in shown), *rest])


def _fitting(edits: Sequence[Edit]) -> tuple[list[_Part], list[Edit]]:
    """The parts that fit a line, and the edits that they leave untold."""
    shown: list[_Part] = []
    untold: list[Edit] = []
    for part in _parts(edits):
        if shown and sum(len(one.words) for one in (*shown, part)) > _LONGEST_LINE:
            untold += part.edits
        else:
            shown.append(part)
    return shown, untold


def _is_told_in_full(edits: Sequence[Edit]) -> bool:
    shown, untold = _fitting(edits)
    return not untold and all(part.is_whole for part in shown)


def _parts(edits: Sequence[Edit]) -> Iterator[_Part]:
    for kind, verb in _VERBS.items():
        if these := [edit for edit in edits if edit.kind == kind and edit.column]:
            names = [
                _column(one) + (f" to {code(one.renamed_to)}" if one.renamed_to else "") for one in these
            ]
            is_short = len(these) == 1 or sum(map(len, names)) <= _LONGEST_LIST
            what = listed(names, len(names)) if is_short else plural(len(these), "column")
            yield _Part(f"{verb} {what}", these, is_short)
    yield from (_Part(_predicate(one), [one]) for one in edits if not one.column and one.kind != "reordered")
    alike: dict[str, list[Edit]] = {}
    for edit in edits:
        if edit.column and edit.kind not in _VERBS:
            alike.setdefault(_predicate(edit), []).append(edit)
    for said, these in alike.items():
        few = _few([_column(edit) for edit in these])
        yield _Part(f"{'each of ' * (len(these) > 1)}{few} {said}", these, len(these) <= _MOST_NAMES)
    yield from (_Part("reorders its columns", [one]) for one in edits if one.kind == "reordered")


def _few(names: Sequence[str]) -> str:
    return listed(names, _MOST_NAMES if len(names) <= _MOST_NAMES else 2)


def _column(edit: Edit) -> str:
    return code(column_words(edit.column or ""))


def _predicate(edit: Edit) -> str:
    """The edit's sentence without the name that it starts with."""
    sentence = edit.words.removesuffix(".")
    subject = SPAN.match(sentence)
    if subject:
        return sentence[subject.end() :].lstrip(": ")
    sentence = _OF_COLUMNS.sub("its columns", sentence, count=1)
    return sentence[:1].lower() + sentence[1:]
