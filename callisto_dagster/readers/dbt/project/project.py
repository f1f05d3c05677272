"""A root dbt project: its packages, its target, and the scope in which its templates are rendered."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

from msgspec.structs import replace

from callisto_dagster.model.code import ReadOptions, Unreadable
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.dependencies import NodeDependencies
from callisto_dagster.readers.dbt.project.functions import functions_of
from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.dbt.project.target import Target, choose_target
from callisto_dagster.readers.dbt.templates.symbols import Symbols
from callisto_dagster.readers.dbt.templates.usage import jinja_of
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.messages import DbtJob, Project, RenderResult
from callisto_dagster.readers.yaml_file import Entry, entry, listed

# These packages hold no models, so they cannot explain an unresolved `ref`.
_MACROS_ONLY = frozenset({
    "dbt_utils", "dbt_expectations", "dbt_date", "codegen", "audit_helper", "dbt_external_tables",
    "fivetran_utils", "spark_utils", "dbt_constraints", "automate_dv", "dbt_profiler", "dbt_meta_testing",
    "dbt_unit_testing", "dbt_snow_mask",
})  # fmt: skip


class DbtProject:
    def __init__(
        self,
        root: Package,
        dependencies: NodeDependencies,
        options: ReadOptions,
        sandbox: Sandbox,
        base: "DbtProject | None",
    ) -> None:
        self.root = root
        self.name = root.name
        self.packages = {**dependencies.packages, root.name: root}
        self.options = options
        self.sandbox = sandbox
        self.base = base
        # The packages whose source we lack and that may define models, with their versions.
        self.missing: dict[str, str] = {
            name: version for name, version in dependencies.absent.items() if name not in _MACROS_ONLY
        }
        self.may_have_gained_models: bool = bool(base and self.missing.items() - base.missing.items())
        self.target: Target = base.target if base else self.own_target
        self.dialect = self.target.chosen.dialect
        self.functions = {
            function.name: function
            for package in self.packages.values()
            for function in functions_of(package)
        }
        self.scope = self._scope({**dependencies.unrequested, **self.packages}, dependencies.absent)
        self.symbols = Symbols(
            self.scope,
            {name: f"{found.digest} {jinja_of(found.text)}" for name, found in self.functions.items()},
        )
        for name, function in self.functions.items():
            self.scope.functions[name] = (
                f"{name}__{repr_digest(function.digest, self.symbols.usage(function.text).digest)[:6]}"
            )
        scope = self.scope
        self.settings_digest = repr_digest(
            root.name, scope.target, scope.quoted, scope.dispatch, scope.dialect
        )
        self._key = sandbox.register(scope)
        self._evaluated = cache(lambda text, package: _native(self.parse(text, package), text))
        # A simple metric that shows each measure. The semantic layer fills it in for the head to read.
        self.metric_of_measure: dict[str, str] = {}

    @cached_property
    def has_problems(self) -> bool:
        """Whether a macro file or YAML file cannot be read, and so may define what seems to be missing."""
        return any(package.problems_in(package.property_files) for package in self.packages.values())

    def properties(self, section: str) -> Iterator[tuple[Package, str, Entry]]:
        """Each entry of a YAML section in any package, with its package and file."""
        for package in self.packages.values():
            yield from ((package, path, found) for path, _, found in package.properties(section))

    @cached_property
    def groups(self) -> dict[str, Entry]:
        return {str(group["name"]): group for _, _, group in self.properties("groups")}

    @cached_property
    def function_properties(self) -> set[str]:
        return {path for _, path, _ in self.properties("functions")}

    def refused_files(self) -> Iterator[Unreadable]:
        """The macro and YAML files that dbt could parse at the base, and no longer can."""
        if self.base is None:
            return
        earlier = self.base.packages.values()
        before = {found.file for package in earlier for found in package.problems_in(self.root.changed)}
        known = {path for package in earlier for path in package.property_files}
        for package in (package for package in self.packages.values() if package.base_tree):
            problems = package.problems_in([*package.changed, *package.property_files.keys() - known])
            yield from (
                found for found in problems if found in package.malformed and found.file not in before
            )
            for path in package.macros_by_file.keys() - before:
                is_edited = package.tree.files[path] != self.base.root.tree.files.get(path)
                if is_edited and (problem := self._bad_jinja(path)) and not self.base._bad_jinja(path):
                    yield problem

    def _bad_jinja(self, path: str) -> Unreadable | None:
        for package in self.packages.values():
            for name, text in package.macros_by_file.get(path, {}).items():
                failure = None if name.startswith("materialization__") else self._define(text).failure
                if failure and failure.is_syntax and failure.certain:
                    return Unreadable(path, f"in the macro `{name}`, {failure.reason}", failure.remedy)
        return None

    def _define(self, macro: str) -> RenderResult:
        job = DbtJob(project=self._key, text=macro, package=self.name, parsing=True)
        return self.sandbox.run(job)

    def parse(
        self, text: str, package: str, node: dict[str, Any] | None = None, *, hides_names: bool = False
    ) -> RenderResult:
        """dbt's first pass over a template, in which nothing is known of other resources."""
        return self.sandbox.run(replace(self._first_pass(text, package, node), hides_names=hides_names))

    def declarations(self, text: str, package: str, node: dict[str, Any] | None = None) -> RenderResult:
        """The first pass without its SQL, which may be long."""
        return self.sandbox.run(replace(self._first_pass(text, package, node), wants_text=False))

    def _first_pass(self, text: str, package: str, node: dict[str, Any] | None) -> DbtJob:
        return DbtJob(project=self._key, text=text, package=package, node=node or {}, parsing=True)

    def evaluate(self, value: Any, package: str) -> Any:
        """A value from a YAML file, with any Jinja in it rendered."""
        if isinstance(value, list):
            return [self.evaluate(item, package) for item in value]
        if isinstance(value, dict):
            return {key: self.evaluate(item, package) for key, item in value.items()}
        return self._evaluated(value, package) if is_template(value) else value

    @cached_property
    def own_target(self) -> Target:
        """The target from this side's profile. Rendering uses the base's target on both sides."""
        variables = {"": dict(self.options.variables)}
        scope = Project(
            name="",
            dialect="",
            target=dict.fromkeys(("database", "schema", "type")),
            quoted=(False, False, False),
            variables=variables,
            env=dict(self.options.env),
        )
        key = self.sandbox.register(scope)

        def evaluate(value: Any) -> Any:
            if not is_template(value):
                return value
            job = DbtJob(project=key, text=value, package="", parsing=True)
            return _native(self.sandbox.run(job), "unknown")

        models = [known for id, known in self.options.known_models.items() if f".{self.name}." in id]
        files = [
            known for path, known in self.options.known_files.items() if path.startswith(self.root.owned)
        ]
        dialect = next((known.dialect for known in (*models, *files) if known.dialect), None)
        return choose_target(self.root, self.options, dialect, evaluate)

    def _scope(self, packages: dict[str, Package], absent: dict[str, str]) -> Project:
        settings = self.root.settings
        scope = Project(
            name=self.name,
            dialect=self.dialect,
            target=self.target.values,
            quoted=quoting(settings.get("quoting"), (self.dialect != "snowflake",) * 3),
            macros={name: package.macros for name, package in packages.items()},
            dispatch={
                str(rule.get("macro_namespace")): [str(name) for name in listed(rule.get("search_order"))]
                for rule in map(entry, listed(settings.get("dispatch")))
            },
            variables={name: self._variables(package, packages) for name, package in self.packages.items()},
            env=dict(self.options.env),
            versions={name: package.version for name, package in self.packages.items()},
            fixed_variables=frozenset(self.options.variables),
            package_versions={name: version for name, version in absent.items() if name != "dbt_utils"},
        )
        if self.base:
            scope.retired_macros = _macro_names(self.base.scope) - _macro_names(scope)
            scope.retired_functions = frozenset(self.base.functions.keys() - self.functions.keys())
            scope.retired_variables = frozenset(self.base.scope.variables[self.base.name])
        return scope

    def _variables(self, package: Package, packages: dict[str, Package]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for owner in (package, self.root):
            written = entry(owner.settings.get("vars")) | entry(owner.yaml("vars.yml").get("vars"))
            found |= {name: value for name, value in written.items() if name not in packages}
            found |= entry(written.get(package.name))
        return found | dict(self.options.variables)


def quoting(written: object, default: tuple[bool, ...]) -> tuple[bool, bool, bool]:
    values = (entry(written).get(key) for key in ("database", "schema", "identifier"))
    database, schema, identifier = (
        on if value is None else value is True for value, on in zip(values, default, strict=True)
    )
    return database, schema, identifier


def _macro_names(scope: Project) -> frozenset[str]:
    """Each macro as a template can call it: bare, with its package, or through `adapter.dispatch`."""
    return frozenset(
        called
        for package, macros in scope.macros.items()
        for name in macros
        for short in (name, name.removeprefix("default__"))
        for called in ([short] if package == scope.name else []) + [f"{package}.{short}"]
    )


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def _native(reply: RenderResult, fallback: str) -> Any:
    text = fallback if reply.failure else reply.text.strip()
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)
