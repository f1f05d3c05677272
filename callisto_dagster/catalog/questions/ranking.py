"""Orders suspects so that causes come before their symptoms."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from callisto_dagster.model.answers import Suspect
from callisto_dagster.model.graph import Graph
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.traversal import reachable

# These last until someone fixes them, so their score does not decay with age.
_LASTING = ("failed_run", "missing_run", "stale_source")
# What a suspect of each kind is likely to follow from, when that is found further upstream.
_FOLLOWS_FROM = {
    "failed_run": ("failed_run", "schema_change"),
    "missing_run": _LASTING,
    "unusual_rows": ("unusual_rows", "unusual_partitions", *_LASTING),
    "unusual_partitions": ("unusual_partitions", *_LASTING),
}
_A_CAUSE_SCORES = 50


def ranked(suspects: Sequence[Suspect], upstream: Graph, at: datetime, window: timedelta) -> list[Suspect]:
    feeds: dict[Dataset, set[Dataset]] = defaultdict(set)
    hops = {root.dataset: 0 for root in upstream.roots}
    for edge in upstream.edges:
        feeds[edge.from_.dataset].add(edge.to.dataset)
        hops.setdefault(edge.from_.dataset, edge.depth)
    causes: dict[Dataset, list[Suspect]] = defaultdict(list)
    for suspect in (one for one in suspects if one.score >= _A_CAUSE_SCORES):
        for dataset in set(reachable([suspect.dataset], feeds.__getitem__)) - {suspect.dataset}:
            causes[dataset].append(suspect)

    def scored(suspect: Suspect) -> Suspect:
        score, summary = suspect.score * 0.99 ** hops[suspect.dataset], suspect.summary
        if suspect.kind not in _LASTING or suspect.score < _A_CAUSE_SCORES:
            score *= 0.5 ** max(0.0, (at - suspect.at) / window)
        if cause := next((one for one in causes[suspect.dataset] if _explains(one, suspect)), None):
            score, summary = score * 0.55, f"{summary}; this may follow from `{cause.dataset.name}`"
        return replace(suspect, score=round(score, 1), hops=hops[suspect.dataset], summary=summary)

    return _once_each(sorted(map(scored, suspects), key=lambda one: (-one.score, one.at, one.dataset)))


def _explains(cause: Suspect, effect: Suspect) -> bool:
    # A missing run is dated by the last one that took place, so it may be older than its cause.
    in_order = cause.at <= effect.at or effect.kind == "missing_run"
    return in_order and cause.kind in _FOLLOWS_FROM.get(effect.kind, ())


def _once_each(suspects: Iterable[Suspect]) -> list[Suspect]:
    """A job that writes several upstream datasets is one suspect."""
    first: dict[object, Suspect] = {}
    for suspect in suspects:
        about_data = suspect.kind in ("failed_assertion", "schema_change") or suspect.run is None
        first.setdefault(
            (suspect.kind, (suspect.dataset, suspect.summary) if about_data else suspect.run), suspect
        )
    return list(first.values())
