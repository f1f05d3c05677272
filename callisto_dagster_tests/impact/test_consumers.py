"""A definition that is a consumer is reported on itself, and its fields fail one by one."""

import pytest

from callisto_dagster.model.code import (
    Consumer,
    ConsumerField,
    ConsumerSql,
    Definition,
    FieldUse,
    Rendering,
    shared_table,
)
from callisto_dagster.readers.part import Item, Part, prerendered, read_text
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.readers.trees import Files

PAID = shared_table("paid")
BASE = {
    "orders.sql": "create table shop.core.orders as select id, net + tax as amount, city from shop.raw.sold",
    "sales.panel": f"{PAID}: select id, amount from shop.core.orders where amount > 0\n"
    f"total: select sum(amount) from {PAID}\n"
    "cities: select city from shop.core.orders",
    "weekly.panel": "map: select city, count(*) from shop.core.orders group by 1: sales.cities",
}


class PanelReader:
    """Each line of `NAME.panel` is `FIELD: SQL`, perhaps followed by `: PANEL.FIELD` for a field it uses."""

    def claims(self, tree):
        return [path for path in tree.files if path.endswith(".panel")]

    def read(self, tree, paths, base):
        return Part(items=[self._item(path, read_text(tree, path)) for path in paths], files=set(paths))

    def _item(self, path, text):
        queries = []
        for line, written in enumerate(text.splitlines(), 1):
            name, sql, *uses = written.split(": ")
            used = tuple(FieldUse(*one.split(".")) for one in uses)
            queries.append(ConsumerField(name=name, file=path, line=line, sql=sql, uses=used))
        shared = tuple(one for one in queries if one.name == PAID)
        sql = ConsumerSql(tuple(one for one in queries if one not in shared), shared)
        definition = Definition(
            id=path,
            kind="consumer",
            name=path.removesuffix(".panel"),
            file=path,
            fingerprint=text,
            dialect="snowflake",
            consumer=Consumer("panels", "dashboard"),
        )
        return Item(definition, prerendered(Rendering(consumer=sql)), text)


@pytest.fixture
def edit(monkeypatch):
    usual = RepositoryReader._readers
    monkeypatch.setattr(RepositoryReader, "_readers", lambda *given: [PanelReader(), *usual(*given)])

    def report(path, old, new):
        head = Files(BASE, {path: BASE[path].replace(old, new)})
        return review(open_workspace(), Proposal(base=Files(BASE), head=head))

    return report


def on_fields(report):
    found = (one for one in report.impacts if one.kind == "dashboard" and one.column)
    return {(one.effect, one.column, one.file, one.line) for one in found}


def test_only_the_fields_behind_a_failing_shared_query_fail(edit):
    report = edit("orders.sql", "as amount", "as gross")

    assert report.verdict == "breaks"
    assert on_fields(report) == {("fails", "total", "sales.panel", 1)}


def test_a_failure_passes_through_the_field_that_a_tile_uses(edit):
    report = edit("orders.sql", ", city", "")

    tile = next(one for one in report.impacts if one.column == "map")
    assert [hop.node.column for hop in tile.path] == ["city", "cities", "map"]
    assert tile.reason == "uses `sales.cities`, which still reads `city`"


def test_other_values_reach_only_the_fields_that_read_them(edit):
    report = edit("orders.sql", "net + tax", "net")

    assert report.verdict == "changes"
    assert on_fields(report) == {("changed", "total", "sales.panel", 2)}


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("select city from shop.core.orders", "select o.city from shop.core.orders o", "safe"),
        ("sum(amount)", "max(amount)", "changes"),
        ("sum(amount)", "sum(tax)", "breaks"),
        ("select city from", "select city city city from", "unknown"),
    ],
)
def test_an_edit_to_a_consumer_is_compared(edit, old, new, verdict):
    report = edit("sales.panel", old, new)

    assert report.verdict == verdict
    assert "__shared" not in repr(report) and "callisto_field" not in repr(report)
