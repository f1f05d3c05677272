"""A second opinion: renames something in a generated estate, applies the patch, and builds it all in DuckDB.

For a long run: `python -m callisto_dagster_tests.fix.oracle FIRST_SEED ESTATES`.
"""

import re
import sys
import tempfile
from collections import Counter
from copy import deepcopy

import duckdb

from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.fix.patches import applied, report_for
from callisto_dagster_tests.impact.estates import NAMES, Estate, Term, raw_ddl

RENAMES_PER_ESTATE = 5
# Readers in which a rename can change the meaning without an error. `t` and `u` are tables, `a` and `b` are
# columns of `t`, `c` is one of `u`, and `n` is any name.
TRAPS = [
    "select {a}, {c} from {t} natural join {u}",
    "select * from {t} join {u} using ({a})",
    "select {a}, count(*) as {n} from {t} x left join {u} y using ({a}) group by {a}",
    "select {a}, y.{c} as other from {t} full join {u} y using ({a})",
    "select * from {t} union all by name select * from {u}",
    "select {a} from {t} union all by name select {c} from {u}",
    "select {b} as {a}, {a} is null as {n} from {t}",
    "select {a} is null as {n} from {t} where {n}",
    "select {b} as {a} from {t} order by {a}, {t}.{a} limit 3",
    "select {a}, {b} from {t} order by {b} desc, {a} limit 4",
    "select max({a}) as {a}, {b} from {t} group by {b} having max({a}) is not null",
    "select {a} is null as {a}, count(*) as {n} from {t} group by {a}",
    "select {c} from {u} where exists (select 1 from {t} where {a} = {c})",
    "select {a} from {t} where exists (select 1 from {u} where {c} = {a})",
    "select * exclude ({a}), {a} is null as {a} from {t}",
    "select * replace ({a} is null as {a}) from {t}",
    "select * rename ({a} as {n}) from {t}",
    "select *, 1 as {n} from {t}",
    "select distinct on ({a}) {a} from {t} order by {a}",
    "with {t} as (select * from {t}), s as (select {a}, {b} from {t}) select {a} from s where {b} is null",
    "select s.{n} from (select {a}, {b} from {t}) as s({n}, other)",
    "select columns('^{a}$') from {t}",
    "select to_json(x)::varchar as whole from {t} x",
    "select \"{a}\", '{a}' as word /* {a} */ from {t} -- {a}",
    "select x.{a}, y.{a} as again from {t} x join {t} y on x.{b} = y.{b}",
    "select {a}, {c} as other from {t}, {u}",
    "select label, held from (select {a}::varchar as {a} from {t}) unpivot (held for label in ({a}))",
    "select {a}, {b} from {t} except select {a}, {b} from {t} where {b} is null",
]


def readers_of(estate):
    """The SQL of the estate's models, and of some traps that read them."""
    random, models = estate.random, {name: query.sql() for name, query in estate.models.items()}
    schemas = {name: list(columns) for name, columns in estate.schemas.items()}
    while len(models) < len(estate.models) + 8:
        t, u = random.choice([name for name in schemas if name in models]), random.choice(list(schemas))
        a, b, c = *random.choices(schemas[t], k=2), random.choice(schemas[u])
        name = f"m{len(models)}"
        sql = random.choice(TRAPS).format(t=t, u=u, a=a, b=b, c=c, n=estate.name())
        try:
            columns = [row[0] for row in estate.database.execute(f"describe {sql}").fetchall()]
            if len(set(columns)) == len(columns) and not any(one.endswith("_1") for one in columns):
                estate.database.execute(f"create table {name} as {sql}")
                models[name], schemas[name] = sql, columns
        except duckdb.Error:
            continue
    return models


def renamed(estate, models):
    """The models after a rename of one column, of two, or of a table. Nothing else is edited."""
    random = estate.random
    name = random.choice(list(estate.models))
    if random.random() < 0.15:
        return {("other" if key == name else key): sql for key, sql in models.items()}, name
    query = deepcopy(estate.models[name])
    terms = [item for item in query.items if isinstance(item, Term)]
    chosen = random.sample(terms, min(len(terms), random.choice([1, 1, 2])))
    names = [term.name for term in reversed(chosen)]
    if len(chosen) < 2 or random.random() < 0.5:
        names = random.sample(["renamed", "fresh", '"Net Value"', '"order"', *NAMES], len(chosen))
    for term, new in zip(chosen, names, strict=True):
        term.alias = new
    return models | {name: query.sql()}, name


