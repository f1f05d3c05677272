"""Model-labelled phrasings. The rules were written knowing them, so they only guard against regressions."""

import json
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.phrasings import outcome, read_phrasings, reply_to
from callisto_dagster_tests.chat.phrasing import taken

CASES = [json.loads(line) for line in Path(__file__).with_name("held_out.jsonl").read_text().splitlines()]
# The tool for each label that is not itself a tool's name.
CALLS = {
    "downstream": "trace",
    "upstream": "trace",
    "what_if_drop": "what_if drop",
    "what_if_rename": "what_if rename",
    "what_if_retype": "what_if retype",
    "regression": "regressions",
}


def is_right(case, call):
    intent, subject = case["intent"], case["subject"]
    if intent == "not_understood":
        return call == "refused"
    tool = CALLS.get(intent, intent)
    if not f"{call} ".startswith(f"{tool} ") or call.endswith(" upstream") != (intent == "upstream"):
        return False
    words = call.removeprefix(tool).removesuffix(" upstream").split()
    # A new name or type, versions, days and a repository come after the subject.
    if intent in ("what_if_rename", "what_if_retype"):
        words = words[:-1]
    elif intent in ("compare", "pull_request", "unused"):
        words = words[: intent != "unused"]
    return f".{'.'.join(words)}".endswith(f".{subject}")


def test_most_are_answered_and_none_wrongly(context):
    calls = [(case, taken(context, case["question"])) for case in CASES]
    missed = {case["question"]: call for case, call in calls if not is_right(case, call)}
    assert len(CASES) - len(missed) >= 54, missed
    assert set(missed.values()) <= {"refused", "ambiguous"}, missed


@pytest.mark.parametrize("name", ["develop.jsonl", "sealed.jsonl"])
def test_follow_ups_negations_and_qualifiers(context, name):
    phrasings = read_phrasings(Path(__file__).with_name(name))
    outcomes = {" >> ".join(one.say): outcome(one, reply_to(one, context)) for one in phrasings}
    assert [said for said, found in outcomes.items() if found == "wrong"] == []
    assert Counter(outcomes.values())["right"] >= 90
