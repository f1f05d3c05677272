"""Runs base and head in the real library, and compares what happened with the report.

For a long run: `python -m callisto_dagster_tests.impact.frame_oracle.oracle LIBRARY FIRST_SEED ESTATES`.
"""

import argparse
import hashlib
import json
import shelve
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.impact.frame_oracle import engines
from callisto_dagster_tests.impact.frame_oracle.estates import RAW, Estate, rows_of, type_of
from callisto_dagster_tests.impact.frame_oracle.libraries import LIBRARIES
from callisto_dagster_tests.impact.frame_oracle.source import raw_ddl, source
from callisto_dagster_tests.impact.scoring import Files, Outcome, Score

EDITS_PER_ESTATE = 10
REFACTORS_PER_ESTATE = 2
SPARK_PYTHON = Path(__file__).parents[3] / ".integration/spark/bin/python"


class Oracle:
    """`run` is one of the functions in `engines`. A job is run once for the same code and inputs."""

    def __init__(self, library, run, results=None):
        self.library, self.run = LIBRARIES[library], run
        self.results = {} if results is None else results

    def _result(self, code, inputs):
        typed = {name: t | {"types": list(map(type_of, t["columns"]))} for name, t in sorted(inputs.items())}
        key = hashlib.sha256(json.dumps([code, typed]).encode()).hexdigest()
        if key not in self.results:
            self.results[key] = self.run(code, typed)
        return self.results[key]

    def build(self, jobs, deleted=frozenset()):
        """The tables that get built, and the error of each job that fails."""
        tables = {name: {"columns": columns, "rows": rows_of(name)} for name, columns in RAW.items()}
        errors = {}
        for name, job in jobs.items():
            if not job.reads - deleted <= set(tables):
                continue  # It is blocked by a failure before it.
            if job.reads & deleted:
                errors[name] = "it reads a table that is gone"
            else:
                result = self._result(source(self.library, name, job), {t: tables[t] for t in job.reads})
                if "error" in result:
                    errors[name] = result["error"]
                else:
                    tables[name] = result
        return tables, errors

    def files(self, jobs):
        code = {f"jobs/{name}.py": source(self.library, name, job) for name, job in jobs.items()}
        return Files({"raw.sql": raw_ddl()} | code)

    def check(self, workspace, seed, score):
        """Adds one estate's edits and refactors to the score, unless the library refuses its base."""
        estate = Estate(self.library, seed)
        built, errors = self.build(estate.jobs)
        if errors:
            return
        before = {name: _contents(built[name]) for name in estate.jobs}
        edits = [estate.edited() for _ in range(EDITS_PER_ESTATE)]
        refactors = [(estate.refactored(), ["refactor"]) for _ in range(REFACTORS_PER_ESTATE)]
        for place, (jobs, kinds) in enumerate(edits + refactors):
            built, errors = self.build(jobs, set(estate.jobs) - set(jobs))
            if any(error.startswith("SyntaxError") for error in errors.values()):
                continue  # Two edits can give two keyword arguments one name.
            after = {name: _contents(table) for name, table in built.items()}
            affected = {
                (name, column)
                for name, columns in before.items()
                for column, values in columns.items()
                if after.get(name, {}).get(column) != values
            }
            report = review(workspace, Proposal(base=self.files(estate.jobs), head=self.files(jobs)))
            raised = [error.partition(":")[0] for error in errors.values()]
            case = f"seed {seed}, edit {place} ({', '.join(kinds + raised)})"
            score.add(case, Outcome(set(errors), affected), report, before, kinds == ["refactor"])


def _contents(table):
    """Each column's multiset of values."""
    return {name: Counter(row[at] for row in table["rows"]) for at, name in enumerate(table["columns"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("estates", type=int)
    parser.add_argument("--spark-python", default=SPARK_PYTHON, help="a Python that has PySpark")
    parser.add_argument("--cache", help="a file that keeps the library's results for the next run")
    options, total = parser.parse_args(), Score()
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        spark = stack.enter_context(engines.pyspark(options.spark_python, Path(home)))
        run = {"pandas": engines.run_pandas, "polars": engines.run_polars, "pyspark": spark}[options.library]
        results = stack.enter_context(shelve.open(options.cache)) if options.cache else {}
        oracle, workspace = Oracle(options.library, run, results), open_workspace(home=home)
        for seed in range(options.first_seed, options.first_seed + options.estates):
            oracle.check(workspace, seed, total)
    print(total, *total.mistakes, sep="\n")


if __name__ == "__main__":
    main()
