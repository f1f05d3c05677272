"""What dbt refuses in a project's config, access rules and graph. Each rule follows dbt-core 1.11."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from difflib import get_close_matches
from functools import cached_property

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.checks.generic_tests import ColumnCheck
from callisto_dagster.readers.dbt.project.graph import called
from callisto_dagster.readers.dbt.project.locations import SettingLocations, is_enabled
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.package import DEPENDENCY_FILES, Package
from callisto_dagster.readers.dbt.settings.incremental import strategy_of
from callisto_dagster.readers.dbt.settings.names import MATERIALIZATIONS, STRATEGIES
from callisto_dagster.readers.dbt.templates.usage import keys_in, literals
from callisto_dagster.readers.sql_text import without_comments
from callisto_dagster.readers.yaml_file import Entry, entry, listed

_CHOICES = {
    "access": ("private", "protected", "public"),
    "on_configuration_change": ("apply", "continue", "fail"),
}
_BATCH_SIZES = ("hour", "day", "month", "year")
_CONSTRAINT_TYPES = ("check", "not_null", "unique", "primary_key", "foreign_key", "custom")
_BUILT_IN_TESTS = ("unique", "not_null", "accepted_values", "relationships")
# These adapters write `create table ... as ( SQL )`.
_WRAPPING = ("snowflake", "bigquery", "postgres", "redshift", "duckdb")


@dataclass(frozen=True)
class Violation:
    """Something that makes dbt refuse the project."""

    name: str  # of what is refused
    why: Unreadable
    node: DbtNode | None = None  # the model, seed, snapshot or test that fails, if it is one
    cycle: tuple[DbtNode, ...] = ()


def violation_in(package: Package, path: str, found: Entry, reason: str, remedy: str) -> Violation:
    """A violation in something that only YAML defines, such as an exposure."""
    return Violation(str(found["name"]), Unreadable(package.label + path, reason, remedy, found.line))


class ProjectRules:
    def __init__(self, selection: NodeSelection, locations: SettingLocations) -> None:
        self._selection = selection
        self._graph = selection.graph
        self._project = selection.graph.project
        self._locations = locations

    def of_nodes(self) -> Iterator[Violation]:
        for node in self._selection.enabled:
            # The config of a template that cannot be run may be incomplete.
            for key, reason in () if node.failure or node.kind == "source" else self._of_config(node):
                file, line = self._locations.of_config(node, key)
                said = reason if file == node.file else f"{reason} (see {file})"
                why = Unreadable(node.file, said, "Fix the setting.", line if file == node.file else None)
                yield Violation(node.name, why, node)
            if self._ends_statement(node):
                reason = "it ends in a semicolon, and dbt puts its SQL in parentheses"
                line = node.text.rstrip().count("\n") + 1
                yield Violation(node.name, Unreadable(node.file, reason, "Remove the semicolon.", line), node)
            if self._access_error(node.keys, node.package, node.group) and (
                hidden := self._access_error(self._graph.parsed_keys(node), node.package, node.group)
            ):
                yield Violation(node.name, Unreadable(node.file, hidden, "Widen its `access`."), node)
        yield from self._cycles()

    def of_readers(self) -> Iterator[Violation]:
        """Exposures and semantic models, whose `ref` must lead to a model that they have access to."""
        for package in self._project.packages.values():
            for section, setting in (("exposures", "depends_on"), ("semantic_models", "model")):
                for path, _, found in package.properties(section):
                    keys = keys_in(found.get(setting))
                    group = entry(found.get("config")).get("group") or found.get("group")
                    if section == "exposures":
                        reason = self._missing_error(keys) or self._access_error(keys, package, None)
                    elif group or not self._project.root.settings.get("semantic-models"):
                        reason = self._access_error(keys, package, group)
                    else:  # its folder may give it a group
                        continue
                    if reason and is_enabled(self._project, package, section, path, found):
                        yield violation_in(package, path, found, reason, "Change the reference.")

    def of_tests(self, tests: list[ColumnCheck]) -> Iterator[Violation]:
        """Generic tests that are undefined, or that read a model which their subject's group may not."""
        undefined = set(filter(self._is_undefined, {test.name for test in tests}))
        for test in (test for test in tests if not test.subject.enabled_by):
            subject = test.subject
            if test.name in undefined:
                reason, remedy = f"the test `{test.name}` is not defined", "Define it, or remove its uses."
            elif test.other and (hidden := self._access_error([test.other], subject.package, subject.group)):
                reason, remedy = hidden, "Widen its `access`."
            else:
                continue
            yield Violation(f"{test.name}_{subject.name}", Unreadable(test.file, reason, remedy, test.line))

    def _ends_statement(self, node: DbtNode) -> bool:
        chosen, built_as = self._project.target.chosen, node.materialization
        is_wrapped = built_as in ("table", "incremental") or (
            built_as == "view" and chosen.dialect != "bigquery"
        )
        return (
            node.text.rstrip().endswith(";")
            and is_wrapped
            and chosen.dialect in _WRAPPING
            and not (chosen.is_guessed or node.path.endswith(".py"))
            and without_comments(node.text).rstrip().endswith(";")
            and not self._has_macro(f"materialization__{built_as}")
        )

    def _is_undefined(self, test: str) -> bool:
        package, dot, name = test.rpartition(".")
        scope, macro = self._project.scope, f"test_{name}"
        if name in _BUILT_IN_TESTS or self._has_macro(macro):
            return False
        if f"{package}{dot}{macro}" in scope.retired_macros:
            return not self._project.may_have_gained_models and package in ("", *scope.macros)
        asks_for_none = not any(self._project.root.yaml(file) for file in DEPENDENCY_FILES)
        is_at_hand = package in self._project.packages or (asks_for_none and not package)
        return is_at_hand and self._graph.is_complete

    def _has_macro(self, name: str) -> bool:
        return any(name in macros for macros in self._project.scope.macros.values())

    def _missing_error(self, keys: Iterable[str]) -> str | None:
        gone = next(filter(self._graph.is_gone, keys), None)
        return gone and f"its `{gone.partition(':')[0]}` names {code(called(gone))}, which does not exist"

    def _access_error(self, keys: list[str], package: Package, group: object) -> str | None:
        for model in map(self._graph.find, keys):
            if model is None or model.kind != "model" or model.access == "public":
                continue
            theirs = model.package
            is_installed = self._project.packages.get(theirs.name) is theirs
            if theirs is not package and (
                not is_installed
                or (theirs is not self._project.root and theirs.settings.get("restrict-access"))
            ):
                return f"it reads {code(model.name)}, which the project `{theirs.name}` does not make public"
            if model.access == "private" and (not group or group != model.group):
                return f"it reads {code(model.name)}, which is private to its group"
        return None

    def _of_config(self, node: DbtNode) -> Iterator[tuple[str, str]]:
        """Pairs of a setting and what is wrong with it."""
        if node.group and node.group not in self._project.groups and self._graph.is_complete:
            yield "group", f"its group {code(node.group)} is not declared"
        if node.kind == "snapshot":
            yield from _of_snapshot(node)
        if node.kind != "model":
            return
        for key, choices in _CHOICES.items():
            if _written(node, key) not in (None, *choices):
                yield key, f"its `{key}` is none of {_listed(choices)}"
        if node.access == "public" and node.materialization == "ephemeral":
            yield "access", "an ephemeral model cannot be public"
        versions = [str(entry(version).get("v")) for version in listed(node.properties.get("versions"))]
        if node.version and str(node.properties.get("latest_version", node.version)) not in versions:
            yield "latest_version", "its `latest_version` is not among its versions"
        if node.has_contract:
            yield from self._of_contract(node)
        yield from self._of_build(node)

    def _of_build(self, node: DbtNode) -> Iterator[tuple[str, str]]:
        strategy = strategy_of(node, self._project.dialect)
        for key, name, known, macro in (
            ("materialized", node.materialization, MATERIALIZATIONS, "materialization__{}"),
            ("incremental_strategy", strategy, STRATEGIES, "get_incremental_{}_sql"),
        ):
            # Adapters add names of their own, so only a near miss of a common one counts as a mistake.
            is_misspelt = name and name not in known and get_close_matches(name, known, cutoff=0.75)
            if is_misspelt and not self._has_macro(macro.format(name)) and self._graph.has_all_macros:
                yield key, f"nothing defines its `{key}`, `{name}`"
        if strategy == "microbatch" and self._runs_batches:
            yield from _of_microbatch(node)
        if strategy == "merge" and all(
            map(node.config.get, ("merge_update_columns", "merge_exclude_columns"))
        ):
            yield "merge_exclude_columns", "it sets both `merge_update_columns` and `merge_exclude_columns`"

    def _of_contract(self, node: DbtNode) -> Iterator[tuple[str, str]]:
        policy = node.config.get("on_schema_change")
        if node.materialization == "incremental" and policy not in ("append_new_columns", "fail"):
            needed = "`append_new_columns` or `fail`"
            yield "on_schema_change", f"with a contract, its `on_schema_change` must be {needed}"
        names = [str(column["name"]) for column in node.columns]
        # On BigQuery a struct takes its type from its fields.
        structs = {name.partition(".")[0] for name in names if "." in name}
        for name, column in zip(names, node.columns, strict=True):
            if not column.get("data_type") and name.partition(".")[0] not in structs:
                yield "contract", f"its contract gives `{name}` no `data_type`"
        for holder in (node.properties, *node.columns):
            for constraint in map(entry, listed(holder.get("constraints"))):
                if constraint.get("type") not in _CONSTRAINT_TYPES:
                    yield "contract", f"a constraint's `type` is none of {_listed(_CONSTRAINT_TYPES)}"
                elif gone := self._missing_error(literals(str(constraint.get("to"))).keys):
                    yield "contract", f"in a foreign key, {gone}"

    def _cycles(self) -> Iterator[Violation]:
        for cycle in self._selection.cycles():
            for at, node in enumerate(cycle):
                path = " → ".join(code(step.name) for step in (*cycle[at:], *cycle[: at + 1]))
                why = Unreadable(node.file, f"it is in a cycle of refs: {path}", "Remove one of the refs.")
                yield Violation(node.name, why, node, tuple(cycle))

    @cached_property
    def _runs_batches(self) -> bool:
        """Whether dbt's microbatch rules apply. With a custom strategy they do only if a flag says so."""
        root = self._project.root
        flag = entry(root.settings.get("flags")).get(
            "require_batched_execution_for_custom_microbatch_strategy"
        )
        return flag is True or "get_incremental_microbatch_sql" not in root.macros


