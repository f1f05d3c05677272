"""What a change does to rows: what is proved, and where rows may repeat or values may go missing."""

from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Report, RowEffect, column_words
from callisto_dagster.render.blocks.document import Words, code, listed
from callisto_dagster.render.blocks.report.layout import DisplayLimits, ReportSection, list_section
from callisto_dagster.render.blocks.report.places import Places

_PROVED = {"removes_rows": " This only removes rows.", "adds_rows": " This only adds rows."}
_LONGEST_CAUSE = 100


def proved_of_rows(report: Report) -> dict[Dataset, str]:
    """A sentence to follow what is said of each dataset."""
    return {one.dataset: _PROVED[one.kind] for one in report.row_effects if one.kind in _PROVED}


def inflating(report: Report) -> list[RowEffect]:
    """The repeats that a SUM, a COUNT or an average would count."""
    return [one for one in report.row_effects if one.kind == "may_repeat_rows" and one.totals]


def hazards_section(report: Report, places: Places, limits: DisplayLimits) -> ReportSection:
    hazards = [one for one in report.row_effects if one.kind not in _PROVED]
    hazards.sort(key=lambda one: (not one.totals, one.kind != "may_repeat_rows"))
    items = [_hazard(one, places) for one in hazards]
    return list_section("Check the rows:", items, limits, most=2, fold_title="Rows to check")


def _hazard(effect: RowEffect, places: Places) -> Words:
    table, where = places.dataset(effect.dataset), places.in_brackets(effect.file, effect.line)
    if effect.kind == "may_bring_nulls":
        columns = listed([code(column_words(name)) for name in effect.columns], 3)
        return [f"{table} may get NULLs in {columns}{_null_cause(effect.cause)}", *where, "."]
    clause = effect.cause if len(effect.cause) <= _LONGEST_CAUSE else effect.cause[:_LONGEST_CAUSE] + "…"
    if effect.is_cause_removed:
        why = f" without {code(clause)}"
    elif is_by_join(effect):
        why = f", as {code(clause)} may match more than one row"
    else:
        why = f" through {code(clause)}" if clause else ""
    names = [places.node(node) for node in effect.totals]
    totals = listed(names, 2 if sum(map(len, names[:2])) <= _LONGEST_CAUSE else 1)
    return [f"{table} may repeat rows{why}", *where, f". That would inflate {totals}." if totals else "."]


def is_by_join(effect: RowEffect) -> bool:
    return not effect.is_cause_removed and "JOIN" in effect.cause.split(" ", 3)[:3]


def _null_cause(cause: str) -> str:
    join, to, table = cause.partition(" to ")
    if to:
        return f", from {join} to {code(table)}"
    return "" if cause in ("", "NULL") else f", from a {cause}"
