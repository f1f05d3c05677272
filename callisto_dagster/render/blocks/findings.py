"""Groups a report's impacts into the rows of its table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from callisto_dagster.model import units
from callisto_dagster.model.graph import is_consumer
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Effect, Impact, Report, is_used_by_people, rank_by_use
from callisto_dagster.render.blocks.document import ShortNames

FAILS, MAY_BREAK = "Fails", "May break"
# Keyed by effect and by whether the evidence is only inferred. Rows are shown in this order.
_LABELS: dict[tuple[Effect, bool], str] = {
    ("fails", False): FAILS,
    ("blocked", False): "Blocked",
    ("fails", True): MAY_BREAK,
    ("blocked", True): "May be blocked",
    ("removed", False): "Removed",
    ("removed", True): "May be removed",
    ("changed", False): "Changed",
    ("changed", True): "May change",
}
_BEHIND_DASHBOARDS = ("lookml_view", "explore", "datagroup")
_RANKS = {label: rank for rank, label in enumerate(_LABELS.values())}
_NOUNS = {
    "table": "model", "view": "model", "ephemeral": "model", "ml": "ML model", "ml_model": "ML model",
    "files": "file set", "lookml_view": "LookML view",
}  # fmt: skip
IRREGULAR_PLURALS = {"analysis": "analyses", "saved query": "saved queries"}


@dataclass(frozen=True)
class ImpactGroup:
    """One effect on one dataset."""

    label: str
    # Its column-level impacts if there are any, else those on the whole dataset.
    impacts: Sequence[Impact]

    @property
    def first(self) -> Impact:
        return self.impacts[0]

    @property
    def columns(self) -> list[str]:
        return [impact.column for impact in self.impacts if impact.column]

    @property
    def is_incidental(self) -> bool:
        """Nobody looks at a LookML view. When its table is not built, it is the dashboards that go stale."""
        return self.first.effect == "blocked" and self.first.kind in _BEHIND_DASHBOARDS

    @property
    def noun(self) -> str:
        return noun(self.first.kind)


def effect_label(impact: Impact) -> str:
    return _LABELS.get((impact.effect, impact.evidence == "inferred"), impact.effect.title())


def noun(kind: str) -> str:
    return _NOUNS.get(kind, kind.replace("_", " "))


def unsaid_noun(kind: str, name: str) -> str:
    """What to call a dataset after its name. Nothing for a model, or if the name says it: `metric sales`."""
    said = noun(kind)
    return "" if said == "model" or name.startswith(f"{said} ") else said


def findings(report: Report) -> list[ImpactGroup]:
    """What happens downstream, and what fails among the edited models, in the order in which to act."""
    groups: dict[tuple[str, Dataset], list[Impact]] = {}
    for impact in report.impacts:
        # A worksheet is downstream of the calculated field that it shows, though one file holds both.
        is_downstream = not impact.edited or (is_field(impact) and len(impact.path) > 1)
        if impact.effect in ("fails", "blocked") or (is_downstream and impact.effect != "added"):
            label = effect_label(impact)
            groups.setdefault((label, impact.dataset), []).append(impact)
    found = [
        ImpactGroup(label, sorted([i for i in impacts if i.column] or impacts, key=lambda i: i.through_rows))
        for (label, _), impacts in groups.items()
    ]
    passed = {hop.node.dataset for finding in found for hop in finding.first.path[:-1]}
    return sorted(found, key=lambda finding: _urgency(finding, finding.first.dataset in passed))


def _urgency(finding: ImpactGroup, feeds_others: bool) -> tuple[int | bool, ...]:
    """What fails; then what people use; then other models, those at the end of a chain first."""
    first, use = finding.first, rank_by_use(finding.first.kind)
    if finding.label == FAILS:
        return 0, first.stale, use
    if first.loads_null:
        return 1, False, use
    is_used = is_used_by_people(first.kind) and not first.stale
    if first.effect == "changed":
        return 3 if is_used else 5, first.stale, use, _RANKS[finding.label], feeds_others
    if is_used:
        return 1, _RANKS[finding.label], use
    step = 2 if first.may_break else 6 if finding.is_incidental else 4
    return step, first.stale, _RANKS[finding.label], use


def essential(found: Sequence[ImpactGroup]) -> list[ImpactGroup]:
    """Without the incidental findings, unless there are no others."""
    return [finding for finding in found if not finding.is_incidental] or list(found)


def affected_columns(report: Report) -> set[Node]:
    """The downstream columns that fail, are blocked, go or change."""
    return {
        one.node
        for one in report.impacts
        if one.column and not (one.edited or one.effect == "added" or is_field(one))
    }


def is_field(impact: Impact) -> bool:
    """The tiles and measures of a consumer that code defines are counted as that consumer."""
    return is_consumer(impact.kind) and bool(impact.file or impact.defined_in)


def by_reason(found: Iterable[ImpactGroup]) -> list[ImpactGroup]:
    """The same findings, with a line for each of a dataset's reasons."""
    groups: dict[tuple[str, Dataset, str], list[Impact]] = {}
    for finding in found:
        for impact in finding.impacts:
            groups.setdefault((finding.label, impact.dataset, impact.reason), []).append(impact)
    return [ImpactGroup(label, impacts) for (label, _, _), impacts in groups.items()]


def foremost(found: Sequence[ImpactGroup], most: int) -> tuple[list[ImpactGroup], list[ImpactGroup]]:
    """The shown and the hidden rows. Many failures still leave a third of the rows to what people use."""
    used = [at for at, one in enumerate(found) if one.label != FAILS and is_used_by_people(one.first.kind)]
    shown = set(list(dict.fromkeys([*used[: most // 3], *range(min(most, len(found)))]))[:most])
    return [found[at] for at in sorted(shown)], [one for at, one in enumerate(found) if at not in shown]


def counted(found: Iterable[ImpactGroup], adjective: str = "", *, only_models: bool = False) -> list[str]:
    """The datasets of each kind: ["3 models", "1 sync"]. `only_models` applies to the adjective."""
    datasets: dict[str, set[Dataset]] = {}
    for finding in found:
        kind = finding.noun
        datasets.setdefault(kind, set()).add(finding.first.dataset)
    said = []
    for kind, these in datasets.items():
        before = "" if only_models and kind != "model" else adjective
        said.append(units.plural(len(these), before + kind, before + IRREGULAR_PLURALS.get(kind, f"{kind}s")))
    return said


def names_in(report: Report) -> ShortNames:
    datasets = {impact.dataset for impact in report.impacts}
    datasets.update(hop.node.dataset for impact in report.impacts for hop in impact.path)
    datasets.update(fixed.dataset for fixed in report.fixed)
    datasets.update(dataset for item in report.unanalysed for dataset in item.downstream)
    datasets.update(edit.dataset for edit in report.edits)
    datasets.update(one for flow in report.tagged for one in (flow.dataset, flow.origin.dataset))
    return ShortNames(datasets)
