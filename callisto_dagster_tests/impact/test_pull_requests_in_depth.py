"""Many pull requests on each kind of code."""

import pytest

from callisto_dagster_tests.impact.pull_request_cases import DEEP, assert_right, load_cases


@pytest.mark.parametrize("case", list(load_cases(DEEP)))
def test_the_report_is_right(workspace, case):
    assert_right(workspace, case)
