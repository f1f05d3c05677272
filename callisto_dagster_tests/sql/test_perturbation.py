"""Changes one input column in DuckDB, and requires an edge to every output that moves.

CALLISTO_PERTURBATIONS sets the number of generated queries.
"""

import os
import random
import re
from collections import Counter

import duckdb

from callisto_dagster.sql import declare
from callisto_dagster_tests.sql.estate import bound

TABLES = {"t": ("k", "a", "b"), "u": ("k", "c", "d"), "w": ("j", "a", "e")}
KNOWN = {table: declare(table, dict.fromkeys(columns, "int")) for table, columns in TABLES.items()}

VALUES = """A; A; A; A + B; coalesce(A, B); case when A > 1 then B else C end; nullif(A, B); least(A, 2)
    sum(A) over (partition by B); rank() over (order by A, B); count(*) over (partition by A)
    (select max(i.c) from u i where i.k = A); (exists (select 1 from w i where i.e = A))::int
    (A in (select i.d from u i where i.c > 0))::int; {'p': A, 'q': B}.p; [A, B][1]
    list_sum(list_transform([A, 1], lambda z: z + B)); max(A) filter (where B > 1) over (partition by C)"""
# Each takes a query L with columns x, y and z, and perhaps a second, R, and gives the same three columns.
STEPS = """select V as x, V as y, V as z from (L) s; select V as x, V as y, V as z from (L) s where x + y > 2
    select s.x, r.y, s.z + r.z as z from (L) s JOIN (R) r on s.y = r.x
    select x, s.y, r.z from (L) s JOIN (R) r using (x); select s.* from (L) s semi join (R) r on s.x = r.z
    select y as x, sum(x) as y, count(*) filter (where z > 1) as z from (L) group by all
    select x, max(y) as y, 1 as z from (L) group by rollup (x) having count(z) > 0
    select x, y, 0 as z from (select distinct * from (L)); (L) SET (R)
    select x, y, z from ((L) union all by name select z as x, x as z from (R))
    select * from (L) qualify rank() over (partition by x order by y) = 1
    select x, y, 0 as z from ((L) order by z, y, x limit 5)
    select distinct on (x) * from (L) order by x, y, z
    with s as (L) select * replace (y + z as x) from s where y < (select max(x) from s)
    select x + y as n, n * 2 as m, z from (L) where n > 1
    select z as x, "1" as y, "2" as z from (L) pivot (sum(x) for y in (1, 2))
    select z as x, v as y, length(n) as z from (L) unpivot (v for n in (x, y))
    select x, v as y, z from (L) s, unnest([s.y, s.z]) i (v)
    select s.x, s.y, l.z from (L) s, lateral (select max(z) as z from (R) r where r.x = s.y) l
    select x, y, z from (with recursive s as (select *, 0 as n from (L) union all \
select y, z, x, n + 1 from s where n < 2 and x > 0) from s)"""
JOINS = ("join", "left join", "right join", "full join")
SETS = ("union", "union all", "except", "intersect", "except all")


def choices(text):
    return [choice.strip() for choice in text.replace("\n", ";").split(";")]


def query(rng, depth):
    if depth == 0:
        table = rng.choice(list(TABLES))
        x, y, z = rng.sample(TABLES[table], 3)
        return f"select {x} as x, {y} as y, {z} as z from {table}"
    fill = {
        "L": lambda: query(rng, depth - 1),
        "R": lambda: query(rng, rng.randrange(depth)),
        "V": lambda: re.sub(r"[ABC]", lambda _: "s." + rng.choice("xyz"), rng.choice(choices(VALUES))),
        "JOIN": lambda: rng.choice(JOINS),
        "SET": lambda: rng.choice(SETS),
    }
    step = re.sub(r"\b[A-Z]+\b", lambda found: fill[found.group()](), rng.choice(choices(STEPS)))
    return f"select * from ({step}) q (x, y, z)"


def column_of(rng):
    return [rng.choice([None, 0, 1, 1, 2, 2, 3, 4]) for _ in range(8)]


def load(engine, table, data):
    rows = ", ".join(str(row).replace("None", "null") for row in zip(*data.values(), strict=True))
    engine.execute(f"create or replace table {table} as from (values {rows}) v ({', '.join(data)})")


def outputs(engine, sql):
    rows = engine.execute(sql).fetchall()
    return [Counter(row[at] for row in rows) for at in range(3)]


def test_every_output_that_moves_has_an_edge():
    rng = random.Random(3)
    engine = duckdb.connect(config={"threads": 1})
    data = {table: {column: column_of(rng) for column in columns} for table, columns in TABLES.items()}
    for table in TABLES:
        load(engine, table, data[table])
    queries = [query(rng, rng.randint(1, 3)) for _ in range(int(os.getenv("CALLISTO_PERTURBATIONS", "120")))]
    results = [bound(sql, "duckdb", KNOWN) for sql in queries]
    assert [
        (sql, r.errors, r.notes) for sql, r in zip(queries, results, strict=True) if r.errors or r.notes
    ] == []
    before = [outputs(engine, sql) for sql in queries]
    moved = 0
    for table, column in [(name, each) for name in TABLES for each in TABLES[name]]:
        load(engine, table, data[table] | {column: column_of(rng)})
        for sql, result, old in zip(queries, results, before, strict=True):
            (relation,) = result.results
            for output, was, now in zip(relation.columns, old, outputs(engine, sql), strict=True):
                sources = {
                    (source.table, source.column) for source in (*output.sources, *relation.row_sources)
                }
                moved += was != now
                assert was == now or (table, column) in sources, (
                    f"{table}.{column} moves {output.name}: {sql}"
                )
        load(engine, table, data[table])
    assert moved > len(queries)
