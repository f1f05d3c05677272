"""Who owns a dataset or a job, and what a team owns."""

import polars as pl

from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.replies import Owned, Ownership
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.show import show


def ownership(catalog: Catalog, name: str, *, job: bool = False) -> Ownership:
    shown = show(catalog, name, job=job)
    if found := shown.dataset:
        return Ownership(subject=found.facts.dataset, owners=found.facts.owners, written_by=found.written_by)
    assert shown.job
    return Ownership(subject=shown.job.facts.job, owners=shown.job.facts.owners)


def owned_by(catalog: Catalog, owner: str) -> Owned:
    datasets, jobs = catalog.datasets(), catalog.jobs(pl.col("kind") == "job")
    known = {name for row in datasets for name in row.owners} | {name for row in jobs for name in row.owners}
    meant = {name for name in known if _team(name) == _team(owner)}
    if not meant:
        listed = f"The owners are: {', '.join(sorted(known)[:30])}." if known else "No owner is known yet."
        raise InputError(f"no owner is called `{owner}`", next_step=did_you_mean(owner, known) or listed)
    return Owned(
        owner=min(meant, key=len),
        datasets=[row.dataset for row in datasets if meant.intersection(row.owners)],
        jobs=[row.job for row in jobs if meant.intersection(row.owners)],
    )


def _team(owner: str) -> str:
    """
    >>> {_team(owner) for owner in ("@acme/data-science", "team:data_science", "Data Science")}
    {'datascience'}
    """
    return "".join(filter(str.isalnum, owner.casefold().rpartition("/")[2].rpartition(":")[2]))
