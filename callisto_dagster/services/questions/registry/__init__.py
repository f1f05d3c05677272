"""Every `Question` in this package's modules is offered by the CLI, HTTP, Python, chat, Slack and MCP.

`route.py` is a complete example. `callisto --help` imports all of these modules, so they import polars,
sqlglot and the other services inside `answer`.
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from callisto_dagster.services.questions.question import Question


@cache
def questions(*, remote: bool = False) -> dict[str, type[Question[Any]]]:
    """The questions by name, in alphabetical order. With `remote`, those that may be asked over a network."""
    modules = [import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    declared = [
        kind for kind in Question.__subclasses__() if kind.__module__ in {m.__name__ for m in modules}
    ]
    return {
        kind.called: kind
        for kind in sorted(declared, key=lambda kind: kind.called)
        if not (kind.local and remote)
    }
