"""The work done follows what a change reaches."""

from unittest.mock import patch

from callisto_dagster import sql
from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.impact.scoring import Files


def chain(name, length, columns="a, b"):
    models = {f"{name}0.sql": f"create table db.s.{name}0 as select {columns} from db.raw.{name}"}
    step = "create table db.s.{0}{1} as select * from db.s.{0}{2}"
    return models | {f"{name}{at}.sql": step.format(name, at, at - 1) for at in range(1, length)}


def parsed_for(workspace, base, edits):
    with patch.object(sql, "parse", wraps=sql.parse) as parse:
        report = review(workspace, Proposal(base=Files(base), head=Files(base | edits)))
    return report, parse.call_count


def test_models_that_a_change_does_not_reach_are_never_parsed(workspace):
    report, parsed = parsed_for(
        workspace, chain("near", 5) | chain("far", 300), chain("near", 1, "a, -b as b")
    )
    assert (len(report.impacts), parsed) == (5, 6)


def test_tables_of_the_same_name_in_other_schemas_are_never_parsed(workspace):
    near = chain("m", 5)
    far = {
        f"{n}/{path}": text.replace("db.s.", f"db.s{n}.") for n in range(30) for path, text in near.items()
    }
    report, parsed = parsed_for(workspace, near | far, chain("m", 1, "a, -b as b"))
    assert (len(report.impacts), parsed) == (5, 6)


def test_a_refactor_stops_at_the_model_that_it_edits(workspace):
    report, parsed = parsed_for(workspace, chain("m", 300), chain("m", 1, "a as a, b"))
    assert (report.verdict, parsed) == ("safe", 2)


def test_a_chain_longer_than_the_stack_is_followed_both_ways(workspace):
    base = chain("m", 1100)
    report, _ = parsed_for(
        workspace, base, {"m1090.sql": "create table db.s.m1090 as select a from db.s.m1089"}
    )
    assert [impact.effect for impact in report.impacts] == ["removed"] * 10


def test_a_change_to_5000_columns_gives_a_comment_that_fits(workspace):
    columns = ", ".join(f"c{at}" for at in range(100))
    base = chain("m", 50, columns)
    report, _ = parsed_for(workspace, base, {"m0.sql": base["m0.sql"] + " where c0 > 0"})
    assert len(report.impacts) == 5000
    assert len(comment(report).encode()) < 20_000
