"""The readers of SQLMesh, Dataform, migrations and YAML DAGs: their lines, their input and their limits."""

# ruff: noqa: E501
import pytest

from callisto_dagster.readers.dataform import session
from callisto_dagster.readers.sqlmesh.macros import expander
from callisto_dagster_tests.readers.trees import Files, render_all

MESH = {"config.yaml": "model_defaults: {dialect: duckdb}\n"}
FORM = {"workflow_settings.yaml": "defaultDataset: web\n"}
# In each project, the word `marked` stands on line 4 of the last file.
PROJECTS = {
    "sqlmesh": MESH
    | {"models/a.sql": "MODEL (name s.a);\nSELECT @EACH([1, 2], x -> x AS n_@x),\n\n  marked\nFROM s.b"},
    "jinja": MESH
    | {
        "models/a.sql": "MODEL (name s.a);\nJINJA_QUERY_BEGIN;\nSELECT {{ 1 }} AS n,\n  marked FROM s.b\nJINJA_END;"
    },
    "sqlx": FORM
    | {"definitions/a.sqlx": 'config { type: "view" }\nSELECT ${"a,\\nb,\\nc"},\n\n  marked FROM t'},
    "publish": FORM
    | {"definitions/a.js": 'publish("a", ctx => `\nSELECT\n  ${"a,\\nb"},\n  marked\nFROM t`)'},
    "alembic": {
        "versions/a.py": "from alembic import op\ndef upgrade():\n    op.drop_table('s')\n    op.drop_column('t', 'marked')\n"
    },
    "django": {
        "app/migrations/0001_a.py": "from django.db import migrations\nclass Migration(migrations.Migration):\n"
        "    operations = [migrations.RunSQL('''UPDATE t\n        SET marked = 1''')]\n"
    },
    "yaml": {"dags/a.yml": "operator: Sql\nsql: |\n  INSERT INTO t\n  SELECT marked FROM s\n"},
}


def rendering_of(files):
    ((_, rendering),) = render_all(Files(files)).values()
    return rendering


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_lines_are_those_of_the_file_however_it_is_saved(files):
    (variant,) = rendering_of(files).variants
    assert variant.file_line(variant.sql.partition("marked")[0].count("\n") + 1) == 4
    from_windows = {path: text.replace("\n", "\r\n").encode("utf-8-sig") for path, text in files.items()}
    assert rendering_of(from_windows).variants == (variant,)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("SELECT " + "(" * 200 + ")" * 200, "nested more than"),
        ("@DEF(f, x -> @f(x));\nSELECT @f(1)", "too deeply"),
        ("@DEF(a, 1);" + "@DEF(a, (@a, @a));" * 40 + "SELECT @a", "more than 10,000 tokens"),
        ("JINJA_QUERY_BEGIN;\nSELECT {{ ''.__class__ }}\nJINJA_END;", "Python internals"),
    ],
)
def test_a_model_past_a_limit_is_unread(monkeypatch, code, reason):
    monkeypatch.setattr(expander, "MAX_TOKENS", 10_000)
    assert reason in rendering_of(MESH | {"models/a.sql": f"MODEL (name s.a);\n{code}"}).unreadable.reason


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("(() => { while (true) {} })()", "steps"),
        ("(() => { const a = []; a.push(a); return a })()", "too deeply"),
    ],
)
def test_an_action_past_a_limit_costs_no_other(monkeypatch, code, reason):
    monkeypatch.setattr(session, "MAX_STEPS", 5_000)
    files = {
        f"definitions/{name}.sqlx": f'config {{ type: "view" }}\nSELECT ${{{value}}}'
        for name, value in (("a", code), ("b", "1"))
    }
    found = render_all(Files(FORM, files))
    assert reason in found["definitions/a.sqlx"][1].unreadable.reason
    assert found["definitions/b.sqlx"][1].variants[0].sql.strip() == "SELECT 1"
