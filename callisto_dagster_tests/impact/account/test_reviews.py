"""Pull requests against objects that only the account holds. Model-labelled."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from callisto_dagster_tests.impact.account.rows import columns, exported
from callisto_dagster_tests.impact.pull_request_cases import is_claimed, load_cases, report_on

NOW = datetime(2026, 3, 1, tzinfo=UTC)


def routine(kind, name, signature, body, language="SQL", returns="FLOAT"):
    said = {f"{kind}_language": language, f"{kind}_definition": body}
    return {"name": name, "argument_signature": signature, "data_type": returns} | said


def set_on(table, policy, **more):
    parts = zip(("ref_database_name", "ref_schema_name", "ref_entity_name"), table.split("."), strict=True)
    return {"name": policy, "ref_entity_domain": "TABLE"} | dict(parts) | more


def query(user, role, text, days_ago=1, kind="SELECT"):
    at = NOW - timedelta(days=days_ago)
    ran = {"start_time": at, "end_time": at, "execution_status": "SUCCESS", "query_type": kind}
    return {"query_id": f"{user}{days_ago}", "user_name": user, "role_name": role, "query_text": text} | ran


EXPORT = "insert into shop.ops.exports (id, amount) select id, amount from shop.mart.orders"
ACCOUNT = {
    "columns": [
        *columns(
            "SHOP.RAW.ORDERS", "ID NUMBER, AMOUNT FLOAT, STATUS TEXT, REGION TEXT, EMAIL TEXT, NOTE TEXT"
        ),
        *columns(
            "SHOP.MART.ORDERS", "ID NUMBER, AMOUNT FLOAT, STATUS TEXT, REGION TEXT, EMAIL TEXT, NOTE TEXT"
        ),
        *columns("SHOP.MART.ACCESS", "ROLE_NAME TEXT, REGION TEXT"),
        *columns("SHOP.RAW.STAFF", "ROLE_NAME TEXT, REGION TEXT, SALARY FLOAT"),
        *columns("SHOP.RAW.REFUNDS", "ID NUMBER, REGION TEXT, AMOUNT FLOAT"),
        *columns("SHOP.RAW.CLICKS", "ID NUMBER, URL TEXT"),
        *columns("SHOP.RAW.LOGS", "ID NUMBER, LINE TEXT"),
        *columns("SHOP.OPS.EXPORTS", "ID NUMBER, AMOUNT FLOAT"),
        *columns("SHOP.OPS.OPEN", "ID NUMBER"),
    ],
    "views": [
        {"name": "SHOP.OPS.TAXED", "view_definition": "select id, util.tax(amount) as tax from raw.refunds"},
        {"name": "SHOP.OPS.PAY", "view_definition": "select role_name, salary from raw.staff"},
    ],
    "streams": [{"name": "SHOP.RAW.NEW_CLICKS", "table_name": "SHOP.RAW.CLICKS"}],
    "pipes": [
        {
            "name": "SHOP.RAW.LOAD_CLICKS",
            "definition": "copy into clicks (id, url) from (select $1, $2 from @drop)",
        }
    ],
    "tasks": [
        {"name": "SHOP.OPS.EXPORT", "schedule": "60 minute", "state": "started", "definition": EXPORT},
        {
            "name": "SHOP.OPS.AFTER_EXPORT",
            "predecessors": ["SHOP.OPS.EXPORT"],
            "state": "started",
            "definition": "begin create or replace table sent as select 1 as n; end;",
        },
    ],
    "procedures": [
        routine(
            "procedure",
            "SHOP.OPS.FORGOTTEN",
            "()",
            """begin
            create or replace table shop.mart.orders as select * from shop.raw.orders;
            drop table shop.raw.refunds;
            alter table shop.raw.staff drop column salary; end""",
        ),
        routine(
            "procedure",
            "SHOP.OPS.LIST_OPEN",
            "()",
            "def main(session):\n"
            "    session.sql(\"insert into open select id from mart.orders where status = 'new'\").collect()",
            "PYTHON",
        ),
        routine(
            "procedure",
            "SHOP.OPS.PURGE",
            "(WHAT VARCHAR)",
            "begin execute immediate 'delete from shop.raw.logs where ' || what; end",
        ),
    ],
    "functions": [
        routine("function", "SHOP.UTIL.SCORE", "(X FLOAT)", "x"),
        routine("function", "SHOP.UTIL.SCORE", "(X FLOAT, Y FLOAT)", "", "JAVA"),
        routine("function", "SHOP.UTIL.TAX", "(X FLOAT)", "x * 0.2"),
        routine("function", "SHOP.UTIL.TAX", "(X FLOAT, RATE FLOAT, CAP FLOAT)", "least(x * rate, cap)"),
        routine("function", "SHOP.UTIL.NET", "(X FLOAT, FEE FLOAT)", "x - fee"),
    ],
    "row_access_policies": [
        {
            "name": "GOV.P.BY_REGION",
            "policy_signature": "(R VARCHAR)",
            "policy_body": "exists (select 1 from shop.mart.access "
            "where region = r and role_name = current_role())",
        }
    ],
    "masking_policies": [
        {
            "name": "GOV.P.HIDE",
            "policy_signature": "(V VARCHAR)",
            "policy_return_type": "VARCHAR",
            "policy_body": "'*'",
        },
        {
            "name": "GOV.P.ZERO",
            "policy_signature": "(V FLOAT)",
            "policy_return_type": "FLOAT",
            "policy_body": "0",
        },
    ],
    "policy_references": [
        set_on("SHOP.RAW.REFUNDS", "GOV.P.BY_REGION", ref_arg_column_names=["REGION"]),
        set_on("SHOP.MART.ORDERS", "GOV.P.HIDE", ref_column_name="EMAIL"),
        set_on("SHOP.RAW.STAFF", "GOV.P.ZERO", ref_column_name="SALARY"),
    ],
    "grants_to_roles": [
        {"privilege": "USAGE", "granted_on": "ROLE", "name": "REPORTER", "grantee_name": "FINANCE"},
        {"privilege": "SELECT", "granted_on": "VIEW", "name": "PAY", "grantee_name": "HR"}
        | {"table_catalog": "SHOP", "table_schema": "OPS"},
    ],
    "query_history": [
        query("LOOKER_SVC", "REPORTER", "select id from shop.ops.taxed"),
        query("CFO", "FINANCE", "select tax from shop.ops.taxed"),
        query("LOADER", "ETL", "select id from shop.ops.taxed"),
        query("LEAVER", "REPORTER", "select id from shop.ops.taxed", days_ago=45),
        query("PAYROLL", "HR", "select role_name from shop.ops.pay"),
        *(query("SYSTEM", "ETL", EXPORT, days, "INSERT") for days in (1, 2, 3)),
    ],
}
CASES = {
    case.id.partition(": ")[2]: case.values[0] for case in load_cases([Path(__file__).with_name("shop.toml")])
}


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    return exported(ACCOUNT, tmp_path_factory.mktemp("account"))


@pytest.mark.parametrize("name", CASES)
def test_the_report_is_right(account, name):
    case = CASES[name]
    report = report_on(account, case)
    assert report.verdict in case["verdict"].split()
    assert [claim for claim in case.get("must", []) if not is_claimed(report, claim)] == []
    assert [claim for claim in case.get("never", []) if is_claimed(report, claim)] == []


def test_a_finding_names_the_object_since_it_has_no_file(account):
    report = report_on(account, CASES["a-task-reads-a-renamed-column"])
    failure = next(one for one in report.impacts if one.dataset.name == "shop.ops.exports")
    assert (failure.file, failure.line) == (None, None)
    assert failure.reason == "still reads `amount`, in the account's task `shop.ops.export`"
    (unread,) = report_on(account, CASES["a-procedure-builds-its-sql"]).unanalysed
    assert unread.file is None and "procedure `shop.ops.purge`" in unread.reason


@pytest.mark.parametrize(
    ("sql", "readers"),
    [
        (
            "revoke select on view shop.ops.taxed from role reporter;",
            "`looker user LOOKER_SVC` and `user CFO`",
        ),
        ("revoke select on view shop.ops.taxed from role finance;", "`user CFO`"),
        (
            "create or replace view shop.ops.pay as select role_name, salary from raw.staff;",
            "`user PAYROLL`",
        ),
        ("revoke insert on view shop.ops.taxed from role reporter;", ""),
    ],
)
def test_a_lost_grant_names_who_read_with_it_lately(account, sql, readers):
    migration = {"files": {"migrations/V1__a.sql": "select 1;"}, "write": {"migrations/V2__b.sql": sql}}
    (lost,) = (one for one in report_on(account, migration).impacts if "withdraws" in one.reason)
    assert lost.reason.partition("; it was read lately by ")[2] == readers
