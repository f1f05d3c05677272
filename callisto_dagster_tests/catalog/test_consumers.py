import pytest

from callisto_dagster.catalog.build.registry import registry_faults, usable_entries
from callisto_dagster.model.errors import ConfigError
from callisto_dagster_tests.catalog.estates import columns, query, run, table

SELECT = "select amount from orders"
MARKED = {
    ("tableau", "tableau dashboard d-1", "dashboard"): query(
        SELECT, QUERY_TAG='{"tableau-query-origins": {"dashboard-luid": "d-1", "workbook-luid": "w-1"}}'
    ),
    ("tableau", "tableau workbook w-2", "dashboard"): query(
        SELECT, QUERY_TAG='{"tableau-query-origins": {"dashboard-luid": "", "workbook-luid": "w-2"}}'
    ),
    ("looker", "looker user SVC", "dashboard"): query(
        SELECT + """\n-- Looker Query Context '{"user_id":7}'"""
    ),
    ("mode", "mode report ab12", "dashboard"): query(
        SELECT + '\n-- {"email":"a@example.com","url":"https://modeanalytics.com/acme/reports/ab12/runs/9"}'
    ),
    ("sigma", "sigma workbook Sales-x1", "dashboard"): query(
        SELECT
        + '\n-- Sigma Σ {"sourceUrl":"https://app.sigmacomputing.com/acme/workbook/Sales-x1?:nodeId=3"}'
    ),
    ("metabase", "metabase dashboard 4", "dashboard"): query(
        SELECT + '\n-- {"client":"Metabase","cardId":9,"dashboardId":4}'
    ),
    ("metabase", "metabase card 4", "dashboard"): query(
        SELECT + '\n-- {"client":"Metabase","cardId":4,"dashboardId":null}'
    ),
    ("hex", "hex project p-1", "notebook"): query(SELECT + '\n-- Hex query metadata: {"project_id": "p-1"}'),
    ("hightouch", "hightouch user HIGHTOUCH_USER", "sync"): query(SELECT, USER_NAME="HIGHTOUCH_USER"),
    ("reader", "role ANALYST", "reader"): query(SELECT, USER_NAME="a@example.com", ROLE_NAME="ANALYST"),
    ("reader", "user DARK_MODE", "reader"): query(SELECT, USER_NAME="DARK_MODE"),
    ("registry", "support_agent", "agent"): query(SELECT, USER_NAME="AGENT", QUERY_TAG="support_bot"),
}
NO_CONSUMERS = [
    query(SELECT + ' /* {"app": "dbt", "node_id": "test.shop.unique"} */', USER_NAME="DBT"),
    query(SELECT, USER_NAME="FAILS", EXECUTION_STATUS="FAIL"),
    query("select current_date", USER_NAME="IDLE"),
    query("select * from snowflake.account_usage.tables", USER_NAME="CALLISTO"),
]


def test_query_history_names_the_tools_and_their_columns(estate):
    estate.config(registry="consumers: [{name: support_agent, kind: agent, owner: support, users: agent}]")
    estate.snowflake(columns=columns(orders="ID AMOUNT"), query_history=[*MARKED.values(), *NO_CONSUMERS])
    consumers = estate.catalog.consumers()
    assert {(row.namespace, row.name, row.kind) for row in consumers} == set(MARKED)
    assert {row.uses for row in consumers} == {1}
    assert len(estate.lines("orders.amount")) == len(MARKED)
    assert estate.lines("orders.id") == set()
    assert estate.catalog.unmapped_namespaces == []


def test_one_consumer_from_a_job_an_exposure_and_the_registry(estate):
    estate.config(
        registry="""
consumers:
  - {name: Weekly, owner: finance, url: "https://example.com/weekly"}
  - {name: board_pack, kind: Spreadsheet, reads: [mart.revenue, nowhere.at_all]}
confirm:
  - {from: mart.revenue, to: weekly.net_revenue}
  - {from: mart.cost, to: other.spend}
silence:
  - {from: mart.orders, to: weekly.orders}
tags:
  pii: mart.cost
"""
    )
    exposures = {"exposures": [{"name": "weekly", "type": "dashboard"}]}
    mart = table("db.s.mart", "revenue orders cost", dbt_exposures=exposures)
    ingested = estate.events(
        run("build", ["db.s.raw"], [mart, table("db.s.other", "spend")]),
        run("extract", ["db.s.mart"], [table("weekly", "net_revenue orders", "tableau://acme")]),
        run("mailer", ["db.s.mart"], [], "select orders from db.s.mart"),
    )
    assert "nowhere.at_all" in ingested.err
    assert {row.name: (row.kind, row.owners, row.found_in) for row in estate.catalog.consumers()} == {
        "weekly": ("dashboard", ["finance"], ["exposure", "openlineage", "registry"]),
        "board_pack": ("spreadsheet", [], ["registry"]),
        "mailer": ("job", [], ["openlineage"]),
    }
    assert estate.lines("mart.revenue") == {
        "mart.revenue > weekly.net_revenue declared",
        "mart.revenue > board_pack declared",
    }
    assert estate.lines("mart.orders") == {"mart.orders > mailer.orders"}
    assert estate.lines("mart.cost") == {"mart.cost > other.spend declared"}
    assert [(tag.column, tag.tag) for tag in estate.catalog.tags(estate.catalog.find_dataset("mart"))] == [
        ("cost", "pii")
    ]


CLEAN = "consumers:\n  - name: Café\n    owner: no\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"# Ours\n---\n\n{CLEAN.replace('name', 'Name')}confirm:\n".encode(),
    ],
)
def test_a_registry_as_people_save_it(content):
    assert registry_faults(content, "r.yml") == registry_faults(CLEAN.encode(), "r.yml") == []
    assert usable_entries(content) == usable_entries(CLEAN.encode())
    assert usable_entries(content).consumers[0].owner == "no"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"consumers:\n\t- name: a", "r.yml:2: not valid YAML"),
        (CLEAN.encode("cp1252"), "encoding"),
        (b"consumer: []", "Did you mean consumers"),
        (b"consumers: [{name: a, kind: dashbord}]", "Did you mean dashboard"),
        (b"confirm: [{from: a}]", "confirm.0.*`to`"),
        (b"tags: {}\ntags: {}", "r.yml:2: `tags` is written twice"),
        (b"[" * 100_000, "nested"),
        (b"a: &a [*a, *a]", "anchors"),
    ],
    ids=range(8),
)
def test_a_bad_registry_says_why(content, message):
    with pytest.raises(ConfigError, match=message):
        raise registry_faults(content, "r.yml")[0]
