"""LookML and Tableau files as people save them, damaged, and past the limits."""

import io
import tomllib
import zipfile
from pathlib import Path

import pytest

from callisto_dagster.readers.tableau import document
from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.readers.trees import Files

CASES = Path(__file__).parents[1] / "impact" / "pull_requests"
FERRY = tomllib.loads((CASES / "lookml.toml").read_text(encoding="utf-8"))["ferry"]["files"]
CLINIC = tomllib.loads((CASES / "tableau.toml").read_text(encoding="utf-8"))["clinic"]["files"]
WORKBOOK = CLINIC["books/Visits.twb"]
WAREHOUSE = {path: text for path, text in CLINIC.items() if path.endswith(".sql")}
NO_FEE = {"sql/visits.sql": CLINIC["sql/visits.sql"].replace("fee, ", "")}


def packed(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name.replace("_", "."), text)
    return content.getvalue()


def reviewed(workspace, base, edits):
    return review(workspace, Proposal(base=Files(base), head=Files(base, edits)))


def failures(report):
    return {(one.column, one.line) for one in report.impacts if one.effect == "fails" and one.column}


def test_lookml_saved_on_windows_gives_the_same_fields_and_lines(workspace):
    edit = {"sql/trips.sql": FERRY["sql/trips.sql"].replace("fare, ", "")}
    windows = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in FERRY.items()}

    plain = reviewed(workspace, FERRY, edit)

    assert {("margin", 7), ("Fares", 9)} <= failures(plain)
    assert failures(reviewed(workspace, windows, edit)) == failures(plain)


@pytest.mark.parametrize(
    "files",
    [
        {"Visits.TWB": "\ufeff" + WORKBOOK.replace("\n", "\r\n")},
        {"Visits.twb": WORKBOOK.replace("utf-8", "utf-16").encode("utf-16")},
        {"Visits.twbx": packed(Data_hyper="rows", Visits_twb=WORKBOOK)},
    ],
    ids=["windows", "utf-16", "packaged"],
)
def test_a_workbook_is_read_however_it_was_saved(workspace, files):
    report = reviewed(workspace, WAREHOUSE | files, NO_FEE)

    starts = {"Long fees": "caption='Long fees'", "Monthly": "name='Monthly'", "Board: Wards": "name='Wards'"}
    lines = {(name, WORKBOOK[: WORKBOOK.index(text)].count("\n") + 1) for name, text in starts.items()}
    assert failures(report) == lines


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("a.twb", '<!DOCTYPE w [<!ENTITY a "aa">]><workbook>&a;</workbook>', "has a DTD"),
        ("a.twb", "<workbook>" + "<a>" * 300 + "</a>" * 300 + "</workbook>", "nests more than 200 deep"),
        ("a.twb", "<html />", "neither a workbook nor a data source"),
        ("a.twb", "<?xml version='1.0' encoding='none'?><workbook />", "encoding"),
        ("a.twbx", packed(Visits_twb=WORKBOOK)[:-40], "not a whole zip archive"),
        ("a.twbx", packed(Data_hyper="rows"), "holds no .twb or .tds"),
        ("a.twbx", packed(a_twb="<workbook>" + " " * 2_000_000), "XML is larger than"),
        ("a.twbx", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.view.lkml", "view: a { label: ; ; }", "cannot be parsed"),
        ("a.view.lkml", "view: a {" * 40 + "}" * 40, "nests more than 30 deep"),
        ("a.view.lkml", b"view: \xe9 {}", "not UTF-8"),
        ("a.dashboard.lookml", "- dashboard: [", "YAML cannot be read"),
        ("a.view.lookml", "- view: a", "old YAML form"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(workspace, monkeypatch, path, content, cause):
    monkeypatch.setattr(document, "MAX_XML_BYTES", 10**6)

    report = reviewed(workspace, WAREHOUSE, {path: content})

    assert report.verdict == "unknown"
    assert [(one.file, cause in one.reason) for one in report.unanalysed] == [(path, True)]


def test_fields_that_double_at_each_step_stop_at_the_limit(workspace):
    steps = "".join(f"dimension: f{n + 1} {{ sql: ${{f{n}}} + ${{f{n}}} ;; }}\n" for n in range(30))
    model = {"m.model.lkml": f"view: steps {{ dimension: f0 {{}}\n{steps} }}\nexplore: steps {{}}"}
    tile = "- dashboard: d\n  elements: [{name: last, model: m, explore: steps, fields: [steps.f30]}]"

    report = reviewed(workspace, model, {"d.dashboard.lookml": tile})

    assert ["passes 500,000 characters" in one.reason for one in report.unanalysed] == [True]


def test_no_name_that_was_made_up_shows_in_a_comment(workspace):
    view = "bi/views/trips.view.lkml"
    derived = "view: d { derived_table: { sql: select 1 as a ;; } dimension: b {} }"
    edited = FERRY[view].replace("${TABLE}.left_at", "${TABLE}.back_at") + derived

    text = comment(reviewed(workspace, FERRY, {view: edited}))

    assert "column b does not exist" in text and "`view trips.left_month`" in text
    assert not any(name in text.lower() for name in ("callisto_", "__shared", "create table"))
