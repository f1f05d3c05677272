import json

import pytest

from callisto_dagster.model.code import KnownFile, ReadOptions
from callisto_dagster.model.errors import InputError
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster_tests.readers.trees import PROJECT, Files, compare, render_all, sql_of

ORDERS = "analytics.core.orders"
PACKAGES = {"packages.yml": "packages:\n  - {package: acme/geo, version: 1.0.0}\n"}


def model(text, *layers, **options):
    return render_all(Files(PROJECT, {"models/m.sql": text}, *layers), **options)["model.shop.m"]


@pytest.mark.parametrize(
    ("template", "sql"),
    [
        ("{{ dbt_utils.star(ref('orders'), except=['ID']) }}", '"AMOUNT"'),
        (
            "{{ dbt_utils.star(ref('orders'), 'o', suffix='_X', quote_identifiers=false) }}",
            "o.ID as ID_X, o.AMOUNT as AMOUNT_X",
        ),
        ("{{ dbt_utils.star(source('raw', 'orders'), except=['id']) }}", "* except (id)"),
        ("{{ dbt_utils.group_by(n=2) }}", "group by 1, 2"),
        ("{{ dbt_utils.safe_add('a', 'b') }}", "coalesce(a, 0) + coalesce(b, 0)"),
        ("{{ dbt_utils.dateadd('day', 1, 'a') }}", "dateadd(day, 1, a)"),
        ("{{ env_var('HOME', 'unset') }} {{ var('absent', 3) }}", "unset 3"),
        ("{{ this }} {{ ref('orders').include(database=false) }}", "analytics.core.m core.orders"),
        ("{{ config(warehouse=env_var('WAREHOUSE')) }}1", "1"),
        ("{{ graph.nodes.values() | map(attribute='name') | sort | join(' ') }}", "m orders"),
        ("{{ modules.datetime.datetime.now().strftime('%H') }}", "00"),
        ("{{ modules.datetime.datetime.strptime('2020-01-31', '%Y-%m-%d').date() }}", "2020-01-31"),
        ("{{ run_started_at.astimezone(modules.pytz.timezone('Europe/Paris')).minute }}", "0"),
        ("{{ modules.re.sub('a+', 'b', 'caat') }} {{ fromyaml('a: 1').a }} {{ 'é' | upper }}", "cbt 1 É"),
    ],
)
def test_renders(template, sql):
    assert sql_of(model(template, columns={ORDERS: ["id", "amount"]})[1]) == sql


def test_union_relations_lines_columns_up_or_leaves_them_to_the_binder():
    text = (
        "{{ dbt_utils.union_relations([ref('orders'), source('raw', 'refunds')], source_column_name=none) }}"
    )
    known = {ORDERS: ["id"], "analytics.raw.refunds": ["reason", "id"]}
    assert sql_of(model(text, columns=known)[1]) == (
        f'(select "ID" as "ID", null as "REASON" from {ORDERS}) union all '
        '(select "ID" as "ID", "REASON" as "REASON" from analytics.raw.refunds)'
    )
    assert "union all by name (select * from" in sql_of(model(text)[1])


def test_an_unknown_macro_in_an_expression_is_a_function_of_its_arguments():
    _, rendering = model("select {{ geo.round_to('amount', 'day') }} as a from {{ ref('orders') }}", PACKAGES)
    assert sql_of(rendering).startswith("select macro__geo__round_to(amount, 'day', '1.0.0') as a")
    assert rendering.opaque == ("macro__geo__round_to",)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("select {{ geo.columns('a') }} from {{ ref('orders') }}", "more than one expression"),
        ("select a from {{ ref('orders') }} {{ geo.where('a') }}", "more than one expression"),
        ("{{ geo.build(ref('orders')) }}", "reads a whole table"),
        ("select {% for a in geo.names() %}{{ a }}{% endfor %} from {{ ref('orders') }}", "needs the result"),
        ("{% set a = run_query('insert into t select 1 from ' ~ ref('orders')) %}", "queries the warehouse"),
        ("select 1 {{ dbt_utils.get_column_values(ref('orders'), 'a')[0] }} 2", "queries the warehouse"),
        ("{% call statement('a') %}drop table {{ ref('orders') }}{% endcall %}", "queries the warehouse"),
        ("{{ get_columns_in_query('select * from ' ~ ref('orders')) }}", "not all known"),
        ("{{ var('absent') }} {{ ref('orders') }}", "has no value"),
        ("{{ ref('orders') | no_such_filter }}", "not valid"),
    ],
)
def test_a_model_that_cannot_be_rendered_keeps_its_refs(template, reason):
    definition, rendering = model(template)
    assert reason in rendering.unreadable.reason
    assert rendering.unreadable.remedy
    assert definition.depends_on == (ORDERS,)


