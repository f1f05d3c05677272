"""Words for a change in where a table's rows come from: what it reads, what fills it, or its seed."""

from collections import Counter

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.lineage_paths import Finding
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.units.definitions import SeedUnit
from callisto_dagster.model.objects import RUNS_BY_ITSELF, is_run, object_kind, plain_name
from callisto_dagster.model.units import plural


def changed_reads(pair: TablePair) -> str | None:
    before, after = (
        {table for output in state.outputs for table in output.reads if not is_run(table)}
        for state in (pair.base, pair.head)
    )
    if stopped := [name for name in sorted(before - after) if object_kind(name) in RUNS_BY_ITSELF]:
        return f"it is no longer filled by {words.code(plain_name(stopped[0]))}"
    if started := [name for name in sorted(after - before) if object_kind(name) in RUNS_BY_ITSELF]:
        return f"it is now filled by {words.code(plain_name(started[0]))}"
    if before != after and before and after and not any(output.is_unbound for output in pair.outputs):
        gained, lost = (
            words.listed([words.code(plain_name(name)) for name in sorted(side)], 3)
            for side in (after - before, before - after)
        )
        if gained and lost:
            return f"it reads {gained} in place of {lost}"
        return f"it now reads {gained}" if gained else f"it no longer reads {lost}"
    if any(is_run(name) for output in pair.base.outputs for name in output.reads) and not pair.edited:
        return "a task that comes before the one which fills it changes"
    return None


def changed_seed(finding: Finding) -> str | None:
    """How the lines of a seed differ, where it keeps its columns. Its values are data, and are not shown."""
    pair = finding.pair
    seed = next((one.unit for one in pair.head.outputs if isinstance(one.unit, SeedUnit)), None)
    if not (seed and seed.file and finding.values) or pair.reshaped or pair.retyped:
        return None
    before, after = (Counter(text.splitlines()[1:]) for text in finding.files.texts(seed.file))
    gained, lost = (after - before).total(), (before - after).total()
    changed = min(gained, lost)
    counts = {"changed": changed, "added": gained - changed, "removed": lost - changed}
    said = words.listed([f"{plural(count, 'row')} {verb}" for verb, count in counts.items() if count])
    if not said:
        return None
    columns = words.listed([words.code(name) for name in finding.values], 3)
    return f"{said} in the seed" + (f", in {columns}" if gained == lost else "")
