"""The variables that keep real clients from looking for a cloud, a login or a place to send telemetry."""

import os

OFFLINE = {
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
}

_THE_DEVELOPERS_OWN = ("CALLISTO_", "GITHUB_", "SLACK_", "DAGSTER_HOME", "AWS_PROFILE", "AWS_SESSION_TOKEN")
# The tests read these, and the product does not.
_TEST_SETTINGS = {"CALLISTO_SHARED", "CALLISTO_DBT_UTILS", "CALLISTO_PERTURBATIONS", "CALLISTO_TEST_MODELS"}


def isolate_environment():
    """Sets the offline variables, and drops those that name the developer's own store, config and logins."""
    os.environ.update(OFFLINE)
    for name in set(os.environ) - _TEST_SETTINGS:
        if name.startswith(_THE_DEVELOPERS_OWN):
            del os.environ[name]
