"""All that a release offered must still be there. Never edit a release's file to get these to pass."""

import json

import pytest

from callisto_dagster_tests.surface import declared, observed
from callisto_dagster_tests.surface.facts import input_facts, losses, value_facts
from callisto_dagster_tests.surface.record import RELEASES, surface

RECORDED = {file.stem: json.loads(file.read_text()) for file in RELEASES.glob("*.json")}


def assert_nothing_is_lost(part, *arguments):
    current = surface(part, *arguments)
    for version, parts in RECORDED.items():
        lost = losses(parts.get(part.__name__, {}), current)
        assert not lost, "\n".join([f"Since release {version}:", *lost])


@pytest.mark.parametrize("part", declared.PARTS)
def test_what_was_declared_is_kept(part):
    assert_nothing_is_lost(part)


@pytest.mark.parametrize("part", observed.PARTS)
def test_what_was_answered_is_kept(part, sample_reviewed):
    assert_nothing_is_lost(part, sample_reviewed)


def test_every_recorded_part_is_still_checked():
    recorded = {name for parts in RECORDED.values() for name in parts}
    assert recorded and recorded <= {part.__name__ for part in (*declared.PARTS, *observed.PARTS)}


def test_an_added_field_passes_and_a_lost_or_retyped_one_fails():
    def lost(answer):
        return losses({"runs": list(value_facts({"runs": [{"id": "a"}]}))}, {"runs": value_facts(answer)})

    assert lost({"runs": [{"id": "b", "state": "FAIL"}], "total": 1}) == []
    assert lost({"runs": [{"id": 7}]}) == ["runs: lost `.runs[].id: string`"]
    assert "runs: lost `.runs[].id`" in lost({"runs": [{"run_id": "a"}]})
    assert losses({"runs": []}, {}) == ["runs: is gone"]


def test_a_parameter_may_become_optional_but_not_required():
    def tool(*required):
        fields = {"name": {"type": "string"}, "depth": {"type": "integer"}}
        return {"trace": list(input_facts({"properties": fields, "required": required}))}

    assert losses(tool("name"), tool()) == []
    assert losses(tool("name"), tool("name", "depth")) == ["trace: now requires .depth"]
