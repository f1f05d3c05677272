"""Snowpark inside `CREATE PROCEDURE ... LANGUAGE PYTHON`. Its code is replaced by its SQL."""

import textwrap
from functools import partial

from msgspec.structs import replace

from callisto_dagster.model.code import Skipped, Variant
from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.hosts.single_file import read_single_file
from callisto_dagster.readers.dataframe.jobs.job import FrameJob
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.objects import PythonFunction, PythonModule
from callisto_dagster.readers.dataframe.python.values import describe
from callisto_dagster.readers.dataframe.spark.flavors import SNOWPARK
from callisto_dagster.readers.dataframe.spark.session import Session
from callisto_dagster.sql.routines.languages.python_source import PythonProcedure, python_procedures


def with_procedures_lowered(variant: Variant, file: str) -> tuple[Variant, list[Skipped]]:
    """Also gives what the procedures do that no SQL shows. One that cannot be read stays as it is."""
    sql, skipped = variant.sql, []
    lines = [variant.file_line(line) for line in range(1, sql.count("\n") + 2)]
    for procedure in reversed([one for one in python_procedures(sql) if one.uses_frames]):
        code = "\n" * (procedure.first_line - 1) + textwrap.dedent(procedure.code)
        job = read_single_file("procedure.py", code, "snowflake", partial(_call_handler, procedure))
        statements = _statements(job) if job and not job.refusal else []
        text = "\n".join(line for line, _ in statements)
        if job is None or not text or "$$" in text:
            continue
        first, last = procedure.first_line - 1, sql.count("\n", 0, procedure.end)
        lines[first + 1 : last] = [variant.file_line(line) for _, line in statements] + lines[
            last : last + (first == last)
        ]
        sql = sql[: procedure.start] + procedure.as_sql(f"\n{text.removesuffix(';')}") + sql[procedure.end :]
        skipped += [
            replace(one, file=file, line=variant.file_line(one.line or 1), table=None) for one in job.skipped
        ]
    return (replace(variant, sql=sql, lines=tuple(lines)) if sql != variant.sql else variant), skipped


def _call_handler(procedure: PythonProcedure, py: Evaluator, module: PythonModule) -> None:
    py.imported["snowflake"] = None
    taking_session = (one for one in py.functions if "session" in "".join(p.arg for p in one.parameters[:1]))
    handler = module.namespace.find(procedure.handler) if procedure.handler else [None, *taking_session][-1]
    if not isinstance(handler, PythonFunction):
        return
    arguments = [fragments.Scalar(py, f":{name}") for name in procedure.parameters]
    result = py.call(handler, [Session(py, SNOWPARK), *arguments])
    if not isinstance(result, str | None):
        py.effect("what the procedure returns", describe(result), takes_rows=True)


def _statements(job: FrameJob) -> list[tuple[str, int]]:
    """Each line of SQL, with the script's line that it comes from."""
    lines: list[tuple[str, int]] = []
    for sql in job.sql:
        for at, variant in enumerate(sql.variants):
            text = f"{variant.sql};"
            if sql.is_conditional:
                text = f"IF (python({at})) THEN {text} END IF;"
            lines += zip(text.split("\n"), variant.lines, strict=True)
    return lines