def test_a_python_model_keeps_its_refs_and_config():
    code = "def model(dbt, session):\n    dbt.config(alias='scores')\n    return dbt.ref('orders')\n"
    definition, rendering = render_all(Files(PROJECT, {"models/score.py": code}))["model.shop.score"]
    assert (definition.target, definition.depends_on) == ("analytics.core.scores", (ORDERS,))
    assert "analytics.core.orders" in rendering.variants[0].sql.lower()


def test_rendered_lines_map_to_the_file():
    _, rendering = model("""\
        {{ config(
            materialized='table') }}
        select
        {%- for name in ['a', 'b'] %}
            {{ name }},
        {%- endfor %}
        {# a note
           of two lines #}
            missing
        from {{ ref('orders') }}
    """)
    (variant,) = rendering.variants
    lines = {text.strip(): variant.file_line(at) for at, text in enumerate(variant.sql.split("\n"), 1)}
    assert [lines[text] for text in ("select", "a,", "b,", "missing", f"from {ORDERS}")] == [3, 5, 5, 9, 10]


def test_an_incremental_model_has_both_modes_and_sees_its_own_columns():
    definition, rendering = model("""
        {{ config(materialized='incremental', unique_key=['ID'], post_hook='delete from {{ this }}') }}
        select {{ dbt_utils.star(this) if is_incremental() else '1 as id' }}
    """)
    assert [variant.mode for variant in rendering.variants] == ["full", "incremental", "post_hook", "check"]
    assert [sql_of(rendering, at) for at in (1, 2)] == ['select "ID"', "delete from analytics.core.m"]
    assert definition.incremental.unique_key == ("id",)


BASE = (
    PROJECT
    | PACKAGES
    | {
        "dbt_project.yml": "name: shop\nprofile: shop\nvars: {floor: 1, unused: 1}\n",
        "macros/all.sql": """
        {% macro outer() %}{{ adapter.dispatch('inner')() }}{% endmacro %}
        {% macro default__inner() %}{{ var('floor') }}{% endmacro %}
    """,
        "models/marts/big.sql": "select * from {{ ref('orders') }} where amount > {{ outer() }}",
        "models/near.sql": "select {{ geo.near('a') }} as a",
        "seeds/rates.csv": "code,rate\nEUR,1\n",
    }
)


@pytest.mark.parametrize(
    ("path", "old", "new", "differing"),
    [
        ("macros/all.sql", "{{ var('floor') }}", "2", ["model.shop.big"]),
        ("dbt_project.yml", "floor: 1", "floor: 2", ["model.shop.big"]),
        ("dbt_project.yml", "unused: 1", "unused: 2", []),
        ("dbt_project.yml", "vars", "models: {shop: {marts: {+schema: m}}}\nvars", ["model.shop.big"]),
        (
            "models/sources.yml",
            "name: orders",
            "name: orders, identifier: o",
            ["model.shop.orders", "source.shop.raw.orders"],
        ),
        (
            "models/orders.sql",
            "select",
            "{{ config(alias='o') }} select",
            ["model.shop.big", "model.shop.orders"],
        ),
        ("seeds/rates.csv", "code", "currency", ["seed.shop.rates"]),
        ("packages.yml", "1.0.0", "2.0.0", ["model.shop.near"]),
        ("profiles.yml", "core", "other", []),
    ],
)
def test_a_change_reaches_only_what_it_affects(path, old, new, differing):
    assert compare(BASE, {path: BASE[path].replace(old, new)}).differing == differing


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"models/orders.sql": None}, "does not exist"),
        ({"models/orders.sql": "{{ config(enabled=false) }}"}, "disabled"),
        ({"macros/all.sql": None}, "macro `outer` no longer exists"),
        ({"dbt_project.yml": "name: shop\nprofile: shop\n"}, "`floor` is no longer defined"),
    ],
)
def test_removing_what_a_model_uses_breaks_it(edits, reason):
    with RepositoryReader(ReadOptions()) as reader:
        change = reader.compare(Files(BASE), Files(BASE, edits))
        assert "model.shop.big" in change.differing
        assert (
            reason
            in change.head.render(change.head.definitions["model.shop.big"], lambda _: None).broken.reason
        )


