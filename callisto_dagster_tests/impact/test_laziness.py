"""Reading only what a change reaches, and keeping results, gives the report that reading everything gives."""

import hashlib
import os
import random
import subprocess
import sys

import pytest
from msgspec.structs import replace

from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.dataframe import reader
from callisto_dagster.readers.dataframe.jobs import job_cache
from callisto_dagster.readers.orm import lowering
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.readers.tableau import definitions
from callisto_dagster.render.formats.comment import CommentOptions, comment
from callisto_dagster.services.review import impact
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sql import parse
from callisto_dagster_tests.impact.pull_request_cases import BROAD, DEEP, load_cases

# Set CALLISTO_PERTURBATIONS to compare more.
CASES_PER_FILE = int(os.environ.get("CALLISTO_PERTURBATIONS", "1"))

LITERAL = 'TABLE = "shop.paid_orders_v2"'
# Ways in which a job comes to the name `shop.paid_orders_v2`: its code, and any other files.
NAMINGS = [
    (LITERAL, {}),
    ('STATE, KIND = "paid", "order"\nTABLE = f"shop.{STATE}_{KIND}s_v{1 + 1}"', {}),
    ('TABLE = "shop." + "_".join(["paid", "ord" + "ers", "v2"])', {}),
    ('TABLE = "shop.%s_orders_%s" % ("paid", "v2")', {}),
    ('TABLE = "shop.{0}_v2".format("PAID_ORDERS".lower())', {}),
    ('TABLE = "shop.raw_orders_v2".replace("raw", "paid")', {}),
    ('OLD = "open"\nTABLE = "shop.open_orders_v2".replace(OLD, "paid")', {}),
    ('TABLE = "shop.paid_orders_v2_staging".removesuffix("_staging")', {}),
    ('TABLE = "shop.paid_orders_v2_old"[:-4]', {}),
    ('TABLE = "shop.paid_orders_v2x"[:19]', {}),
    ('NAMES = "paid_orders refunds"\nTABLE = "shop." + NAMES.split()[0] + "_v2"', {}),
    ('TABLE = ["shop." + name + "_v2" for name in dict(paid_orders=1)][0]', {}),
    ('def paid_orders():\n    pass\nTABLE = f"shop.{paid_orders.__name__}_v2"', {}),
    ('TITLES = ["Paid Orders V2"]\nTABLE = "shop." + TITLES[0].lower().replace(" ", "_")', {}),
    ('NAMES = "refunds, paid_orders, users"\nTABLE = "shop." + NAMES.split(", ")[1] + "_v2"', {}),
    ('def f(**tables):\n    return list(tables)\nTABLE = "shop." + f(paid_orders=1)[0] + "_v2"', {}),
    ('TABLE = "shop.paid_or\\\nders_v2"', {}),
    ('TABLE = "shop.paid\\x5forders_v2"', {}),
    ('TABLE = "shop.paid_orders_v2_tmp".rstrip("pmt_")', {}),
    ('t = "xpaid_orders_v2"\nTABLE = "shop." + t[1:]', {}),
    ('OLD = "raw"\nTABLE = "shop.raw_orders_v2".replace(f"{OLD}_", "paid_")', {}),
    ('TABLE = "shop.RAW_ORDERS_V2".lower().replace("raw", "paid")', {}),
    ('from re import sub\nTABLE = sub("raw", "paid", "shop.raw_orders_v2")', {}),
    ('TABLE = "2v_sredro_diap.pohs"[::-1]', {}),
    ('TABLE = "shop." + "".join(reversed("2v_sredro_diap"))', {}),
    ('TABLE = "shop.pai" + chr(100) + "_orders_v2"', {}),
    ('TABLE = f"shop.pai{100:c}_orders_v2"', {}),
    ('TABLE = "shop.pai{:x}_orders_v2".format(13)', {}),
    ('TABLE = "shop.pai\\144_orders_v2"', {}),
    ('KIND = "version"\nTABLE = f"shop.paid_orders_{KIND[0]}2"', {}),
    ('TABLE = "shop.%.4s_orders_v2" % "paidup"', {}),
    ('STATE = "paidup"\nTABLE = f"shop.{STATE:.4}_orders_v2"', {}),
    ('ENDS = [4]\nTABLE = "shop." + "paidup"[: ENDS[0]] + "_orders_v2"', {}),
    ('cut = "shop.raw_orders_v2".replace\nTABLE = cut("raw", "paid")', {}),
    ('import enum\nclass T(enum.Enum):\n    paid_orders = 1\nTABLE = f"shop.{T.paid_orders.name}_v2"', {}),
    ('from pathlib import Path\nTABLE = "shop." + Path("my data/paid_orders.csv").stem + "_v2"', {}),
    ('T = {}\nT.update(paid_orders=1)\nTABLE = "shop." + list(T)[0] + "_v2"', {}),
    ('TABLE = [file.read() for file in map(open, ["t.txt"])][0]', {"t.txt": "shop.paid_orders_v2"}),
    ("from lib import (  # (all)\n    names,\n)\nTABLE = names.TABLE", {"lib/names.py": LITERAL}),
    ("from lib.names import TABLE", {"lib/names.py": LITERAL}),
    ("import lib\nTABLE = lib.names.TABLE", {"lib/__init__.py": "", "lib/names.py": LITERAL}),
    ("if True: from names import *", {"jobs/names.py": LITERAL}),
    ('import importlib\nTABLE = importlib.import_module("names").TABLE', {"jobs/names.py": LITERAL}),
    ('import yaml\nTABLE = yaml.safe_load(open("t.yml"))["t"]', {"t.yml": "t: shop.paid_orders_v2"}),
]
SESSION = "from pyspark.sql import SparkSession\n{}\nspark = SparkSession.builder.getOrCreate()\n"
READS = SESSION + 'spark.table(TABLE).select("id", "amount").write.saveAsTable("mart.totals")\n'
WRITES = (
    SESSION + 'spark.table("raw.events").select("id", "amount").write.mode("overwrite").saveAsTable(TABLE)\n'
)
BUILD = "create table shop.paid_orders_v2 as select id, amount from raw.events"


