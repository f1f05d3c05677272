import pytest

from callisto_dagster.readers.sandbox import client
from callisto_dagster_tests.readers.trees import PROJECT, Files, render_all, sql_of

FOR_EVER = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
TEMPLATES = {
    "loop": (FOR_EVER, "processor time"),
    "power": ("{{ 9 ** (9 ** 12) }}", "processor time"),
    "memory": ("{{ ('x' * 2000000000) | length }}", "limit on memory"),
    "output": ("{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}", "writes more than"),
    "recursion": ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "limit on memory, nesting"),
    "internals": ("select '{{ ''.__class__ }}'", "Python internals"),
    "attribute": ("select '{{ env_var | attr('__globals__') }}'", "Python internals"),
    "include": ("{% include 'notes.txt' %}", "the file `notes.txt`"),
}
DBT_ONLY = {
    "variable": ("select '{{ env_var('CALLISTO_TEST_VALUE') }}'", "environment variable"),
    "module": ("select '{{ modules.os.environ }}'", "Python internals"),
    "open": ("select '{{ open('notes.txt') }}' as a", "Python internals"),
}


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr(client, "CPU_SECONDS", 0.4)
    monkeypatch.setenv("CALLISTO_TEST_VALUE", "visible")


def test_each_template_is_stopped_and_the_rest_stands():
    cases = TEMPLATES | DBT_ONLY
    found = render_all(Files(PROJECT, {f"models/{name}.sql": text for name, (text, _) in cases.items()}))
    for name, (_, reason) in cases.items():
        assert reason in found[f"model.shop.{name}"][1].unreadable.reason
    assert sql_of(found["model.shop.orders"][1]) == "select id, amount from analytics.raw.orders"


def test_airflow_templates_are_confined_too():
    found = render_all(Files({f"{name}.sql": text for name, (text, _) in TEMPLATES.items()}))
    for name, (_, reason) in TEMPLATES.items():
        assert reason in found[f"{name}.sql"][1].unreadable.reason


def test_a_script_takes_an_unset_variable_for_a_parameter_and_never_sees_our_environment():
    found = render_all(Files({"variable.sql": DBT_ONLY["variable"][0]}))
    sql = sql_of(found["variable.sql"][1])
    assert "CALLISTO_TEST_VALUE" in sql.upper() and "visible" not in sql


def test_a_default_never_gives_way_to_our_environment():
    files = {"models/m.sql": "{{ env_var('CALLISTO_TEST_VALUE', 'hidden') }} {{ env_var('GIVEN') }}"}
    assert sql_of(render_all(Files(PROJECT, files), env={"GIVEN": "yes"})["model.shop.m"][1]) == "hidden yes"


@pytest.mark.parametrize("edit", ["graph.nodes.clear()", "dict.clear(graph.nodes)"])
def test_one_template_cannot_change_the_graph_that_the_next_sees(edit):
    files = {"models/a.sql": f"{{% do {edit} %}}", "models/b.sql": "{{ graph.nodes | length }}"}
    assert sql_of(render_all(Files(PROJECT, files))["model.shop.b"][1]) == "3"


@pytest.mark.parametrize(("wanted", "expected"), [("name", ["a", "a", "b"]), ("this.name", ["a", "b", "c"])])
def test_a_search_of_the_graph_is_shared_only_if_its_arguments_decide_it(wanted, expected):
    loop = f"{{% for n in graph.nodes.values() if n.name == {wanted} %}}{{{{ return(n) }}}}{{% endfor %}}"
    files = {f"models/{model}.sql": f"{{{{ find('{name}').name }}}}" for model, name in ("aa", "ba", "cb")}
    files["macros/find.sql"] = (
        f"{{% macro find(name) %}}{{% if execute %}}{loop}{{% endif %}}{{% endmacro %}}"
    )
    found = render_all(Files(PROJECT, files))
    assert [sql_of(found[f"model.shop.{model}"][1]) for model in "abc"] == expected


