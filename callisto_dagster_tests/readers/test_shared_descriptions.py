"""The runs of a job share the descriptions of its code. The job must come out as if they shared nothing."""

import pytest

from callisto_dagster.readers.dataframe.jobs.job import read_job
from callisto_dagster.readers.dataframe.libraries import LIBRARIES
from callisto_dagster.readers.dataframe.python.descriptions import Describer
from callisto_dagster.readers.dataframe.python.evaluator import JobEnvironment
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dataframe.python.values import describe_anew
from callisto_dagster_tests.impact.test_laziness import HashedFiles

SETTINGS = "class Settings:\n    table = 'a'\nconf = Settings()\nTABLES = ['a']\nNAME = 'a'\n"
# Only the description of `hook` imports `plugin`.
JOB = """
import settings
from settings import conf, TABLES
from plugin import helper
START = conf
def hook():
    return helper()
register(hook)
register(hook)
if spark.conf.get("full"):
    TABLES.append("c")
register(hook) if DESCRIBES_AGAIN else None
spark.table("raw.t").where("x > 1" if flag else "x > 2").write.saveAsTable(WRITTEN)
"""


def evaluated(files):
    environment = JobEnvironment(PythonSources(HashedFiles(files)), LIBRARIES)
    return read_job(environment, "job.py", "", lambda py: py.run_module("job.py")), environment


@pytest.mark.parametrize("describes_again", [False, True])
@pytest.mark.parametrize("written", ["'t'", "conf.table", "TABLES[-1]", "settings.NAME", "helper()"])
@pytest.mark.parametrize(
    "on_import",
    ["send(1)", "conf.table = 'b'", "TABLES.append('b')", "settings.NAME = 'b'", "N = 1 if other else 2"],
)
def test_a_job_is_the_same_whatever_its_library_does_on_import(
    on_import, written, describes_again, monkeypatch
):
    plugin = f"import settings\nfrom settings import *\n{on_import}\ndef helper():\n    return TABLES[-1]"
    job = JOB.replace("WRITTEN", written).replace("DESCRIBES_AGAIN", str(describes_again))
    files = {"settings.py": SETTINGS, "plugin.py": plugin, "job.py": job}
    shared, environment = evaluated(files)
    monkeypatch.setattr(Describer, "describe", lambda self, value: describe_anew(value))
    assert shared.sql
    assert shared == evaluated(files)[0]
    if (on_import, written, describes_again) == ("conf.table = 'b'", "'t'", False):
        assert environment.skips_imports
        assert any(one.attributes for one in environment.descriptions.values())
