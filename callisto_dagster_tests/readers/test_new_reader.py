"""A reader for another kind of code needs only `CodeReader` and a place in the list of readers."""

import pytest

from callisto_dagster.model.code import Definition, Rendering, Variant
from callisto_dagster.readers.part import Item, Part, prerendered, read_text
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.readers.trees import Files

BASE = {
    "orders.sql": "create table shop.core.orders as select 1 as id, 2 as amount",
    "totals.pick": "shop.core.orders: amount",
}


class PickReader:
    """`NAME.pick` holds `TABLE: COLUMNS`, and builds the table NAME from those columns."""

    def claims(self, tree):
        return [path for path in tree.files if path.endswith(".pick")]

    def read(self, tree, paths, base):
        return Part(items=[self._item(tree, path) for path in paths], files=set(paths))

    def _item(self, tree, path):
        table, columns = read_text(tree, path).split(":")
        name, sql = path.removesuffix(".pick"), f"select {columns} from {table}"
        definition = Definition(
            id=path,
            kind="model",
            name=name,
            file=path,
            fingerprint=sql,
            dialect="snowflake",
            target=f"shop.core.{name}",
            depends_on=(table,),
        )
        return Item(definition, prerendered(Rendering((Variant("full", sql),))))


@pytest.mark.parametrize(
    ("edit", "verdict", "impact"),
    [
        ({"orders.sql": "create table shop.core.orders as select 1 as id"}, "breaks", ("fails", None)),
        ({"totals.pick": "shop.core.orders: amount * 2 as amount"}, "changes", ("changed", "amount")),
    ],
)
def test_its_definitions_take_part_in_a_review(monkeypatch, edit, verdict, impact):
    usual = RepositoryReader._readers
    monkeypatch.setattr(RepositoryReader, "_readers", lambda *given: [PickReader(), *usual(*given)])

    report = review(open_workspace(), Proposal(base=Files(BASE), head=Files(BASE, edit)))

    assert report.verdict == verdict
    assert impact in [(one.effect, one.column) for one in report.impacts if one.file == "totals.pick"]
    assert [(one.file, one.status) for one in report.changed_files] == [(*edit, "read")]
