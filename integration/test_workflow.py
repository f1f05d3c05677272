import subprocess
from pathlib import Path

from callisto_dagster_tests.programs import program


def test_actionlint_accepts_the_example_workflow():
    workflow = Path(__file__).parents[1] / "examples" / "github-actions.yml"
    finished = subprocess.run([program("actionlint"), workflow], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (0, "")
