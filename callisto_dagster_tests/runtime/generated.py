"""Ninety days of an estate with noise, growth, a weekly rhythm, harmless edits and planted regressions."""

from dataclasses import dataclass, field
from math import exp
from random import Random

from callisto_dagster_tests.runtime.events import dataset, day, run

DAYS = 90


@dataclass
class Plan:
    """One daily job. Every edit makes a version, and only the one on `bad_day` costs anything."""

    name: str
    source: str
    edits: list[int]
    growth: float
    time_noise: float
    size_noise: float
    weekend: float
    reports_bytes: bool
    bad_day: int | None = None
    factor: float = 1.0
    hurts: set[str] = field(default_factory=set)
    # From this day on its source holds twice as much, through nobody's edit.
    surge_day: int | None = None

    def version(self, number):
        return 1 + sum(edit <= number for edit in self.edits)


def plans(seed, jobs=200, planted=20):
    random = Random(seed)
    made = [
        Plan(
            f"job_{number:03}",
            f"shop.raw.source_{number}",
            edits=sorted(random.sample(range(5, DAYS - 4), random.randint(1, 5))),
            growth=random.choice([0, 0.002, 0.005, 0.01]),
            time_noise=random.uniform(0.05, 0.2),
            size_noise=random.uniform(0.01, 0.1),
            weekend=random.choice([1, 1, 0.8, 0.6]),
            reports_bytes=random.random() < 0.7,
        )
        for number in range(jobs)
    ]
    chosen = random.sample(made, planted + 10)
    for plan in chosen[:planted]:
        plan.bad_day, plan.factor = random.choice(plan.edits), random.choice([1.5, 1.5, 1.7, 2, 3, 5])
        plan.hurts = (
            random.choice([{"time"}, {"bytes"}, {"time", "bytes"}]) if plan.reports_bytes else {"time"}
        )
    for plan in chosen[planted:]:
        # Growth that falls on the day of an edit, with no producer to show it, cannot be told from that edit.
        plan.surge_day = random.choice([n for n in range(10, 80) if all(abs(n - e) > 3 for e in plan.edits)])
    return made


def history(seed, made):
    random = Random(seed)
    return [_run(plan, number, random) for plan in made for number in range(DAYS)]


def _run(plan, number, random):
    volume = exp(plan.growth * number + random.gauss(0, plan.size_noise))
    volume *= plan.weekend if day(number).weekday() >= 5 else 1
    volume *= 2 if plan.surge_day and number >= plan.surge_day else 1
    cost = dict.fromkeys(plan.hurts if plan.bad_day and number >= plan.bad_day else (), plan.factor)
    stray = random.uniform(2, 5) if random.random() < 0.02 else 1
    seconds = 60 * volume**0.7 * exp(random.gauss(0, plan.time_noise)) * stray * cost.get("time", 1)
    scanned = round(2e9 * volume * cost.get("bytes", 1)) if plan.reports_bytes else None
    sql = f"select c{plan.version(number)} from {plan.source} where d = '{day(number):%Y-%m-%d}'"
    return run(
        plan.name,
        number,
        sql,
        seconds=seconds,
        state="FAIL" if random.random() < 0.02 else "COMPLETE",
        reads=[dataset(plan.source, size=scanned)],
        writes=[dataset(f"shop.mart.{plan.name}", rows=round(1e5 * volume))],
    )


def score(made, regressions):
    """How many planted regressions are tied to their version, and the rows that are false alarms."""
    by_name = {plan.name: plan for plan in made}
    found, false_alarms = set(), []
    for row in regressions:
        plan = by_name[row.job_name]
        if row.cause == "code_change" and plan.bad_day and row.version == plan.version(plan.bad_day):
            found.add(plan.name)
        elif not (plan.surge_day and row.cause == "input_growth"):
            false_alarms.append(row)
    return len(found), false_alarms
