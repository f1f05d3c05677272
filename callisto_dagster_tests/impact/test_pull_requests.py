"""A few pull requests on every kind of code."""

import pytest

from callisto_dagster_tests.impact.pull_request_cases import BROAD, assert_right, load_cases


@pytest.mark.parametrize("case", list(load_cases(BROAD)))
def test_the_report_is_right(workspace, case):
    assert_right(workspace, case)