def _written(node: DbtNode, key: str) -> object:
    """A setting's value if it is a literal. One that a template computes may differ in production."""
    value = node.config.get(key, node.properties.get(key))
    if value is None or "{" in str(value):
        return None
    layers = [literals(node.text).config, entry(node.properties.get("config")), node.properties]
    layers += node.package.config_layers(node.kind, node.fqn)
    return value if any(layer.get(key) == value for layer in layers) else None


def _of_microbatch(node: DbtNode) -> Iterator[tuple[str, str]]:
    for key in ("event_time", "begin", "batch_size"):
        if key not in node.config:
            yield "incremental_strategy", f"a microbatch model needs `{key}`"
    if _written(node, "batch_size") not in (None, *_BATCH_SIZES):
        yield "batch_size", f"its `batch_size` is none of {_listed(_BATCH_SIZES)}"
    if not isinstance(_written(node, "lookback"), int | None):
        yield "lookback", "its `lookback` is not a whole number"
    begin = _written(node, "begin")
    try:
        if not isinstance(begin, date | None):
            datetime.fromisoformat(str(begin))
    except ValueError:
        yield "begin", "its `begin` is not a date in ISO format"


def _of_snapshot(node: DbtNode) -> Iterator[tuple[str, str]]:
    strategy = node.config.get("strategy")
    needed = ["strategy", "unique_key"]
    needed += {"check": ["check_cols"], "timestamp": ["updated_at"]}.get(str(strategy), [])
    for key in needed:
        if key not in node.config:
            yield "strategy", f"the snapshot needs `{key}`"
    if strategy == "timestamp" and node.config.get("check_cols"):
        yield "check_cols", "a snapshot by timestamp cannot have `check_cols`"
    checked = _written(node, "check_cols")
    if strategy == "check" and isinstance(checked, str) and checked != "all":
        yield "check_cols", "its `check_cols` is neither a list nor `all`"


def _listed(choices: tuple[str, ...]) -> str:
    return ", ".join(f"`{choice}`" for choice in choices)
