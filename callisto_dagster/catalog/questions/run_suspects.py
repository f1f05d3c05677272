"""Suspects for `why` that a job's runs show: failures, missing runs, a new version and unusual output."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from statistics import median

from callisto_dagster.catalog.questions.timeline import Timeline, landed_at, summary_of
from callisto_dagster.model.answers import Suspect, SuspectKind
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.runtime import ExecutionRow, JobVersionRow
from callisto_dagster.model.units import count, moment, plural, span

_RUNS_FOR_A_NORM = 5
_NEVER_STUCK_WITHIN = timedelta(minutes=30)


@dataclass(frozen=True)
class Writer:
    """A job that writes one upstream dataset."""

    dataset: Dataset
    timeline: Timeline
    # Whether nothing that we know of feeds the dataset.
    is_source: bool
    versions: Mapping[str, JobVersionRow]
    # The partitions that each execution wrote, where its producer says.
    partitions: Mapping[str, frozenset[str]]

    def suspect(self, kind: SuspectKind, score: float, run: ExecutionRow, words: str) -> Suspect:
        summary = f"`{self.timeline.job.name}` {words}"
        return Suspect(
            kind=kind,
            dataset=self.dataset,
            summary=summary,
            at=run.started_at,
            score=score,
            run=summary_of(run),
        )


def run_suspects(writer: Writer, since: datetime, at: datetime) -> Iterator[Suspect]:
    """What still holds at `at`, and what happened between `since` and then."""
    if writer.timeline.runs:
        yield from _failures(writer, since)
        yield from _silence(writer, at)
        yield from _new_versions(writer, since)
    if writer.timeline.successes and landed_at(writer.timeline.successes[-1]) >= since:
        yield from _unusual_rows(writer)
        yield from _unusual_partitions(writer)


def _failures(writer: Writer, since: datetime) -> Iterator[Suspect]:
    ended = [run for run in reversed(writer.timeline.runs) if run.state != "RUNNING"]
    if streak := list(takewhile(lambda run: run.state != "COMPLETE", ended)):
        what = "failed" if streak[0].state == "FAIL" else "was aborted"
        again = f", {len(streak)} times in a row" if len(streak) > 1 else ""
        good = writer.timeline.last_success()
        last_good = f"; it last succeeded at {moment(landed_at(good))}" if good else ""
        yield writer.suspect(
            "failed_run", 100 if what == "failed" else 90, streak[0], what + again + last_good
        )
    elif failed := next((run for run in ended if run.state == "FAIL" and run.started_at >= since), None):
        yield writer.suspect("failed_run", 35, failed, "failed, and has succeeded since")


def _silence(writer: Writer, at: datetime) -> Iterator[Suspect]:
    timeline, last = writer.timeline, writer.timeline.runs[-1]
    age, usual = at - last.started_at, timeline.usual_duration
    if last.state == "RUNNING":
        if usual is not None and age > max(4 * usual, _NEVER_STUCK_WITHIN):
            words = f"began {span(age.total_seconds())} before and has not ended"
            yield writer.suspect(
                "missing_run", 85, last, f"{words}; it usually takes {span(usual.total_seconds())}"
            )
    elif timeline.cadence and last.state == "COMPLETE" and timeline.is_overdue(last.started_at, at):
        every = span(timeline.cadence.total_seconds())
        words = f"has not run for {span(age.total_seconds())}; it usually runs every {every}"
        yield writer.suspect("stale_source" if writer.is_source else "missing_run", 85, last, words)


def _new_versions(writer: Writer, since: datetime) -> Iterator[Suspect]:
    changes = [(old, new) for old, new in pairwise(writer.timeline.runs) if old.version_id != new.version_id]
    if changes and changes[-1][1].started_at >= since:
        old, new = changes[-1]
        version, link = writer.versions.get(new.version_id), ""
        if version and version.pull_request:
            link = f", from pull request {version.pull_request}"
        elif version and version.commit:
            link = f", from commit {version.commit[:7]}"
        yield writer.suspect("new_version", 60, new, f"went from v{old.version} to v{new.version}{link}")


def _unusual_rows(writer: Writer) -> Iterator[Suspect]:
    *earlier, last = writer.timeline.successes
    like = [run for run in earlier if (run.mode, run.rows_source) == (last.mode, last.rows_source)]
    counts = [run.rows_returned for run in like if run.rows_returned is not None]
    if last.rows_returned is not None and _stands_out(last.rows_returned, counts):
        words = f"wrote {plural(last.rows_returned, 'row')}, against a usual {count(median(counts[-14:]))}"
        yield writer.suspect("unusual_rows", 70 if last.rows_returned else 80, last, words)


def _stands_out(value: int, earlier: Sequence[int]) -> bool:
    """Whether it lies outside the earlier range, by over three median steps and 15% of the recent median."""
    if len(earlier) < _RUNS_FOR_A_NORM or min(earlier) <= value <= max(earlier):
        return False
    steps = median(abs(later - before) for before, later in pairwise(earlier))
    beyond = min(abs(value - min(earlier)), abs(value - max(earlier)))
    return beyond > max(3 * steps, 0.15 * median(earlier[-14:]))


def _unusual_partitions(writer: Writer) -> Iterator[Suspect]:
    runs = [run for run in writer.timeline.successes if run.execution_id in writer.partitions]
    if len(runs) <= _RUNS_FOR_A_NORM or runs[-1] is not writer.timeline.successes[-1]:
        return
    *earlier, last = (writer.partitions[run.execution_id] for run in runs)
    sizes = [len(written) for written in earlier]
    if _stands_out(len(last), sizes):
        words = f"wrote {plural(len(last), 'partition')}, against a usual {count(median(sizes))}"
        yield writer.suspect("unusual_partitions", 65, runs[-1], words)
    elif last in earlier and len(set(earlier)) == len(earlier):
        words = "wrote the same partitions as an earlier run, where until now each run wrote new ones"
        yield writer.suspect("unusual_partitions", 65, runs[-1], words)
