"""Small pull requests with the verdicts that are right for them, in `pull_requests/*.toml`.

A case is a TOML table. A table with no `verdict` only holds files for others to start from.

    from     the case whose `files` this one starts with
    files    path -> text: the base
    edits    [path, old, new]: the head, with `write` (path -> text) and `delete` (paths)
    verdict  the verdicts that are right, separated by spaces
    must     "EFFECT[|EFFECT] SUBJECT": some impact has that effect on that subject
    never    "SUBJECT" or "EFFECT[|EFFECT] SUBJECT": no impact does; `added` never counts

A subject is the file that defines a dataset, the end of a dataset's dotted name, or that and a column.
"""

import tomllib
from pathlib import Path

import pytest

from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.impact.scoring import Files

FOLDER = Path(__file__).parent / "pull_requests"
# A few cases of every kind of code, which `make check` runs. The other files each go deep into one kind.
BROAD = [
    FOLDER / f"{name}.toml"
    for name in ("bi", "bug-reports", "dataframes", "projects", "real-repositories", "snowflake")
]
DEEP = sorted(set(FOLDER.glob("*.toml")) - set(BROAD))
HARM = "fails|blocked|removed|changed"


def base_of(cases, name):
    case = cases[name]
    return (base_of(cases, case["from"]) if "from" in case else {}) | case.get("files", {})


def load_cases(paths):
    for path in paths:
        cases = tomllib.loads(path.read_text(encoding="utf-8"))
        for name, case in cases.items():
            if "verdict" in case:
                yield pytest.param(case | {"files": base_of(cases, name)}, id=f"{path.stem}: {name}")


def report_on(workspace, case):
    head = case["files"] | case.get("write", {})
    for path, old, new in case.get("edits", []):
        assert old in head[path]
        head[path] = head[path].replace(old, new)
    head |= dict.fromkeys(case.get("delete", []))
    report = review(workspace, Proposal(base=Files(case["files"]), head=Files(head)))
    print(comment(report))
    return report


def is_claimed(report, claim):
    effects, _, subject = claim.lower().rpartition(" ")
    for impact in report.impacts:
        dataset = "." + impact.dataset.name.lower().replace("/", ".")
        names = (dataset, f"{dataset}.{impact.column}".lower())
        fits = subject == (impact.file or "").lower() or any(name.endswith(f".{subject}") for name in names)
        if fits and impact.effect in (effects or HARM).split("|"):
            return True
    return False


def assert_right(workspace, case):
    report = report_on(workspace, case)
    assert report.verdict in case["verdict"].split()
    assert [claim for claim in case.get("must", []) if not is_claimed(report, claim)] == []
    assert [claim for claim in case.get("never", []) if is_claimed(report, claim)] == []
