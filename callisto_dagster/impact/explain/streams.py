"""Warns where a change gives a stream a second consumer."""

from collections.abc import Iterator

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.units.unit import Output
from callisto_dagster.model.report import Caution
from callisto_dagster.sql import WriteKind

_CONSUMING: frozenset[WriteKind] = frozenset({"insert", "overwrite", "merge", "update", "delete", "table"})


def shared_streams(propagation: Propagation, index: DependencyIndex) -> Iterator[Caution]:
    """A statement that writes what it reads from a stream moves the stream on for all its readers."""
    for pair in propagation.pairs.values():
        before = {name for output in pair.base.outputs for name in output.reads}
        for output in (one for one in pair.head.outputs if one.unit.differs and one.kinds & _CONSUMING):
            for name in output.reads.keys() - before:
                if others := _other_consumers(name, output, propagation, index):
                    stream, table = (words.table(index.names.dataset(key)) for key in (name, pair.table))
                    said = (
                        f"{table} now consumes the stream {stream}, as {words.listed(others, 3)} does. "
                        "Each will miss the changes that the other takes, so give it a stream of its own."
                    )
                    dataset = index.names.dataset(pair.table)
                    yield Caution(kind="stream", words=said, dataset=dataset, file=output.unit.file)


def _other_consumers(name: str, new: Output, propagation: Propagation, index: DependencyIndex) -> list[str]:
    if not any("stream" in output.kinds for output in propagation.head.state(name).outputs):
        return []
    tables = {table for unit in index.readers(name) for table in unit.writes} - set(new.unit.writes)
    outputs = (output for table in sorted(tables) for output in propagation.head.state(table).outputs)
    consuming = (
        one for one in outputs if one.kinds & _CONSUMING and name in one.reads and not one.unit.is_applied
    )
    return [words.table(index.names.dataset(output.table)) for output in consuming]
