"""What the comment says of an edit, from the two sides of a repository. Model-labelled."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callisto_dagster.impact.explain.quoting.text_diff import difference
from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.impact.scoring import Files

RAW = {
    "raw.sql": "create table orders (id int, customer_id int, amount number, status text, at date);\n"
    "create table addresses (customer_id int, city text);"
}
DBT = {"dbt_project.yml": "name: shop\nvars: {floor: 25}"}
BANDS = "case " + " ".join(f"when amount < {n}00 then 'band {n}'" for n in range(1, 9)) + " end"
LATEST = (
    "with r as (select *, row_number() over (partition by id order by {}) as n from orders)\n"
    "select id from r where n = {}"
)
STEPS = "with a as (select amount * {} as net from orders) select round(net) + 1 as total from a"
HOOK = "{{{{ config(materialized='table'{}) }}}} select id, status from orders"


def written(workspace, before, after, file="m.sql", others=RAW):
    base, head = (Files({**others, file: text}) for text in (before, after))
    return comment(review(workspace, Proposal(base=base, head=head, dialect="snowflake")))


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (
            f"select {BANDS} as band from orders",
            f"select {BANDS.replace('700', '750')} as band from orders",
            "from `… WHEN amount < 700 THEN 'band 7' WHEN …` to `… WHEN amount < 750 THEN 'band 7' WHEN …`",
        ),
        (
            f"select {BANDS} as band from orders",
            f"select {BANDS.replace(' end', ' when amount < 5000 then null end')} as band from orders",
            "`m.band` gains `WHEN amount < 5000 THEN NULL`",
        ),
        (
            f"select {BANDS} as band from orders",
            f"select coalesce({BANDS}, 'top') as band from orders",
            "`m.band` is now inside `COALESCE(…, 'top')`",
        ),
        (
            STEPS.format("0.8"),
            STEPS.format("0.9"),
            "`m.total` is made from `net`, which changes from `amount * 0.8` to `amount * 0.9`",
        ),
        (LATEST.format("at", 1), LATEST.format("at", 2), "filter changed: from `n = 1` to `n = 2`"),
        (LATEST.format("at", 1), LATEST.format("at desc", 1), "its rows depend on `n`, which changes from"),
        (
            "select id from orders",
            "select id from orders where status = 'paid'",
            "filter added: `status = 'paid'`. This only removes rows.",
        ),
        (
            "select id, status, amount, at from orders",
            "select id, customer_id as buyer, upper(status) as status from orders",
            "removes `amount` and `at`; adds `buyer`; `status` changes from `status` to `UPPER(status)`.",
        ),
        (
            "select id from orders",
            "select id, amount + 1 from orders",
            "`m.<column 2>` is added.",
        ),
        (
            "create table t (id int, colour text, size int)",
            "create table t (id int, color text, size int)",
            "`t.colour` is renamed to `color`.",
        ),
        (
            "select nothing from orders",
            "-- Totals.\nselect nothing from orders",
            "Callisto: `m` does not bind, before or after this change",
        ),
    ],
)
def test_an_edit_to_sql(workspace, before, after, said):
    assert said in written(workspace, before, after)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (
            HOOK.format(""),
            HOOK.format(""", post_hook="delete from {{ this }} where status = 'test'" """),
            "a hook's DELETE removes the rows where `status = 'test'`",
        ),
        (
            HOOK.format(""),
            HOOK.format(""", post_hook="delete from {{ this }} where id in (select id from t where bad)" """),
            "`shop.m`: a hook's DELETE removes the rows where `id IN (SELECT id FROM t WHERE bad)`.",
        ),
        (HOOK.format(""), HOOK.format("").replace("table", "incremental"), "becomes incremental"),
        (
            "select id from orders where amount > {{ var('floor') }}",
            "select id from orders where amount > 30",
            "from `amount > 25` to `amount > 30`",
        ),
        (
            "select {{ money.cents('amount') }} as c from orders",
            "select {{ money.cents('id') }} as c from orders",
            "to `<macro money.cents>(id)`",
        ),
    ],
)
def test_an_edit_to_a_dbt_model(workspace, before, after, said):
    assert said in written(workspace, before, after, "models/m.sql", DBT)


def test_a_new_program_that_writes_no_table_is_named_by_its_file(workspace):
    head = RAW | {
        "jobs/main.py": "import snowflake.snowpark\ndef main(session):\n    return session.table('orders')"
    }
    report = review(workspace, Proposal(base=Files(RAW), head=Files(head), dialect="snowflake"))
    assert [edit.words for edit in report.edits] == ["`jobs/main.py` is new."]


def test_a_seed_s_rows_are_counted_and_not_shown(workspace):
    text = written(workspace, "code,rate\nDE,19\n", "code,rate\nDE,19\nFR,20\n", "seeds/vat.csv", DBT)
    assert "`shop.vat`: 1 row added in the seed." in text
    assert "FR" not in text


def test_a_join_that_may_repeat_rows_above_a_sum_takes_the_headline(workspace):
    others = RAW | {"total.sql": "select sum(amount) as revenue from m"}
    plain = "select o.id, o.amount from orders o"
    joined = f"{plain}\nleft join addresses a on a.customer_id = o.customer_id"
    text = written(workspace, plain, joined, others=others)
    assert "### Callisto: a join in `m` may repeat rows and inflate `total.revenue`;" in text
    assert "may match more than one row (`m.sql:2`). That would inflate `total.revenue`." in text


def test_a_column_s_own_edit_is_told_though_its_input_changes_too(workspace):
    base = RAW | {"a.sql": "select id, amount from orders", "b.sql": "select amount * 2 as x from a"}
    head = RAW | {
        "a.sql": "select id, amount + 1 as amount, at from orders",
        "b.sql": "select amount * 3 as x, at from a",
    }
    text = comment(review(workspace, Proposal(base=Files(base), head=Files(head))))
    assert "changes from `amount * 2` to `amount * 3`" in text


TOKENS = ["a", "b", " + ", ", ", "(", ")", " WHEN ", "'x y'", "'x  y'", "'" + "z" * 90, "1'", "q" * 80, " "]
TEXTS = st.lists(st.sampled_from(TOKENS), max_size=12).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_the_two_sides_of_a_difference_never_read_the_same(start, old, new, end):
    said = " ".join(str(difference(start + old + end, f"{start}{new}{end}" + "!" * (old == new))).split())
    assert not re.search(r"from `(.*)` to `\1`", said)
    assert len(said) < 210