def built(database, models):
    """Each model's column names and rows, or the error that it gives."""
    database.execute("drop schema if exists trial cascade; create schema trial; set search_path = 'trial'")
    for table in ("raw_a", "raw_b", "raw_c"):
        database.execute(f"create view {table} as select * from main.{table}")
    found = {}
    for name, sql in models.items():
        try:
            database.execute(f"create table trial.{name} as {sql}")
            result = database.execute(f"select * from trial.{name}")
            found[name] = [column[0].lower() for column in result.description], Counter(result.fetchall())
        except duckdb.Error as error:
            found[name] = str(error).partition("\n")[0]
            # DuckDB would look for a missing table in the schema that holds the base.
            break
    return found


def _files(models):
    return {"raw.sql": raw_ddl()} | {f"models/{name}.sql": sql for name, sql in models.items()}


def _is_a_rename(before, after):
    if isinstance(after, str) or before[1] != after[1]:
        return False
    return not any(re.search(r"_1$|:1$", name) for name in after[0])


def mistakes_in(before, after, origin):
    """A model must hold the same rows. Only the origin's new names may take the place of old ones."""
    renames = set(zip(before[origin][0], after.get(origin, before[origin])[0], strict=True))
    for name, found in after.items():
        if isinstance(found, str):
            yield f"{name}: {found}"
        elif name in before and found[1] != before[name][1]:
            yield f"{name} holds other rows"
        elif name in before:
            pairs = zip(before[name][0], found[0], strict=True)
            yield from (
                f"{name} has {new} for {old}"
                for old, new in pairs
                if old != new and (old, new) not in renames
            )


def check(workspace, seed, score):
    """Adds one estate's renames to the score, and returns what went wrong."""
    estate = Estate(seed, size=5)
    models, database, wrong = readers_of(estate), estate.database, []
    for name in models:
        database.execute(f"drop table {name}")
    before, done = built(database, models), 0
    for _ in range(100):
        head, origin = renamed(estate, models)
        unmended = built(database, head)
        own = unmended.get(origin, unmended.get("other"))
        if not _is_a_rename(before[origin], own) or (origin in head and own[0] == before[origin][0]):
            continue
        fix = report_for(workspace, _files(models), _files(head), "duckdb").fix
        files = applied(_files(head), fix.patch)
        after = built(database, {name: files[f"models/{name}.sql"] for name in head})
        mistakes = [*mistakes_in(before, after, origin), *(f"left: {one.reason}" for one in fix.left)]
        score.update(renames=1, harmful=any(mistakes_in(before, unmended, origin)), right=not mistakes)
        if mistakes:
            wrong.append(Mistake(seed, mistakes, models, head, fix.patch))
        if (done := done + 1) == RENAMES_PER_ESTATE:
            break
    return wrong


class Mistake:
    def __init__(self, seed, mistakes, base, head, patch):
        names = set(re.findall(r"\bm\d+\b", " ".join(mistakes)))
        self.lines = [f"seed {seed}: {'; '.join(mistakes)}"]
        self.lines += [
            f"  renamed {name}: {base.get(name)}\n  to: {sql}"
            for name, sql in head.items()
            if base.get(name) != sql
        ]
        self.lines += [f"  {name}: {base[name]}" for name in sorted(names & base.keys())]
        self.lines += [line for line in patch.splitlines() if line.startswith("+")]

    def __repr__(self):
        return "\n".join(self.lines)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    total = Counter()
    with tempfile.TemporaryDirectory() as home:
        for seed in range(first, first + count):
            print(*check(open_workspace(home=home), seed, total), sep="\n", end="")
    print(f"\n{total['right']} of {total['renames']} right; {total['harmful']} do harm without the patch")
