"""A report's headline, which alone should let a reviewer decide."""

from collections import Counter
from collections.abc import Sequence

from callisto_dagster.model.objects import OBJECT_KINDS
from callisto_dagster.model.report import Impact, Report, is_used_by_people
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks import figures
from callisto_dagster.render.blocks.document import code, listed, text_of
from callisto_dagster.render.blocks.findings import (
    FAILS,
    IRREGULAR_PLURALS,
    MAY_BREAK,
    ImpactGroup,
    affected_columns,
    counted,
    findings,
    is_field,
    noun,
    unsaid_noun,
)
from callisto_dagster.render.blocks.report.layout import clipped
from callisto_dagster.render.blocks.report.places import Places
from callisto_dagster.render.blocks.report.rows import inflating, is_by_join
from callisto_dagster.render.blocks.report.runtime import job_name

_MOST_KINDS = 3
_MOST_JOBS = 2
# A larger count of columns tells nobody what to check, so the datasets are counted.
_MOST_COLUMNS = 20
_LONGEST = 300
_OF_ROWS = {
    "may_repeat_rows": "may repeat rows",
    "removes_rows": "may lose rows",
    "adds_rows": "may gain rows",
}


def headline(report: Report) -> str:
    """Such as "1 model fails, 3 downstream columns affected; `orders_ingest` scans 4x the bytes"."""
    if not report.touches_pipeline:
        return "no pipeline code is changed"
    places, found = Places(report), findings(report)
    alarms, verdict = _alarms(report, found, places), _verdict(report, found, places)
    risks = [*_inflated(report, places), *_tagged(report, places)]
    if alarms:
        clauses = [alarms, *_blind(report), *risks]
    elif risks and report.verdict == "safe":
        clauses = [*risks, f"otherwise {verdict[0]}"]
    else:
        clauses = [*risks, *verdict]
    clauses += [*_deployment(report), *_runtime(report)]
    while len("; ".join(clauses)) > _LONGEST and clauses[2:]:
        clauses.pop()
    return "".join(map(text_of, clipped(["; ".join(clauses)], _LONGEST)))


def _alarms(report: Report, found: Sequence[ImpactGroup], places: Places) -> str:
    """What fails or may, with how far that reaches."""
    failing = [finding for finding in found if finding.label == FAILS]
    at_risk = [finding for finding in found if finding.label == MAY_BREAK]
    alarms = []
    if failing:
        one = len({finding.first.dataset for finding in failing}) == 1
        alarms.append(f"{listed(_kinds(failing), _MOST_KINDS)} {'fails' if one else 'fail'}")
    elif at_risk:
        alarms.append(f"{listed(_kinds(at_risk), _MOST_KINDS)} may break")
    # A column that loads as NULL raises no error, so the headline must warn of it.
    if nulls := [impact.node for impact in report.impacts if impact.loads_null]:
        which = plural(len(nulls), "column") if nulls[1:] else places.node(nulls[0])
        alarms.append(f"{which} will load as NULL")
    return ", ".join([*alarms, *_reach(report, found)]) if alarms else ""


def _verdict(report: Report, found: Sequence[ImpactGroup], places: Places) -> list[str]:
    """For a report with no alarm."""
    if report.verdict == "safe":
        return [_unbound(report, places) or _safe(report)]
    changes = [_downstream(found, places)] if found else []
    if blind := _blind(report):
        return [f"impact unknown, {blind[0]}", *changes]
    if changes:
        return ["nothing fails" + (" in this repository" * (report.lineage_age_seconds is None)), *changes]
    fixed = f" and {plural(len(report.fixed), 'reader')} updated" if report.fixed else ""
    return [f"{_own_change(report, places)}{fixed}, with no known effect downstream"]


def _downstream(found: Sequence[ImpactGroup], places: Places) -> str:
    """Such as "the edit to `orders.total` changes the dashboard `sales` and 3 models"."""
    used = [one for one in found if is_used_by_people(one.first.kind) and not one.first.stale]
    subjects = list({one.first.dataset: one for one in reversed(used or found)}.values())[::-1]
    if len(subjects) == 2 and subjects[0].noun == subjects[1].noun:
        kind = unsaid_noun(subjects[0].first.kind, places.names.of(subjects[0].first.dataset))
        both = listed([places.dataset(one.first.dataset) for one in subjects], 2)
        what = f"the {IRREGULAR_PLURALS.get(kind, f'{kind}s')} {both}" if kind else both
    elif len(subjects) <= 2:
        what = listed([_named(one, places) for one in subjects], 2)
    else:
        same = [one for one in subjects[1:] if one.noun == subjects[0].noun]
        others = counted(one for one in subjects if one.noun != subjects[0].noun)
        what = listed([_named(subjects[0], places), *counted(same, "more "), *others], _MOST_KINDS + 1)
    starts = {one.path[0].node for finding in used or found for one in finding.impacts if one.path}
    models = {node.dataset for node in starts}
    is_sure = any(one.first.evidence != "inferred" for one in used or found)
    if len(models) != 1:
        return f"the edits {'change' if is_sure else 'may change'} {what}"
    start = places.node(*starts) if len(starts) == 1 else places.dataset(*models)
    return f"the edit to {start} {'changes' if is_sure else 'may change'} {what}"


def _named(finding: ImpactGroup, places: Places) -> str:
    dataset = finding.first.dataset
    said = unsaid_noun(finding.first.kind, places.names.of(dataset))
    return f"the {said} {places.dataset(dataset)}" if said else places.dataset(dataset)