@pytest.mark.parametrize(
    "text",
    [
        "sources: [",
        "a: " + "[" * 100_000,
        "a: &a [*a]",
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    ],
    ids=["syntax", "nesting", "cycle", "aliases"],
)
@pytest.mark.parametrize("path", ["models/sources.yml", "dbt_project.yml"])
def test_unreadable_yaml_is_reported_and_nothing_in_it_vanishes(path, text):
    change = compare(PROJECT, {path: text})
    assert [found.file for found in change.unreadable] == [path]
    assert change.base.definitions.items() <= change.head.definitions.items()


def test_prose_is_not_pipeline_code():
    described = (
        "models:\n  - name: orders\n    description: Sales\n    columns: [{name: id, description: Key}]\n"
    )
    edits = {
        "README.md": "Hello",
        "models/docs.md": "Hi",
        "models/o.yml": described,
        "analyses/a.sql": "select 1",
    }
    assert compare(PROJECT, edits).files == []
    assert compare(PROJECT, {"models/o.yml": described.replace("description: Key", "tests: [unique]")}).files


def test_a_source_that_the_project_builds_is_that_model_even_with_no_profile():
    files = {
        "profiles.yml": None,
        "models/built.sql": "{{ config(schema='marts') }} select 1 as a",
        "models/orders.sql": "{{ config(schema='raw') }} select * from {{ source('raw', 'orders') }}",
        "models/own.yml": "sources: [{name: own, database: prod, schema: marts, tables: [{name: built}]}]",
    }
    found = render_all(Files(PROJECT, files))
    assert (
        found["source.shop.own.built"][0].target == found["model.shop.built"][0].target == "shop_marts.built"
    )
    assert found["model.shop.orders"][0].depends_on == ("raw.orders",)


def test_the_catalog_names_a_model_but_does_not_hide_a_move():
    known = {"model.shop.orders": KnownFile(target="prod.sales.orders")}
    change = compare(
        PROJECT, {"models/orders.sql": "{{ config(alias='sales') }} select 1"}, known_models=known
    )
    targets = [side.definitions["model.shop.orders"].target for side in (change.base, change.head)]
    assert targets == ["prod.sales.orders", "prod.sales.sales"]


def test_projects_in_folders_reach_each_other():
    files = {f"core/{path}": text for path, text in PROJECT.items()}
    files |= {
        "bi/dbt_project.yml": "name: bi",
        "bi/models/r.sql": "select * from {{ ref('shop', 'orders') }}",
    }
    assert render_all(Files(files))["model.bi.r"][0].depends_on == (ORDERS,)


@pytest.mark.parametrize(("releases", "is_compared"), [(["1.0.0", "2.0.0"], True), (["2.0.0"], False)])
def test_each_side_takes_the_release_of_a_package_that_it_asks_for(releases, is_compared):
    files = {}
    for release in releases:
        files[f"geo@{release}/dbt_project.yml"] = "name: geo"
        files[f"geo@{release}/models/places.sql"] = f"select '{release}' as name"
    wanted = "packages: [{{package: acme/geo, version: ['>={0}.0.0', '<{0}.9.0']}}]"
    base = PROJECT | {"packages.yml": wanted.format(1)}
    change = compare(base, {"packages.yml": wanted.format(2)}, packages=Files(files))
    assert [one.name for one in change.edited] == ["places", "places"] * is_compared
    assert ["Put both releases" in one.remedy for one in change.unreadable] == [True] * (not is_compared)


def test_a_project_that_only_tests_its_package_is_ignored():
    sample = {
        "integration_tests/dbt_project.yml": "name: t",
        "integration_tests/packages.yml": "packages: [{local: ..}]",
    }
    change = compare(
        PROJECT | sample, {"integration_tests/dbt_project.yml": "name: t\nmodels: {+schema: other}"}
    )
    assert (change.files, change.edited) == ([], [])
    assert [one.target for one in change.head.unlisted.builders("orders", "")] == [ORDERS]


