"""Reads the stored regressions, and saves their charts."""

import re
from collections.abc import Sequence
from pathlib import Path

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.runtime import (
    REGRESSIONS,
    RegressionRow,
)
from callisto_dagster.render.pictures.chart import regression_chart
from callisto_dagster.services.questions.job_history import find_job
from callisto_dagster.store.reader import StoreReader


def read_regressions(snapshot: StoreReader, job: str | None = None) -> list[RegressionRow]:
    """In order of rank. With a job: its own, and those that it caused downstream."""
    rows = sorted(snapshot.rows(REGRESSIONS), key=lambda row: row.rank)
    if job is None:
        return rows
    found = find_job(snapshot, job)
    wanted = (found.namespace, found.name)
    return [
        row
        for row in rows
        if wanted in ((row.job_namespace, row.job_name), (row.cause_namespace, row.cause_name))
    ]


def save_charts(folder: Path, regressions: Sequence[RegressionRow]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for row in regressions:
            name = re.sub(r"[^\w.-]+", "_", row.job_name, flags=re.ASCII)[-100:]
            (folder / f"{row.rank:02}-{name}.svg").write_text(regression_chart(row), encoding="utf-8")
    except OSError as error:
        raise InputError(
            error.strerror or str(error), place=str(folder), next_step="Name another folder."
        ) from error
