"""Which input each output is a copy of, in a job that moves many tables and shows no logic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import takewhile

from callisto_dagster.catalog.build.schemas import Columns
from callisto_dagster.catalog.lineage.guessing import Words, words_of
from callisto_dagster.identity.naming import holds_files, is_data_file
from callisto_dagster.identity.search import parts_of
from callisto_dagster.model.names import Dataset

# Fewer matching names than this may be chance, so they count only if both tables' columns are known.
_ENOUGH_MATCHES = 3

Sources = dict[Dataset, set[Dataset]]


def copied_from(
    inputs: Sequence[Dataset], outputs: Sequence[Dataset], columns_of: Callable[[Dataset], Columns]
) -> Sources:
    """For each output that is a copy, the inputs that may feed it. Any other output may come from them all.

    A copy comes from its original, from inputs that are no original, and from those with a column that it
    has and its original lacks.
    """
    if len(inputs) < 2 or len(outputs) < 2:
        return {}
    columns = {one: _column_keys(columns_of(one)) for one in (*inputs, *outputs)}
    originals = _same_named(inputs, outputs)
    if len(originals) < _ENOUGH_MATCHES:
        originals = {one: found for one, found in originals.items() if all(map(columns.get, (one, *found)))}
    left = sorted(set(inputs).difference(*originals.values()))
    renamed = _matched(left, [one for one in outputs if one not in originals], columns.get, columns.get)
    if len(renamed) + len(originals) >= _ENOUGH_MATCHES:
        originals |= {one: found for one, found in renamed.items() if len(found) == 1}
    if len(originals) < 2:
        return {}
    others = set(inputs).difference(*originals.values())
    holders: dict[str, set[Dataset]] = defaultdict(set)
    for source in inputs:
        for column in columns[source]:
            holders[column].add(source)
    sources = {}
    for copy, found in originals.items():
        known = [columns[one] for one in found]
        added = columns[copy].difference(*known) if all(known) else ()
        sources[copy] = found.union(others, *(holders.get(column, ()) for column in added))
    return sources


def _column_keys(columns: Columns) -> frozenset[str]:
    return frozenset("".join(words_of(name)) for name in columns.top_level)


def _same_named(inputs: Sequence[Dataset], outputs: Sequence[Dataset]) -> Sources:
    """Matches outputs to inputs by table name, also without an affix that one side shares, like `stg_`."""
    own = {one: _own_name(one) for one in (*inputs, *outputs)}
    with_schema = {one: "".join(words_of("".join(parts_of(one.name)[-2:]))) for one in inputs}
    keys = [
        [{one: "".join(own[one]) for one in side}, _without_affixes(side, own)] for side in (inputs, outputs)
    ]
    found: Sources = {}
    for of_input in (*keys[0], with_schema):
        for of_output in keys[1]:
            found = _matched(inputs, outputs, of_input.get, of_output.get) | found
    return {copy: _nearest(copy, originals) for copy, originals in found.items()}


def _own_name(dataset: Dataset) -> Words:
    name = dataset.name
    if holds_files(dataset.namespace):
        *folders, last = [part for part in name.split("/") if part.strip("*")] or [""]
        name = last.partition(".")[0] if is_data_file(last) else last
        name = name if name.strip("*") or not folders else folders[-1]
    else:
        name = name.replace("/", ".").rpartition(".")[2]
    return words_of(name.strip('"'))


def _without_affixes(datasets: Sequence[Dataset], names: dict[Dataset, Words]) -> dict[Dataset, str]:
    start, end = (_shared_words([names[one][::step] for one in datasets]) for step in (1, -1))
    return {one: "".join(names[one][start : len(names[one]) - end]) for one in datasets}


def _shared_words(names: Iterable[Words]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))))


def _matched(
    inputs: Iterable[Dataset],
    outputs: Iterable[Dataset],
    of_input: Callable[[Dataset], Hashable],
    of_output: Callable[[Dataset], Hashable],
) -> Sources:
    """A table that is both read and written is not its own original."""
    by_key: dict[Hashable, set[Dataset]] = defaultdict(set)
    for source in inputs:
        by_key[of_input(source)].add(source)
    return {one: found for one in outputs if (key := of_output(one)) and (found := by_key[key] - {one})}


def _nearest(copy: Dataset, originals: set[Dataset]) -> set[Dataset]:
    """Of `eu.orders` and `us.orders`, `raw_eu.orders` copies the first, and `raw.orders` both."""
    places = {one: set(words_of(" ".join(parts_of(one.name)[:-1]))) for one in (copy, *originals)}
    shared = {one: len(places[one] & places[copy]) for one in originals}
    most = max(shared.values())
    return {one for one in originals if shared[one] == most}
