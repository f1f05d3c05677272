"""What the report says of an edit's rows. Model-labelled."""

import pytest

from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.impact.scoring import Files

RAW = """
create table orders (id int, customer_id int, amount number, day date, status text);
create table customers (id int, region text);
create table addresses (customer_id int, city text, is_main boolean);
"""
ORDERS = "select o.id, o.amount, o.day from orders o"
ADDRESSES = " left join addresses a on a.customer_id = o.customer_id"
LATEST = "(select * from addresses qualify row_number() over (partition by customer_id order by city) = 1)"
REGIONS = "select o.id, c.region from orders o {} join customers c on c.id = o.customer_id"
BY_DAY = "select day, sum(amount) as total, max(amount) as top from ({}) group by day"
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
        (ORDERS, ORDERS + ADDRESSES.replace("addresses", LATEST), []),
        (ORDERS, ORDERS + ADDRESSES.replace("left join addresses", f"join {LATEST}"), [REMOVES]),
        (ORDERS + ADDRESSES + " and is_main", ORDERS + ADDRESSES, [REPEATS]),
        (ORDERS + ADDRESSES, ORDERS + ADDRESSES + " and is_main", []),
        (ORDERS + ADDRESSES.replace("addresses", LATEST), ORDERS + ADDRESSES, [REPEATS]),
        (ORDERS, f"{ORDERS}, lateral flatten(input => split(status, ','))", [REPEATS]),
        (f"select distinct day from ({ORDERS})", f"select distinct day from ({ORDERS}{ADDRESSES})", []),
        ("select coalesce(amount, 0) as a from orders", "select amount as a from orders", [NULLS]),
        ("select amount as a from orders", "select amount + 1 as a from orders", []),
    ],
)
def test_the_kinds(workspace, before, after, kinds):
    assert [effect.kind for effect in effects(workspace, before, after)] == kinds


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


def test_an_insert_only_loses_rows_unless_the_script_reads_them_again(workspace):
    def script(condition, rest=""):
        return f"insert into customers select id, status from orders {condition};{rest}"

    (effect,) = effects(workspace, script(""), script("where id > 0"), file="load.sql")
    assert effect.kind == REMOVES
    again = "insert into customers select count(*), null from customers"
    assert effects(workspace, script("", again), script("where id > 0", again), file="load.sql") == ()


@pytest.mark.parametrize(("test", "kinds"), [("unique", []), ("not_null", [REPEATS])])
def test_a_key_that_dbt_tests_raises_no_alarm(workspace, test, kinds):
    project = {
        "dbt_project.yml": "name: shop",
        "models/customers.sql": "select id, region from raw.customers",
        "models/customers.yml": f"models:\n- name: customers\n  columns:\n  - name: id\n    tests: [{test}]",
    }
    before = "select o.id from raw.orders o"
    after = before + " left join {{ ref('customers') }} c on c.id = o.customer_id"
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
