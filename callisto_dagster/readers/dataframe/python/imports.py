"""Imports, of the repository's own modules and of those outside it."""

import ast
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe.python.libraries import External
from callisto_dagster.readers.dataframe.python.objects import Deferred, PythonModule, PythonNamespace
from callisto_dagster.readers.dataframe.python.values import MISSING, PythonValue, Unknown
from callisto_dagster.readers.patterns import module_path

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator


def run_module(py: "Evaluator", path: str, as_main: bool) -> PythonModule:
    if path in py.modules:
        return py.modules[path]
    py.describer.before_import(path)
    dotted = module_path(path).replace("/", ".")
    namespace = PythonNamespace(
        path,
        names={"__name__": "__main__" if as_main and py.environment.is_main else dotted, "__file__": path},
    )
    module = py.modules[path] = PythonModule(py, dotted, namespace)
    run_file(py, path, namespace, is_imported=not as_main)
    module.has_run = py.sources.module(path) is not None and "globals(" not in py.sources.text(path)
    return module


def run_file(py: "Evaluator", path: str, namespace: PythonNamespace, *, is_imported: bool) -> None:
    py.trace.files.add(path)
    if path not in py.environment.opened:  # for parsing it
        py.environment.opened.add(path)
        py.environment.parsing_steps += (steps := min(len(py.sources.text(path)), 1_000_000) // 10)
        py.spend(steps)
    tree, place = py.sources.module(path), py.place
    if tree is None:
        py.effect(f"{code(path)}, which cannot be parsed,", py.sources.tree.files[path])
        return
    py.importing += is_imported
    try:
        py.execute(tree.body, namespace)
    finally:
        py.importing -= is_imported
        py.place = place


def load(py: "Evaluator", dotted: str, importer: str) -> Any:
    top = dotted.partition(".")[0]
    is_known = top in sys.stdlib_module_names or py.environment.libraries.covers(top)
    path = py.sources.find_module(dotted, importer)
    # A folder that is named after a library, such as `airflow/`, does not hide it.
    if path and (not is_known or "." in dotted):
        return run_module(py, path, as_main=False)
    if dotted.startswith("."):
        level = len(dotted) - len(dotted.lstrip("."))
        parts = [*importer.split("/")[:-level], *filter(None, dotted.split("."))]
        return PythonModule(py, ".".join(parts), PythonNamespace(importer))
    if not is_known and py.sources.has_package(dotted):
        return PythonModule(py, dotted, PythonNamespace(importer))
    return py.external(dotted)


def submodule(py: "Evaluator", package: PythonModule, name: str) -> Any:
    dotted = f"{package.dotted}.{name}".lstrip(".")
    found, namespace = load(py, dotted, package.namespace.file), package.namespace
    is_complete = py.modules.get(namespace.file) is package and package.has_run and not namespace.starred
    if isinstance(found, External) and is_complete and "__getattr__" not in namespace.names:
        py.trace.missing.setdefault(f"{code(namespace.file)} does not define {code(name)}", py.place)
    return found


def _member(py: "Evaluator", dotted: str, name: str, importer: str) -> Any:
    return py.get_attribute(load(py, dotted, importer), name)


def bind(py: "Evaluator", node: ast.Import | ast.ImportFrom, namespace: PythonNamespace) -> None:
    file = namespace.file
    if isinstance(node, ast.Import):
        for one in node.names:
            py.imported[one.name.partition(".")[0]] = None
            dotted = one.name if one.asname else one.name.partition(".")[0]
            namespace.store(one.asname or dotted, Deferred(partial(load, py, dotted, file)))
        return
    dotted = "." * node.level + (node.module or "")
    py.imported[dotted.partition(".")[0]] = None
    for one in node.names:
        if one.name != "*":
            namespace.store(one.asname or one.name, Deferred(partial(_member, py, dotted, one.name, file)))
        elif isinstance(module := load(py, dotted, file), PythonValue):
            namespace.starred.append(module)


def exported(py: "Evaluator", module: PythonValue, name: str) -> Any:
    """What `from module import *` gives for the name, or MISSING."""
    if isinstance(module, External):
        return py.environment.libraries.resolve(py, f"{module.dotted}.{name}")
    if not isinstance(module, PythonModule) or (id(module), name) in py.under_way:
        return MISSING
    py.under_way.add((id(module), name))
    try:
        return module.namespace.find(name)
    finally:
        py.under_way.remove((id(module), name))


def undefined(py: "Evaluator", name: str, namespace: PythonNamespace) -> Any:
    """A name that nothing defines: the platform gives it, or a `*` import that we cannot see into."""
    if given := py.environment.libraries.by_name(py, name):
        return given
    outside = [module for module in namespace.top.starred if isinstance(module, External)]
    if len(outside) == 1:
        return outside[0].get_attribute(name)
    origins = "".join(f"{module.dotted} " for module in outside)
    return Unknown(py, origins + name, label=name)
