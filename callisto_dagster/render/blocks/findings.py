"""Groups a report's impacts into the rows of its table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from callisto_dagster.model import units
from callisto_dagster.model.graph import is_consumer
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Effect, Impact, Report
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
# Nobody looks at these. When their table is not built, it is the dashboards that go stale.
_BEHIND_DASHBOARDS = ("lookml_view", "explore", "datagroup")
_RANKS = {label: rank for rank, label in enumerate(_LABELS.values())}
_NOUNS = {
    "table": "model", "view": "model", "ml": "ML model", "ml_model": "ML model", "files": "file set",
    "lookml_view": "LookML view",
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
    def noun(self) -> str:
        return noun(self.first.kind)


def noun(kind: str) -> str:
    return _NOUNS.get(kind, kind.replace("_", " "))


def unsaid_noun(kind: str, name: str) -> str:
    """What to call a dataset after its name. Nothing for a model, or if the name says it: `metric sales`."""
    said = noun(kind)
    return "" if said == "model" or name.startswith(f"{said} ") else said


def findings(report: Report) -> list[ImpactGroup]:
    """What happens downstream, and what fails among the edited models; the worst first."""
    groups: dict[tuple[str, Dataset], list[Impact]] = {}
    for impact in report.impacts:
        if impact.effect == "blocked" and impact.kind in _BEHIND_DASHBOARDS:
            continue
        # A worksheet is downstream of the calculated field that it shows, though one file holds both.
        is_downstream = not impact.edited or (is_field(impact) and len(impact.path) > 1)
        if impact.effect in ("fails", "blocked") or (is_downstream and impact.effect != "added"):
            label = _LABELS[impact.effect, impact.evidence == "inferred"]
            groups.setdefault((label, impact.dataset), []).append(impact)
    found = [
        ImpactGroup(label, sorted([i for i in impacts if i.column] or impacts, key=lambda i: i.through_rows))
        for (label, _), impacts in groups.items()
    ]
    return sorted(found, key=lambda finding: _RANKS[finding.label])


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
    """The shown and the hidden rows. Failures come first, then each kind in turn, so none is left out."""
    chosen = dict.fromkeys([i for i, finding in enumerate(found) if finding.label == FAILS][: most * 2 // 3])
    sorts: dict[tuple[str, str], list[int]] = {}
    for index, finding in enumerate(found):
        sorts.setdefault((finding.label, finding.noun), []).append(index)
    chosen |= dict.fromkeys(
        index for turn in zip_longest(*sorts.values()) for index in turn if index is not None
    )
    shown = set(list(chosen)[:most])
    return [found[i] for i in sorted(shown)], [found[i] for i in range(len(found)) if i not in shown]


def counted(found: Iterable[ImpactGroup], adjective: str = "") -> list[str]:
    """The datasets of each kind: ["3 models", "1 dashboard"]. Only models take the adjective."""
    datasets: dict[str, set[Dataset]] = {}
    for finding in found:
        kind = adjective + finding.noun if finding.noun == "model" else finding.noun
        datasets.setdefault(kind, set()).add(finding.first.dataset)
    return [units.plural(len(these), name, IRREGULAR_PLURALS.get(name)) for name, these in datasets.items()]


def names_in(report: Report) -> ShortNames:
    datasets = {impact.dataset for impact in report.impacts}
    datasets.update(hop.node.dataset for impact in report.impacts for hop in impact.path)
    datasets.update(fixed.dataset for fixed in report.fixed)
    datasets.update(dataset for item in report.unanalysed for dataset in item.downstream)
    return ShortNames(datasets)
