import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.console import Console

from callisto_dagster.model.fix import Fix, LeftReader, MendedFile
from callisto_dagster.model.graph import Edge, Graph
from callisto_dagster.model.names import Dataset, Job, Node
from callisto_dagster.model.report import Caution, Edit, Fixed, RowEffect, SincePush, TaggedFlow, Unanalysed
from callisto_dagster.model.runtime import MetricChange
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


def visible(written):
    """What shows before anything is unfolded, with Markdown's own marks."""
    return re.sub(r"(?s)(?<=</summary>).*?</details>", "", written)


@pytest.mark.parametrize("length", [1, 12, 60, 500])
def test_the_first_screen_holds_at_most_2500_characters(length):
    name = "n" * length
    many = samples.wide(40, 3, lambda index: f"{index}{name}")
    datasets = list(dict.fromkeys(one.dataset for one in many.impacts))
    words = [f"`{one.name}` changes from `{name}` to `{at}`." for at, one in enumerate(datasets)]
    total = Node(DAILY.namespace, DAILY.name, name)
    crowded = replace(
        many,
        edits=tuple(Edit(dataset=one, kind="rows", words=w) for one, w in zip(datasets, words, strict=True)),
        unanalysed=tuple(Unanalysed(file=name, reason=one, downstream=(ORDERS,)) for one in words),
        warnings=tuple(Caution(kind=kind, words=one) for one in words for kind in ("avro", "conflict")),
        fixed=tuple(Fixed(dataset=one, file=None, reason=name) for one in datasets),
        tagged=tuple(TaggedFlow(tag=name, is_sensitive=True, origin=total, dataset=one) for one in datasets),
        row_effects=tuple(
            RowEffect(dataset=one, kind="may_repeat_rows", totals=(total,)) for one in datasets
        ),
        since_push=SincePush("f" * 40, (name,) * 9, (name,) * 9),
        fix=Fix(patch="+\n" * 999, fixed=(MendedFile(name),)),
        runtime=samples.several_jobs().runtime * 9,
        not_yet_mapped=(name,) * 9,
    )
    shown = visible(comment(crowded))
    assert len(shown) <= 2500
    assert "| **Fails** |" in shown


def test_a_new_job_keeps_its_figures_beside_another_job():
    (measured,) = samples.rename().runtime
    changes = [MetricChange("duration_ms", None, None, measured.changes[0].after)]
    new = replace(measured, job=Job("airflow", "new"), before=None, case="baseline_only", changes=changes)
    written = visible(comment(replace(samples.formula(), runtime=(measured, replace(new, comparable=False)))))
    assert "| `new` | v8, this pull request (3 runs) |\n|---|--:|\n| Duration | 51 s |" in written


def test_the_patch_is_folded_and_cannot_end_its_fence():
    patch = "--- a/a.sql\n+++ b/a.sql\n@@ -1,3 +1,3 @@\n ```\n </details> @all\n-amount\n+total\n"
    left = LeftReader(file="b.sql", line=3, repository="acme/bi", reason="it is elsewhere", owners=("bi",))
    fix = Fix(patch=patch, fixed=(MendedFile("a.sql"),), left=(left,), alternatives=("Keep `amount`.",))
    written = comment(replace(samples.rename(), fix=fix))
    assert "`callisto fix | git apply` mends 1 file; 1 reader is left to mend by hand." in written
    assert "`b.sql:3` in `acme/bi` (bi): it is elsewhere.\n\nKeep `amount`." in written
    assert [one.content for one in MarkdownIt().parse(written) if one.info == "diff"] == [patch]
    huge = comment(replace(samples.rename(), fix=replace(fix, patch="+名\n" * 20_000)))
    assert (len(huge.encode()) <= MAX_BYTES, "mends 1 file" in huge) == (True, True)


def test_many_full_refreshes_take_one_line_and_a_blocked_view_has_a_row():
    said = "`m{}` needs a full refresh: its key changes."
    warnings = tuple(Caution(kind="full_refresh", words=said.format(at)) for at in range(9))
    view = impact("blocked", "", AMOUNT, hop(Dataset("looker", "view sales")), kind="lookml_view")
    shown = visible(comment(report("breaks", warnings=warnings, impacts=(view,))))
    assert "`m0`, `m1`, `m2` and 6 more each need a full refresh." in shown
    assert "| Blocked | `view sales` (LookML view) |" in shown


def test_the_terminal_opens_the_folds_only_if_asked():
    console = Console(width=200)
    texts = []
    for details in (False, True):
        with console.capture() as captured:
            console.print(report_text(samples.wide(), details=details))
        texts.append(captured.get())
    assert "--details adds: also affected: 246 models." in texts[0]
    assert ["mart.model_200" in text for text in texts] == [False, True]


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
