"""A review that reads only what a change reaches in dbt projects must equal one that reads everything."""

import random
import tomllib
from pathlib import Path

import pytest

from callisto_dagster.impact import RepositoryContext, analyse
from callisto_dagster.impact.propagate import walk
from callisto_dagster.model.cache import Cache
from callisto_dagster.model.code import ReadOptions
from callisto_dagster.readers.dbt.resources.listing import Listing
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.readers.sandbox import client
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.readers.trees import Files

ESTATE = tomllib.loads((Path(__file__).parent / "dbt_estate.toml").read_text())
FILES, EDITS = ESTATE["files"], ESTATE["edits"]
HARMLESS = {"a description", "a disabled model", "a variable that enables"}


class Storage:
    def __init__(self):
        kept = {}
        self.get, self.put = kept.get, kept.__setitem__


@pytest.fixture(scope="module")
def one_sandbox():
    """Starting a sandbox costs more than a review of this estate."""
    with client._start() as child, pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "_start", lambda: child)
        patch.setattr(client.Sandbox, "close", lambda self: None)
        yield


@pytest.fixture(scope="module")
def earlier_reviews():
    """What all the tests before have left in the cache, as other pull requests would."""
    return Storage()


@pytest.fixture
def report_on(one_sandbox, monkeypatch):
    monkeypatch.setattr(walk, "FEWEST_FILES_FOR_STUBS", 0)
    context = RepositoryContext(Catalog(open_workspace().store.snapshot()))

    def report(base, head, **options):
        with RepositoryReader(ReadOptions(**options)) as reader:
            return analyse(reader.compare(Files(base), Files(head)), context).report

    return report


def edited(files, *names):
    files = dict(files)
    for path, *texts in (step for name in names for step in EDITS[name]):
        if not texts:
            files.pop(path, None)
        else:
            files[path] = files.get(path, "").replace(*texts) if texts[0] else texts[1]
    return files


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_gives_the_report_of_reading_everything(report_on, earlier_reviews, name):
    head = edited(FILES, name)
    expected = report_on(FILES, head, reads_everything=True)
    assert report_on(FILES, head, cache=Cache(earlier_reviews)) == expected
    assert expected.impacts or expected.unanalysed or name in HARMLESS


@pytest.mark.parametrize("name", ["a linked model goes", "a column goes from a table with a namesake"])
def test_a_source_follows_its_model_under_a_developers_schemas(report_on, name):
    base = FILES | {
        "profiles.yml": FILES["profiles.yml"].replace("prod", "dev"),
        "macros/names.sql": "",
    }
    report = report_on(base, edited(base, name))
    assert report == report_on(base, edited(base, name), reads_everything=True)
    assert "finance/models/ledger.sql" in {one.file for one in report.impacts if one.effect == "fails"}


@pytest.mark.parametrize(
    "reader",
    [
        "select amount from dw.us.{{ ref('sales_eu').identifier }}",
        "{% set sales = ref('sales_eu') %} select amount from {{ sales.replace_path(schema='us') }}",
        "{{ of_us('sales_eu') }}",
        "{{ moved(ref('sales_eu')) }}",
        "select amount from dw.us.{{ european().identifier }}",
    ],
)
def test_a_reader_that_puts_a_ref_in_another_schema_is_found(report_on, reader):
    macro = """
        {% macro of_us(model) %}select amount from dw.us.{{ ref(model).name }}{% endmacro %}
        {% macro moved(relation) %}select amount from dw.us.{{ relation.name }}{% endmacro %}
        {% macro european() %}{{ return(ref('sales_eu')) }}{% endmacro %}
    """
    base = FILES | {"shop/models/moved.sql": reader, "shop/macros/us.sql": macro}
    report = report_on(base, edited(base, "a column goes from a table with a computed alias"))
    assert "shop/models/moved.sql" in {one.file for one in report.impacts if one.effect == "fails"}


@pytest.mark.parametrize(
    ("schema", "alias", "table"),
    [
        ("'staging' if node.name.startswith('stg_') else custom", "custom", "staging.a_b"),
        ("custom", "'s_' ~ custom if custom and 'stg' in node.name else custom", "own.s_a_b"),
        ("custom", "'five' if node.name | length == 5 else custom", "own.five"),
        ("'t' if node.name[1] == 't' else custom", "custom | upper if custom", "t.a_b"),
        ("custom", "{'s' ~ 'tg_a': 'found'}.get(node.name, custom)", "own.found"),
        ("'x_' ~ custom if custom", "node.name ~ '_' ~ custom if custom", "x_own.stg_a_a_b"),
    ],
)
def test_a_naming_macro_may_go_by_the_models_name(report_on, schema, alias, table):
    macro = "{%% macro generate_%s_name(custom, node) %%}{{ (%s) or %s }}{%% endmacro %%}"
    macros = macro % ("schema", schema, "target.schema") + macro % ("alias", alias, "node.name")
    base = FILES | {
        "macros/names.sql": macros,
        "shop/models/stg_a.sql": "{{ config(schema='own', alias='a_b') }} select 1 as id",
        "reports/ids.sql": f"create table dw.reports.ids as select id from dw.{table}",
    }
    head = base | {"reports/ids.sql": base["reports/ids.sql"].replace("select id", "select nope")}
    assert report_on(base, head).verdict == "breaks"


