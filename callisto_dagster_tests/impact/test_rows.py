"""What the report says of an edit's rows. Model-labelled."""

import pytest

from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.impact.scoring import Files

RAW = """
create table orders (id int, customer_id int, amount number, day date, status text);
create table customers (id int, region text);
create table addresses (customer_id int, city text, is_main boolean);
create table tiers (customer_id int primary key, tier text);
create table rates (day date, unit text, rate number, unique (day, unit));
"""
ORDERS = "select o.id, o.amount, o.day from orders o"
ADDRESSES = " left join addresses a on a.customer_id = o.customer_id"
LATEST = "(select * from addresses qualify row_number() over (partition by customer_id order by city) = 1)"
BY_CUSTOMER = "select o.id, o.customer_id from orders o"
ONE_EACH = "(select customer_id from addresses group by 1)"
REGIONS = "select o.id, c.region from orders o {} join customers c on c.id = o.customer_id"
BY_DAY = "select day, sum(amount) as total, max(amount) as top from ({}) group by day"
BY_MONTH = "select date_trunc('month', day) as period, sum(amount) as total from orders group by 1"
TOP_DAYS = BY_DAY.format(ORDERS + ADDRESSES) + " order by day limit 9"
REMOVES, ADDS, REPEATS, NULLS = "removes_rows", "adds_rows", "may_repeat_rows", "may_bring_nulls"


def effects(workspace, before, after, others=None, file="models/m.sql"):
    base, head = (Files({**(others or {"raw.sql": RAW}), file: sql}) for sql in (before, after))
    return review(workspace, Proposal(base=base, head=head, dialect="snowflake")).row_effects


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        (ORDERS, f"{ORDERS} where status = 'paid'", [REMOVES]),
        (f"{ORDERS} where status = 'paid'", ORDERS, [ADDS]),
        (f"{ORDERS} where amount > 5", f"{ORDERS} where amount >= 10", [REMOVES]),
        (f"{ORDERS} where day >= '2024-01-01'", f"{ORDERS} where day >= '2023-01-01'", [ADDS]),
        (f"{ORDERS} where status = 'a'", f"{ORDERS} where status in ('a', 'b')", [ADDS]),
        (f"{ORDERS} where status <> 'a'", f"{ORDERS} where status not in ('a', 'b')", [REMOVES]),
        (f"{ORDERS} where status = 'a'", f"{ORDERS} where status = 'b'", []),
        (ORDERS, f"with x as ({ORDERS} where amount > 0) select distinct * from x limit 5", [REMOVES]),
        (f"select distinct * from ({ORDERS})", ORDERS, [ADDS, REPEATS]),
        (ORDERS, f"{ORDERS} union all select id, 0, null from customers", [ADDS, NULLS]),
        (ORDERS, f"{ORDERS} union all {ORDERS} where amount > 1", [ADDS, REPEATS]),
        (f"{ORDERS} union all {ORDERS} where amount > 1", ORDERS, [REMOVES]),
        (BY_DAY.format(ORDERS), BY_DAY.format(f"{ORDERS} where amount > 0"), []),
        (BY_DAY.format(ORDERS), BY_DAY.format(ORDERS) + " having sum(amount) > 0", [REMOVES]),
        (f"{ORDERS} limit 9", f"{ORDERS} where amount > 0 limit 9", []),
        (REGIONS.format("left"), REGIONS.format("inner"), [REMOVES]),
        (REGIONS.format("inner"), REGIONS.format("left"), [ADDS, NULLS]),
        (ORDERS, ORDERS + ADDRESSES, [REPEATS]),
        (
            f"select o.* from ({BY_CUSTOMER}{ADDRESSES}) o" + ADDRESSES.replace("addresses", ONE_EACH),
            f"select o.* from ({BY_CUSTOMER}{ADDRESSES}) o" + ADDRESSES,
            [REPEATS],
        ),
        (ORDERS, ORDERS + ADDRESSES.replace("addresses", LATEST), []),
        (ORDERS, ORDERS + ADDRESSES.replace("left join addresses", f"join {LATEST}"), [REMOVES]),
        (ORDERS + ADDRESSES + " and is_main", ORDERS + ADDRESSES, [REPEATS]),
        (ORDERS + ADDRESSES, ORDERS + ADDRESSES + " and is_main", []),
        (ORDERS + ADDRESSES.replace("addresses", LATEST), ORDERS + ADDRESSES, [REPEATS]),
        (ORDERS, f"{ORDERS}, lateral flatten(input => split(status, ','))", [REPEATS]),
        (f"select distinct day from ({ORDERS})", f"select distinct day from ({ORDERS}{ADDRESSES})", []),
        ("select coalesce(amount, 0) as a from orders", "select amount as a from orders", [NULLS]),
        ("select amount as a from orders", "select amount + 1 as a from orders", []),
        (ORDERS, f"{ORDERS} left join tiers using (customer_id)", []),
        (ORDERS, f"{ORDERS} left join rates r on r.day = o.day and r.unit = 'EUR'", []),
        (ORDERS, f"{ORDERS} left join rates r on r.day = o.day", [REPEATS]),
        (ORDERS, f"{ORDERS}, {LATEST} a where a.customer_id = o.customer_id", []),
        (ORDERS, f"{ORDERS}, {LATEST} a, {LATEST} b where a.customer_id = b.customer_id", [REPEATS]),
        (ORDERS, f"{ORDERS}{ADDRESSES} where a.customer_id is null", []),
        (ORDERS, f"{ORDERS}{ADDRESSES} where a.city is null", [REPEATS]),
        (f"{ORDERS} where id = 1", f"{ORDERS} where id = 1 union all {ORDERS} where id = 2", [ADDS]),
        ("select iff(id = 0, null, id) as a from orders", "select nullif(id, 0) as a from orders", []),
        (BY_MONTH, BY_MONTH.replace("'month'", "'year'"), []),
        (TOP_DAYS, TOP_DAYS.replace("sum(amount)", "sum(amount * 2)"), []),
        (
            "select sum(amount) as a from orders o join addresses a on a.customer_id = o.id",
            "with k as (select customer_id k from addresses) select sum(-id) a from orders, k where k = id",
            [],
        ),
    ],
)
def test_the_kinds(workspace, before, after, kinds):
    assert [effect.kind for effect in effects(workspace, before, after)] == kinds


