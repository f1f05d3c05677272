import pytest

from callisto_dagster.readers.owners import CodeOwners
from callisto_dagster.services.ingest.design_time import read_branches
from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster.sources.hosts.git.files import FolderTree
from callisto_dagster_tests.doubles.pipelines import MAIN, RENAME, connect

pytest_plugins = ["callisto_dagster_tests.doubles.github"]


@pytest.mark.parametrize(
    ("line", "owners", "problem"),
    [
        (b"models/ @ann # was @bob", ("@ann",), None),
        (b"models/\t@ann\t#@bob", ("@ann",), None),
        (b"  # models/ @bob", ("@all",), None),
        (b"models/ # nobody since @bob left", (), None),
        (b"# old\x0cmodels/ @bob", ("@all",), None),
        (b"models/ @acme/data kim@example.com", ("@acme/data", "kim"), None),
        (b"models/* @ann", ("@ann",), None),
        (b"/models/net\\ sales.sql @ann", ("@ann",), None),
        (b"[Data] @bob\rmodels/ @ann", ("@ann",), None),
        (b"models/ @ann # M\xfcller's team", ("@ann",), None),
        (
            b"b\xfccher/ @bob\nmodels/ @ann",
            ("@ann",),
            "Line 2 of `CODEOWNERS` gives no owners: it is not UTF-8",
        ),
        (b"docs/[a @bob\n!models/ @bob", ("@all",), "1 other line"),
        (b"models/ @ann, @bob", ("@all",), "with spaces between them"),
    ],
)
def test_each_line_is_read_as_github_does_and_costs_no_other(tmp_path, line, owners, problem):
    (tmp_path / "CODEOWNERS").write_bytes(b"\xef\xbb\xbf* @all\r\n" + line)
    read = CodeOwners(FolderTree(tmp_path))
    assert read.of("models/net sales.sql") == owners
    assert problem in read.problem if problem else read.problem is None


def test_a_file_that_gives_no_owners_is_named_in_the_comment_and_by_the_refresh(github):
    github.git.commit(
        "main", MAIN | {".github/CODEOWNERS": "* @all".encode("utf-16"), "CODEOWNERS": "* @stale"}
    )
    workspace = connect(github)
    github.propose("rename", RENAME)
    reviewed = review_pull_request(workspace, "acme/pipelines#1", post=False)
    said = "`.github/CODEOWNERS` gives no owners, since it is not UTF-8 text. Save it as UTF-8."
    assert (reviewed.report.verdict, "@stale" in reviewed.comment) == ("breaks", False)
    assert said in reviewed.comment
    assert said in read_branches(workspace, None).notes[0]
