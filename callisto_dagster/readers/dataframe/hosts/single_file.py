"""Reads Python that stands alone, and cannot import the repository's other files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from callisto_dagster.readers.dataframe.jobs.job import FrameJob, read_job
from callisto_dagster.readers.dataframe.libraries import LIBRARIES
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator, JobEnvironment
from callisto_dagster.readers.dataframe.python.objects import PythonModule
from callisto_dagster.readers.dataframe.python.sources import PythonSources


@dataclass(frozen=True)
class _OneFile:
    path: str
    text: str

    @property
    def files(self) -> Mapping[str, str]:
        return {self.path: ""}

    def read(self, path: str) -> bytes:
        return self.text.encode(errors="replace")


def read_single_file(
    path: str, text: str, dialect: str, call: Callable[[Evaluator, PythonModule], object]
) -> FrameJob | None:
    """Runs the file's statements, and then `call`. None if it is not Python."""
    sources = PythonSources(_OneFile(path, text))
    if sources.module(path) is None:
        return None

    def run(py: Evaluator) -> None:
        module = py.run_module(path)
        call(py, module)

    return read_job(JobEnvironment(sources, LIBRARIES, dialect=dialect, is_main=False), path, "", run)
