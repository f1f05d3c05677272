"""Two weeks of the sample's runs. Both its events and its query history are written from these."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import NAMESPACE_URL, uuid5

from callisto_dagster.model.names import Dataset
from callisto_dagster.sample import jobs
from callisto_dagster.sample.history import LIFETIME_SPEND, RENAME_COLUMN, SampleCommit
from callisto_dagster.sample.jobs import SampleCost, SampleJob

DAYS = 14

# How far each run lies from the job's usual cost. The latest 14 have the usual cost as their median;
# earlier ones cost a little less, since the shop grows.
_NOISE_PERCENT = (0, 2, -1, 3, -2, 1, -3, 0, -2, 1, 2, -1, 4, -4)


def stable_id(*parts: object) -> str:
    return str(uuid5(NAMESPACE_URL, " ".join(map(str, parts))))


@dataclass(frozen=True)
class SampleQuery:
    id: str
    text: str
    start: datetime
    cost: SampleCost

    @property
    def end(self) -> datetime:
        return self.start + timedelta(seconds=self.cost.seconds)


@dataclass(frozen=True)
class SampleRun:
    job: SampleJob
    start: datetime
    cost: SampleCost
    commit: SampleCommit
    error: str | None = None
    pull_request: int | None = None

    @property
    def id(self) -> str:
        return stable_id(self.job.name, self.start)

    @property
    def end(self) -> datetime:
        return self.start + timedelta(seconds=self.cost.seconds)

    @property
    def writes(self) -> Dataset:
        target = self.job.writes
        return Dataset(target.namespace, self._redirected(target.name))

    @property
    def sql(self) -> str | None:
        if not self.job.file:
            return None
        yesterday = f"{self.start - timedelta(days=1):%Y-%m-%d}"
        return self._redirected(self.commit.files[self.job.file].replace("{{ ds }}", yesterday).strip())

    @property
    def queries(self) -> list[SampleQuery]:
        """One per statement. The last does the work, and those before it take half a second each."""
        *first, last = [text.strip() for text in self.sql.split(";")] if self.sql else [""]
        costs = [
            *[SampleCost(0.5)] * len(first),
            replace(self.cost, seconds=self.cost.seconds - len(first) / 2),
        ]
        return [
            SampleQuery(stable_id(self.id, number), text, self.start + timedelta(seconds=number / 2), cost)
            for number, (text, cost) in enumerate(zip([*first, last], costs, strict=True))
            if text
        ]

    def _redirected(self, text: str) -> str:
        """CI builds the staging tables in a schema of the pull request's own."""
        schema = f"CI_PR_{self.pull_request}."
        return re.sub(r"(?i)staging\.", schema, text) if self.pull_request else text


def all_runs(commits: dict[str, list[SampleCommit]], end: datetime) -> list[SampleRun]:
    runs = [run for job in jobs.JOBS for run in _production(job, commits["main"], end)]
    head = commits[RENAME_COLUMN.name][-1]
    for minutes, slower in ((5, -1), (20, 2), (35, 0)):
        cost = replace(jobs.ORDERS_INGEST_PROPOSED, seconds=jobs.ORDERS_INGEST_PROPOSED.seconds + slower)
        start = head.at + timedelta(minutes=minutes)
        runs.append(SampleRun(jobs.ORDERS_INGEST, start, cost, head, pull_request=RENAME_COLUMN.pull_request))
    return sorted(runs, key=lambda run: run.start)


def _production(job: SampleJob, main: list[SampleCommit], end: datetime) -> list[SampleRun]:
    runs = []
    for back in range(DAYS * 24 // job.every_hours):
        start = end - timedelta(hours=back * job.every_hours, minutes=job.minutes_ago)
        regressed = job is jobs.FEATURES and start > end - timedelta(hours=LIFETIME_SPEND.hours_ago)
        usual = jobs.FEATURES_LIFETIME if regressed else job.cost
        cycle, place = divmod(back, len(_NOISE_PERCENT))
        cost = usual.times(1 + (_NOISE_PERCENT[place] - cycle * back / 50) / 100)
        deployed = [commit for commit in main if commit.at <= start][-1]
        failed = job is jobs.FX_RATES and back == 0
        runs.append(SampleRun(job, start, cost, deployed, jobs.FX_RATES_ERROR if failed else None))
    return runs
