"""Running git."""

import os
import subprocess

from callisto_dagster.model.errors import ConfigError

# Git sets these for its hooks, and they would override the folder that we were given.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def run_git(command: list[str], **variables: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(command, capture_output=True, env=git_environment() | variables)
    except FileNotFoundError as error:
        raise ConfigError("git is not installed", next_step="Install it and put it on PATH.") from error


def git_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    return kept | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
