"""Checks the claims about rows against DuckDB, on generated edits to a chain of CTEs.

For a long run: `python -m callisto_dagster_tests.impact.row_oracle FIRST_SEED EDITS`.

Each order carries its unique `id` to the result. An edit "repeats rows" if an id that the base gives
comes out more often at the head.
"""

import sys
import tempfile
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from random import Random

import duckdb

from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.impact.scoring import Files

DDL = """
create table orders (id int, k int, qty int, price int);
create table archive (id int, k int, qty int, price int);
create table prices (k int, price int, kind int);
"""
DATA_SETS = 3
FILTERS = [
    "s.qty > 0", "s.qty > 1", "s.qty >= 2", "2 < s.qty", "s.qty between 1 and 2", "s.qty between 1 and 3",
    "s.k in (0, 1)", "s.k in (0, 1, 2)", "s.k = 1", "s.k <> 1", "s.k not in (1, 2)", "s.price is null",
    "s.price is not null", "s.price > 1", "(s.k = 1 or s.qty > 2)", "s.k in (select k from picked)",
    "not exists (select 1 from picked p where p.k = s.k)", "s.qty > (select avg(price) from picked)",
]  # fmt: skip
PICKS = ["kind = 1", "kind in (1, 2)", "price > 1", "price > 2"]
JOINED = ["prices", "picked", "cheapest"]
CONDITIONS = [
    "s.k = j.k",
    "s.qty = j.k",
    "s.k = j.k and j.kind = 1",
    "s.k = j.k and j.kind = 2",
    "s.k <= j.k",
]
QUANTITIES = ["s.qty", "s.qty", "s.qty", "coalesce(s.qty, 0)", "sum(s.qty) over (partition by s.k)"]
ENDINGS = [
    "",
    "",
    "",
    "distinct",
    "qualify row_number() over (partition by s.id order by s.k, s.qty, s.price, {price}) = 1",
    "qualify row_number() over (partition by s.k order by s.id, s.qty, s.price, {price}) = 1",
    "order by 1, 2, 3, 4 limit 4",
    "group by 1, 2, 4",
    "group by 1, 2, 3, 4",
    "union all select * from archive",
    "union all select * from archive where qty > 1",
    "union select * from archive",
    "except select * from (select id, k, qty, price from orders where k in (select k from picked))",
]


@dataclass
class Stage:
    filters: list[str] = field(default_factory=list)
    join: str = ""
    joined: str = "prices"
    condition: str = CONDITIONS[0]
    takes_price: bool = False
    quantity: str = "s.qty"
    ending: str = ""

    def sql(self, source):
        price = "j.price" if self.join and self.takes_price else "s.price"
        quantity = "s.qty" if self.ending.startswith("group") else self.quantity
        quantity = "sum(s.qty)" if self.ending == "group by 1, 2, 4" else quantity
        text = "select distinct" if self.ending == "distinct" else "select"
        text += f" s.id, s.k, {quantity} as qty, {price} as price"
        text += f"\nfrom {source} as s"
        text += f"\n{self.join} join {self.joined} as j on {self.condition}" if self.join else ""
        text += "\nwhere " + " and ".join(self.filters) if self.filters else ""
        return text + "\n" + self.ending.format(price=price).removeprefix("distinct")


@dataclass
class Model:
    picks: list[str]
    stages: list[Stage]

    def sql(self):
        picked = " where " + " and ".join(self.picks) if self.picks else ""
        ctes = [
            f"picked as (select * from prices{picked})",
            "cheapest as (select k, min(price) as price, min(kind) as kind from picked group by k)",
            *(
                f"s{at} as ({one.sql(f's{at - 1}' if at else 'orders')})"
                for at, one in enumerate(self.stages)
            ),
        ]
        return "with " + ",\n".join(ctes) + f"\nselect * from s{len(self.stages) - 1}"


