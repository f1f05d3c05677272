"""The example workflow's own commands, run against the double, and the values for the Helm chart."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from callisto_dagster_tests.doubles.pipelines import RENAME, connect

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

ROOT = Path(__file__).parents[1]
WORKFLOW = ROOT / "examples" / "github-actions.yml"


def run_review(event, **variables):
    """Runs the review step of this event as Actions does, and returns its status and the job's summary."""
    workflow = yaml.safe_load(WORKFLOW.read_text())
    # YAML reads the key `on` as true.
    assert event in workflow[True]
    steps = workflow["jobs"]["impact"]["steps"]
    (step,) = [step for step in steps if "run" in step and event in step.get("if", "")]
    assert set(step["env"]) == set(variables)
    summary = Path("summary.md").resolve()
    variables |= {
        "GITHUB_STEP_SUMMARY": str(summary),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    finished = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=os.environ | variables)
    return finished.returncode, summary.read_text()


@pytest.mark.parametrize(("post", "comments"), [("yes", 1), ("", 0)], ids=["branch", "fork"])
def test_the_workflow_fails_a_pull_request_that_breaks_though_the_config_names_an_app(github, post, comments):
    github.login = "github-actions[bot]"
    connect(github, github="app_id = 12")
    github.propose("rename", RENAME)
    status, summary = run_review(
        "pull_request", GITHUB_TOKEN=github.token, PULL_REQUEST="acme/pipelines#1", POST=post
    )
    assert (status, len(github.comments)) == (1, comments)
    assert "1 model fails" in summary


def test_the_workflow_fails_an_entry_of_the_merge_queue_that_breaks(github, monkeypatch):
    connect(github)
    base = github.git("rev-parse", "main")
    head = github.git.commit("gh-readonly-queue/main/pr-1", RENAME, start="main")
    github.git("clone", "--quiet", ".", Path("checkout").resolve())
    monkeypatch.chdir("checkout")
    status, summary = run_review("merge_group", BASE=base, HEAD=head)
    assert (status, "1 model fails" in summary) == (1, True)


def test_the_workflow_uses_nothing_that_a_fork_lacks():
    assert "vars." not in WORKFLOW.read_text()
    assert "secrets." not in WORKFLOW.read_text()


def test_the_chart_s_web_server_is_probed_and_called_on_a_port_that_its_user_may_bind():
    values = yaml.safe_load((ROOT / "deploy" / "helm-values.yaml").read_text())
    server = values["dagsterWebserver"]
    assert server["service"]["port"] == server["readinessProbe"]["httpGet"]["port"] > 1023
    for location in values["dagster-user-deployments"]["deployments"]:
        variables = {variable["name"]: variable["value"] for variable in location["env"]}
        assert variables["CALLISTO_DAGSTER_URL"].endswith(f":{server['service']['port']}")
