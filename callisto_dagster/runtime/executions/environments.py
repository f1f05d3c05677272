"""Whether a run is production, a preview of a pull request, or someone's development run."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from callisto_dagster.model.config.catalog import EnvironmentRule
from callisto_dagster.model.names import Dataset, Environment, Job

# These match database, schema and folder names. A wrong match would drop real lineage,
# so anything doubtful, such as `test` or `staging`, is left to the config.
_NUMBERED = re.compile(r"(?:^|[_-])(?:dbt_cloud_pr_\d+_|pr[_-]?|pull_request_|clone_)(\d{1,6})(?=$|[_-])")
_CI = re.compile(r"^(?:dbt_)?ci(?:_\d\w*)?$|^dbt_ci(?=_)|_ci$")
_DEVELOPMENT = re.compile(r"^(?:dbt_)?(?:dev|development|sandbox)(?=$|_)|_(?:dev|development|sandbox)$")
_PRODUCTION = re.compile(r"(?:^|_)(?:prod|production|prd|blue|green)(?=$|_)")
_SEPARATOR = re.compile(r"[./]")
_QUOTES = str.maketrans("", "", '"`')


class Placement(NamedTuple):
    environment: Environment
    pull_request: int | None = None


class RunTraits(NamedTuple):
    job: Job
    branch: str | None
    pull_request: int | None
    writes: Sequence[Dataset]
    reads: Sequence[Dataset]


def classify(run: RunTraits, rules: tuple[EnvironmentRule, ...]) -> Placement:
    """Goes by what the run writes, since CI with `--defer` reads production; else by what it reads."""
    datasets = run.writes or run.reads
    for rule in rules:
        if placement := _by_rule(rule, run, datasets):
            return placement
    found = [placement for dataset in datasets if (placement := _by_name(dataset))]
    if run.pull_request:
        return Placement("preview", run.pull_request)
    # A job that writes any production table belongs in the graph.
    if found and (len(found) == len(datasets) or not run.writes):
        return max(found, key=lambda placement: (placement.pull_request or 0, placement.environment))
    return Placement("production")


def plain_name(name: str) -> str:
    return name.translate(_QUOTES).lower()


@lru_cache(maxsize=65_536)
def without_environment(name: str) -> str:
    """A dotted name less the words that name an environment.

    >>> [without_environment(name) for name in ("SHOP_CLONE_42.mart.orders", "shop_prod.pr_7_mart.orders")]
    ['shop.mart.orders', 'shop.mart.orders']
    """
    *places, table = re.split(r"(?<=[./])", plain_name(name))
    for pattern in (_NUMBERED, _CI, _DEVELOPMENT, _PRODUCTION):
        places = [pattern.sub("", place[:-1]).strip("_-") + place[-1] for place in places]
    return "".join(places) + table


def _by_name(dataset: Dataset) -> Placement | None:
    places = _SEPARATOR.split(plain_name(dataset.name))[:-1]
    for place in places:
        if numbered := _NUMBERED.search(place):
            return Placement("preview", int(numbered[1]))
    if "/" in dataset.name:
        return None
    if any(map(_CI.search, places)):
        return Placement("preview")
    # In Redshift and DuckDB, `dev` is the default database's name, and says nothing about the environment.
    if dataset.namespace.startswith(("redshift", "duckdb")) and places[:1] == ["dev"]:
        places = places[1:]
    return Placement("development") if any(map(_DEVELOPMENT.search, places)) else None


def _by_rule(rule: EnvironmentRule, run: RunTraits, datasets: Sequence[Dataset]) -> Placement | None:
    number = run.pull_request
    for pattern, texts in (
        (rule.writes, [dataset.name for dataset in datasets]),
        (rule.job_namespace, [run.job.namespace]),
        (rule.job, [run.job.name]),
        (rule.branch, [run.branch] if run.branch else []),
    ):
        if pattern:
            found = next(filter(None, (_compiled(pattern).fullmatch(plain_name(t)) for t in texts)), None)
            if not found:
                return None
            number = number or (int(found[1]) if found.groups() else None)
    return Placement(rule.environment, number if rule.environment == "preview" else None)


@lru_cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(plain_name(pattern)).replace(r"\*", ".*?").replace(r"\{pr\}", r"(\d{1,9})"))
