"""The sample's git repository: two weeks of commits on main, and two open branches."""

import os
import subprocess
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from callisto_dagster.model.errors import InputError

REPOSITORY = "acme/pipelines"
ORDERS = "sql/stg_orders.sql"


@dataclass(frozen=True)
class SampleChange:
    hours_ago: float
    message: str
    file: str
    # Maps old text to new. Only the first occurrence is replaced.
    edits: dict[str, str]


@dataclass(frozen=True)
class SampleBranch:
    name: str
    pull_request: int
    change: SampleChange


@dataclass(frozen=True)
class SampleCommit:
    sha: str
    at: datetime
    files: dict[str, str]


LIFETIME_SPEND = SampleChange(
    140,
    "Train the churn model on lifetime spend (#37)",
    "sql/customer_features.sql",
    {"\n    and o.ordered_at >= dateadd(day, -90, current_date)": ""},
)

_MERGED = (
    SampleChange(
        294, "Upper-case currency codes (#31)", ORDERS, {"o.currency": "upper(o.currency) as currency"}
    ),
    SampleChange(252, "Lower-case order statuses (#33)", ORDERS, {"o.status": "lower(o.status) as status"}),
    SampleChange(210, "Add the sales channel (#34)", ORDERS, {"as status": "as status,\n    o.channel"}),
    SampleChange(
        168, "Leave test orders out (#36)", ORDERS, {"current_date)": "current_date) and channel <> 'test'"}
    ),
    LIFETIME_SPEND,
    SampleChange(126, "Add the coupon (#38)", ORDERS, {"o.channel": "o.channel,\n    o.coupon"}),
    SampleChange(
        84, "Break ties between updates (#40)", ORDERS, {"updated_at desc": "updated_at desc, status"}
    ),
)

_EARLIER_ORDERS = """),
earlier as (
    select customer_id, count(distinct order_id) as orders
    from raw.orders
    where ordered_at >= dateadd(day, -21, current_date)
    group by customer_id
)
select"""

RENAME_COLUMN = SampleBranch(
    "rename-order-amount",
    42,
    SampleChange(
        1.5,
        "Rename amount, and count each customer's recent orders",
        ORDERS,
        {
            "o.amount,": "o.amount as order_amount,",
            ")\nselect": _EARLIER_ORDERS,
            "o.coupon": "o.coupon,\n    e.orders as recent_orders",
            "from latest as o": "from latest as o\nleft join earlier as e on e.customer_id = o.customer_id",
        },
    ),
)
RENAME_FIELD = SampleBranch(
    "rename-avro-field",
    43,
    SampleChange(1, "Rename the order's amount to total", "schemas/order.avsc", {'"amount"': '"total"'}),
)


def write_repository(folder: Path, end: datetime) -> dict[str, list[SampleCommit]]:
    """Turns the files in `folder` into the first commit, adds the rest, and returns each branch's commits."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    _git(folder, "init", "--initial-branch=main", "--template=")
    main = [_commit(folder, files, "Add the shop's pipelines", end - timedelta(days=20))]
    for change in _MERGED:
        main.append(_apply(folder, main[-1], change, end))
    commits = {"main": main}
    for branch in (RENAME_COLUMN, RENAME_FIELD):
        _git(folder, "checkout", "-b", branch.name)
        commits[branch.name] = [_apply(folder, main[-1], branch.change, end)]
        _git(folder, "checkout", "main")
    return commits


def _apply(folder: Path, parent: SampleCommit, change: SampleChange, end: datetime) -> SampleCommit:
    text = parent.files[change.file]
    for old, new in change.edits.items():
        text = text.replace(old, new, 1)
    (folder / change.file).write_text(text, encoding="utf-8", newline="\n")
    at = end - timedelta(hours=change.hours_ago)
    return _commit(folder, parent.files | {change.file: text}, change.message, at)


def _commit(folder: Path, files: dict[str, str], message: str, at: datetime) -> SampleCommit:
    who = {"NAME": "Acme analytics team", "EMAIL": "analytics@example.com", "DATE": at.isoformat()}
    signature = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
    _git(folder, "add", "--all", "--force")
    _git(folder, "commit", "--message", message, **signature)
    return SampleCommit(_git(folder, "rev-parse", "HEAD"), at, files)


def _git(folder: Path, *arguments: str, **settings: str) -> str:
    # The user's own hooks, signing and GIT_DIR must not reach the sample.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    plain |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **settings}
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=plain, capture_output=True, text=True)
    except FileNotFoundError:
        raise InputError("the demo needs git", next_step="Install git, then run it again.") from None
    if done.returncode:
        problem = f"git {arguments[0]} failed: {done.stderr.strip()}"
        raise InputError(problem, place=str(folder), next_step="The demo needs git 2.28 or later.")
    return done.stdout.strip()
