"""Renames, each with the lines that its patch must add.

A case in `cases/*.toml` has the form that `impact.pull_request_cases` describes, and these keys:

    move     [old path, new path], after the edits
    adds     the lines that the patch adds, without their indentation
    left     the files that are listed as left
"""

import tomllib
from pathlib import Path

import pytest

from callisto_dagster_tests.fix.patches import applied, failures, head_of, inherited, report_for


def load_cases():
    for path in sorted((Path(__file__).parent / "cases").glob("*.toml")):
        cases = tomllib.loads(path.read_text(encoding="utf-8"))
        for name in (name for name in cases if "adds" in cases[name]):
            yield pytest.param(inherited(cases, name), id=f"{path.stem}: {name}")


def added_lines(patch):
    lines = (line for line in patch.split("\n") if line.startswith("+") and not line.startswith("+++"))
    return [line[1:].strip() for line in lines if line[1:].strip()]


@pytest.mark.parametrize("case", list(load_cases()))
def test_a_rename_is_mended_by_these_lines(workspace, case):
    fix = report_for(workspace, case["files"], head_of(case), case.get("dialect")).fix
    assert added_lines(fix.patch) == case["adds"].splitlines()
    assert sorted({one.file for one in fix.left}) == case.get("left", [])


@pytest.mark.parametrize(
    "case", [one for one in load_cases() if one.id.endswith(("semantic-models", "unit-tests", "lookml"))]
)
def test_files_with_a_byte_order_mark_and_crlf_keep_both(workspace, case):
    def saved(files):
        return {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()}

    base, head = case["files"], head_of(case)
    mended = applied(saved(head), report_for(workspace, saved(base), saved(head)).fix.patch)
    assert mended == saved(applied(head, report_for(workspace, base, head).fix.patch))
    assert not failures(report_for(workspace, saved(base), mended))