@pytest.mark.parametrize("written", ["dw.eu.sales", '"DW"."EU"."SALES"', "dw.{{ 'E' ~ 'u' }}.sales/*→*/"])
def test_a_model_that_writes_out_a_tables_name_is_found(report_on, written):
    base = FILES | {"shop/models/written.sql": f"select amount from {written}"}
    report = report_on(base, edited(base, "a column goes from a table with a namesake"))
    assert "shop/models/written.sql" in {one.file for one in report.impacts if one.effect == "fails"}


@pytest.mark.parametrize("call", ["source(x, 'sa' ~ y ~ 'es')", "source('e' ~ 'u', x[:0] ~ 'sa' ~ y ~ 'es')"])
def test_a_reader_that_computes_both_names_of_a_source_is_found(report_on, call):
    base = FILES | {
        "shop/models/computed.yml": "sources: [{name: eu, tables: [{name: sales}]}]",
        "shop/models/computed.sql": f"{{% set x, y = 'eu', 'l' %}}select amount from {{{{ {call} }}}}",
    }
    report = report_on(base, edited(base, "a column goes from a table with a namesake"))
    assert "shop/models/computed.sql" in {one.file for one in report.impacts if one.effect == "fails"}


@pytest.mark.parametrize("seed", range(6))
def test_so_do_edits_on_top_of_others(report_on, earlier_reviews, seed):
    names = random.Random(seed).sample(sorted(EDITS), 4)
    base, head = edited(FILES, *names[:2]), edited(FILES, *names[1:])
    expected = report_on(base, head, reads_everything=True)
    assert report_on(base, head, cache=Cache(earlier_reviews)) == expected


def test_a_second_review_renders_nothing(report_on, monkeypatch):
    head, storage = edited(FILES, "a column goes from a model that a variable names"), Storage()
    first = report_on(FILES, head, cache=Cache(storage))
    monkeypatch.setattr(client.Sandbox, "_run", lambda self, job: pytest.fail(job.text))
    assert report_on(FILES, head, cache=Cache(storage)) == first


def test_a_further_push_reads_none_of_the_other_models_again(report_on, monkeypatch):
    storage, names, read = Storage(), [], Listing.read
    head = edited(FILES, "values change above aliases")
    report_on(FILES, head, cache=Cache(storage))
    head["shop/models/refunds.sql"] = head["shop/models/refunds.sql"].replace("-amount", "2 * amount")
    expected = report_on(FILES, head, reads_everything=True)
    monkeypatch.setattr(Listing, "read", lambda self, node: names.append(node.name) or read(self, node))
    assert report_on(FILES, head, cache=Cache(storage)) == expected
    assert "shop/models/marts/starred.sql" in {one.file for one in expected.impacts}
    assert "starred" not in names


def test_a_setting_is_no_edit_to_a_reader_of_the_graph_that_names_no_config(report_on):
    text = "select {{ graph.nodes | length }} as nodes"
    base = FILES | {"shop/models/counted.sql": "{{ config(materialized='table') }}" + text}
    with RepositoryReader(ReadOptions()) as reader:
        differing = reader.compare(Files(base), Files(edited(base, "the graph"))).differing
    assert "model.shop.by_graph" in differing
    assert "model.shop.counted" not in differing


def test_models_that_a_change_does_not_reach_are_never_read(report_on, monkeypatch):
    text = "{{ config(schema='s%d', alias='sales') }} select id from {{ ref('refunds') }}"
    base = FILES | {f"shop/models/other_{number}.sql": text % number for number in range(20)}
    names, read = [], Listing.read
    monkeypatch.setattr(Listing, "read", lambda self, node: names.append(node.name) or read(self, node))
    report = report_on(base, edited(base, "a reader of a linked source breaks"))
    assert report.verdict == "breaks"
    assert {"ledger", "sales_eu"} <= set(names)
    assert not [name for name in names if name.startswith("other_")]


@pytest.mark.parametrize(
    "use",
    [
        "{{ node }}",
        "{{ node[var('field')] }}",
        "{% for key in node %}{{ node.get(key) }}{% endfor %}",
        "{% for key, value in node.items() %}{{ value }}{% endfor %}",
        "{{ shown(1, found()) }}",
        "{% set all = [] %}{% do all.append({'one': node}) %}{{ all[0].one | string }}",
        "{{ in_graph(graph) }}",
    ],
)
def test_a_setting_is_an_edit_to_a_reader_of_the_graph_that_uses_a_whole_node(report_on, use):
    macros = """
        {% macro found() %}{{ return(graph.nodes['model.shop.sales']) }}{% endmacro %}
        {% macro shown(number, one) %}{{ 'node: ' ~ one }}{% endmacro %}
        {% macro in_graph(whole) %}{{ whole.nodes['model.shop.sales'] }}{% endmacro %}
    """
    node = "{% set node = graph.nodes['model.shop.sales'] %}" * ("node" in use)
    base = {
        "dbt_project.yml": "name: shop\nvars: {field: config}",
        "macros/nodes.sql": macros,
        "models/sales.sql": "{{ config(team='a') }} select 1 as id",
        "models/reader.sql": f"select $${{% if execute %}}{node}{use}{{% endif %}}$$ as facts",
    }
    head = base | {"models/sales.sql": base["models/sales.sql"].replace("'a'", "'b'")}
    assert ("reader", "facts") in {
        (one.dataset.name.split(".")[-1], one.column) for one in report_on(base, head).impacts
    }