def _stage(random):
    return Stage(
        random.sample(FILTERS, random.choice([0, 0, 1, 1, 2])),
        random.choice(["", "", "", "left", "inner"]),
        random.choice(JOINED),
        random.choice(CONDITIONS[:1] * 3 + CONDITIONS),
        random.random() < 0.5,
        random.choice(QUANTITIES),
        random.choice(ENDINGS[:1] * 5 + ENDINGS),
    )


def _edit(model, random):
    stage, pick = random.choice(model.stages), random.choice
    match pick(
        ["filter", "filter", "picks", "join", "join", "on", "joined", "ending", "ending", "value", "stage"]
    ):
        case "filter":
            stage.filters[: pick([0, 1])] = random.sample(FILTERS, pick([0, 1, 1]))
        case "picks":
            model.picks[: pick([0, 1])] = random.sample(PICKS, pick([0, 1, 1]))
        case "join":
            stage.join = pick(["", "left", "inner", "full", "right", "semi", "anti"])
            stage.takes_price &= stage.join not in ("semi", "anti")
        case "on":
            stage.condition = pick(CONDITIONS)
        case "joined":
            stage.joined = pick(JOINED)
        case "ending":
            stage.ending = pick(ENDINGS)
        case "value":
            stage.quantity = pick(QUANTITIES)
        case "stage":
            model.stages.insert(random.randint(0, len(model.stages)), _stage(random))


def _databases(random):
    def value():
        return random.choice([None, 0, 1, 1, 2, 2, 3])

    for _ in range(DATA_SETS):
        database = duckdb.connect(config={"threads": 1})
        database.execute(DDL)
        for table, ids in (("orders", range(12)), ("archive", range(100, 105))):
            database.executemany(
                f"insert into {table} values (?, ?, ?, ?)", [(id, value(), value(), value()) for id in ids]
            )
        database.executemany(
            "insert into prices values (?, ?, ?)", [(value(), value(), value()) for _ in range(9)]
        )
        yield database


def _facts(databases, base, head):
    """What the edit did on any of the data sets."""
    facts = set()
    for database in databases:
        before, after = (Counter(database.execute(model.sql()).fetchall()) for model in (base, head))
        ids = [Counter(row[0] for row in rows.elements() if row[0] is not None) for rows in (before, after)]
        facts |= {"lost"} if before - after else set()
        facts |= {"gained"} if after - before else set()
        facts |= {"repeated"} if any(ids[1][id] > count for id, count in ids[0].items()) else set()
    return facts


def check(workspace, first_seed, edits):
    """How often each thing was claimed or happened, and the mistakes."""
    counts, mistakes = Counter(), []
    databases, seed = list(_databases(Random(first_seed))), first_seed
    while counts["edits"] < edits:
        random, seed = Random(seed), seed + 1
        base = Model(
            random.sample(PICKS, random.randrange(2)), [_stage(random) for _ in range(random.randint(1, 3))]
        )
        head = deepcopy(base)
        for _ in range(random.choice([1, 1, 1, 2])):
            _edit(head, random)
        if base.sql() == head.sql():
            continue
        facts = _facts(databases, base, head)
        trees = [Files({"raw.sql": DDL, "models/m.sql": model.sql()}) for model in (base, head)]
        report = review(workspace, Proposal(base=trees[0], head=trees[1], dialect="duckdb"))
        claims = {effect.kind for effect in report.row_effects}
        counts.update(["edits", *claims, *(facts & {"repeated"})])
        counts["only lost or only gained"] += len(facts & {"lost", "gained"}) == 1
        is_false = ("removes_rows" in claims and "gained" in facts) or (
            "adds_rows" in claims and "lost" in facts
        )
        counts["false claims"] += is_false
        counts["repeated and flagged"] += "repeated" in facts and "may_repeat_rows" in claims
        if is_false or ("repeated" in facts and "may_repeat_rows" not in claims):
            mistakes.append(
                f"seed {seed - 1}: {sorted(claims)}, but {sorted(facts)}\n{base.sql()}\n\n{head.sql()}\n"
            )
    return counts, mistakes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        total, wrong = check(open_workspace(home=home), *map(int, sys.argv[1:]))
    print(*wrong, f"{dict(total)}; {len(wrong)} mistakes", sep="\n")
