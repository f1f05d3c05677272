"""Binding less of what only feeds a change, or stubs in its place, gives the report of binding everything."""

import os
import random
import re

import pytest

from callisto_dagster.impact import RepositoryContext, analyse
from callisto_dagster.impact.propagate import walk
from callisto_dagster.model.cache import Cache
from callisto_dagster.model.code import ReadOptions
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.impact.estates import Estate, raw_ddl
from callisto_dagster_tests.impact.test_dbt_laziness import one_sandbox  # noqa: F401
from callisto_dagster_tests.readers.trees import Files

# Set CALLISTO_PERTURBATIONS to compare more.
ESTATES = 3 * int(os.environ.get("CALLISTO_PERTURBATIONS", "1"))
PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": "shop: {outputs: {prod: {type: duckdb, database: dw, schema: main}}}",
}
SETTINGS = [
    "{{ config(alias='moved') }}",
    "{{ config(schema='other') }}",
    "{{ config(materialized='incremental', incremental_strategy='append') }}",
    "{{ config(materialized='ephemeral') }}",
    "{{ config(alias != 'moved') }}",
    "{{ ref('missing') }}",
    "{% do run_query(other_package.macro()) %}",
    None,
]
INCREMENTAL = "{{ config(materialized='incremental', unique_key='%s') }}\n"


@pytest.fixture
def analysed(one_sandbox, monkeypatch):  # noqa: F811
    """The lazy analysis, once it is seen to give the report of the other."""
    monkeypatch.setattr(walk, "FEWEST_FILES_FOR_STUBS", 0)
    catalog, cache = Catalog(open_workspace().store.snapshot()), Cache()

    def analysis(base, head, **options):
        with RepositoryReader(ReadOptions(cache=cache, **options)) as reader:
            change = reader.compare(Files(PROJECT, base), Files(PROJECT, head))
            return analyse(change, RepositoryContext(catalog))

    def both(base, head):
        lazy = analysis(base, head)
        assert lazy.report == analysis(base, head, reads_everything=True).report
        return lazy

    return both


def as_dbt(estate, models, seed):
    """Some models are incremental, some name their inputs in plain SQL, and some raw tables are unknown."""
    files = {"raw.sql": raw_ddl().replace("table ", "table dw.main.")} if seed % 3 else {}
    for name, query in models.items():
        chance, sql = random.Random(f"{seed} {name}"), query.sql()
        table = r"dw.main.\g<0>" if chance.random() < 0.1 else r"{{ ref('\g<0>') }}"
        sql = re.sub(r"(?i)\bm\d+\b", lambda found, table=table: found.expand(table).lower(), sql)
        if chance.random() < 0.3 and name in estate.schemas:
            key = next(iter(estate.schemas[name]))
            newer = f"{{% if is_incremental() %}} where {key} is not null {{% endif %}}"
            sql = f"{INCREMENTAL % key}select * from ({sql}\n) {newer}"
        files[f"models/{name}.sql"] = sql
    return files


def with_other_settings(estate, edited, base):
    """Moves, breaks, deletes or configures a model, half of the time on top of an edit to some SQL."""
    files = dict(estate.random.choice([edited, base]))
    path = estate.random.choice([path for path in files if path.startswith("models/")])
    before = estate.random.choice(SETTINGS)
    return files | {path: before and before + files[path]}


@pytest.mark.parametrize("seed", range(ESTATES))
def test_generated_edits(analysed, seed):
    estate = Estate(seed, size=20)
    base = as_dbt(estate, estate.models, seed)
    for _ in range(4):
        analysed(base, as_dbt(estate, estate.edited()[0], seed))
        analysed(base, with_other_settings(estate, as_dbt(estate, estate.edited()[0], seed), base))


def models(**texts):
    return {f"models/{name}.sql": re.sub(r"@(\w+)", r"{{ ref('\1') }}", text) for name, text in texts.items()}


def evaluated(analysis):
    return {output.unit.name for output in analysis.propagation.base.order}


def effects(analysis):
    return {(one.dataset.name[8:], one.column, one.effect) for one in analysis.report.impacts}


SIDES = models(
    far="select cast(id as int) as id, cast(label as text) as label from raw.labels",
    near="select id, label from @far",
    edited="select cast(id as int) as id, cast(code as text) as label from raw.codes",
)


