"""What the change does: a line for each model, and one for all models that get the same edit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callisto_dagster.model.code_spans import SPAN
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Edit, EditKind, Report, column_words, rank_by_use
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import Words, code, listed
from callisto_dagster.render.blocks.report.layout import DisplayLimits, Section, list_section
from callisto_dagster.render.blocks.report.places import Places
from callisto_dagster.render.blocks.report.rows import proved_of_rows

# Past this length, a line counts its model's other edits and does not spell them out.
_LONGEST_LINE = 250
_MOST_NAMES = 3
_VERBS: dict[EditKind, str] = {"renamed": "renames", "removed": "removes", "added": "adds"}
_OF_SEVERAL: dict[EditKind, str] = {
    "created": "are new",
    "deleted": "are deleted",
    "refactored": "are rewritten and give the same results",
}
_LAST: tuple[EditKind, ...] = ("added", "created", "refactored")


class _Part(NamedTuple):
    words: str
    # How many edits it tells of.
    edits: int


def edits_section(report: Report, places: Places, limits: DisplayLimits) -> Section:
    by_dataset: dict[Dataset, list[Edit]] = {}
    for edit in report.edits:
        by_dataset.setdefault(edit.dataset, []).append(edit)
    weights, proofs = _weights(report), proved_of_rows(report)
    ordered = sorted(
        by_dataset.values(),
        key=lambda edits: (weights.get(edits[0].dataset, (2, 0)), min(map(_lateness, edits))),
    )
    alike: dict[tuple[str, str], list[Sequence[Edit]]] = {}
    for edits in ordered:
        alike.setdefault((_summary(edits), proofs.get(edits[0].dataset, "")), []).append(edits)
    lines = [[*_line(models, said, places), proof] for (said, proof), models in alike.items()]
    in_full = [_sentence(edit, places) for edits in ordered for edit in edits]
    is_told = len(lines) <= limits.items and all(len(models) == 1 for models in alike.values())
    is_told = is_told and all(_is_told_in_full(edits) for edits in ordered)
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
    names = listed([places.dataset(one[0].dataset) for one in models], 2 if models[3:] else _MOST_NAMES)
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
    return "; ".join([*shown, *([f"and {plural(untold, 'more edit')}"] if untold else [])])


def _fitting(edits: Sequence[Edit]) -> tuple[list[str], int]:
    shown: list[str] = []
    untold = 0
    for part in _parts(edits):
        if shown and sum(map(len, shown)) + len(part.words) > _LONGEST_LINE:
            untold += part.edits
        else:
            shown.append(part.words)
    return shown, untold


def _is_told_in_full(edits: Sequence[Edit]) -> bool:
    return not _fitting(edits)[1] and all(part.edits <= _MOST_NAMES for part in _parts(edits))


def _parts(edits: Sequence[Edit]) -> Iterator[_Part]:
    for kind, verb in _VERBS.items():
        if these := [edit for edit in edits if edit.kind == kind and edit.column]:
            names = [
                _column(edit) + (f" to {code(edit.renamed_to)}" if edit.renamed_to else "") for edit in these
            ]
            what = listed(names, _MOST_NAMES) if len(these) <= _MOST_NAMES else plural(len(these), "column")
            yield _Part(f"{verb} {what}", len(these))
    yield from (_Part(_predicate(edit), 1) for edit in edits if not edit.column)
    alike: dict[str, list[Edit]] = {}
    for edit in edits:
        if edit.column and edit.kind not in _VERBS:
            alike.setdefault(_predicate(edit), []).append(edit)
    for said, these in alike.items():
        names = [_column(edit) for edit in these]
        subject = (
            f"each of {listed(names, 2 if names[_MOST_NAMES:] else _MOST_NAMES)}" if names[1:] else names[0]
        )
        yield _Part(f"{subject} {said}", len(these))


def _column(edit: Edit) -> str:
    return code(column_words(edit.column or ""))


def _predicate(edit: Edit) -> str:
    """The edit's sentence without the name that it starts with."""
    sentence = edit.words.removesuffix(".")
    subject = SPAN.match(sentence)
    if subject:
        return sentence[subject.end() :].lstrip(": ")
    return sentence[:1].lower() + sentence[1:]
