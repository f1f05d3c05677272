"""Pull requests against objects that only the account holds. Model-labelled."""

from datetime import UTC, datetime, timedelta

import pytest

from callisto_dagster_tests.impact.account.rows import columns, exported
from callisto_dagster_tests.impact.test_pull_requests import is_claimed, report_on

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
            "SHOP.OPS.LIST_OPEN",
            "()",
            "def main(session):\n"
            "    session.sql(\"insert into open select id from shop.mart.orders where status = 'open'\").collect()",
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
        routine("function", "SHOP.UTIL.TAX", "(X FLOAT)", "x * 0.2"),
        routine("function", "SHOP.UTIL.TAX", "(X FLOAT, RATE FLOAT, CAP FLOAT)", "least(x * rate, cap)"),
        routine("function", "SHOP.UTIL.NET", "(X FLOAT, FEE FLOAT)", "x - fee"),
    ],
    "row_access_policies": [
        {
            "name": "GOV.P.BY_REGION",
            "policy_signature": "(R VARCHAR)",
            "policy_body": "exists (select 1 from shop.mart.access where region = r and role_name = current_role())",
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
DBT = {
    "dbt_project.yml": "name: shop\nprofile: shop\nmodels:\n  shop:\n    +materialized: table\n",
    "profiles.yml": "shop:\n  target: prod\n  outputs:\n    prod: {type: snowflake, database: shop, schema: mart}\n",
    "models/orders.sql": "select id, amount, status, region, email, note from shop.raw.orders\n",
    "models/access.sql": "select role_name, region from shop.raw.staff\n",
}
MIGRATIONS = {"migrations/V1__start.sql": "create table shop.ops.other (id number);\n"}
TAX = {
    "functions/tax.sql": "create or replace function shop.util.tax(x float) returns float as $$ x * 0.2 $$;\n"
}
TASK = "create or replace task shop.ops.export schedule = '60 minute' as "
RESUME = ";\nalter task shop.ops.export resume;"
IN_REPOSITORY = {"tasks/export.sql": TASK + EXPORT + RESUME}


def model(old, new, name="orders"):
    return {"files": DBT, "edits": [[f"models/{name}.sql", old, new]]}


def migration(sql):
    return {"files": MIGRATIONS, "write": {"migrations/V2__next.sql": sql}}


# Each change with its verdict, what must be found and, after a `!`, what must not.
CASES = {
    "a task reads a renamed column": (model("amount", "amount as total"), "breaks", "fails ops.exports", "blocked ops.sent"),
    "a task reads a changed column": (model("amount", "amount * 2 as amount"), "changes", "changed ops.exports.amount", "!ops.open"),
    "a procedure filters on it": (model("status", "status as state"), "breaks", "fails ops.open", "!ops.exports"),
    "a policy looks it up": (model("region", "region as area", "access"), "breaks", "fails p.by_region", "fails|blocked ops.taxed"),
    "a policy sees other rows": (model("staff", "staff where region <> 'EU'", "access"), "changes", "changed ops.taxed"),
    "a masked column is renamed": (model("email", "email as mail"), "breaks", "fails mart.orders"),
    "nothing reads the column": (model(", note", ""), "changes", "!ops.exports", "!ops.open"),
    "a model is reformatted": (model("select id,", "select\n  ID,"), "safe"),
    "a model gains a column": (model("note from", "note, 1 as one from"), "safe"),
    "a call leaves out what may have a default": (model("note from", "note, shop.util.net(amount) as n from"), "safe"),
    "a call has too many arguments": (model("note from", "note, shop.util.net(1, 2, 3) as n from"), "breaks"),
    "a migration renames a masked column": (
        migration("alter table shop.raw.staff rename column salary to pay;"), "breaks", "fails ops.pay", "!fails raw.staff"),
    "a migration unmasks a column": (
        migration("alter table shop.raw.staff modify column salary unset masking policy;"), "changes", "changed ops.pay.salary"),
    "a migration edits a policy": (
        migration("alter masking policy gov.p.zero set body -> -1;"), "changes", "changed ops.pay.salary", "!ops.pay.role_name"),
    "a migration drops a policy's column": (migration("alter table shop.raw.refunds drop column region;"), "breaks"),
    "a migration drops a function": (migration("drop function shop.util.tax(float);"), "breaks changes", "fails|changed ops.taxed"),
    "a migration redefines a function": (
        migration(TAX["functions/tax.sql"].replace("0.2", "0.3")), "changes", "changed ops.taxed.tax", "!ops.taxed.id"),
    "a migration replaces a stream's table": (
        migration("create or replace table shop.raw.clicks (id number, url string);"), "breaks", "fails raw.new_clicks"),
    "a migration renames a pipe's column": (
        migration("alter table shop.raw.clicks rename column url to link;"), "breaks", "fails raw.clicks"),
    "a migration suspends a task": (migration("alter task shop.ops.export suspend;"), "changes", "changed ops.exports"),
    "a migration mends the task too": (
        migration("alter table shop.ops.exports rename column amount to total;\n"
                  + TASK + EXPORT.replace("(id, amount)", "(id, total)") + RESUME), "changes", "!fails ops.exports"),
    "a procedure builds its SQL": (migration("alter table shop.raw.logs drop column line;"), "unknown"),
    "a repository adopts a function": ({"files": MIGRATIONS, "write": TAX}, "safe"),
    "a repository adopts a task": ({"files": MIGRATIONS, "write": IN_REPOSITORY}, "safe"),
    "a function in both is edited": (
        {"files": TAX, "edits": [["functions/tax.sql", "0.2", "0.3"]]}, "changes", "changed ops.taxed.tax"),
    "the account's other overload is called": (
        {"files": TAX, "write": {"v.sql": "create view shop.ops.v as select shop.util.tax(1, 2, 3) as t"}}, "safe"),
    "a task in both is mended": (
        {"files": DBT | IN_REPOSITORY, "edits": [["models/orders.sql", "amount", "amount as total"],
                                                 ["tasks/export.sql", "id, amount from", "id, total from"]]},
        "changes", "!fails ops.exports"),
    "a task in both is deleted": (
        {"files": DBT | IN_REPOSITORY, "edits": [["models/orders.sql", "amount", "amount as total"]],
         "delete": ["tasks/export.sql"]}, "changes", "!fails ops.exports"),
}  # fmt: skip


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    return exported(ACCOUNT, tmp_path_factory.mktemp("account"))


@pytest.mark.parametrize("name", CASES)
def test_the_report_is_right(account, name):
    change, verdicts, *claims = CASES[name]
    report = report_on(account, change)
    wrong = [claim for claim in claims if is_claimed(report, claim.lstrip("!")) == claim.startswith("!")]
    assert (report.verdict in verdicts.split(), wrong) == (True, [])


def test_a_finding_names_the_object_since_it_has_no_file(account):
    report = report_on(account, model("amount", "amount as total"))
    failure = next(one for one in report.impacts if one.dataset.name == "shop.ops.exports")
    assert (failure.file, failure.line) == (None, None)
    assert failure.reason == "still reads `amount`, in the account's task `shop.ops.export`"
    (unread,) = report_on(account, CASES["a procedure builds its SQL"][0]).unanalysed
    assert unread.file is None and "procedure `shop.ops.purge`" in unread.reason


@pytest.mark.parametrize(
    ("sql", "readers"),
    [
        ("revoke select on view shop.ops.taxed from role reporter;", "`looker user LOOKER_SVC` and `user CFO`"),
        ("revoke select on view shop.ops.taxed from role finance;", "`user CFO`"),
        (
            "create or replace view shop.ops.pay as select role_name, salary from shop.raw.staff;",
            "`user PAYROLL`",
        ),
        ("revoke insert on view shop.ops.taxed from role reporter;", ""),
    ],
)
def test_a_lost_grant_names_who_read_with_it_lately(account, sql, readers):
    (lost,) = (one for one in report_on(account, migration(sql)).impacts if "withdraws" in one.reason)
    assert lost.reason.partition("; it was read lately by ")[2] == readers
