from pathlib import Path

from callisto_dagster.render.tables import declared_tables, reference_page
from callisto_dagster.services.derive.refresh import snapshot_tables


def test_the_page_is_current():
    page = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
    current = page == reference_page() + "\n"
    assert current, "Run: python -m callisto_dagster.render.tables > docs/tables.md"


def test_every_stored_table_is_declared_with_its_meaning():
    declared = declared_tables()
    assert all(table in declared for table in snapshot_tables())
    assert [table.name for table in declared if not table.meaning] == []
    assert [f"{t.name}.{c.name}" for t in declared for c in t.columns if not c.meaning] == []
