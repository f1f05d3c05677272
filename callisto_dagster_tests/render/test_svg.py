import random
import re
from itertools import combinations, pairwise
from xml.etree.ElementTree import fromstring

import pytest

from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Edit, Hop, Impact, Report
from callisto_dagster.render.pictures import svg_cards
from callisto_dagster.render.pictures.svg import column_graph, report_svg
from callisto_dagster.render.pictures.svg_cards import CardLink
from callisto_dagster.render.pictures.svg_layout import Box, Line, Port, arrange


def node(name, column=None):
    return Node("snowflake://acme", name, column)


def words(svg):
    return [element.text for element in fromstring(svg).findall(".//{*}text") if element.text]


def edges(svg):
    """The classes of each edge, without those of the legend."""
    found = (element.get("class", "").split() for element in fromstring(svg).findall("{*}path"))
    return sorted(" ".join(classes[1:]) for classes in found if "key" not in classes)


def test_only_inferred_edges_are_dashed():
    kinds = ("parsed", "declared", "inferred")
    svg = column_graph([CardLink(node("a", "x"), node(kind, "x"), kind) for kind in kinds])
    assert edges(svg) == sorted(kinds)
    assert re.findall(r"\.(\w+)\{stroke-dasharray", svg) == ["inferred"]
    assert {"parsed from SQL", "declared", "inferred by name"} <= set(words(svg))


def test_the_best_evidence_stands_for_edges_between_the_same_rows():
    ends = node("a", "x"), node("b", "x")
    assert edges(column_graph([CardLink(*ends, "inferred"), CardLink(*ends, "parsed")])) == ["parsed"]


@pytest.mark.parametrize("name", ["</text><script>x</script>", 'a"b&c', "]]>", "größe 注文"])
def test_names_stay_text(name):
    svg = column_graph([CardLink(Node(name, name, name), node("b", "x"))])
    assert words(svg).count(name) == 3
    assert not fromstring(svg).findall(".//{*}script")


def test_characters_that_xml_forbids_are_replaced():
    assert "a\ufffdb\ufffd" in words(column_graph([CardLink(node("a\x00b\ud800", "x"), node("b", "x"))]))


def test_a_graph_with_no_edges_says_so():
    assert words(column_graph([])) == ["no edges"]
    assert words(column_graph([], [node("a", "x")])) == ["snowflake://acme", "a", "x", "no edges"]


def test_a_big_graph_is_bounded_and_says_what_it_left_out():
    links = [CardLink(node("hub", f"c{c}"), node(f"t{t}", f"c{c}")) for t in range(300) for c in range(60)]
    svg = column_graph(links, [node("hub", f"c{c}") for c in range(60)])
    assert len(svg) < 100_000
    assert words(svg)[-1].startswith(f"not drawn: {300 - svg_cards.MAX_CARDS_ABREAST} more datasets and ")
    assert len(edges(svg)) == svg_cards.MAX_ROWS_ABREAST + svg_cards.MAX_CARDS_ABREAST
    assert f"{60 - svg_cards.MAX_FOCUS_ROWS} more columns" in words(svg)


def test_a_long_chain_keeps_what_is_nearest_to_the_focus():
    links = [CardLink(node(f"t{n}", "x"), node(f"t{n + 1}", "x")) for n in range(5000)]
    shown = words(column_graph(links, [node("t2500", "x")]))
    assert {"t2490", "t2500", "t2510"} <= set(shown)
    assert "t0" not in shown


@pytest.mark.parametrize("seed", range(25))
def test_boxes_never_overlap_and_no_line_runs_through_one(seed):
    chance = random.Random(seed)
    boxes = [Box(chance.randint(80, 200), chance.randint(40, 160)) for _ in range(12)]
    lines = [Line(*(Port(box, 20) for box in chance.sample(boxes, 2))) for _ in range(20)]
    width, height = arrange(boxes, lines)
    assert all(0 <= b.x <= width - b.width and 0 <= b.y <= height - b.height + 0.01 for b in boxes)
    for one, other in combinations(boxes, 2):
        assert one.x != other.x or one.y + one.height < other.y or other.y + other.height < one.y
    for line in lines:
        assert (line.points[0][1], line.points[-1][1]) == (line.source.y, line.target.y)
        for (x, y), (to_x, _) in list(pairwise(line.points))[1::2]:
            assert not any(b.x == min(x, to_x) and b.y <= y <= b.y + b.height for b in boxes)


def test_a_cycle_turns_back_as_few_lines_as_it_can():
    a, b, c = boxes = [Box(50, 50) for _ in range(3)]
    lines = [
        Line(Port(x, n), Port(y, n)) for n, (x, y) in enumerate([(c, a), (a, b), (a, b), (b, c), (b, c)])
    ]
    arrange(boxes, lines)
    assert [line.points[0][0] > line.points[-1][0] for line in lines] == [True, False, False, False, False]


def impact(effect, evidence, *path):
    last = path[-1].node
    return Impact(
        dataset=last.dataset,
        column=last.column,
        effect=effect,
        evidence=evidence,
        file=None,
        reason="",
        path=path,
    )


def test_a_report_shows_each_effect_on_its_column():
    path = Hop(node("stg", "amount")), Hop(node("daily", "revenue")), Hop(node("board", "net"), "inferred")
    edit = Edit(dataset=Dataset("snowflake://acme", "stg"), kind="renamed", words="", column="amount")
    impacts = impact("fails", "parsed", *path[:2]), impact("fails", "inferred", *path)
    svg = report_svg(Report(verdict="breaks", impacts=impacts, edits=(edit,)))
    pairs = set(pairwise(words(svg)))
    assert {("amount", "renamed"), ("revenue", "fails"), ("net", "may break")} <= pairs
    assert edges(svg) == ["inferred", "parsed"]


def test_a_report_that_reaches_nothing_has_no_picture():
    added = impact("added", "parsed", Hop(node("stg", "new")))
    assert report_svg(Report(verdict="safe", impacts=(added,))) is None
