"""Follows a project's JavaScript as Dataform's compiler would, to collect its actions."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from posixpath import basename, dirname, join, normpath, splitext
from typing import Any

from callisto_dagster.model.code import Variant
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataform.actions import DataformAction
from callisto_dagster.readers.dataform.settings import WorkflowSettings
from callisto_dagster.readers.dataform.sqlx import Sqlx, Statement, split_sqlx
from callisto_dagster.readers.lines import at_line, concatenated, from_line
from callisto_dagster.readers.part import UnreadableError, read_text
from callisto_dagster.readers.yaml_file import entry, listed, read_yaml
from callisto_dagster.sql.javascript.expressions import VariableScope
from callisto_dagster.sql.javascript.interpreter import Interpreter
from callisto_dagster.sql.javascript.library import BuiltinObject
from callisto_dagster.sql.javascript.syntax import SyntaxNode
from callisto_dagster.sql.javascript.values import (
    UNDEFINED,
    JavaScriptError,
    Setting,
    Unknown,
    described,
    plain,
    to_string,
)

_ANY_OTHER = ("prod", "other")
MAX_STEPS = 500_000
COMPILED = (".sqlx", ".js", "/actions.yaml")
_YAML_TYPES = {"incrementalTable": "incremental", "operation": "operations"}
# A release configuration may override these, and `vars`.
_OVERRIDABLE = ("defaultDatabase", "defaultSchema", "databaseSuffix", "schemaSuffix", "tablePrefix")


@dataclass(frozen=True)
class ProjectFiles:
    """One project in one tree."""

    tree: Tree
    root: str  # with its closing slash
    paths: tuple[str, ...]  # of its definitions and includes, in order
    settings: WorkflowSettings
    dialect: str
    fixed: Mapping[str, object]  # the variables whose value in production the operator has stated


class _Variables(dict[str, Any]):
    """`dataform.projectConfig.vars`. One that the project lacks may still be set at release."""

    def __init__(self, session: "DataformSession", values: Mapping[str, Any]) -> None:
        super().__init__({name: session.setting(name, value) for name, value in values.items()})
        self._session = session

    def __contains__(self, name: object) -> bool:
        return name != "hasOwnProperty"

    def __missing__(self, name: str) -> Any:
        return self._session.setting(name, UNDEFINED)


class DataformSession(Interpreter):
    """One compilation, with some settings given other values than the project's own."""

    def __init__(self, sources: ProjectFiles, overrides: Mapping[str, str]) -> None:
        super().__init__()
        self.sources, self._overrides = sources, overrides
        self.actions: list[DataformAction] = []
        self.failures: dict[str, JavaScriptError] = {}  # by file
        # The other values of settings that would make the code do something else; None if they are not known.
        self.alternatives: dict[tuple[str, str | None], None] = {}
        self.unset: set[str] = set()
        # The arms of conditions and the entries of objects that were chosen, and those that were not.
        self.taken: set[object] = set()
        self.passed_over: dict[object, tuple[Any, VariableScope]] = {}
        self.required: set[str] = set()
        # A call that may have declared actions or changed a value, and that is not followed.
        self.unfollowed: JavaScriptError | None = None
        self._modules: dict[str, Any] = {}
        self._file, self._runaways = "", 0
        self.globals.names |= self._api()
        for path in sources.paths:
            self.start_counting()
            self._file = path
            is_definition = path.startswith(f"{sources.root}definitions/") and path.endswith(COMPILED)
            if is_definition:
                self._load(path)
            elif dirname(path) == f"{sources.root}includes" and path.endswith(".js"):
                self.globals.names.setdefault(splitext(basename(path))[0], self._load(path))

    def start_counting(self) -> None:
        """Each file and action has its own limit. It falls once a few have reached it."""
        self._runaways += self.steps > self.max_steps
        self.steps, self.max_steps = 0, MAX_STEPS if self._runaways < 3 else MAX_STEPS // 100

    def setting(self, name: str, value: Any) -> Any:
        if name in self.sources.fixed or name in self._overrides:
            return {**self._overrides, **self.sources.fixed}[name]
        if value is UNDEFINED:
            self.unset.add(name)

        def note(others: Iterable[object] | None) -> None:
            texts: list[str | None] = (
                [None] if others is None else [one for one in others if isinstance(one, str)]
            )
            # Its own value fits, so one that does not must be tried too.
            if value in texts:
                texts.append(next(one for one in (*_ANY_OTHER, repr(texts)) if one not in texts))
            self.alternatives |= dict.fromkeys((name, text) for text in texts if text != value)

        return Setting(name, value, note)

    def missing(self, name: str) -> Any:
        include = f"{self.sources.root}includes/{name}.js"
        return self._load(include) if include in self.sources.tree.files else super().missing(name)

    def call_unknown(self, function: Unknown, args: list[Any]) -> Any:
        if function.name.startswith(("require", "action", "dataform")) or any(
            isinstance(one, list | dict) or callable(one) for one in args
        ):
            error = JavaScriptError("it calls a package, or other code that is not known")
            error.file, error.line = self.place
            self.unfollowed = self.unfollowed or error
        return super().call_unknown(function, args)

    def note_branch(self, branch: SyntaxNode, scope: VariableScope, is_taken: bool) -> None:
        if is_taken:
            self.taken.add(branch)
        else:
            self.passed_over[branch] = branch, scope

    def note_lookup(self, owner: dict[str, Any], key: str, node: SyntaxNode, scope: VariableScope) -> None:
        if node not in self.taken:
            self.passed_over |= {(node, name): (value, scope) for name, value in owner.items()}
        self.taken |= {node, (node, key)}

    def when(self, condition: Any, then: Any, otherwise: Any = "") -> Any:
        taken, other = (then, otherwise) if self.truth(condition) else (otherwise, then)
        self.taken.add((self.place, described(taken)))
        self.passed_over[self.place, described(other)] = other, self.globals
        return taken

    def _api(self) -> dict[str, Any]:
        values = self.sources.settings.values
        config = values | {name: self.setting(name, values.get(name, UNDEFINED)) for name in _OVERRIDABLE}
        config["vars"] = _Variables(self, self.sources.settings.variables)
        test = BuiltinObject("test")
        test.update(dict.fromkeys(("dataset", "input", "expect", "config"), lambda *_: test))
        api = {
            "publish": partial(self._add, "view"),
            "operate": partial(self._add, "operations"),
            "assert": partial(self._add, "assertion"),
            "declare": partial(self._add, "declaration", ""),
            "test": lambda *_: test,
        }
        others = {name: Unknown(f"dataform.{name}") for name in ("notebook", "jitData", "getContents")}
        return api | others | {"dataform": BuiltinObject("dataform", None, projectConfig=config, **api)}

    def _add(self, type: str, name: Any, given: Any = UNDEFINED) -> BuiltinObject:
        line = self.place[1] if self.place[0] == self._file else 1
        action = DataformAction(self._file, line, {"type": type, "name": name})
        if isinstance(given, dict) or type == "declaration":
            action.configure(given)
        elif given is not UNDEFINED:
            action.set("query", given)
        self.actions.append(action)
        return action.methods()

    def _module_scope(self, path: str) -> VariableScope:
        exports: dict[str, Any] = {}
        names = {"module": {"exports": exports}, "exports": exports, "require": partial(self._require, path)}
        return self.scope(names, path).inner()

    def _require(self, importer: str, written: Any) -> Any:
        name, sources = to_string(plain(written)), self.sources
        path = normpath(join(dirname(importer) if name.startswith(".") else sources.root, name))
        for option in (path, f"{path}.js", f"{path}.json", f"{path}/index.js"):
            if option in sources.tree.files:
                self.required.add(option)
                return self._load(option)
        return Unknown(f"require({name})")

    def _load(self, path: str) -> Any:
        """The file's exports, which are unknown if it cannot be followed."""
        if path not in self._modules:
            scope = self._module_scope(path)
            assert scope.parent
            module = self._modules[path] = scope.parent.names["module"]
            outer, self.unfollowed = self.unfollowed, None
            try:
                self._follow(path, scope, module)
            except JavaScriptError as error:
                self.unfollowed = error
            except UnreadableError as error:
                self.unfollowed = JavaScriptError(error.unreadable.reason, is_thrown=error.is_malformed)
            except (ValueError, RecursionError):
                self.unfollowed = JavaScriptError("it is not valid, or is nested too deeply")
            if self.unfollowed:
                self.failures[path], module["exports"] = self.unfollowed, Unknown(f"require({path})")
            self.unfollowed = outer
        return self._modules[path]["exports"]

    def _follow(self, path: str, scope: VariableScope, module: dict[str, Any]) -> None:
        tree = self.sources.tree
        if path.endswith(".sqlx"):
            self._add_sqlx(path, scope)
        elif path.endswith("/actions.yaml"):
            self._add_listed(path)
        elif path.endswith((".yaml", ".yml")):
            module["exports"] = {"asJson": json.loads(json.dumps(read_yaml(tree, path), default=str))}
        elif path.endswith(".json"):
            module["exports"] = json.loads(read_text(tree, path))
        elif path.endswith(".js"):
            self.run(read_text(tree, path), scope)
        else:
            module["exports"] = {"query": read_text(tree, path), "contents": read_text(tree, path)}

    def _add_sqlx(self, path: str, scope: VariableScope) -> None:
        action = DataformAction(path, 1, {"type": "operations", "name": splitext(basename(path))[0]})
        sqlx = split_sqlx(read_text(self.sources.tree, path))
        if sqlx.config:
            action.line = sqlx.config.line
            action.configure(self.evaluate(sqlx.config.text, scope, sqlx.config.line))
        for block, statements in sqlx.blocks.items():
            action.sql.setdefault(block, []).append(partial(self._filled, sqlx, statements, scope))
        self.actions.append(action)

    def _filled(
        self, sqlx: Sqlx, statements: list[Statement], scope: VariableScope, ctx: dict[str, Any]
    ) -> list[Variant]:
        inner = scope.inner({**ctx, "ctx": ctx}).inner()
        for block in sqlx.js:
            self.run(block.text, inner, block.line)
        return [
            concatenated(
                at_line(to_string(self.evaluate(code.text, inner, code.line)), code.line)
                if code.is_javascript
                else from_line(code.text, code.line)
                for code in statement
            )
            for statement in statements
        ]

    def _add_listed(self, path: str) -> None:
        tree = self.sources.tree
        for one in map(entry, listed(read_yaml(tree, path).get("actions"))):
            for type, config in one.items():
                config = dict(entry(config))
                file = normpath(join(dirname(path), str(config.pop("filename", ""))))
                action = DataformAction(path, one.line, {"type": _YAML_TYPES.get(type, type)})
                action.configure({"name": splitext(basename(file))[0]} | config)
                if file.endswith(".sql") and file in tree.files:
                    self.required.add(file)
                    action.file, action.line = file, 1
                    action.set("query", from_line(read_text(tree, file), 1))
                self.actions.append(action)