class HashedFiles:
    """A tree in memory whose ids are the same in every process."""

    def __init__(self, texts):
        self.texts = {path: text.encode() for path, text in texts.items() if text is not None}
        self.files = {path: hashlib.sha1(text).hexdigest() for path, text in self.texts.items()}

    def read(self, path):
        return self.texts[path]


@pytest.fixture(autouse=True)
def even_small_jobs_wait(monkeypatch):
    monkeypatch.setattr(reader, "CHARS_READ_AT_ONCE", 0)


def whole_report(base, edits):
    return impact.review(
        open_workspace(), impact.Proposal(base=HashedFiles(base), head=HashedFiles(base | edits))
    )


def reviewed(base, edits):
    return replace(whole_report(base, edits), jobs_read_by_name=0)


def reading_everything(base, edits):
    usual = impact._read_options
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALLISTO_CACHE", "off")
        patch.setattr(impact, "_read_options", lambda *given: replace(usual(*given), reads_everything=True))
        return reviewed(base, edits)


def pull_requests(seed, per_file=CASES_PER_FILE):
    """From each file of cases, some of those that edit a file."""
    chance = random.Random(seed)
    for path in (*BROAD, *DEEP):
        cases = [case for case in load_cases([path]) if case.values[0].get("edits")]
        for case in chance.sample(cases, min(per_file, len(cases))):
            (given,) = case.values
            edits = given.get("write", {}) | dict.fromkeys(given.get("delete", []))
            for file, old, new in given["edits"]:
                edits[file] = (edits.get(file) or given["files"][file]).replace(old, new)
            yield case.id, given["files"], edits


def warm_the_cache():
    """Reviews another change to each base."""
    for _, base, edits in pull_requests(seed=1):
        reviewed(base, {path: text and text + "\n" for path, text in edits.items()})


