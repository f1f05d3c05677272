"""A one-model change in a generated 600-model project, against `dbt compile` on one side of it."""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CALLISTO, measure, show, show_header

LAYERS, MODELS_PER_LAYER, COLUMNS = 6, 100, 20
EDITED = "models/layer_0/model_0_0.sql"
SETTINGS = {
    "dbt_project.yml": "name: estate\nprofile: estate\nvars: {floor: 0}\nmodels:\n  estate:\n"
    + "".join(f"    layer_{layer}: {{+schema: layer_{layer}}}\n" for layer in range(LAYERS)),
    "profiles.yml": "estate:\n  target: prod\n  outputs:\n    prod: {type: duckdb, path: estate.duckdb}\n",
    "macros/cents.sql": "{% macro cents(column) %}round({{ column }} / 100, 2){% endmacro %}\n",
    "models/sources.yml": "sources:\n  - name: raw\n    tables:\n"
    + "".join(f"      - name: table_{number}\n" for number in range(MODELS_PER_LAYER)),
}


def model(layer: int, number: int, chance: random.Random) -> str:
    columns = ",\n".join(
        f"    {{{{ cents('a.c{at}') }}}} as c{at}" if at % 5 == 0 else f"    a.c{at}" for at in range(COLUMNS)
    )
    if layer == 0:
        return f"select\n    a.id,\n{columns}\nfrom {{{{ source('raw', 'table_{number}') }}}} as a\n"
    return (
        f"{{{{ config(materialized='table') }}}}\nselect\n    a.id,\n{columns},\n    b.c1 as joined\n"
        f"from {{{{ ref('model_{layer - 1}_{number}') }}}} as a\n"
        f"left join {{{{ ref('model_{layer - 1}_{chance.randrange(MODELS_PER_LAYER)}') }}}} as b\n"
        "    on a.id = b.id\n"
        "where a.c2 > {{ var('floor') }}\n"
    )


def generate(folder: Path) -> None:
    chance, files = random.Random(0), dict(SETTINGS)
    for layer in range(LAYERS):
        names = [f"model_{layer}_{number}" for number in range(MODELS_PER_LAYER)]
        files |= {
            f"models/layer_{layer}/{name}.sql": model(layer, at, chance) for at, name in enumerate(names)
        }
        files[f"models/layer_{layer}/schema.yml"] = "models:\n" + "".join(
            f"  - name: {name}\n    columns:\n      - {{name: id, data_tests: [not_null]}}\n"
            for name in names
        )
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    git = ["git", "-c", "user.name=Analytics", "-c", "user.email=analytics@example.com"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "add", "."], check=True)
    subprocess.run([*git, "commit", "--quiet", "-m", "Generate"], check=True)
    (folder / EDITED).write_text(files[EDITED].replace("a.c1,", "a.c1 + 1 as c1,"))
    subprocess.run([*git, "commit", "--quiet", "-am", "Edit one model"], check=True)


def main() -> None:
    os.environ.update(DBT_SEND_ANONYMOUS_USAGE_STATS="false", DO_NOT_TRACK="1")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        generate(Path(scratch))
        ours = measure(CALLISTO, "impact", "--base", "HEAD~1", "--head", "HEAD", home=Path(scratch, "store"))
        theirs = measure(Path(sys.executable).with_name("dbt"), "compile")
    show_header()
    ratio = ours.cpu_seconds / theirs.cpu_seconds
    show("One model of 600, against `dbt compile`", ours, theirs, ratio, "at most 0.25x", ratio <= 0.25)


if __name__ == "__main__":
    main()
