import pytest

from callisto_dagster_tests.catalog.estates import Estate


@pytest.fixture
def estate(callisto):
    return Estate(callisto)
