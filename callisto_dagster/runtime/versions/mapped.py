"""Versions the instances of a mapped Airflow task, which run side by side."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.runtime.versions.folded_run import FoldedRun
from callisto_dagster.runtime.versions.logic import SEPARATOR


def _dag_runs(runs: Iterable[FoldedRun]) -> list[list[FoldedRun]]:
    """The instances of each DAG run. Where they name none, an index that comes again begins the next."""
    named: dict[object, list[FoldedRun]] = defaultdict(list)
    counts: Counter[str] = Counter()
    done: dict[str, set[int | None]] = defaultdict(set)
    for run in runs:
        if run.dag_run_id is None:
            if run.map_index in done[run.environment]:
                counts[run.environment] += 1
                done[run.environment].clear()
            if run.state not in ("FAIL", "ABORT"):
                done[run.environment].add(run.map_index)
        named[run.environment, run.dag_run_id or counts[run.environment]].append(run)
    return list(named.values())


def assign_mapped(runs: Sequence[FoldedRun], label: Callable[[Sequence[FoldedRun]], None]) -> None:
    """Those of one DAG run get one version. `label` sets the version ids of runs of one shape."""
    batches = _dag_runs(runs)
    by_shape: dict[str | None, dict[int, list[FoldedRun]]] = defaultdict(lambda: defaultdict(list))
    for number, batch in enumerate(batches):
        for run in batch:
            by_shape[run.shape_id][number].append(run)
    for alike in by_shape.values():
        for attribute in ("constants", "dates"):
            _blank_arguments(list(alike.values()), attribute)
        firsts: dict[object, FoldedRun] = {}
        pairs = [
            (run, firsts.setdefault((number, run.constants, run.dates), run))
            for number, batch in alike.items()
            for run in batch
        ]
        label(list(firsts.values()))
        for run, first in pairs:
            run.version_id = first.version_id
    _join_instances(batches)


def _blank_arguments(batches: Sequence[Sequence[FoldedRun]], attribute: str) -> None:
    """Blanks the mapped arguments: literals that differ between the instances in most DAG runs."""

    def values(run: FoldedRun) -> list[str]:
        return str(getattr(run, attribute) or "").split(SEPARATOR)

    several = [batch for batch in batches if len({run.map_index for run in batch}) > 1]
    differing = Counter(
        slot
        for batch in several
        for slot, seen in enumerate(zip(*map(values, batch), strict=False))
        if len(set(seen)) > 1
    )
    arguments = {slot for slot, count in differing.items() if 2 * count >= len(several)}
    for run in (run for batch in batches for run in batch) if arguments else ():
        kept = ("" if slot in arguments else value for slot, value in enumerate(values(run)))
        setattr(run, attribute, SEPARATOR.join(kept))


@dataclass
class _Writers:
    """The instances that write one table: their logic, and how many of them one DAG run has had."""

    logic: set[str] = field(default_factory=set)
    count: int = 0

    def is_edited_in(self, later: "_Writers") -> bool:
        """New logic is an edit if it replaces the old. If it runs as well, the task has more arguments."""
        replaced = later.count <= self.count or later.logic.isdisjoint(self.logic)
        return replaced and not later.logic <= self.logic


# By the table that they write.
_Instances = dict[str | None, _Writers]


def _join_instances(batches: Iterable[Sequence[FoldedRun]]) -> None:
    """One version for each DAG run. New logic for a table makes a version; a new table does not."""
    versions: dict[str, _Instances] = {}
    for batch in batches:
        instances = _instances(batch)
        version_id = _version_of(instances, versions) or digest(*sorted({run.version_id for run in batch}))
        for run in batch:
            run.version_id = version_id
        if batch[0].in_production:
            # A new version keeps the logic of the tables that this DAG run left out.
            known = versions.pop(version_id, None) or next(reversed(versions.values()), {}) | instances
            for target, writers in instances.items():
                earlier = known.get(target, writers)
                known[target] = _Writers(earlier.logic | writers.logic, max(earlier.count, writers.count))
            versions[version_id] = known


def _instances(batch: Sequence[FoldedRun]) -> _Instances:
    instances: _Instances = defaultdict(_Writers)
    for run in {run.map_index: run for run in batch}.values():
        instances[run.target].logic.add(run.version_id)
        instances[run.target].count += 1
    return dict(instances)


def _version_of(instances: _Instances, versions: dict[str, _Instances]) -> str | None:
    """The latest version unless these instances edit it; else an earlier one that they match."""
    for age, (version_id, known) in enumerate(reversed(versions.items())):
        if age == 0:
            fits = not any(known[t].is_edited_in(new) for t, new in instances.items() if t in known)
        else:
            fits = all(t in known and new.logic <= known[t].logic for t, new in instances.items())
        if fits:
            return version_id
    return None
