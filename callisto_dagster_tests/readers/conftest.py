from textwrap import dedent

import pytest

from callisto_dagster_tests.doubles.git import Git


@pytest.fixture
def impact(callisto, tmp_path):
    """The JSON report of `callisto impact` for edits to a base."""

    def run(base, edits, *arguments):
        git = Git(tmp_path / "repository")
        for branch, files, start in (("main", base, None), ("change", edits, "main")):
            git.commit(branch, {path: text and dedent(text) for path, text in files.items()}, start)
        refs = ("--base", "main", "--head", "change")
        return callisto("impact", "--repo", git.folder, *refs, "--format", "json", *arguments).json

    return run
