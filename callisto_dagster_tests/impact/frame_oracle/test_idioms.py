"""Each line of `*_idioms.txt` runs in the real library, and is read by Callisto. Both must react alike.

A line gets `df` and `other`, and leaves its result in `out`. `\\n` in it starts a new line.
"""

import ast
from collections import Counter
from copy import deepcopy
from pathlib import Path

import pytest
from msgspec.structs import replace

from callisto_dagster import sql
from callisto_dagster.readers.dataframe.jobs.job import read_job
from callisto_dagster.readers.dataframe.libraries import LIBRARIES
from callisto_dagster.readers.dataframe.pandas import attributes
from callisto_dagster.readers.dataframe.pandas.library import DataFrame
from callisto_dagster.readers.dataframe.python.evaluator import JobEnvironment
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster_tests.impact.frame_oracle import engines
from callisto_dagster_tests.impact.scoring import Files

DAYS = ["2023-05-01", "2024-01-02", "2024-03-04"]
TABLES = {
    "orders": {
        "id": ("int", [1, 2, 3, 4, 5, 6, 7, 8]),
        "customer": ("int", [1, 1, 2, 2, 2, 3, 3, 9]),
        "status": ("text", ["paid", "new", "paid", "paid", "late", "new", "paid", "new"]),
        "amount": ("int", [4, 1, None, 2, 5, 2, 3, 1]),
        "tax": ("int", [1, 2, 3, None, 1, 2, 1, 4]),
        "placed": ("time", [DAYS[at] for at in (2, 0, 1, 0, 2, 1, 0, 1)]),
        "note": ("text", ["a", "b", None, "7", "a", None, "c", "b"]),
    },
    "customers": {
        "customer": ("int", [1, 2, 3, 4]),
        "name": ("text", ["Ann", "Bo", "Cy", "Di"]),
        "tax": ("int", [2, 1, 3, 5]),
    },
}
PROGRAMS = {
    "pandas": (
        "import numpy as np\nimport pandas as pd\n"
        "df, other = pd.read_sql_table('orders', 'db'), pd.read_sql_table('customers', 'db')\n"
        "{}\nout.to_sql('result', 'db', index=False)"
    ),
    "polars": (
        "import polars as pl\nimport polars.selectors as cs\n"
        "df, other = (pl.read_database_uri(f'select * from {{t}}', 'db') for t in ('orders', 'customers'))\n"
        "{}\nout.write_database('result', 'db')"
    ),
}
IDIOMS = [
    (library, line)
    for library in PROGRAMS
    for line in Path(__file__).with_name(f"{library}_idioms.txt").read_text().splitlines()
]
COLUMNS = [(table, name) for table, columns in TABLES.items() for name in columns]
DIALECTS = [
    "snowflake",
    "postgres",
    "bigquery",
    "duckdb",
    "redshift",
    "mysql",
    "tsql",
    "spark",
    "databricks",
    "trino",
    "sqlite",
    "oracle",
]


def program(library, idiom):
    return PROGRAMS[library].format(idiom.replace("\\n", "\n"))


def run(library, code, tables=TABLES):
    """Each column of the result with its values, or None if the library raises."""
    given = {
        name: {
            "columns": list(columns),
            "types": [kind for kind, _ in columns.values()],
            "rows": list(zip(*(values for _, values in columns.values()), strict=True)),
        }
        for name, columns in tables.items()
    }
    result = {"pandas": engines.run_pandas, "polars": engines.run_polars}[library](code, given)
    if "error" in result:
        return None
    return {
        name.lower(): Counter(row[at] for row in result["rows"]) for at, name in enumerate(result["columns"])
    }


