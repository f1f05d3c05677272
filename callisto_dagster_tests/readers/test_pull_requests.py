"""Changes to dbt projects and migrations, through `callisto impact`."""

import pytest

from callisto_dagster_tests.readers.trees import PROJECT

BASE = PROJECT | {
    "models/orders.sql": "select id, amount, note, code, day from {{ source('raw', 'orders') }}",
    "macros/money.sql": "{% macro money(column) %}{{ column }} / 100{% endmacro %}",
    "seeds/rates.csv": "code,rate\nEUR,1\nUSD,2\n",
    "models/totals.sql": """
        {{ config(materialized='incremental', unique_key='id') }}
        select id, {{ money('amount') }} * rate as total
        from {{ ref('orders') }} join {{ ref('rates') }} using (code)
        {% if is_incremental() %} where day > current_date - 3 {% endif %}
    """,
    "models/wide.sql": "select {{ dbt_utils.star(ref('totals'), except=['id']) }} from {{ ref('totals') }}",
    "models/schema.yml": """
        models:
          - name: orders
            columns: [{name: note, data_tests: [not_null]}]
          - name: wide
            config: {contract: {enforced: true}}
            columns: [{name: total, data_type: number}]
    """,
}


@pytest.mark.parametrize(
    ("path", "old", "new", "verdict", "effect"),
    [
        ("macros/money.sql", "100", "1000", "changes", ("changed", "models/wide.sql")),
        ("macros/money.sql", "{{ column }} /", "({{ column }})\n  /", "safe", None),
        ("models/totals.sql", "{{ money('amount') }}", "amount / 100", "safe", None),
        ("models/totals.sql", "- 3", "- 4", "changes", ("changed", "models/totals.sql")),
        ("models/orders.sql", ", day", "", "breaks", ("fails", "models/totals.sql")),
        ("models/orders.sql", ", note", "", "breaks", ("fails", "models/schema.yml")),
        ("models/totals.sql", "select id,", "select id, code,", "breaks", ("fails", "models/wide.sql")),
        (
            "models/totals.sql",
            "select id,",
            "select id as order_id,",
            "breaks",
            ("fails", "models/totals.sql"),
        ),
        ("models/totals.sql", "config(", "config(incremental_strategy='merge', ", "safe", None),
        ("models/totals.sql", "config(", "config(incremental_predicates=['id > 5'], ", "changes", None),
        ("models/totals.sql", "config(", "config(post_hook='{{ run_query(1) }}', ", "unknown", None),
        ("seeds/rates.csv", "rate", "factor", "breaks", ("fails", "models/totals.sql")),
        ("seeds/rates.csv", "USD,2", "USD,3", "changes", ("changed", "models/wide.sql")),
        ("seeds/rates.csv", "EUR,1\nUSD,2", "USD,2\nEUR,1", "safe", None),
        ("models/sources.yml", "name: orders", "name: sales", "breaks", ("fails", "models/orders.sql")),
        ("models/orders.sql", "select", "{% do run_query('select 1') %} select", "safe", None),
        ("models/orders.sql", "select", "{% do run_query('call f()') %} select", "unknown", None),
    ],
)
def test_dbt(impact, path, old, new, verdict, effect):
    report = impact(BASE, {path: BASE[path].replace(old, new)})
    assert report["verdict"] == verdict, report
    assert effect is None or effect in {(found["effect"], found["file"]) for found in report["impacts"]}


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("ignore", "does not get `code`"),
        ("fail", "fails on `code`"),
        ("sync_all_columns", "stay null in `code`"),
    ],
)
def test_a_new_column_of_an_incremental_model_needs_a_full_refresh(impact, setting, words):
    text = BASE["models/totals.sql"].replace("config(", f"config(on_schema_change='{setting}', ")
    base = BASE | {"models/totals.sql": text, "models/schema.yml": ""}
    report = impact(base, {"models/totals.sql": text.replace("select id,", "select id, code,")})
    assert any(words in warning["words"] for warning in report["warnings"])


def test_a_migration_that_renames_a_column_breaks_an_airflow_query(impact):
    base = {
        "db/V1__orders.sql": "create table shop.raw.orders (id int, amount int)",
        "dags/daily.sql": "create table shop.mart.daily as "
        "select amount from shop.raw.orders where id > {{ params.n }}",
    }
    report = impact(base, {"db/V2__rename.sql": "alter table shop.raw.orders rename column amount to total"})
    assert {found["file"] for found in report["impacts"] if found["effect"] == "fails"} == {"dags/daily.sql"}


LATEST = """
    {% set days = dbt_utils.get_column_values(ref('orders'), 'day', order_by='day desc') %}
    select id from {{ ref('orders') }} where id > 0 and current_date > date '{{ days[0] }}'
"""


@pytest.mark.parametrize(
    ("path", "old", "new", "verdict"),
    [
        ("models/orders.sql", "day", "day + 1 as day", "changes"),
        ("models/latest.sql", "days[0]", "days[0] if days else '2020-01-01'", "changes"),
        ("models/latest.sql", "date '{{ days[0] }}'", "{{ days[0] }}", "changes"),
        ("models/latest.sql", "days[0]", "days | join", "changes"),
    ],
)
def test_a_fetched_value_is_followed(impact, path, old, new, verdict):
    base = BASE | {"models/latest.sql": LATEST}
    report = impact(base, {path: base[path].replace(old, new)})
    assert report["verdict"] == verdict
    assert "models/latest.sql" in {found["file"] for found in report["impacts"] + report["unanalysed"]}
