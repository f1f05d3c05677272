"""A report's headline, which alone should let a reviewer decide."""

from collections import Counter
from collections.abc import Sequence

from callisto_dagster.model.objects import OBJECT_KINDS
from callisto_dagster.model.report import Impact, Report
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks import figures
from callisto_dagster.render.blocks.document import code, listed
from callisto_dagster.render.blocks.findings import (
    FAILS,
    IRREGULAR_PLURALS,
    MAY_BREAK,
    ImpactGroup,
    affected_columns,
    counted,
    findings,
    is_field,
    names_in,
    noun,
)
from callisto_dagster.render.blocks.report_runtime import job_name

_MOST_KINDS = 3
_MOST_JOBS = 2


def headline(report: Report) -> str:
    """Such as "1 model fails, 3 downstream columns affected; `orders_ingest` scans 4x the bytes"."""
    if not report.touches_pipeline and not (report.impacts or report.unanalysed):
        return "no pipeline code is changed"
    clauses = [*_verdict(report, findings(report)), *_deployment(report), *_runtime(report)]
    return "; ".join(clauses)


def _verdict(report: Report, found: Sequence[ImpactGroup]) -> list[str]:
    if report.verdict == "safe":
        return [_safe(report)]
    failing = [finding for finding in found if finding.label == FAILS]
    at_risk = [finding for finding in found if finding.label == MAY_BREAK]
    blind = [f"{_unread(report)} could not be analysed"] if report.unanalysed else []
    reach = _reach(report, found)
    alarms = []
    if failing:
        one = len({finding.first.dataset for finding in failing}) == 1
        alarms.append(f"{listed(_kinds(failing), _MOST_KINDS)} {'fails' if one else 'fail'}")
    elif at_risk:
        alarms.append(f"{listed(_kinds(at_risk), _MOST_KINDS)} may break")
    # A column that loads as NULL raises no error, so the headline must warn of it.
    if nulls := [impact.node for impact in report.impacts if impact.loads_null]:
        which = plural(len(nulls), "column") if nulls[1:] else code(names_in(report).of_node(nulls[0]))
        alarms.append(f"{which} will load as NULL")
    if alarms:
        return [", ".join([*alarms, *reach]), *blind]
    if blind:
        return [f"impact unknown, {blind[0]}", *(f"at least {words}" for words in reach)]
    if reach:
        scope = "" if report.lineage_age_seconds is not None else " in this repository"
        return [f"nothing fails{scope}, {reach[0]}"]
    fixed = f" and {plural(len(report.fixed), 'reader')} updated" if report.fixed else ""
    return [f"{_own_change(report)}{fixed}, with no known effect downstream"]


def _kinds(found: Sequence[ImpactGroup], adjective: str = "") -> list[str]:
    kinds = counted(found, adjective)
    return kinds if len(kinds) <= _MOST_KINDS else [plural(len(found), f"{adjective}dataset")]


def _reach(report: Report, found: Sequence[ImpactGroup]) -> list[str]:
    """Counts the affected columns. A dataset without columns, such as a dashboard, is counted by kind."""
    columns = affected_columns(report)
    named = {node.dataset for node in columns}
    whole = [f for f in found if f.first.dataset not in named and f.label not in (FAILS, MAY_BREAK)]
    if any(finding.label == FAILS for finding in found):
        # The headline is about what fails. Tiles that wait for it are in the table.
        whole = [f for f in whole if not (f.first.effect == "blocked" and is_field(f.first))]
    parts = [plural(len(columns), "downstream column")] if columns else []
    parts += _kinds(whole, "other " if columns else "downstream ")
    labels = {finding.label for finding in found}
    verb = labels.pop().lower() if labels in ({"Changed"}, {"Removed"}) else "affected"
    return [f"{listed(parts, _MOST_KINDS + 1)} {verb}"] if parts else []


def _own_change(report: Report) -> str:
    changed = [impact for impact in report.impacts if impact.effect != "added"]
    deleted = {impact.dataset for impact in changed if impact.effect == "removed" and not impact.column}
    renamed = {(edit.dataset, edit.column) for edit in report.edits if edit.kind == "renamed"}
    columns = Counter(
        (_column_noun(impact), "renamed" if (impact.dataset, impact.column) in renamed else impact.effect)
        for impact in changed
        if impact.column and impact.dataset not in deleted
    )
    parts = [f"{_datasets([i for i in changed if i.dataset in deleted])} removed"] if deleted else []
    parts += [f"{plural(count, what)} {word}" for (what, word), count in columns.items()]
    return ", ".join(parts) or f"{_datasets(changed)} changed"


def _column_noun(impact: Impact) -> str:
    if not is_field(impact):
        return "column"
    return "tile" if impact.kind == "dashboard" else "field"


def _datasets(impacts: Sequence[Impact]) -> str:
    """Such as "2 metrics". A mix of kinds is counted as datasets."""
    nouns = {noun(impact.kind) if is_field(impact) else "model" for impact in impacts} or {"model"}
    name = nouns.pop() if len(nouns) == 1 else "dataset"
    return plural(len({impact.dataset for impact in impacts}), name, IRREGULAR_PLURALS.get(name))


def _safe(report: Report) -> str:
    created = {edit.dataset for edit in report.edits if edit.kind == "created"}
    new = [i for i in report.impacts if i.dataset in created]
    columns = Counter(
        _column_noun(i) for i in report.impacts if i.column and i.edited and i.dataset not in created
    )
    added = [plural(number, what) for what, number in columns.items()]
    if any(map(is_field, new)):
        added.insert(0, _datasets(new))
    elif created:
        added.insert(
            0, plural(len(created), "object" if any(i.kind in OBJECT_KINDS for i in new) else "model")
        )
    return (
        f"safe, {listed(added, _MOST_KINDS + 1)} added and nothing else changes"
        if added
        else "safe, the data stays the same"
    )


def _unread(report: Report) -> str:
    files = {item.file for item in report.unanalysed if item.file}
    others = sum(item.file is None for item in report.unanalysed)
    return listed([plural(n, what) for n, what in ((len(files), "file"), (others, "job")) if n], 2)


def _deployment(report: Report) -> list[str]:
    models = {caution.dataset for caution in report.warnings if caution.kind == "full_refresh"}
    verb = "needs" if len(models) == 1 else "need"
    return [f"{plural(len(models), 'model')} {verb} a full refresh"] if models else []


def _runtime(report: Report) -> list[str]:
    said = [f"{job_name(c.job)} {words}" for c in report.runtime if (words := figures.headline(c))]
    if len(said) > _MOST_JOBS:
        return [said[0], f"{len(said) - 1:,} more jobs behave differently"]
    return said