class Reading:
    def __init__(self, code, dialect="snowflake"):
        environment = JobEnvironment(PythonSources(Files({"job.py": code})), LIBRARIES, dialect=dialect)
        job = read_job(environment, "job.py", "", lambda py: py.run_module("job.py"))
        pieces = [one for one in job.skipped if "condition" not in one.what]
        self.unread = {(one.what, one.digest) for one in pieces if not one.only_if_changed}
        self.details = {(one.what, one.digest) for one in job.skipped if one.only_if_changed}
        self.scripts = [sql.parse(one.variants[0].sql, dialect) for one in job.sql if one.kind == "write"]

    def bound(self, tables=TABLES, changed=None):
        """The written table, or None if the job fails. `changed` is a column that holds other values."""
        types = {"int": "bigint", "text": "varchar", "time": "timestamp"}

        def lookup(table):
            if table not in tables:
                return None
            relation = sql.declare(table, {name: types[kind] for name, (kind, _) in tables[table].items()})
            columns = [
                replace(c, value="0" * len(c.value)) if (table, c.name) == changed else c
                for c in relation.columns
            ]
            return replace(relation, columns=tuple(columns))

        (script,) = self.scripts
        bound = sql.bind(script, lookup)
        assert bound.blind_spots == []
        self.errors = [error.message for error in bound.errors]
        return None if bound.errors else bound.writes[0].relation


def missed(real_before, real_after, before, after):
    """The columns whose values differ though their fingerprints do not."""
    if after is None or before.rows != after.rows:
        return []
    moved = [name for name in real_before if real_before[name] != real_after.get(name)]
    return [
        name for name in moved if after.column(name) and after.column(name).value == before.column(name).value
    ]


def other_constants(code):
    """The program with each number or flag of its own changed in turn."""
    tree = ast.parse(code)
    for at, node in enumerate(ast.walk(tree)):
        if (
            isinstance(node, ast.Constant)
            and isinstance(node.value, int | float)
            and node.lineno < tree.body[-1].lineno
        ):
            changed = deepcopy(tree)
            list(ast.walk(changed))[at].value = (
                not node.value if isinstance(node.value, bool) else node.value + 1
            )
            yield ast.unparse(changed)


@pytest.mark.parametrize(("library", "idiom"), IDIOMS)
def test_an_idiom_is_read_as_the_library_runs_it(library, idiom):
    code = program(library, idiom)
    real, reading = run(library, code), Reading(code)
    assert reading.unread == set()
    table = reading.bound()
    assert reading.errors == []
    assert [column.name for column in table.columns] == list(real)

    # `note` stands for the columns that an idiom does not name.
    tried = [(owner, name) for owner, name in COLUMNS if name in f"{idiom} note"]
    for owner, name in (pair for pair in tried if pair[0] == "orders" or "other" in idiom):
        kind, values = TABLES[owner][name]
        turned = TABLES | {owner: TABLES[owner] | {name: (kind, [*values[3:], *values[2:0:-1], values[1]])}}
        if (after := run(library, code, turned)) is not None:
            assert missed(real, after, table, reading.bound(changed=(owner, name))) == [], name
        lacking = TABLES | {owner: {key: one for key, one in TABLES[owner].items() if key != name}}
        assert (run(library, code, lacking) is None) == (reading.bound(lacking) is None), name

    for edited in other_constants(code):
        after, other = run(library, edited), Reading(edited)
        if after is not None and after != real and (other.unread, other.details) == (set(), reading.details):
            assert missed(real, after, table, other.bound()) == [], edited


def test_no_attribute_of_pandas_is_taken_for_a_column():
    import pandas as pd

    known = {*DataFrame.operations, *attributes.INSPECTING, *attributes.NOT_FOLLOWED}
    assert [name for name in dir(pd.DataFrame) if name[0] != "_" and name not in known] == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_lowered_sql_binds_in_every_dialect(dialect):
    """Each dialect gets its own share of the idioms, to keep this quick."""
    in_all = (
        "pandas",
        'out = pd.concat([df, df]).drop_duplicates("id").astype({"id": str, "tax": bool}).head(2)',
    )
    for library, idiom in [in_all, *IDIOMS[DIALECTS.index(dialect) :: len(DIALECTS)]]:
        reading = Reading(program(library, idiom), dialect)
        assert reading.bound(), (idiom, reading.errors)
