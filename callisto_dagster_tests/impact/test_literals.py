"""Which literals a report shows: the repository's own, but no credential and none from anywhere else."""

import json
import re

import msgspec
import pytest
from rich.console import Console

from callisto_dagster.render.blocks.reports import DisplayLimits, ReportBlocks, report_blocks
from callisto_dagster.render.formats.comment import CommentOptions, comment, plain_markdown
from callisto_dagster.render.formats.document_json import blocks_json
from callisto_dagster.render.formats.report import report_text
from callisto_dagster.render.formats.slack import slack_message
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.impact.scoring import Files
from callisto_dagster_tests.impact.test_cases import prepared

DBT = {"dbt_project.yml": "name: shop"}


def everything(workspace, base, head, **more):
    """The report in every form in which it leaves Callisto."""
    report = review(workspace, Proposal(base=Files(base), head=Files(base | head), **more))
    console = Console(width=400)
    with console.capture() as terminal:
        console.print(report_text(report, details=True))
    forms = [
        comment(report),
        plain_markdown(report, CommentOptions(), None),
        terminal.get(),
        json.dumps(slack_message(list(report_blocks(report, "It")))),
        json.dumps(blocks_json(ReportBlocks(report).body(DisplayLimits()))),
        msgspec.json.encode(report).decode(),
    ]
    return "\n".join(forms)


@pytest.mark.parametrize(
    "condition",
    [
        "note = 'HUSH@example.com'",
        "note in ('a', 'write to HUSH.lee@example.co.uk')",
        "note = 'https://crm.example.com/people/HUSH@example.com'",
        "password = 'HUSH'",
        "lower(api_key) <> 'HUSH'",
        "token = 'HUSH-value'",
        "body:secret = 'HUSH-value'",
        "note = 'postgres://etl:HUSH@db/shop'",
        "note = 'ghp_HUSH0123456789abcdefgh'",
        "note = 'HUSH4f9a8c7d6e5b4a39281706'",
        "note = 'HUSHx7/k2Rt+9bVd_w4Hs-1zP'",
        "passcode = 'HUSH-code'",
        "sha2(note || 'HUSH-salt') = body",
        "decrypt(note, 'HUSH') is not null",
        "note = $$HUSH@example.com$$",
        "note = 'HUSH' /* password = 'HUSH' */",
    ],
)
def test_a_credential_or_an_address_is_hidden_on_either_side(workspace, condition):
    plain, filtered = ({"m.sql": f"select id from t where {one}"} for one in ("id > 71", condition))
    column = {"m.sql": f"select iff({condition}, 1, 0) as id from t where id > 71"}
    for base, head in ((plain, filtered), (filtered, plain), (plain, column)):
        text = everything(workspace, base, head, dialect="snowflake")
        assert "hush" not in text.lower()
        assert "changes from" in text or "id > 71" in text


@pytest.mark.parametrize(
    "sql",
    [
        "select * from (values ('a', '{}')) v(id, password)",
        "select 'a' as api_key union all select '{}'",
        "with k as (select '{}-text' as salt) select md5(a || salt) as a from t, k",
        "select a from t where a = '{{{{ env_var('DB_PASSWORD', '{}') }}}}'",
        "select a from t where a = '{{{{ var('api_key', '{}') }}}}'",
        "select * from t pivot (sum(a) for b in ('{}@example.com'))",
        "{{{{ exceptions.raise_compiler_error('no postgres://etl:{}@db/shop') }}}}",
    ],
)
def test_one_that_only_its_column_or_a_message_gives_away_is_hidden(workspace, sql):
    base, head = ({"models/m.sql": sql.format(one)} for one in ("old", "HUSH"))
    assert "hush" not in everything(workspace, DBT | base, head).lower()


@pytest.mark.parametrize(
    "condition",
    [
        "email LIKE '%@example.com'",
        "token = 'ETH'",
        "note = 'it''s'",
        "pool = x'1f9840a85d5af5bf1d1762f925bd'",
    ],
)
def test_what_only_looks_like_one_is_shown(workspace, condition):
    base, head = ({"m.sql": f"select id from t where {one}"} for one in ("true", condition))
    assert f"filter added: `{condition}`" in everything(workspace, base, head, dialect="trino")


@pytest.mark.parametrize(
    ("line", "is_shown"),
    [
        ("where sha2(id || 'HUSH-salt') = id", False),
        ("where id = 'HUSH4f9a8c7d6e5b4a39281706'", False),
        ("where lower(password) in (\n'HUSH')", False),
        ("where md5(id) = id and id = 'HUSH'", True),
    ],
)
def test_the_patch_shows_no_line_with_a_literal_that_may_be_a_key(workspace, line, is_shown):
    reader = "select total from {{ ref('orders') }} " + line
    base = DBT | {"models/orders.sql": "select id, password, total from t", "models/reader.sql": reader}
    text = everything(workspace, base, {"models/orders.sql": "select id, password, total as paid from t"})
    assert "mends 1 file" in text
    assert ("HUSH" in text) == is_shown


