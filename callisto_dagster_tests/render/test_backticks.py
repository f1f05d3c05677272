"""A name that holds a backtick is shown as it is, and the words around it stay words."""

import random

import pytest
from markdown_it import MarkdownIt

from callisto_dagster.model.code_spans import code, spans
from callisto_dagster.render.blocks.document import Paragraph
from callisto_dagster.render.formats.document_json import blocks_json
from callisto_dagster.render.formats.markdown import text
from callisto_dagster.render.formats.name_links import NameLinks
from callisto_dagster.render.formats.slack import slack_message
from callisto_dagster.services.questions.withholding import _without_sql
from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster_tests.doubles.pipelines import connect

pytest_plugins = ["callisto_dagster_tests.doubles.github"]


def shown(markdown):
    """What a CommonMark reader makes of it, as (text, whether it is code)."""
    tokens = [
        token for block in MarkdownIt().enable("table").parse(markdown) for token in block.children or ()
    ]
    return [(token.content, token.type == "code_inline") for token in tokens]


def test_any_name_comes_back_whole():
    chance = random.Random(0)
    for _ in range(500):
        one, other = (
            " ".join("".join(chance.choices("``a*_.", k=5)).split("_", 1)).strip() for _ in range(2)
        )
        sentence = f"{code(one)} is renamed to {code(other)}, for now"
        expected = [(one, True), (" is renamed to ", False), (other, True), (", for now", False)]
        assert list(spans(sentence)) == shown(text(sentence)) == expected


@pytest.mark.parametrize("name", ["a`b", "`a", "a`", "a`b`c"])
def test_so_does_one_that_was_put_between_single_backticks(name):
    sentence = f"`{name}` reads `t`"
    expected = [(name, True), (" reads ", False), ("t", True)]
    assert shown(text(sentence)) == expected
    (paragraph,) = blocks_json([Paragraph([sentence])])
    assert [(word["text"], word["code"]) for word in paragraph["words"]] == expected
    assert slack_message([Paragraph([sentence])])["text"].count("`") == 4


def test_a_stray_backtick_opens_nothing():
    assert shown(text("it can`t read `t`")) == [("it can`t read ", False), ("t", True)]


def test_sql_with_a_backtick_is_withheld_whole():
    sentence = f"its filter is {code('secret(`a) > b')} now"
    assert _without_sql(sentence, "reason", NameLinks(None)) == "its filter is (withheld) now"


def test_every_line_of_a_comment_names_such_a_column_and_table(github):
    orders = 'create table shop.staging."or`ders" as select id, amount as "{}" from shop.raw.orders'
    reader = 'create table shop.mart.revenue as select "Net` Value" from shop.staging."or`ders"'
    github.git.commit("main", {"orders.sql": orders.format("Net` Value"), "re`venue.sql": reader})
    workspace = connect(github)
    github.propose("rename", {"orders.sql": orders.format("To`tal")})
    parts = shown(review_pull_request(workspace, "acme/pipelines#1", post=False).comment)
    names = {part for part, is_code in parts if is_code}
    assert {'staging."or`ders".Net` Value', "To`tal", "re`venue.sql:1"} <= {
        name.removeprefix("shop.") for name in names
    }
    assert not [part for part, is_code in parts if "`" in part and not is_code]
