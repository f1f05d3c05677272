"""The folder beside the store where `callisto demo` and `callisto ui` keep Dagster's runs and settings."""

from pathlib import Path

import yaml

from callisto_dagster.store.failures import store_errors
from callisto_dagster.store.store import Store

# `callisto ui` sets this variable to tell its sensors where its web server listens.
URL_VARIABLE = "CALLISTO_DAGSTER_URL"

_LOCATIONS = {"callisto": "callisto_dagster.definitions", "estate": "callisto_dagster.defs.estate.location"}
_FILES = {
    "dagster.yaml": {
        "telemetry": {"enabled": False},
        "retention": {"sensor": {"purge_after_days": {"skipped": 7}}},
    },
    "workspace.yaml": {
        "load_from": [
            {"python_module": {"module_name": module, "location_name": name}}
            for name, module in _LOCATIONS.items()
        ]
    },
}


def dagster_home(store: Store) -> Path:
    """Creates the folder and its files on first use. The user's later edits to them are kept."""
    home = store.folder / "dagster"
    with store_errors(str(home)):
        home.mkdir(parents=True, exist_ok=True)
        for name, settings in _FILES.items():
            if not (home / name).exists():
                (home / name).write_text(yaml.safe_dump(settings), encoding="utf-8")
    return home