def test_pull_requests_cold_warm_and_after_others(tmp_path, monkeypatch):
    # In another process, since sets come in another order there.
    shared = {
        "CALLISTO_CACHE": str(tmp_path / "shared"),
        "PYTHONHASHSEED": "7",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    warming = f"from {__name__} import warm_the_cache; warm_the_cache()"
    subprocess.run([sys.executable, "-c", warming], env=os.environ | shared, check=True)
    for number, (name, base, edits) in enumerate(pull_requests(seed=1)):
        expected = reading_everything(base, edits)
        for cache in (f"own-{number}", f"own-{number}", "shared"):
            monkeypatch.setenv("CALLISTO_CACHE", str(tmp_path / cache))
            assert reviewed(base, edits) == expected, (name, cache)


def test_every_table_of_the_cases_jobs_passes_their_filter():
    trees = {}
    for _, base, edits in pull_requests(seed=1, per_file=25):
        code = {path: text for path, text in (base | edits).items() if path.endswith(".py")}
        trees[repr(code)] = HashedFiles(code)
    checked = 0
    for tree in trees.values():
        with RepositoryReader(ReadOptions()) as repository:
            waiting = [later for part in repository.compare(tree, tree).head.parts for later in part.later]
        for later, item in [(one, item) for one in waiting for item in one.read().items]:
            for variant in item.render(None).variants:
                tables = parse(variant.sql, item.definition.dialect).tables()
                for name in (*tables.reads, *tables.writes):
                    assert later.names.may_name(last_part(name), "." in name), (item.definition.id, name)
                    checked += 1
    assert checked > 200


@pytest.mark.parametrize(("naming", "others"), NAMINGS)
def test_a_job_is_found_however_it_names_its_table(naming, others):
    downstream = others | {"jobs/totals.py": READS.format(naming), "sql/paid.sql": BUILD}
    query = "create table mart.report as select id, amount from shop.paid_orders_v2"
    upstream = others | {"jobs/paid.py": WRITES.format(naming), "sql/report.sql": query}
    for base, edits in (
        (downstream, {"sql/paid.sql": BUILD.replace(", amount", "")}),
        (upstream, {"sql/report.sql": query.replace("amount", "total")}),
    ):
        expected = reading_everything(base, edits)
        assert expected.verdict == "breaks"
        assert reviewed(base, edits) == expected


@pytest.mark.parametrize(
    "query",
    [
        '"select amount from shop.paid_orders_<v> where id > 0".replace("<v>", "v2")',
        'f"select amount from shop.paid_orders_{{v}} where id > {0}".format(v="v2")',
        '"select amount from shop.paid_orders_v%i where id > 0" % 2',
        '"select amount from shop.raw_orders_v2 where id > 0".replace(OLD, "paid")',
        '"select o.amount from (select 1) u, shop.paid_orders_v2 o where id > 0"',
        '"select o.amount from shop.users u -- we select some\\n, shop.paid_orders_v2 o where 1 = 1"',
    ],
)
def test_a_job_is_found_however_its_sql_names_the_table(query):
    job = SESSION.format('OLD = "raw"') + f'spark.sql({query}).write.saveAsTable("mart.totals")\n'
    base = {"jobs/totals.py": job, "sql/paid.sql": BUILD}
    assert reviewed(base, {"sql/paid.sql": BUILD.replace(", amount", "")}).verdict == "breaks"


@pytest.mark.parametrize(
    "reading",
    [
        "pd.read_sql('select amount from shop.paid_orders_v2', connection)",
        "pd.read_sql_table('paid_orders_v2', connection, schema='shop')",
        "pd.read_gbq('shop.paid_orders_v2')",
        "pl.read_database('select amount from shop.paid_orders_v2', connection)",
        "bigquery.Client().query('select amount from shop.' + 'paid_orders_v2').to_dataframe()",
        "hook.get_pandas_df('select amount from shop.paid_orders_v2')",
    ],
)
def test_a_job_is_found_whichever_operation_reads_its_table(reading):
    imports = "import pandas as pd, polars as pl\nfrom google.cloud import bigquery\n"
    base = {"jobs/totals.py": f"{imports}{reading}[['amount']].to_csv('out.csv')", "sql/paid.sql": BUILD}
    edits = {"sql/paid.sql": BUILD.replace(", amount", "")}
    expected = reading_everything(base, edits)
    assert expected.verdict == "breaks"
    assert reviewed(base, edits) == expected


@pytest.mark.parametrize("path", ["paid", "out/paid", "paid.parquet", "s3://lake/paid.snappy", "a.b/paid"])
def test_a_job_that_reaches_only_files_is_found(path):
    writes = f"import pandas as pd\npd.read_csv('raw.csv')[['id', 'amount']].to_parquet('{path}')"
    reads = f"import pandas as pd\npd.read_parquet('{path}')[['amount']].to_csv('out.csv')"
    base, edits = {"paid.py": writes, "totals.py": reads}, {"paid.py": writes.replace(", 'amount'", "")}
    expected = reading_everything(base, edits)
    assert expected.verdict == "breaks"
    assert reviewed(base, edits) == expected


def test_the_report_says_that_jobs_were_judged_by_their_text():
    spelled = 'TABLE = ""\nfor letter in "2v_sredro_diap.pohs":\n    TABLE = letter + TABLE'
    base = {"jobs/totals.py": READS.format(spelled), "sql/paid.sql": BUILD}
    report = whole_report(base, {"sql/paid.sql": BUILD.replace(", amount", "")})
    assert "1 unchanged DataFrame job read only where" in comment(report, CommentOptions())


def test_a_job_that_joins_a_function_to_its_arguments_is_found():
    function = "create function shop.net(x int) returns int as $$ x * 2 $$"
    job = 'spark.sql("select " + NET + "(id) as n from raw.events").write.saveAsTable("mart.totals")'
    base = {"jobs/totals.py": SESSION.format('NET = "shop.net"') + job, "sql/net.sql": function}
    edits = {"sql/net.sql": function.replace("2", "3")}
    assert reviewed(base, edits) == reading_everything(base, edits)


@pytest.fixture
def evaluated(monkeypatch, tmp_path):
    """The files of the jobs that are evaluated, with a cache of its own."""
    paths, usual = [], job_cache.read_job
    monkeypatch.setenv("CALLISTO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(job_cache, "read_job", lambda *given: paths.append(given[1]) or usual(*given))
    return paths


def test_a_job_is_evaluated_only_if_reached_and_only_once(evaluated):
    base = {
        "sql/paid.sql": BUILD,
        "jobs/totals.py": READS.format(LITERAL),
        "jobs/files.py": "import pandas as pd\npd.read_csv('a.csv')[['paid_orders', '_v2']].to_csv('b.csv')",
        "jobs/other.py": READS.format('TABLE = "shop.refunds"').replace("totals", "losses"),
    }
    for edit in (BUILD.replace(", amount", ""), BUILD.replace("id, ", "")):
        assert reviewed(base, {"sql/paid.sql": edit}).verdict == "breaks"
    assert evaluated == ["jobs/totals.py"]


@pytest.mark.parametrize(
    "moved",
    [
        {"jobs/conf.yml": "t: shop.refunds"},
        {"jobs/names.py": 'NAME = "other.yml"', "jobs/other.yml": "t: shop.refunds"},
        {"jobs/daily/names.py": 'NAME = "other.yml"', "jobs/other.yml": "t: shop.refunds"},
        {"jobs/daily/conf.yml": "t: shop.refunds"},
    ],
)
def test_a_kept_job_is_not_used_where_it_would_find_other_files(evaluated, moved):
    naming = 'import yaml\nfrom names import NAME\nTABLE = yaml.safe_load(open(NAME))["t"]'
    base = {
        "sql/paid.sql": BUILD,
        "jobs/daily/totals.py": READS.format(naming),
        "jobs/names.py": 'NAME = "conf.yml"',
        "jobs/conf.yml": "t: shop.paid_orders_v2",
    }
    edits = {"sql/paid.sql": BUILD.replace(", amount", "")}
    assert reviewed(base | moved, edits).verdict == "changes"
    assert reviewed(base, edits).verdict == "breaks"
    assert reviewed(base | moved, edits).verdict == "changes"


def test_applied_migrations_are_evaluated_again_only_if_what_they_import_changes(evaluated, monkeypatch):
    lowered, usual = [], lowering.lower_revision
    monkeypatch.setattr(lowering, "lower_revision", lambda *given: lowered.append(given[1]) or usual(*given))
    migration = (
        "from alembic import op\nimport sqlalchemy as sa\nfrom names import COLUMN\n"
        "revision, down_revision = 'a', None\n"
        "def upgrade():\n    op.create_table('app_orders', sa.Column('id'), sa.Column(COLUMN))\n"
    )
    base = {"migrations/versions/a.py": migration, "report.sql": "select id from app_orders"}
    edits = {"report.sql": "select id, amount from app_orders"}
    verdicts = [
        reviewed(base | {"names.py": f"COLUMN = '{column}'"}, edits).verdict
        for column in ("amount", "amount", "total", "amount")
    ]
    assert (verdicts, len(lowered)) == (["safe", "safe", "breaks", "safe"], 2)


def test_a_workbook_is_parsed_once(evaluated, monkeypatch):
    parsed, usual = [], definitions.read_document
    monkeypatch.setattr(definitions, "read_document", lambda *given: parsed.append(given[1]) or usual(*given))
    workbook = """<workbook><datasources><datasource name='orders'>
        <connection class='snowflake' server='acme'>
        <relation type='text' name='q'>select amount from shop.paid_orders_v2</relation></connection>
        <column name='[amount]'/></datasource></datasources></workbook>"""
    base, edits = (
        {"sql/paid.sql": BUILD, "sales.twb": workbook},
        {"sql/paid.sql": BUILD.replace(", amount", "")},
    )
    first = reviewed(base, edits)
    assert first.verdict == "breaks"
    assert reviewed(base, edits) == first
    assert parsed == ["sales.twb"]


def test_a_kept_binding_is_not_used_with_another_body_of_a_function(evaluated):
    function = "create function shop.names() returns table (id int) as $$ select id from raw.a $$"
    base = {
        "sql/a.sql": "create table raw.a (id int)",
        "sql/names.sql": function,
        "sql/users.sql": "select * from table(shop.names())",
        "sql/report.sql": "select id from users",
    }
    other = base | {"sql/names.sql": function.replace("raw.a", "raw.b")}
    for files in (base, other, base):
        for edits in (
            {"sql/a.sql": "create table raw.a (key int)"},
            {"sql/report.sql": "select x from users"},
        ):
            assert reviewed(files, edits) == reading_everything(files, edits)


def test_a_file_that_could_not_be_read_once_misleads_no_later_review(evaluated, monkeypatch):
    base = {
        "sql/paid.sql": BUILD,
        "jobs/totals.py": READS.format(LITERAL),
        "sql/a.sql": "select amount from shop.paid_orders_v2",
    }
    edits = {"sql/paid.sql": BUILD.replace(", amount", "")}

    def read(tree, path):
        if path != "sql/paid.sql":
            raise InputError("its content is missing from the repository", place=path)
        return tree.texts[path]

    with monkeypatch.context() as patch:
        patch.setattr(HashedFiles, "read", read)
        reviewed(base, edits)
    assert reviewed(base, edits) == reading_everything(base, edits)


def test_no_credential_of_a_job_reaches_the_cache(evaluated, tmp_path):
    job = READS.format(LITERAL) + (
        'PASSWORD = "hunter2hunter2"\nsend(PASSWORD)\n'
        'spark.table(TABLE).where(f"id = \'{PASSWORD}\'").write.saveAsTable("mart.hidden")\n'
    )
    task = 'PASSWORD = "hunter2hunter2"\nrun(f"insert into t select {PASSWORD} from {x}.paid_orders_v2")'
    base = {
        "sql/paid.sql": BUILD,
        "jobs/totals.py": job,
        "dags/task.py": task,
        "a.yml": "password: hunter2hunter2",
    }
    assert reviewed(base, {"sql/paid.sql": BUILD.replace(", amount", "")}).verdict == "breaks"
    assert b"hunter2" not in (tmp_path / "cache" / "reviews.sqlite").read_bytes()