def test_the_other_branch_of_a_union_is_not_followed_upstream(analysed):
    base = SIDES | models(both="select * from @near union all select * from @edited")
    analysis = analysed(
        base, base | models(edited="select cast(id + 1 as int) as id, 'a' as label from raw.codes")
    )
    assert ("both", "id", "changed") in effects(analysis)
    assert evaluated(analysis) == {"edited", "both"}


def test_nor_is_it_when_the_first_branch_gets_another_name(analysed):
    base = SIDES | models(both="select * from @edited union all select * from @near")
    head = base | {"models/edited.sql": "{{ config(alias='moved') }}" + base["models/edited.sql"]}
    assert evaluated(analysed(base, head)) == {"edited", "both"}


def test_a_unique_key_from_far_upstream_keeps_a_join_from_changing_rows(analysed):
    base = SIDES | models(
        far="select id, max(label) as label from raw.labels group by id",
        joined="select e.label, n.label as other from @edited e left join @near n on n.id = e.id",
    )
    head = base | {"models/edited.sql": base["models/edited.sql"].replace("(id ", "(id + 1 ")}
    assert {one for one in effects(analysed(base, head)) if one[0] == "joined"} == {
        ("joined", "other", "changed")
    }


def test_a_new_type_meets_one_from_far_upstream(analysed):
    base = SIDES | models(joined="select e.label from @edited e join @near n on n.id = e.id")
    head = base | {"models/edited.sql": base["models/edited.sql"].replace("as int", "as date")}
    assert "far" in evaluated(analysed(base, head))


def test_a_new_column_clashes_with_one_that_a_star_brings_from_far_upstream(analysed):
    base = SIDES | models(
        near="select * from @far",
        edited="select id from raw.codes",
        joined="select label from @edited e join @near n on n.id = e.id",
    )
    analysis = analysed(base, base | models(edited="select id, label from raw.codes"))
    assert ("joined", None, "fails") in effects(analysis)


def test_an_input_that_names_the_edited_table_in_plain_sql_gets_no_stub(analysed):
    base = SIDES | models(
        far="select id, label from dw.main.edited",
        joined="select e.id, n.label from @edited e, @near n",
    )
    head = base | {"models/edited.sql": base["models/edited.sql"].replace("(code ", "(name ")}
    assert ("joined", "label", "changed") in effects(analysed(base, head))
    broken = base | models(edited="select id from raw.codes")
    assert ("joined", None, "blocked") in effects(analysed(base, broken))


@pytest.mark.parametrize(("floor", "verdict"), [(1, "safe"), (2, "changes")])
def test_two_tables_that_only_their_incremental_runs_may_tell_apart(analysed, floor, verdict):
    text = (
        INCREMENTAL % "id"
        + "select id from raw.codes {%% if is_incremental() %%} where id > %d {%% endif %%}"
    )
    base = models(one=text % 1, two=text % floor, reader="select id from @one")
    assert analysed(base, base | models(reader="select id from @two")).report.verdict == verdict


def test_two_columns_that_only_an_incremental_run_tells_apart(analysed):
    text = "select id as a, id {% if is_incremental() %} + 1 {% endif %} as b from raw.codes"
    base = models(one=INCREMENTAL % "a" + text, reader="select a as id from @one")
    assert analysed(base, base | models(reader="select b as id from @one")).report.verdict == "changes"


def test_an_incremental_run_that_names_the_edited_table_in_plain_sql_fails(analysed):
    newer = "{% if is_incremental() %} where id in (select e.label from dw.main.edited e) {% endif %}"
    base = SIDES | models(far=INCREMENTAL % "id" + f"select id, label from raw.labels {newer}")
    head = base | models(edited="select id from raw.codes", near="select id, label, 1 as one from @far")
    assert ("far", None, "fails") in effects(analysed(base, head))


# A union passes on no key, so a stub of `near` needs nothing from `far`, and has no types.
TYPED = "select id, twin, day, pay, items from @far"
UNTYPED = models(
    far="""select cast(id as int) as id, cast(id as int) as twin, cast(day as date) as day,
        cast(pay as int) as pay, cast(items as array<struct<size int>>) as items from raw.people""",
    near=f"{TYPED} union all {TYPED}",
    edited="select cast(id as int) as id, cast(due as int) as due from raw.codes",
)