@pytest.mark.parametrize(
    "sql",
    [
        "select day, product(amount) as p from orders where {} group by day",
        "select my_aggregate(amount) as p from orders where {}",
        "select day from orders where {} group by day having my_aggregate(amount) > 1",
        "select id, monotonically_increasing_id() as n from orders where {}",
        "insert or replace into tiers select id, status from orders where {}",
    ],
)
def test_nothing_is_proved_where_a_row_may_depend_on_those_that_go(workspace, sql):
    assert effects(workspace, sql.format("true"), sql.format("amount > 1")) == ()


def test_a_join_below_a_sum_names_the_sum_and_not_the_maximum(workspace):
    (effect,) = effects(workspace, BY_DAY.format(ORDERS), BY_DAY.format(f"{ORDERS}\n{ADDRESSES}"))
    assert (effect.kind, effect.line, [node.column for node in effect.totals]) == (REPEATS, 2, ["total"])
    assert effect.cause.startswith("LEFT JOIN addresses ON")


def test_totals_are_found_downstream(workspace):
    others = {
        "raw.sql": RAW,
        "models/passed.sql": "select * from m",
        "models/daily.sql": "select day, count(*) as n, count(distinct id) as d from passed group by 1",
    }
    (effect,) = effects(workspace, ORDERS, ORDERS + ADDRESSES, others)
    assert [(node.name, node.column) for node in effect.totals] == [("daily", "n")]


def test_a_finer_grouping_inflates_only_the_totals_that_join_on_the_old_key(workspace):
    others = {
        "raw.sql": RAW,
        "models/people.sql": "select sum(n) as n from m",
        "models/revenue.sql": "select sum(amount) as total from orders left join m using (customer_id)",
    }
    before = "select customer_id, count(*) as n from addresses group by all"
    (effect,) = effects(workspace, before, before.replace(", count", ", city, count"), others)
    assert [(node.name, node.column) for node in effect.totals] == [("revenue", "total")]


def test_reading_past_the_model_that_removes_duplicates(workspace):
    others = {"raw.sql": RAW, "models/latest.sql": f"select * from {LATEST}"}
    count = "select count(*) as n from {}"
    (effect,) = effects(workspace, count.format("latest"), count.format("addresses"), others)
    assert (effect.kind, [node.column for node in effect.totals]) == (REPEATS, ["n"])


def test_a_dashboard_measure_is_a_total(workspace):
    view = """view: sales { sql_table_name: shop.sales ;;
      measure: revenue { type: sum sql: ${TABLE}.amount ;; }
      measure: top { type: max sql: ${TABLE}.amount ;; } }"""
    before = f"create table shop.sales as {ORDERS}"
    (effect,) = effects(workspace, before, before + ADDRESSES, {"raw.sql": RAW, "sales.view.lkml": view})
    assert [node.column for node in effect.totals] == ["revenue"]


def test_an_insert_only_loses_rows_unless_the_script_reads_them_again(workspace):
    def script(condition, rest=""):
        return f"insert into customers select id, status from orders {condition};{rest}"

    (effect,) = effects(workspace, script(""), script("where id > 0"), file="load.sql")
    assert effect.kind == REMOVES
    again = "insert into customers select count(*), null from customers"
    assert effects(workspace, script("", again), script("where id > 0", again), file="load.sql") == ()


@pytest.mark.parametrize("joined", ["customers", "passed"])
@pytest.mark.parametrize(
    ("rule", "kinds"),
    [("tests: [unique]", []), ("constraints: [{type: primary_key}]", []), ("tests: [not_null]", [REPEATS])],
)
def test_a_key_that_dbt_declares_raises_no_alarm(workspace, joined, rule, kinds):
    project = {
        "dbt_project.yml": "name: shop",
        "models/customers.sql": "select id, region from raw.customers",
        "models/customers.yml": f"models:\n- name: customers\n  columns:\n  - name: id\n    {rule}",
        "models/passed.sql": "select * from {{ ref('customers') }} where region <> ''",
    }
    before = "select o.id from raw.orders o"
    after = before + " left join {{ ref('JOINED') }} c on c.id = o.customer_id".replace("JOINED", joined)
    assert [effect.kind for effect in effects(workspace, before, after, project)] == kinds


def test_an_incremental_model_needs_the_proof_in_both_modes(workspace):
    def model(shared, later):
        return (
            "{{ config(materialized='incremental') }} select id, day from raw.orders"
            f" where {shared} {{% if is_incremental() %}} and {later} {{% endif %}}"
        )

    project, newer = {"dbt_project.yml": "name: shop"}, "day > (select max(day) from {{ this }})"
    (effect,) = effects(workspace, model("true", newer), model("id > 0", newer), project)
    assert effect.kind == REMOVES
    assert effects(workspace, model("true", newer), model("id > 0", "day > '2020-01-01'"), project) == ()