def test_the_operator_provides_packages():
    packages = Files(
        {
            "geo/dbt_project.yml": "name: geo",
            "geo/macros/m.sql": "{% macro near(a) %}{{ a }} < 5{% endmacro %}",
            "geo/models/places.sql": "select 1 as a",
        }
    )
    definition, rendering = model("{{ geo.near('a') }} {{ ref('places') }}", PACKAGES, packages=packages)
    assert sql_of(rendering) == "a < 5 analytics.core.places"
    assert definition.depends_on == ("analytics.core.places",)


def test_owners_come_from_meta_then_groups_then_codeowners():
    files = {
        ".github/CODEOWNERS": "* @acme/all\nmodels/ @acme/data\n",
        "models/a.sql": "{{ config(meta={'owner': 'finance@example.com'}, group='growth') }} select 1",
        "models/b.sql": "{{ config(group='growth') }} select 1",
        "models/people.yml": """
            groups: [{name: growth, owner: {name: Growth team}}]
            exposures: [{name: weekly, type: ml, owner: {name: Science}, depends_on: ["ref('orders')"]}]
        """,
    }
    with RepositoryReader(ReadOptions()) as reader:
        code = reader.read(Files(PROJECT, files))
    owners = [code.owners(code.definitions[f"model.shop.{name}"]) for name in ("a", "b", "orders")]
    assert owners == [("finance",), ("Growth team",), ("@acme/data",)]
    assert [(found.kind, found.owners, found.depends_on) for found in code.exposures] == [
        ("ml", ("Science",), (ORDERS,))
    ]


def test_a_manifest_is_used_only_for_the_template_that_it_was_compiled_from():
    text = "select {{ run_query('call f()')[0][0] }} from {{ ref('orders') }}"
    nodes = {
        "model.shop.m": {"raw_code": text, "compiled_code": "select id from ci.pr_7.orders"},
        "model.shop.orders": {"relation_name": "ci.pr_7.orders"},
    }
    manifests = (json.dumps({"nodes": nodes}).encode(),)
    assert sql_of(model(text, manifests=manifests)[1]) == f"select id from {ORDERS}"
    assert model(text, manifests=manifests)[1].from_manifest
    assert model(text + " limit 1", manifests=manifests)[1].unreadable
    with pytest.raises(InputError, match="not a dbt manifest"):
        model(text, manifests=(b"[]",))


def test_files_saved_on_windows_read_the_same():
    saved = {path: ("\ufeff" + text.replace("\n", "\r\n")).encode() for path, text in BASE.items()}
    clean = {path: text.encode() for path, text in BASE.items()}
    assert [found[1] for found in render_all(Files(saved)).values()] == [
        found[1] for found in render_all(Files(clean)).values()
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Rates\ncode,rate\n", "first row"),
        ("Rates,\ncode,rate\n", "first row"),
        ("code;rate\n", "';'"),
        ("", "no header"),
    ],
)
def test_a_seed_with_no_proper_header_says_so(text, reason):
    assert reason in render_all(Files(PROJECT, {"seeds/s.csv": text}))["seed.shop.s"][1].unreadable.reason


def test_a_model_deleted_while_a_package_is_upgraded_may_have_moved_there():
    edits = {"models/orders.sql": None, "packages.yml": BASE["packages.yml"].replace("1.0.0", "2.0.0")}
    with RepositoryReader(ReadOptions()) as reader:
        head = reader.compare(Files(BASE), Files(BASE, edits)).head
        assert (
            "may have moved"
            in head.render(head.definitions["model.shop.big"], lambda _: None).unreadable.reason
        )


@pytest.mark.parametrize(
    "table",
    [
        "{{ var('s') ~ '.a' }}",
        "{{ '%s.a' % var('s') }}",
        "{{ var('s') }}.{{ 'a' }}",
        "{{ api.Relation.create(schema=var('s'), identifier='a') }}",
    ],
)
def test_a_model_that_computes_only_the_schema_of_a_table_is_found_as_its_reader(impact, table):
    built = "{{ config(schema='mart') }} select 1 as id, 2 as amount"
    base = PROJECT | {
        "dbt_project.yml": "name: shop\nprofile: shop\nvars: {s: core_mart}",
        "models/a.sql": built,
        "models/b.sql": f"select amount from {table}",
    }
    assert impact(base, {"models/a.sql": built.replace(", 2 as amount", "")})["verdict"] == "breaks"
