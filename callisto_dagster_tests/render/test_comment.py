import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.console import Console

from callisto_dagster.model.graph import Edge, Graph
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Caution, Edit, Unanalysed
from callisto_dagster.render.blocks.document import Grid, Paragraph, ShortNames
from callisto_dagster.render.blocks.headline import headline
from callisto_dagster.render.formats.comment import (
    MAX_BYTES,
    CommentOptions,
    comment,
    plain_markdown,
    says_the_same,
)
from callisto_dagster.render.formats.markdown import Markdown
from callisto_dagster.render.formats.report import report_text
from callisto_dagster.render.pictures.mermaid import mermaid
from callisto_dagster_tests.render import sample_reports as samples
from callisto_dagster_tests.render.sample_reports import DAILY, DASHBOARD, ORDERS, hop, impact, report

SETTING = CommentOptions(files_url="https://github.com/acme/pipelines/blob/a1b2c3d")


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_the_whole_comment(name):
    expected = (Path(__file__).parent / "comments" / f"{name}.md").read_text(encoding="utf-8")
    assert comment(samples.SAMPLES[name](), SETTING) == expected


AMOUNT, REVENUE = hop(ORDERS, "amount"), hop(DAILY, "revenue")
EDITED = impact("changed", "", AMOUNT, edited=True)
DOWNSTREAM = impact("changed", "", AMOUNT, REVENUE)
CHANGES = "the edit to `staging.stg_orders.amount` changes `mart.revenue_daily`"
UNREAD = (Unanalysed(file="a.py", reason=""),)


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (
            report("changes", impacts=(impact("changed", "", AMOUNT, REVENUE, loads_null=True),)),
            "`mart.revenue_daily.revenue` will load as NULL, 1 downstream column changed",
        ),
        (report("safe", ()), "no pipeline code is changed"),
        (
            report(
                "safe",
                impacts=(impact("added", "", AMOUNT, edited=True), impact("added", "", AMOUNT, REVENUE)),
            ),
            "safe, 1 column added and nothing else changes",
        ),
        (
            report("changes", impacts=(EDITED,)),
            "`staging.stg_orders.amount` changes, with no known effect downstream",
        ),
        (
            report("changes", impacts=(impact("removed", "", hop(ORDERS), edited=True),)),
            "1 model removed, with no known effect downstream",
        ),
        (report("changes", impacts=(EDITED, DOWNSTREAM)), f"nothing fails; {CHANGES}"),
        (
            report("changes", impacts=(DOWNSTREAM,), lineage_age_seconds=None),
            f"nothing fails in this repository; {CHANGES}",
        ),
        (
            report("breaks", impacts=(impact("fails", "", hop(ORDERS)), impact("blocked", "", hop(DAILY)))),
            "1 model fails, 1 downstream model affected",
        ),
        (
            report(
                "changes",
                impacts=(impact("fails", "", AMOUNT, hop(DASHBOARD, None, "inferred"), kind="dashboard"),),
            ),
            "1 dashboard may break",
        ),
        (
            report("unknown", impacts=(DOWNSTREAM,), unanalysed=UNREAD),
            f"impact unknown, 1 file could not be analysed; {CHANGES}",
        ),
        (
            report(
                "breaks",
                impacts=(
                    impact("fails", "", hop(ORDERS), edited=True),
                    impact("fails", "", hop(DAILY), kind="test"),
                ),
                unanalysed=UNREAD,
            ),
            "1 model and 1 test fail; 1 file could not be analysed",
        ),
    ],
)
def test_the_headline_never_claims_more_than_the_verdict(made, expected):
    assert headline(made) == expected


def test_any_report_fits_and_still_names_what_fails():
    long = "名<" * 400
    many = samples.wide(300, 3, lambda index: f"{index}{long}")
    crowded = replace(
        many,
        edits=(Edit(dataset=ORDERS, kind="rows", words=long),) * 300,
        unanalysed=(Unanalysed(file=long, reason=long, downstream=(ORDERS,) * 50),) * 300,
        warnings=(Caution(kind="history", words=long),) * 300,
        runtime=samples.rename().runtime * 300,
    )
    written = comment(crowded, SETTING)
    assert len(written.encode()) <= MAX_BYTES
    assert "3 models fail" in written
    assert "Left out for space" in written


PIECES = [
    *"`|\\*_[]()<>#@$~&!-+=:. \n\r1a",
    "http://a.io",
    "www.a.io",
    "<b>",
    "&amp;",
    ":tada:",
    "#1",
    "@a",
    "```",
    "__a__",
]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=10).map("".join))
def test_outside_text_formats_links_and_notifies_nothing(words):
    written = Markdown().blocks([Paragraph([words]), Grid(["a", "b"], [[[words], ["end"]]])])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(written)
    assert {token.tag for token in tokens} <= {"p", "table", "thead", "tbody", "tr", "th", "td", ""}
    inline = [token for token in tokens if token.type == "inline"]
    assert inline[-1].content == "end"
    for child in (child for token in inline for child in token.children):
        assert child.type in ("text", "code_inline")
        assert child.type == "code_inline" or not re.search(r"@|#\d|://|www\.|\$|:tada:", child.content)


def test_owners_are_notified_only_if_configured_and_addresses_never_show():
    quiet, loud = (
        comment(samples.awkward_names(), CommentOptions(mention_owners=on)) for on in (False, True)
    )
    assert "| `@acme/finance`, kim, " in quiet
    assert "| @acme/finance, kim, " in loud
    assert "`@all`" in loud
    assert "example.com" not in quiet + loud


def test_only_the_age_of_the_lineage_is_no_reason_to_edit():
    first = samples.rename()
    assert says_the_same(comment(first), comment(replace(first, lineage_age_seconds=9)).replace("\n", "\r\n"))
    assert not says_the_same(comment(first), comment(replace(first, head_commit="f" * 40)))


def test_the_dagster_page_has_a_picture_and_neither_html_nor_mermaid():
    page = plain_markdown(
        samples.wide(), CommentOptions(report_url="https://callisto.example.com/r"), "![graph](a.svg)"
    )
    assert "![graph](a.svg)" in page
    assert page.endswith("[Full report](https://callisto.example.com/r)")
    assert "<" not in page
    assert "mermaid" not in page


def test_names_are_short_until_that_would_confuse_them():
    datasets = [
        Dataset("a", "db.s.t"),
        Dataset("a", "other.s.t"),
        Dataset("a", "db.s.u"),
        Dataset("b", "db.s.u"),
    ]
    datasets += [Dataset("a", "db.s.v"), Dataset("s3://lake", "in/v1.2.3")]
    expected = ["db.s.t", "other.s.t", "a/db.s.u", "b/db.s.u", "s.v", "in/v1.2.3"]
    assert [ShortNames(datasets).of(dataset) for dataset in datasets] == expected


def test_a_graph_past_mermaid_s_limits_is_cut_and_says_so():
    edges = [
        Edge(from_=Node("a", "t", "c"), to=Node("a", f"{n}{'<' * 70}", "c"), evidence="parsed")
        for n in range(900)
    ]
    drawn = mermaid(Graph(edges=tuple(edges)))
    assert len(drawn) < 50_000
    assert f"{900 - drawn.count('-->')} more edges not drawn" in drawn


def test_the_terminal_shows_the_same_facts():
    console = Console(width=120, record=True)
    console.print(report_text(samples.rename()))
    expected = (Path(__file__).parent / "comments" / "rename.txt").read_text(encoding="utf-8")
    assert [line.rstrip() for line in console.export_text().splitlines()] == expected.splitlines()
