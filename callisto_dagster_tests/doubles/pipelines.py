"""A two-model repository in the GitHub double, and changes to propose to it."""

from pathlib import Path

from callisto_dagster.services.workspace import open_workspace

ORDERS = (
    "create table shop.staging.orders as\nselect id, {} from shop.raw.orders\nwhere note <> 'a-literal'\n"
)
MAIN = {
    "models/orders.sql": ORDERS.format("amount"),
    "models/revenue.sql": "create table shop.mart.revenue as\n"
    "select sum(amount) as revenue\nfrom shop.staging.orders\n",
    "README.md": "# Pipelines\n",
}
RENAME = {"models/orders.sql": ORDERS.format("amount as total")}
REFORMAT = {"models/orders.sql": "-- One row per order.\n" + ORDERS.format("amount")}
DOCS = {"README.md": "# Our pipelines\n"}
# Nothing reads `id` until the target branch gains this reader.
DROP_ID = {"models/orders.sql": MAIN["models/orders.sql"].replace("id, ", "")}
ID_READER = {"models/ids.sql": "create table shop.mart.ids as\nselect id from shop.staging.orders\n"}


def connect(github, /, **lines):
    """Writes a config for the double, fills its main branch if that is empty, and opens the workspace."""
    if not github.git("for-each-ref"):
        github.git.commit("main", MAIN)
    Path("callisto.toml").write_text(github.config(**lines))
    return open_workspace()
