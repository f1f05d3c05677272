"""Jobs that run daily and now and then change, in each of the ways that a refresh must notice."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from random import Random

from callisto_dagster_tests.runtime.events import dataset, day, run

KINDS = ("model", "model", "dated", "batch", "files", "test", "reader", "scratch", "task")
LAKE = "s3://lake"


@dataclass
class DailyJob:
    number: int
    kind: str
    source: str
    table: str
    factor: int = 1
    extra: list[str] = field(default_factory=list)
    owner: str = "data"
    days_back: int = 1
    resumes_on: int = 0

    def change(self, chance, today, tables):
        what = chance.choice(["factor", "factor", "column", "source", "owner", "window", "pause", "table"])
        if what == "factor":
            self.factor = chance.randrange(3)
        elif what == "column":
            self.extra = [] if self.extra else [f"extra_{self.number}"]
        elif what == "source":
            self.source = chance.choice(tables[: max(self.number, 1)])
        elif what == "owner":
            self.owner = chance.choice(["data", "finance"])
        elif what == "window":
            self.days_back = chance.choice([1, 30])
        elif what == "pause":
            self.resumes_on = today + 6
        else:
            self.table = chance.choice([f"{self.table}_new", *tables[self.number : self.number + 3]])

    def run(self, chance, today, *, preview=False, failing=1):
        at = day(today) + timedelta(minutes=self.number + chance.randrange(3) + 300 * preview)
        commit = f"{'feed' if preview else 'c0de'}{today // 3:036}"
        slow = 3 if self.number % 7 == 0 and today > 5 else 1
        common = {
            "seconds": slow * chance.randrange(28, 32),
            "state": chance.choices(["COMPLETE", "FAIL"], [40, failing])[0],
            "reads": [self.source],
            "code": {"version": commit, "path": f"jobs/t{self.number}.sql"},
        }
        return run(f"job_{self.number}", at, **common | self._work(chance, today, at))

    def _work(self, chance, today, at):
        owned = {"ownership": {"owners": [{"name": self.owner}]}}
        written = [dataset(self.table, facets=owned, rows=chance.randrange(90, 110))]
        columns = ", ".join(["*", f"{self.factor} as f{self.number}", *(f"1 as {one}" for one in self.extra)])
        select = f"select {columns} from {self.source}"
        insert = f"insert into {self.table} {select} where"
        if self.kind == "model":
            return {"sql": select, "writes": written, "kind": "DBT MODEL"}
        if self.kind == "dated":
            return {"sql": f"{insert} d >= '{at - timedelta(self.days_back):%F}'", "writes": written}
        if self.kind == "batch":
            return {"sql": f"{insert} batch = {today}", "writes": written, "reads": []}
        if self.kind == "files":
            schema = {"schema": {"fields": [{"name": name} for name in ("id", *self.extra)]}}
            folder = dataset(f"/folder_{self.number}/dt={at:%F}", LAKE, schema)
            return {"reads": [folder], "writes": [dataset(self.table, facets=owned | schema)]}
        if self.kind == "test":
            result = {"assertions": [{"assertion": "not_null", "success": chance.random() > 0.1}]}
            return {"reads": [dataset(self.source, dataQualityAssertions=result)], "writes": []}
        if self.kind == "reader":
            return {"sql": select, "writes": []}
        if self.kind == "scratch":
            sql = f"create table {self.table} as {select}" if today % 5 else f"drop table {self.table}"
            return {"sql": sql, "reads": [], "writes": []}
        return {"writes": written}


def daily_waves(seed, days, count=36, changing=0.04):
    """The events that arrive on each day, in any order. Some arrive late, and some twice."""
    chance, waves = Random(seed), defaultdict(list)
    tables = ["shop.raw.orders", *(f"shop.mart.t{number}" for number in range(count))]
    jobs = [
        DailyJob(number, KINDS[number % len(KINDS)], chance.choice(tables[: number + 1]), tables[number + 1])
        for number in range(count)
    ]
    for today in range(days):
        # On some days nothing happens but the usual runs.
        unusual = changing * (today % 4 != 3)
        for job in jobs[: count - 4 + today // 2]:
            if chance.random() < unusual:
                job.change(chance, today, tables[1:])
            events = job.run(chance, today) if today >= job.resumes_on else []
            if chance.random() < unusual / 2:
                events += job.run(chance, today, preview=True)
            for event in events:
                delays = chance.choice([[1], [2], [0, 1]]) if chance.random() < unusual / 2 else [0]
                for delay in delays:
                    waves[min(today + delay, days - 1)].append(event)
    return [chance.sample(waves[today], len(waves[today])) for today in range(days)]