def test_an_address_in_a_grant_loses_its_domain(workspace):
    granted = "{{ config(grants={'select': ['user:kim@example.com']}) }} select id from t"
    text = everything(workspace, DBT | {"models/m.sql": granted}, {"models/m.sql": "select id from t"})
    assert "user:kim@…" in text and "example.com" not in text


def test_none_from_the_config_a_package_or_a_manifest_is_shown(tmp_path):
    package = tmp_path / "packages" / "kit"
    (package / "macros").mkdir(parents=True)
    (package / "dbt_project.yml").write_text("name: kit")
    (package / "macros" / "m.sql").write_text("{% macro odd() %}kind <> 'HUSH-package'{% endmacro %}")
    config = (
        f"[[repositories]]\nname = 'acme/shop'\ndbt_packages = '{package.parent}'\n"
        "variables = {region = 'HUSH-var'}\nenv = {TENANT = 'HUSH-env'}"
    )
    base = DBT | {"models/a.sql": "select id from t", "models/b.sql": "select id from t"}
    head = {
        "models/a.sql": "select id from t where region = '{{ var('region') }}' and {{ kit.odd() }}"
        " and tenant = '{{ env_var('TENANT') }}'",
        "models/b.sql": "{% set found = run_query('call f()') %} select {{ found.columns[0].values()[0] }}",
    }
    node = {
        "resource_type": "model",
        "name": "b",
        "original_file_path": "models/b.sql",
        "raw_code": head["models/b.sql"],
        "compiled_code": "select id from t where id = 'HUSH-manifest'",
    }
    manifests = (
        json.dumps({"metadata": {"project_name": "shop"}, "nodes": {"model.shop.b": node}}).encode(),
    )
    text = everything(prepared({"config": config}), base, head, repository="acme/shop", manifests=manifests)
    assert "hush" not in text.lower()
    assert [one for one in ("region = ?", "kind <> ?", "tenant = ?", "id = ?") if one not in text] == []


STAGED = "create or replace table db.s.stg as select id, {} from db.raw.orders"
QUERIES = [
    "select kind from db.s.stg where kind = 'HUSH-filter' and id = 987654",
    "select 'HUSH-item', kind || 'HUSH-suffix' from db.s.stg",
    "select * from db.s.stg pivot (count(id) for kind in ('HUSH-pivot'))",
    "select id from db.s.stg where to_date(kind, 'HUSH') > dateadd('HUSH', 1, kind) and kind['HUSH'] = 1",
    "select upper(kind), sum(kind) + 987654 from db.s.stg group by 1",
]


def test_none_from_query_history_an_event_or_another_repository_is_shown(tmp_path):
    other = Git(tmp_path / "other")
    other.commit("main", {"far.sql": "create table db.m.far as select kind || 'HUSH-far' as k from db.s.stg"})
    rows = (f'{at},"{sql}",SELECT,U{at},SUCCESS,2026-01-01,2026-01-01' for at, sql in enumerate(QUERIES))
    header = "QUERY_ID,QUERY_TEXT,QUERY_TYPE,USER_NAME,EXECUTION_STATUS,START_TIME,END_TIME"
    job = {"inputs": {"db.s.stg": "id kind"}}
    workspace = prepared(
        {
            "config": f"[[repositories]]\nname = 'acme/other'\npath = '{tmp_path / 'other'}'",
            "snowflake": {"query_history.csv": "\n".join([header, *rows, ""])},
            "jobs": [
                job | {"name": "a", "outputs": {"db.m.a": ""}, "sql": f"create table db.m.a as {QUERIES[0]}"},
                job | {"name": "b", "outputs": {"db.m.b": ""}, "sql": "insert into db.m.b select 'HUSH-cut"},
                job
                | {
                    "name": "c",
                    "outputs": {"db.m.c": ""},
                    "sql": "insert into db.m.c select ,'HUSH-x' 987654",
                },
            ],
        }
    )
    refresh(workspace)
    for column in ("lower(kind) as kind", "kind as sort", "current_date as kind"):
        base, head = ({"stg.sql": STAGED.format(one)} for one in ("kind", column))
        text = everything(workspace, base, head, repository="acme/shop")
        assert [name for name in ("user U0", "user U2", "m.a", "m.far") if name not in text] == []
        assert re.findall(r"(?i).{0,60}(?:hush|987654).{0,20}", text) == []
