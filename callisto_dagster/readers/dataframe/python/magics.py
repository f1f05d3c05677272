"""The magic commands of notebooks."""

import re
from typing import TYPE_CHECKING, Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe.python import imports
from callisto_dagster.readers.dataframe.python.objects import PythonNamespace
from callisto_dagster.readers.sql_text import without_layout

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

_HARMLESS = frozenset({
    "md", "markdown", "html", "pip", "conda", "load_ext", "reload_ext", "autoreload", "matplotlib", "config",
    "restart_python", "ls", "pwd", "who", "whos", "tensorboard", "skip",
})  # fmt: skip
_NOTEBOOK = re.compile(r"""\s*(?:"([^"]+)"|'([^']+)'|(\S+))(.*)""", re.DOTALL)
_ARGUMENT = re.compile(r"""\$(\w+)\s*=\s*["']([^"']*)["']""")


def run_magic(py: "Evaluator", namespace: PythonNamespace, name: str, body: str) -> Any:
    if name in ("sql", "sparksql") and (session := py.environment.libraries.by_name(py, "%sql")):
        namespace.store("_sqldf", py.call(session, [body]))
    elif name == "run" and (path := _notebook(py, body, namespace.file)):
        py.widgets.update(_ARGUMENT.findall(body))
        _run(py, path, namespace)
    elif name not in _HARMLESS:
        py.effect(f"a {code('%' + name)} cell", f"{name} {without_layout(body)}")


def _notebook(py: "Evaluator", body: str, near: str) -> str | None:
    found = _NOTEBOOK.match(body)
    written = next(filter(None, found.groups()[:3])) if found else ""
    paths = (py.sources.find_file(written + suffix, near) for suffix in ("", ".py", ".ipynb"))
    return next((path for path in paths if path and path.endswith((".py", ".ipynb"))), None)


def _run(py: "Evaluator", path: str, namespace: PythonNamespace) -> None:
    """The other notebook runs among this one's names. What it writes is its own job's doing."""
    if path not in py.under_way:
        py.under_way.add(path)
        shared = PythonNamespace(path, None, namespace.names, starred=namespace.starred)
        imports.run_file(py, path, shared, is_imported=True)
        py.under_way.remove(path)