def test_one_template_cannot_change_what_the_next_sees():
    files = {
        "dbt_project.yml": "name: shop\nvars: {names: [a]}",
        "models/a.sql": "{% do var('names').append('b') %}{% do target.update(name='dev') %}",
        "models/b.sql": "{{ var('names') | join }} {{ target.name }}",
    }
    assert sql_of(render_all(Files(files))["model.shop.b"][1]) == "a prod"


@pytest.mark.parametrize(
    "call",
    [
        "{{ choose(var('flag', 'on'), dbt.string_literal('a')) }}",
        "{{ choose() }}",
        "{% with on = var('flag', 'on') %}{{ choose(on) }}{% endwith %}",
        "0 {% for i in [1] if var('flag', false) %}+ {{ choose(0) }}{% endfor %}",
    ],
)
def test_an_edit_is_seen_in_a_branch_that_a_variable_decides_indirectly(impact, call):
    macro = "{% macro choose(on=var('other', 1), x=0) %}{% if on %}1{% else %}2{% endif %}{% endmacro %}"
    base = PROJECT | {"macros/choose.sql": macro, "models/m.sql": f"select {call} as n"}
    assert impact(base, {"macros/choose.sql": macro.replace("2", "3")})["verdict"] == "changes"


@pytest.mark.parametrize(
    ("after", "verdict"), [("var('f', 0) and '3' or '2'", "changes"), ("'1' if var('f', 0) else '2'", "safe")]
)
def test_a_choice_by_and_and_or_is_a_branch(impact, after, verdict):
    base = PROJECT | {"models/m.sql": "select {{ var('f', 0) and '1' or '2' }} as n"}
    assert impact(base, {"models/m.sql": f"select {{{{ {after} }}}} as n"})["verdict"] == verdict


def test_a_long_loop_may_read_a_global_name_that_the_template_sets_elsewhere():
    loop = "{% for i in range(2000) %}{% if not schema %}" + "{{ a ~ b }}" * 200 + "{% endif %}{% endfor %}"
    files = {"models/m.sql": loop + "{% for schema in [1] %}select {{ schema }}{% endfor %}"}
    assert sql_of(render_all(Files(PROJECT, files))["model.shop.m"][1]) == "select 1"


def test_the_report_lists_a_stopped_template_beside_a_real_break(impact):
    base = PROJECT | {"models/total.sql": "select sum(amount) as total from {{ ref('orders') }}"}
    edits = {"models/orders.sql": "select id from {{ source('raw', 'orders') }}", "models/spin.sql": FOR_EVER}
    report = impact(base, edits)
    assert report["verdict"] == "breaks"
    assert [item["file"] for item in report["unanalysed"]] == ["models/spin.sql"]


GRAPH_READERS = PROJECT | {
    "macros/nodes.sql": """
        {% macro find(name) %}
          {% for n in graph.nodes.values() if n.name == name %}{{ return(n) }}{% endfor %}
        {% endmacro %}
        {% macro daily() %}
          {% set found = [] %}
          {% for n in graph.nodes.values() if 'daily' in n.tags %}{% do found.append(n) %}{% endfor %}
          {{ return(found) }}
        {% endmacro %}""",
    "models/a.sql": "select 1 as one",
    "models/b.sql": "select 2 as two",
    "models/finds.sql": "select {{ find('a').tags | length if execute }} as n",
    "models/lists.sql": "select {{ daily() | length if execute }} as n",
    "models/empties.sql": "{% if execute %}{% do daily().clear() %}{% endif %} select 1 as n",
    "models/walks.sql": "select {{ graph.nodes.values() | selectattr('tags') | list | length if execute }} n",
}


@pytest.mark.parametrize(
    ("model", "tag", "changed"),
    [("a", "daily", "finds lists walks"), ("a", "other", "finds walks"), ("b", "other", "walks")],
)
def test_a_rendering_serves_both_sides_only_if_its_searches_find_the_same(impact, model, tag, changed):
    path = f"models/{model}.sql"
    report = impact(GRAPH_READERS, {path: f"{{{{ config(tags=['{tag}']) }}}} {GRAPH_READERS[path]}"})
    assert sorted(one["file"] for one in report["impacts"]) == [f"models/{n}.sql" for n in changed.split()]