def _inflated(report: Report, places: Places) -> list[str]:
    if not (repeats := inflating(report)):
        return []
    totals = list(dict.fromkeys(node for one in repeats for node in one.totals))
    what = places.node(totals[0]) + (f" and {plural(len(totals) - 1, 'more total')}" if totals[1:] else "")
    cause = "a join in" if is_by_join(repeats[0]) else "the edit to"
    return [f"{cause} {places.dataset(repeats[0].dataset)} may repeat rows and inflate {what}"]


def _tagged(report: Report, places: Places) -> list[str]:
    flows = [flow for flow in report.tagged if flow.is_sensitive]
    sure = [flow for flow in flows if flow.column]
    if not flows:
        return []
    first, datasets = (sure or flows)[0], {flow.dataset for flow in sure or flows}
    more = f" and {plural(len(datasets) - 1, 'more place')}" if len(datasets) > 1 else ""
    verb = "newly reaches" if sure else "may newly reach"
    return [f"{code(first.tag[:40])} data {verb} {places.dataset(first.dataset)}{more}"]


def _unbound(report: Report, places: Places) -> str | None:
    """An edit that changes nothing is not called safe while its model cannot be built."""
    models = dict.fromkeys(one.dataset for one in report.warnings if one.kind == "already_broken")
    names = [places.dataset(dataset) for dataset in models if dataset]
    if not names:
        return None
    verb = "does" if len(names) == 1 else "do"
    return f"{listed(names, 2)} {verb} not bind, before or after this change, which alters no existing data"


def _kinds(found: Sequence[ImpactGroup], adjective: str = "") -> list[str]:
    kinds = counted(found, adjective, only_models=True)
    return kinds if len(kinds) <= _MOST_KINDS else [plural(len(found), f"{adjective}dataset")]


def _reach(report: Report, found: Sequence[ImpactGroup]) -> list[str]:
    """Counts the affected columns. A dataset without columns, such as a dashboard, is counted by kind."""
    columns = affected_columns(report)
    columns = columns if len(columns) <= _MOST_COLUMNS else set()
    named = {node.dataset for node in columns}
    named |= {one.first.dataset for one in found if one.label in (FAILS, MAY_BREAK)}
    whole = [one for one in found if one.first.dataset not in named]
    whole = [one for one in whole if not one.is_incidental]
    if columns and any(finding.label == FAILS for finding in found):
        # The headline is about what fails. Tiles that wait for it are in the table.
        whole = [one for one in whole if not (one.first.effect == "blocked" and is_field(one.first))]
    parts = [plural(len(columns), "downstream column")] if columns else []
    parts += counted(whole, "other " if columns else "downstream ", only_models=True)
    labels = {finding.label for finding in found}
    verb = labels.pop().lower() if labels in ({"Changed"}, {"Removed"}) else "affected"
    return [f"{listed(parts, _MOST_KINDS + 1)} {verb}"] if parts else []


def _own_change(report: Report, places: Places) -> str:
    changed = [impact for impact in report.impacts if impact.effect != "added"]
    deleted = {impact.dataset for impact in changed if impact.effect == "removed" and not impact.column}
    renamed = {(edit.dataset, edit.column) for edit in report.edits if edit.kind == "renamed"}
    kept = [impact for impact in changed if impact.dataset not in deleted]
    columns = Counter(
        (_column_noun(impact), "renamed" if (impact.dataset, impact.column) in renamed else impact.effect)
        for impact in kept
        if impact.column and impact.effect != "changed"
    )
    parts = [f"{_datasets([i for i in changed if i.dataset in deleted])} removed"] if deleted else []
    parts += [f"{plural(count, what)} {word}" for (what, word), count in columns.items()]
    if altered := [impact for impact in kept if impact.effect == "changed"]:
        is_counted = parts and len({impact.dataset for impact in altered}) > 1
        parts.append(f"{_datasets(altered)} changed" if is_counted else _altered(altered, report, places))
    return ", ".join(parts) or f"{_datasets(changed)} changed"


def _altered(impacts: Sequence[Impact], report: Report, places: Places) -> str:
    datasets = list(dict.fromkeys(impact.dataset for impact in impacts))
    if len(datasets) > 2:
        return f"{_datasets(impacts)} changed"
    if len(datasets) == 2:
        return f"{listed(list(map(places.dataset, datasets)), 2)} change"
    kinds = {one.kind for one in report.row_effects if one.dataset == datasets[0]}
    if inflating(report):  # The headline has said so already.
        kinds.discard("may_repeat_rows")
    verb = next((words for kind, words in _OF_ROWS.items() if kind in kinds), "changes")
    is_one_column = len(impacts) == 1 and not impacts[0].through_rows and kinds.isdisjoint(_OF_ROWS)
    return f"{places.node(impacts[0].node) if is_one_column else places.dataset(datasets[0])} {verb}"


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
        _column_noun(i)
        for i in report.impacts
        if i.column and i.edited and i.dataset not in created and not i.path[1:]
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


def _blind(report: Report) -> list[str]:
    files = {item.file for item in report.unanalysed if item.file}
    others = sum(item.file is None for item in report.unanalysed)
    what = listed([plural(n, what) for n, what in ((len(files), "file"), (others, "job")) if n], 2)
    return [f"{what} could not be analysed"] if what else []


def _deployment(report: Report) -> list[str]:
    models = {caution.dataset for caution in report.warnings if caution.kind == "full_refresh"}
    verb = "needs" if len(models) == 1 else "need"
    return [f"{plural(len(models), 'model')} {verb} a full refresh"] if models else []


def _runtime(report: Report) -> list[str]:
    said = [f"{job_name(c.job)} {words}" for c in report.runtime if (words := figures.headline(c))]
    if len(said) > _MOST_JOBS:
        return [said[0], f"{len(said) - 1:,} more jobs behave differently"]
    return said
