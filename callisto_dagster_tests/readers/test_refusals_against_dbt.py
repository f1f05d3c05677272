"""Real dbt-core must refuse just those cases of `dbt_refusals.yaml` whose verdict is `breaks`.

It takes minutes, so it runs only with CHECK_DBT_REFUSALS set.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

CASES = Path(__file__).parents[1] / "impact" / "cases" / "dbt_refusals.yaml"
# One process for all the projects, since starting dbt costs more than building one.
BUILD = """
import json, os, pathlib
from dbt.cli.main import dbtRunner
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
built = {}
for folder in sorted(pathlib.Path.cwd().glob("*/*")):
    os.chdir(folder)
    result = dbtRunner().invoke(["build", "--log-level", "none"])
    built[f"{folder.parent.name}/{folder.name}"] = result.success
    DuckDBConnectionManager.close_all_connections()
print(json.dumps(built))
"""


@pytest.mark.skipif("CHECK_DBT_REFUSALS" not in os.environ, reason="slow")
def test_dbt_refuses_the_same_heads(tmp_path):
    document = yaml.safe_load(CASES.read_text())
    expected = {}
    for name, case in document["cases"].items():
        base = document["base"] | case.get("base", {})
        sides = {"head": base | case["head"]} | ({"base": base} if "base" in case else {})
        for side, files in sides.items():
            expected[f"{name}/{side}"] = side == "base" or case["verdict"] != "breaks"
            for path, text in files.items():
                if text is not None:
                    (tmp_path / name / side / path).parent.mkdir(parents=True, exist_ok=True)
                    (tmp_path / name / side / path).write_text(text)
    done = subprocess.run([sys.executable, "-c", BUILD], cwd=tmp_path, check=True, capture_output=True)
    built = json.loads(done.stdout.splitlines()[-1])
    assert [name for name in expected if built[name] != expected[name]] == []
