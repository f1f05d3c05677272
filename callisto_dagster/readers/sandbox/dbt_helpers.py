"""The functions and constants of dbt's context that are the same for every template."""

import hashlib
import json
from contextlib import suppress
from types import SimpleNamespace
from typing import NoReturn

import yaml

from callisto_dagster.readers.sandbox.dbt_macros import Returned
from callisto_dagster.readers.sandbox.environment import StopError


def _return(value: object) -> NoReturn:
    raise Returned(value)


def _compiler_error(message: object = "", *_: object, **__: object) -> NoReturn:
    raise StopError(f"its template raises an error: {' '.join(str(message).split())[:200]}", is_raised=True)


def _nothing(*_: object, **__: object) -> str:
    return ""


def _from_json(string: str, default: object = None) -> object:
    with suppress(ValueError):
        return json.loads(string)
    return default


def _from_yaml(value: str, default: object = None) -> object:
    with suppress(yaml.YAMLError):
        return yaml.safe_load(value)
    return default


def _md5(value: str) -> str:
    return hashlib.md5(value.encode(), usedforsecurity=False).hexdigest()


HELPERS = {
    "return": _return,
    "log": _nothing,
    "print": _nothing,
    "debug": _nothing,
    "doc": _nothing,
    "exceptions": SimpleNamespace(
        warn=_nothing,
        raise_compiler_error=_compiler_error,
        raise_not_implemented=_compiler_error,
        raise_fail_fast_error=_compiler_error,
    ),
    "fromjson": _from_json,
    "fromyaml": _from_yaml,
    "tojson": lambda value, default=None, sort_keys=False: json.dumps(
        value, sort_keys=sort_keys, default=str
    ),
    "toyaml": lambda value, default=None, sort_keys=False: yaml.safe_dump(value, sort_keys=sort_keys),
    "set": lambda value, default=None: set(value),
    "set_strict": lambda value: set(value),
    "zip": lambda *values, default=None: zip(*values, strict=False),
    "zip_strict": lambda *values: zip(*values, strict=False),
    "local_md5": _md5,
    "invocation_id": "00000000-0000-0000-0000-000000000000",
    "thread_id": "MainThread",
    "dbt_version": "1.11.0",
    "dbt_metadata_envs": (),
}
