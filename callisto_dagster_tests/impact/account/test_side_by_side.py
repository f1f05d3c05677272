"""A change gives the same findings whether Snowflake's objects are in the repository or in the account."""

import tomllib
from pathlib import Path

import pytest

from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.impact.account.rows import columns, exported, insert
from callisto_dagster_tests.impact.pull_request_cases import FOLDER, is_claimed, report_on

CASES = tomllib.loads((FOLDER / "snowflake.toml").read_text(encoding="utf-8"))
EVERYTHING = CASES["freight"]["files"] | {
    "core/depot_roles.sql": "create table ops.core.depot_roles (depot_code string, role_name string);",
    "security/by_depot.sql": """
        create or replace row access policy ops.raw.by_depot as (d string) returns boolean ->
          exists (select 1 from ops.core.depot_roles r
                  where r.depot_code = d and r.role_name = current_role());
        alter table ops.raw.scans add row access policy ops.raw.by_depot on (depot);""",
    "mart/find_carrier.sql": """
        create or replace cortex search service ops.mart.find_carrier on name attributes carrier_id
          warehouse = etl target_lag = '1 hour' as select name, carrier_id from ops.raw.carriers;""",
}
_KEPT = "tables depot_roles invoices oversize depot_load contacts labels zones weights".split()  # noqa: SIM905
TABLES_AND_VIEWS = {path: text for path, text in EVERYTHING.items() if Path(path).stem in _KEPT}
ACCOUNT = tomllib.loads(Path(__file__).with_name("freight.toml").read_text(encoding="utf-8")) | {
    "columns": [
        *columns(
            "OPS.RAW.SHIPMENTS",
            "SHIPMENT_ID NUMBER, CARRIER_ID NUMBER, WEIGHT_KG FLOAT, PRICE NUMBER, REGION TEXT, "
            "CONSIGNEE_EMAIL TEXT, PAYLOAD VARIANT, SHIPPED_AT TIMESTAMP_NTZ",
        ),
        *columns("OPS.RAW.SCANS", "SHIPMENT_ID NUMBER, DEPOT TEXT, SCANNED_AT TIMESTAMP_NTZ"),
    ]
}
# Each edit, with a finding that only an object of the account can give. None is for a safe edit.
EDITS = [
    ("raw/tables.sql", "weight_kg float, price", "weight float, price", "fails core.legs"),
    ("raw/tables.sql", "price number(12,2)", "cost number(12,2)", "fails core.carrier_spend"),
    ("raw/tables.sql", "region string", "area string", "fails|blocked mart.oversize"),
    ("raw/tables.sql", "consignee_email string", "email string", "fails raw.shipments"),
    ("raw/tables.sql", "depot string", "site string", "fails|blocked core.late"),
    ("raw/tables.sql", "name string", "title string", "fails mart.find_carrier"),
    ("raw/tables.sql", "payload variant", "payload variant, note string", None),
    ("core/tables.sql", "spend number(14,2)", "total number(14,2)", "fails core.carrier_spend"),
    ("core/tables.sql", "day date", "day date, currency string not null", "fails core.carrier_spend"),
    ("core/depot_roles.sql", "depot_code", "site_code", "fails raw.by_depot"),
    ("mart/depot_load.sql", "as scans", "as scan_count", "fails mart.depot_model"),
    ("mart/depot_load.sql", "as last_scan", "as latest_scan", "fails mart.quiet_depot"),
    ("mart/depot_load.sql", "count(*)", "count(distinct shipment_id)", "changed mart.depot_model"),
    ("mart/depot_load.sql", "select depot,", "select -- by depot\n  DEPOT,", None),
    ("mart/invoices.sql", "c.fuel_rate)", "c.fuel_rate, 2)", "fails mart.invoices"),
]


@pytest.fixture(scope="module")
def with_account(tmp_path_factory):
    return exported(ACCOUNT, tmp_path_factory.mktemp("account"))


def findings(report):
    return report.verdict, {
        (one.dataset.name, one.column, one.effect, one.evidence) for one in report.impacts
    }


@pytest.mark.parametrize(("path", "old", "new", "claim"), EDITS, ids=[edit[2] for edit in EDITS])
def test_the_findings_are_the_same(workspace, with_account, path, old, new, claim):
    edits = {"edits": [[path, old, new]]}
    from_account = report_on(with_account, {"files": TABLES_AND_VIEWS} | edits)
    assert findings(from_account) == findings(report_on(workspace, {"files": EVERYTHING} | edits))
    assert is_claimed(from_account, claim) if claim else from_account.verdict == "safe"
    assert {one.file for one in from_account.impacts} <= {None, *TABLES_AND_VIEWS}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.get("from") == "freight"])
def test_an_object_in_both_is_one_thing_and_the_head_wins(workspace, with_account, name):
    case = CASES[name] | {"files": EVERYTHING}
    assert findings(report_on(with_account, case)) == findings(report_on(workspace, case))


def test_a_live_account_gives_the_same_objects_and_findings(snowflake, with_account):
    insert(snowflake, ACCOUNT)
    Path("callisto.toml").write_text(snowflake.config)
    live = open_workspace()
    assert refresh(live)["snowflake"].problems == []
    for table in (raw.DEFINITIONS, raw.POLICY_REFERENCES):
        assert live.store.frame(table).sort(table.key).equals(with_account.store.frame(table).sort(table.key))
    case = {"files": TABLES_AND_VIEWS, "edits": [edit[:3] for edit in EDITS[:6]]}
    case["edits"][0] = ("raw/tables.sql", "weight_kg float", "weight float")
    assert findings(report_on(live, case)) == findings(report_on(with_account, case))
