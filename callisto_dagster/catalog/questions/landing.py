"""The chain of runs and waits that decides when a dataset lands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from callisto_dagster.catalog.build.job_spec import LONG_AGO
from callisto_dagster.catalog.questions.timeline import Timeline, landed_at
from callisto_dagster.model.answers import Landing
from callisto_dagster.model.graph import VIEW_LIKE_KINDS
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.catalog import DatasetRow


@dataclass(frozen=True)
class Upstream:
    datasets: Mapping[Dataset, DatasetRow]
    inputs: Mapping[Dataset, Sequence[Dataset]]
    writers: Mapping[Dataset, Sequence[Timeline]]

    def landing(self, dataset: Dataset, by: datetime | None) -> Landing:
        """The dataset's last update up to that time. A view has none of its own."""
        row = self.datasets.get(dataset)
        runs = [(run, one) for one in self.writers.get(dataset, ()) if (run := one.last_success(by))]
        if row and row.kind in VIEW_LIKE_KINDS:
            return Landing(dataset=dataset, job=None, started_at=None, landed_at=None)
        written = row.last_written_at if row else None
        if written and (stream := self._stream(dataset, written, by)):
            return Landing(
                dataset=dataset, job=stream, started_at=None, landed_at=min(written, by or written)
            )
        if not runs:
            known = written if written and (by is None or written <= by) else None
            return Landing(dataset=dataset, job=None, started_at=None, landed_at=known)
        run, timeline = max(runs, key=lambda pair: landed_at(pair[0]))
        return Landing(
            dataset=dataset,
            job=timeline.job,
            started_at=run.started_at,
            landed_at=landed_at(run),
            usual_duration_ms=_ms(timeline.usual_duration),
        )

    def _stream(self, dataset: Dataset, written: datetime, by: datetime | None) -> Job | None:
        """The streaming job behind a dataset: its only writer, if an unfinished run has written it."""
        writers = self.writers.get(dataset, ())
        last = writers[0].runs[-1] if len(writers) == 1 else None
        writing = last and last.state == "RUNNING" and last.started_at < min(written, by or written)
        ended = any(landed_at(run) >= written for one in writers for run in one.successes)
        return writers[0].job if writing and not ended else None

    def taken_in(self, made: Landing, by: datetime | None) -> list[tuple[Landing, ...]]:
        """Each input's last landing before this run began, preceded by the views that it was read through."""
        began = made.started_at or made.landed_at or by
        found: list[tuple[Landing, ...]] = []
        queue: list[tuple[Dataset, tuple[Landing, ...]]] = [(made.dataset, ())]
        seen = {made.dataset}
        for dataset, views in queue:
            for source in (one for one in self.inputs.get(dataset, ()) if one not in seen):
                seen.add(source)
                path = (*views, self.landing(source, began))
                if self.is_view(source):
                    queue.append((source, path))
                else:
                    found.append(path)
        return found

    def is_view(self, dataset: Dataset) -> bool:
        return dataset in self.datasets and self.datasets[dataset].kind in VIEW_LIKE_KINDS


def chain_to(upstream: Upstream, dataset: Dataset) -> list[Landing]:
    """From the source down to the dataset, through the input that landed last before each run began."""
    chain, by = [upstream.landing(dataset, None)], None
    while True:
        made, passed = chain[-1], {link.dataset for link in chain}
        paths = [path for path in upstream.taken_in(made, by) if path[-1].dataset not in passed]
        if not paths:
            return chain[::-1]
        last = max(paths, key=lambda path: path[-1].landed_at or LONG_AGO)
        by = made.started_at or made.landed_at or by
        if by and last[-1].landed_at and (made.started_at or made.landed_at):
            chain[-1] = replace(made, waited_ms=_ms(by - last[-1].landed_at))
        chain += last


def oldest_input(upstream: Upstream, dataset: Dataset) -> Landing | None:
    """The upstream data that had waited longest: the dataset is no fresher than that."""
    queue: list[tuple[Landing, datetime | None]] = [(upstream.landing(dataset, None), None)]
    seen = {dataset}
    for made, by in queue:
        for *_, source in upstream.taken_in(made, by):
            if source.dataset not in seen:
                seen.add(source.dataset)
                queue.append((source, made.started_at or made.landed_at or by))
    dated = [made for made, _ in queue[1:] if made.landed_at]
    return min(dated, key=lambda made: made.landed_at or LONG_AGO, default=None)


def _ms(length: timedelta | None) -> int | None:
    return None if length is None else round(length.total_seconds() * 1000)
