"""Real dbt-core builds the `bakery` project in DuckDB, and our rendering must agree with it.

With CALLISTO_DBT_UTILS naming a copy of dbt_utils, our versions of its macros are compared too.
"""

import json
import os
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb
import pytest

from callisto_dagster.model.code import DeclaredColumn, ReadOptions
from callisto_dagster.model.spelling import respell
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.sources.hosts.git.files import FolderTree
from callisto_dagster.sql import bind, declare, parse

# One process, since starting dbt costs as much as running it. The second compile finds the incremental table.
BUILD = """
import shutil
from dbt.cli.main import dbtRunner
for command in ("seed", "build", "compile"):
    result = dbtRunner().invoke([command, "--target", "prod", "--quiet"])
    assert result.success, result.exception
    shutil.copy("target/manifest.json", f"target/{command}.json")
"""
SALES = "ref('stg_sales')"
WITH_DBT_UTILS = {
    "starred": f"select {{{{ dbt_utils.star({SALES}, 's', ['METHOD'], prefix='x_') }}}} "
    f"from {{{{ {SALES} }}}} s",
    "united": f"{{{{ dbt_utils.union_relations([{SALES}, ref('shops')], exclude=['amount']) }}}}",
    "unpivoted": f"{{{{ dbt_utils.unpivot({SALES}, exclude=['sale_id'], remove=['sold_at']) }}}}",
    "pivoted": f"""select shop_id, {{{{ dbt_utils.pivot('method', ['CARD', 'a b'], then_value='amount') }}}}
        from {{{{ {SALES} }}}} {{{{ dbt_utils.group_by(1) }}}}""",
    "keyed": f"""select {{{{ dbt_utils.generate_surrogate_key(['sale_id', 'method']) }}}} as sale_key,
        {{{{ dbt_utils.safe_divide('amount', 'shop_id') }}}} as {{{{ dbt_utils.slugify('1 Per-Shop') }}}},
        {{{{ dbt_utils.safe_add(['amount', 'sale_id']) }}}} as total,
        {{{{ dbt_utils.get_url_parameter('method', 'q') }}}} as query from {{{{ {SALES} }}}}""",
    "days": """{{ dbt_utils.date_spine('day', "date '2024-01-01'", "date '2024-02-01'") }}""",
    "numbers": "{{ dbt_utils.generate_series(5) }}",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).with_name("bakery"), tmp_path_factory.mktemp("dbt") / "bakery")
    if utils := os.environ.get("CALLISTO_DBT_UTILS"):
        with (folder / "packages.yml").open("a") as packages:
            packages.write(f"  - local: {utils}\n")
        for name, text in WITH_DBT_UTILS.items():
            (folder / "models" / f"{name}.sql").write_text(text)
    built = shutil.copytree(folder, folder.with_name("built"))
    # What `dbt deps` does for local packages, without its look at the package hub.
    shutil.copytree(built / "vendor", built / "dbt_packages")
    if utils:
        shutil.copytree(utils, built / "dbt_packages" / "dbt_utils")
    subprocess.run([sys.executable, "-c", BUILD], cwd=built, check=True)
    return folder, built


def lineage(sql, tables, ephemeral=()):
    """What feeds each of the result's columns, and its rows, traced through ephemeral models."""
    bound = bind(parse(sql, "duckdb"), tables.get)
    assert not bound.errors and not bound.blind_spots, sql

    def origins(sources):
        return {
            origin
            for source in sources
            for origin in (
                origins(tables[source.table].column(source.column).sources)
                if source.table in ephemeral
                else [(source.table, source.column)]
            )
        }

    (result,) = bound.results
    columns = [(column.name, origins(column.sources)) for column in result.columns]
    return result, (columns, origins(result.row_sources))


def test_names_columns_and_lineage_agree_with_dbt(project):
    folder, built = project
    full, again = (
        json.loads((built / f"target/{run}.json").read_text())["nodes"] for run in ("build", "compile")
    )
    theirs = {id: node for id, node in again.items() if node["resource_type"] != "test"}
    warehouse = duckdb.connect(built / "bakery.duckdb", read_only=True)
    tables, ephemeral = {}, set()

    def columns_of(relation):
        return [DeclaredColumn(column.name) for column in tables[relation].columns]

    with RepositoryReader(ReadOptions()) as reader:
        code = reader.read(FolderTree(folder))
        ours = {
            found.unique_id: found for found in code.definitions.values() if found.kind in ("model", "seed")
        }
        assert ours.keys() == theirs.keys()
        by_target = {found.target: found for found in ours.values()}
        order = TopologicalSorter({target: found.depends_on for target, found in by_target.items()})
        for definition in map(by_target.get, order.static_order()):
            node, rendering = theirs[definition.unique_id], code.render(definition, columns_of)
            assert definition.materialization == node["config"]["materialized"]
            names = [column.name for column in definition.columns]
            if definition.kind == "model":
                result, traced = lineage(rendering.variants[0].sql, tables, ephemeral)
                names = [column.name for column in result.columns]
            if definition.materialization == "ephemeral":
                tables[definition.target] = result.named(definition.target)
                ephemeral.add(definition.target)
                continue
            assert definition.target == respell(node["relation_name"], "duckdb")
            assert names == [name.lower() for name in warehouse.sql(f"from {node['relation_name']}").columns]
            tables[definition.target] = declare(definition.target, dict.fromkeys(names))
            if node["resource_type"] == "model":
                assert traced == lineage(full[definition.unique_id]["compiled_code"], tables)[1], (
                    definition.id
                )
                builds = [one.sql for one in rendering.variants if one.mode in ("full", "incremental")]
                last = lineage(builds[-1], tables, ephemeral)[1]
                assert last == lineage(node["compiled_code"], tables)[1], definition.id
    assert ephemeral and any(found.materialization == "incremental" for found in ours.values())


def test_a_real_manifest_names_the_columns_that_a_model_fetches(project):
    folder, built = project
    with RepositoryReader(ReadOptions(manifests=((built / "target/compile.json").read_bytes(),))) as reader:
        code = reader.read(FolderTree(folder))
        rendering = code.render(code.definitions["model.bakery.prefixed"], lambda _: None)
    assert [variant.mode for variant in rendering.variants] == ["full", "check"]
    assert "as prefixed_amount" in rendering.variants[1].sql
