"""Queries with equal fingerprints give equal data in DuckDB.

The grammar is small, so that many of the queries are rearrangements or near misses of each other.
"""

import os
import random
from collections import defaultdict

import duckdb

from callisto_dagster.sql import bind, declare, parse

QUERIES = int(os.environ.get("CALLISTO_PERTURBATIONS", "1500"))
KNOWN = {name: declare(name, {"x": "int", "y": "int"}) for name in "pq"}
DATA = """
create table p as from (values (1, 1), (1, 2), (2, 3), (2, 3), (null, 2), (3, null)) v(x, y);
create table q as from (values (1, 3), (2, 1), (2, 2), (4, 2), (null, null)) v(x, y);
"""


def query(draw, depth):
    def source():
        return f"({query(draw, depth - 1)})" if depth and draw.random() < 0.5 else draw.choice("ppq")

    kind = draw.choice(["filter", "filter", "join", "join", "join", "union", "union", "group"])
    if kind == "filter":
        columns = draw.choice(["x, y", "x, y", "y as x, x as y", "x, 1 as y"])
        return f"select {columns} from {source()} where {draw.choice(['x > 1', 'true'])}"
    if kind == "group":
        return f"select x, max(y) as y from {source()} group by x"
    if kind == "union":
        operator = draw.choice([" union all ", " union all ", " union "])
        columns = ["x, y", "x, y", "y as x, x as y"]
        return operator.join(
            f"select {draw.choice(columns)} from {source()}" for _ in range(draw.choice([2, 2, 3]))
        )
    names = "abc"[: draw.choice([2, 2, 3])]
    joins = ""
    for name in names[1:]:
        side, test = draw.choice(["", "", "", "left"]), draw.choice(["true", f"a.x = {name}.x"])
        joins += f" {side} join {source()} {name} on {test}"
    where = draw.choice(["true", f"{draw.choice(names)}.x > 1"])
    return f"select {draw.choice(names)}.x, {draw.choice(names)}.y from {source()} a{joins} where {where}"


def test_equal_fingerprints_mean_equal_data():
    draw = random.Random(15)
    alike = defaultdict(list)
    for sql in dict.fromkeys(query(draw, draw.choice([1, 1, 2])) for _ in range(QUERIES)):
        (result,) = bind(parse(sql, "duckdb"), KNOWN.get).results
        alike[result.rows, *(column.value for column in result.columns)].append(sql)
    groups = [queries for queries in alike.values() if queries[1:]]
    assert len(groups) > QUERIES / 100
    with duckdb.connect() as engine:
        engine.execute(DATA)
        for first, *others in groups:
            expected = engine.sql(f"from ({first}) order by all").fetchall()
            for sql in others:
                assert engine.sql(f"from ({sql}) order by all").fetchall() == expected, (first, sql)