def with_reader(reader, old, new):
    base = UNTYPED | models(reader=reader)
    return base, base | {"models/edited.sql": base["models/edited.sql"].replace(old, new)}


def test_a_new_column_meets_its_namesake_in_a_union_by_name(analysed):
    reader = "select id from (select * from @edited union all by name select id, day from @near)"
    assert analysed(*with_reader(reader, " from", ", 1 as day from")).report.verdict == "breaks"


def test_a_name_that_an_input_loses_comes_to_mean_a_column_of_another_type(analysed):
    reader = """select id from (select id, day as due from @near) n
        where exists (select 1 from @edited e where e.id = n.id and due > 1)"""
    assert analysed(*with_reader(reader, "as due", "as owed")).report.verdict == "breaks"


def test_a_new_column_clashes_with_a_field_of_a_struct_from_far_upstream(analysed):
    bigquery = {"profiles.yml": PROJECT["profiles.yml"].replace("duckdb", "bigquery")}
    reader = "select due from @edited e, @near n, unnest(n.items) where size > 1"
    base, head = with_reader(reader, " from", ", size from")
    assert analysed(base | bigquery, head | bigquery).report.verdict == "breaks"


def test_a_key_that_holds_through_equal_columns_keeps_a_join_from_changing_rows(analysed):
    keyed = models(keyed="select twin, day from @near qualify row_number() over (partition by id) = 1")
    reader = "select e.due, k.day from @edited e left join @keyed k on k.twin = e.id"
    base, head = with_reader(reader, "(id ", "(id + 1 ")
    assert ("reader", "due", "changed") not in effects(analysed(base | keyed, head | keyed))


def test_a_function_gets_a_body_that_does_not_take_a_type_from_far_upstream(analysed):
    function = {"later.sql": "create macro dw.main.later(a) as a"}
    base = UNTYPED | function | models(reader="select dw.main.later(day) as day from @near")
    assert analysed(base, base | {"later.sql": function["later.sql"] + " * 2"}).report.verdict == "breaks"


TAGGED = "models: [{name: %s, columns: [{name: %s, meta: {pii: true}}]}]"


def test_an_exposure_gains_a_table_with_tagged_data_from_far_upstream(analysed):
    base, head = with_reader("select e.id, n.pay from @edited e, @near n", "(id ", "(id + 1 ")
    tags = {"models/tags.yml": TAGGED % ("far", "pay")}
    exposure = {"models/uses.yml": "exposures: [{name: board, type: dashboard, depends_on: [ref('reader')]}]"}
    assert analysed(base | tags, head | tags | exposure).report.tagged


def test_tagged_data_ends_in_a_total_whose_type_comes_from_far_upstream(analysed):
    reader = "select id, max(due) as top from (from @edited union all select id, pay from @near) group by id"
    base, head = with_reader(
        reader, "cast(due as int) as due from raw.codes", "due from {{ ref('secrets') }}"
    )
    more = models(secrets="select id, cast(secret as int) as due from raw.secrets")
    more["models/tags.yml"] = TAGGED % ("secrets", "due")
    tagged = analysed(base | more, head | more).report.tagged
    assert {one.dataset.name for one in tagged} == {"dw.main.edited"}


@pytest.mark.parametrize("first", ["select one, label from @edited", "select one from @edited"])
def test_a_generic_test_fails_after_another_with_its_label_was_compared(analysed, first):
    tested = "{name: %s, columns: [{name: label, tests: [not_null]}]}"
    base = SIDES | models(
        edited="select id, label, 1 as one from @far",
        eu="{{ config(schema='eu', alias='sales') }}" + first,
        step="select id, label from @edited",
        further="select * from @step",
        us="{{ config(schema='us', alias='sales') }} select * from @further",
    )
    base["models/tests.yml"] = f"models: [{tested % 'eu'}, {tested % 'us'}]"
    head = base | models(edited="select id, label, 2 as one from @far", step="select id from @edited")
    assert analysed(base, head).report.verdict == "breaks"
