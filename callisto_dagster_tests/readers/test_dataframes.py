"""The evaluator of Python and the lowering of frames. Verdicts are in `impact/pull_requests/`."""

import pytest

from callisto_dagster import sql
from callisto_dagster.model.code import ReadOptions
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator, JobEnvironment
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.impact.scoring import Files

OPENING = "from pyspark.sql import SparkSession, Window, functions as F\ndf = spark.table('raw.t')\n"
WRITE = "\ndf.write.mode('overwrite').saveAsTable('core.t')\n"
TABLE = sql.declare("raw.t", [("a", "int"), ("b", "string"), ("d", "date"), ("xs", "array<int>")])

PROGRAMS = [
    "x = [f'{n:03d}_{w.upper()!r}' for n, w in enumerate(['a', 'b'], 1) if n % 2]",
    "x = {**{'a': 1}, 'b': 2} | dict(zip('cd', range(2)))\nx.setdefault('e', []).append(3)",
    "a, *rest, z = 'p,q,r,s'.split(',')\nx = '%s-%d {}'.format('-'.join(rest[::-1])) % (a + z, 4)",
    "def f(a, /, b=2, *c, d, **e):\n    return a, b, c, d, e\nx = f(1, *[2, 3], **{'d': 4, 'z': 5})",
    "def count():\n    n = 0\n    def step():\n        nonlocal n\n        n += 1\n        return n\n"
    "    return step\nstep = count()\nx = step(), step()",
    "class A:\n    k = 1\n    def f(self):\n        return self.k\nclass B(A):\n    k = 2\n    @property\n"
    "    def g(self):\n        return super().f() + 1\nx = B().g, isinstance(B(), A)",
    "from dataclasses import dataclass, field\n@dataclass\nclass C:\n    a: int\n"
    "    b: list = field(default_factory=list)\nx = C(1).b, C(a=2, b=[3]).b",
    "import enum\nclass L(enum.Enum):\n    A = 'raw'\n    B = 'core'\n"
    "x = [m.value for m in L], L('raw').name",
    "def twice(f):\n    return lambda n: f(f(n))\n@twice\ndef inc(n):\n    return n + 1\nx = inc(1)",
    "def gen():\n    yield 1\n    yield from (2, 3)\nx = sorted(gen(), key=lambda n: -n)",
    "x = []\nfor n in range(9):\n    if n == 1:\n        continue\n    if n > 3:\n        break\n"
    "    x += [n]",
    "try:\n    raise KeyError('k')\nexcept KeyError:\n    x = 1\nfinally:\n    x += 1",
    "match 'b':\n    case 'a':\n        x = 1\n    case 'b' | 'c':\n        x = 2",
    "from functools import partial, reduce\nx = reduce(partial(lambda k, a, b: a * k + b, 10), [1, 2, 3])",
    "import re\nx = re.sub('[^a-z]+', '_', 'Net Value (EUR)'.lower()).strip('_')",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_evaluator_agrees_with_python(program):
    expected = {}
    exec(program, expected)
    py = Evaluator(JobEnvironment(PythonSources(Files({"a.py": program}))))
    assert (py.run_module("a.py").namespace.find("x"), py.trace.events) == (expected["x"], [])


def written(code):
    with RepositoryReader(ReadOptions()) as reader:
        codebase = reader.read(Files({"job.py": OPENING + code + WRITE}))
    (definition,) = codebase.definitions.values()
    (variant,) = codebase.render(definition, lambda name: None).variants
    bound = sql.bind(sql.parse(variant.sql, definition.dialect), {"raw.t": TABLE}.get)
    assert bound.errors + bound.blind_spots == []
    return bound.relations["core.t"]


EXPRESSIONS = {
    "F.concat_ws('a', 'b', F.lit('d'))": "b",
    "F.date_format('d', 'yyyy-MM')": "d",
    "F.date_trunc('month', 'd')": "d",
    "F.trunc('d', 'month')": "d",
    "F.datediff(F.current_date(), 'd')": "d",
    "F.to_timestamp('b', format='a')": "b",
    "F.regexp_replace('b', r'\\s+', \"'\")": "b",
    "F.split('b', 'a').getItem(0)": "b",
    "F.when(df.a > 1, 'b').when(df.d.isNull(), None).otherwise('d')": "a d",
    "F.lag('a', 1, 'b').over(Window.orderBy(F.desc('d')))": "a d",
    "F.sum('a').over(Window.orderBy('d').rowsBetween(Window.unboundedPreceding, Window.currentRow))": "a d",
    "F.first('b', ignorenulls=True).over(Window.partitionBy('a'))": "a b",
    "F.transform('xs', lambda x: x + F.col('a'))": "a xs",
    "F.aggregate('xs', F.lit(0), lambda total, x: total + x)": "xs",
    "F.filter('xs', lambda x: x > 0)": "xs",
    "F.exists('xs', lambda x: x > 0)": "xs",
    "F.array_contains('xs', 'b')": "xs",
    "F.from_json('b', 'a int').a": "b",
    "F.get_json_object('b', '$.a')": "b",
    "F.sha2(F.to_json(F.struct('a', 'b')), 256)": "a b",
    "F.create_map(F.lit('k'), 'a')['k']": "a",
    "F.window('d', '1 day').start": "d",
    "F.lpad('b', 3, 'a').substr(1, 2).cast('decimal(10,2)')": "b",
    "F.unix_timestamp('b', 'a') - F.rand(1)": "b",
    "~df.b.isin('a', 'd') & df.a.between(-1, 2) | df.b.rlike('a')": "a b",
    "F.format_string('%s', 'a').eqNullSafe(F.initcap('b'))": "a b",
    "F.struct('a').withField('z', df.b)": "a b",
}


@pytest.mark.parametrize(("expression", "sources"), EXPRESSIONS.items())
def test_a_string_is_a_column_only_where_spark_takes_it_for_one(expression, sources):
    (column,) = written(f"df = df.select(({expression}).alias('x'))").columns
    assert sorted({source.column for source in column.sources}) == sources.split()


SHAPES = {
    "df = df.withColumn('b', df.a).withColumn('z', df.a).drop('nope', 'xs')": "a b d z",
    "df = df.withColumnRenamed('nope', 'x').withColumnsRenamed({'a': 'n'})": "n b d xs",
    "for c in df.columns:\n    df = df.withColumnRenamed(c, 'raw_' + c)": "raw_a raw_b raw_d raw_xs",
    "df = df.toDF(*[c.replace('x', 'y') for c in df.columns])": "a b d ys",
    "df = df.select([c for c in df.columns if not c.startswith('x')])": "a b d",
    "df = df.drop(*[c for c in df.columns if c.endswith('s')])": "a b d",
    "df = df.withColumn('z', df.a).select(df.columns)": "a b d xs",
    "o = df.select('a', df.b.alias('c'))\ndf = df.alias('l').join(o, 'a').select('l.*', o.c)": "a b d xs c",
    "df = df.select('a', F.posexplode('xs').alias('at', 'x'))": "a at x",
    "df = df.unpivot('a', ['b', 'd'], 'name', 'value')": "a name value",
    "df = df.rollup('b').count().fillna(0).dropna().replace('a', 'b')": "b count",
    "df = df.groupBy('b').pivot('a', [1]).agg(F.sum('a').alias('s'), F.max('d').alias('m'))": "b 1_s 1_m",
    "df = spark.sql('select a from {t} where a > :n', args={'n': 1}, t=df)": "a",
    "df = df.join(spark.createDataFrame([(1, 'x')], 'a int, z string'), 'a').select('z')": "z",
}


@pytest.mark.parametrize(("code", "names"), SHAPES.items())
def test_a_frame_has_the_columns_that_spark_gives_it(code, names):
    assert [column.name for column in written(code).columns] == names.split()


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("while True:\n    pass", "300,000 steps"),
        ("def f(n):\n    return f(n + 1)\nf(0)", "40"),
        ("def f(n):\n    return n and f(n - 1) + f(n - 1)\nf(30)", "300,000 steps"),
        ("x = 'a' * 10**10", "1,000,000 characters"),
        ("x = 'ab'\nwhile True:\n    x += x", "1,000,000 characters"),
        ("x = list(range(10**12))", "50,000 items"),
        ("x = 9**9**9", "4,096 bits"),
        ("for n in range(9999):\n    df = df.distinct()", "3,000 frames"),
        ("c = df.a\nfor n in range(99):\n    c = c + c\ndf = df.select(c)", "1,000,000 characters"),
        ("import os\nfor n in range(99):\n    if os.getenv(f'V{n}'):\n        df = df.limit(n)", "64 ways"),
    ],
)
def test_code_past_a_limit_is_refused_by_name(workspace, code, limit):
    base, head = ({"job.py": OPENING + text + WRITE} for text in ("", code))
    report = review(workspace, Proposal(base=Files(base), head=Files(head)))
    assert (report.verdict, any(limit in item.reason for item in report.unanalysed)) == ("unknown", True)


def test_a_failure_points_at_its_line_in_a_shared_module_and_shows_no_made_up_name(workspace):
    shared = "def kept(df):\n    return df.select(\n        'a',\n        'b',\n    ).withColumn('c', df.a)\n"
    files = {
        "t.sql": "create table raw.t (a int, b int)",
        "lib/steps.py": shared,
        "job.py": f"from lib.steps import kept\n{OPENING}df = kept(df){WRITE}",
    }
    head = files | {"t.sql": "create table raw.t (a int)"}
    report = review(workspace, Proposal(base=Files(files), head=Files(head)))
    failure = next(impact for impact in report.impacts if impact.effect == "fails")
    assert (failure.dataset.name, failure.file, failure.line) == ("core.t", "lib/steps.py", 4)
    assert "__" not in comment(report)


@pytest.mark.parametrize("saved", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n")])
def test_a_notebook_is_the_same_however_it_is_saved(workspace, saved):
    text = "# Databricks notebook source\n# MAGIC %sql\n# MAGIC use raw\n\n# COMMAND ----------\n"
    text += OPENING + WRITE
    report = review(workspace, Proposal(base=Files({"n.py": text}), head=Files({"n.py": saved(text)})))
    assert (report.verdict, report.impacts) == ("safe", ())
