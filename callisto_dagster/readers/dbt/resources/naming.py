"""Runs a project's `generate_*_name` macros, and finds out whether they keep the names that they get."""

import re
from functools import cache, cached_property
from typing import Any

from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject, quoting
from callisto_dagster.readers.dbt.templates.blocks import builtin_macros
from callisto_dagster.readers.dbt.templates.usage import jinja_of
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.messages import HIDDEN_NAME, Failure, Name

NAMING_MACROS = ("generate_database_name", "generate_schema_name", "generate_alias_name")
_SETTINGS = ("database", "schema", "alias")
# The attributes and keys that code reads of anything but `target`.
_FIELD = re.compile(r"""(?:(?<!target)\.\s*|['"])(\w+)""")
_ANY_SETTING, _ANY_NAME = f"1{HIDDEN_NAME}1", f"2{HIDDEN_NAME}2"
_KINDS = ("model", "snapshot", "seed")
# The fields of a node that `_model` lacks. A macro that names one is run for each node.
_OTHER_FIELDS = (
    "unique_id", "package_name", "fqn", "path", "original_file_path", "config", "unrendered_config", "tags",
    "meta", "columns", "description",
)  # fmt: skip


class RelationNaming:
    def __init__(self, project: DbtProject) -> None:
        self._project = project
        self._stopped: Failure | None = None
        self._fields = cache(self._find_fields)
        self._pattern = cache(self._find_pattern)
        self._exact_pattern = cache(self._find_exact_pattern)

    def name(self, node: DbtNode) -> Name | Failure:
        parts = []
        for macro, setting in zip(NAMING_MACROS, _SETTINGS, strict=True):
            part = self._part(macro, node.config.get(setting), node)
            if isinstance(part, Failure):
                return part
            parts.append(part)
        return self.named(node, *parts)

    def _part(self, macro: str, setting: object, node: DbtNode) -> str | Failure:
        """The macro is not run for a node if a pattern gives its result."""
        is_plain = WORD.fullmatch(node.name) and (
            setting is None or (type(setting) is str and WORD.fullmatch(setting))
        )
        if is_plain and not node.version and not self._stopped:
            pattern = self._exact_pattern(macro, node.kind, setting is not None)
            if pattern is not None:
                return _filled(pattern, str(setting), node.name)
        return self._run(macro, setting, node.as_model())

    def _run(
        self, macro: str, setting: object, model: dict[str, Any], *, hides_names: bool = False
    ) -> str | Failure:
        """A macro gets only those fields of the node that it names, so that many nodes share a reply."""
        if self._stopped:  # It would cost every node as much again.
            return self._stopped
        job = {"setting": setting, "node": {key: model[key] for key in model if key in self._fields(macro)}}
        call = f"{{{{ {macro}(model.setting, model.node) }}}}"
        reply = self._project.parse(call, self._project.name, job, hides_names=hides_names)
        if reply.failure and reply.failure.stopped:
            self._stopped = reply.failure
        return reply.failure or reply.text.strip()

    def _find_pattern(self, macro: str, kind: str, has_setting: bool) -> str | None:
        """What the macro gives for any setting and name, letter case aside. None if it may tell some apart.

        The sandbox fails as soon as the macro looks into either, so one run shows what every run does.
        """
        if not self._fields(macro).isdisjoint(_OTHER_FIELDS):
            return None
        setting = _ANY_SETTING if has_setting else None
        found = self._run(macro, setting, _model(kind, _ANY_NAME), hides_names=True)
        return None if isinstance(found, Failure) else found

    def _find_exact_pattern(self, macro: str, kind: str, has_setting: bool) -> str | None:
        """The pattern, if the macro keeps letter case too."""
        if (pattern := self._pattern(macro, kind, has_setting)) is None:
            return None
        found = self._run(macro, "Ab" if has_setting else None, _model(kind, "Cd"))
        return pattern if found == _filled(pattern, "Ab", "Cd") else None

    def _find_fields(self, macro: str) -> set[str]:
        """The fields of a node that the project's own macros may read for this one."""
        builtin = {f"dbt {text}" for text in builtin_macros("dbt").values()}
        own = (text for text in self._project.symbols.reached_by(f"{{{{ {macro} }}}}") if text not in builtin)
        always = ["name", "version"] if macro == "generate_alias_name" else []
        return {"resource_type", *always, *_FIELD.findall(" ".join(map(jinja_of, own)))}

    def named(self, node: DbtNode, database: str = "", schema: str = "", identifier: str = "") -> Name:
        database, schema, identifier = (
            "" if part == "None" else part for part in (database, schema, identifier)
        )
        target = self._project.target.values
        return Name(
            str(node.config.get("target_database") or database or target["database"]),
            str(node.config.get("target_schema") or schema or target["schema"]),
            identifier or node.name,
            quoting(node.config.get("quoting"), self._project.scope.quoted),
        )

    @cached_property
    def keeps_aliases(self) -> bool:
        """Whether a table is called by its model's alias, or by the model's name if it has none."""
        return all(
            self._pattern("generate_alias_name", kind, has_alias)
            == (_ANY_SETTING if has_alias else _ANY_NAME)
            for kind in _KINDS
            for has_alias in (True, False)
        )

    @cached_property
    def keeps_schemas(self) -> bool:
        """Whether a model's `schema` setting stands in the name of its schema, between underscores."""
        pattern = self._pattern("generate_schema_name", "model", True)
        return f"_{_ANY_SETTING}_" in f"_{last_word(pattern)}_"


def _model(kind: str, name: str) -> dict[str, Any]:
    """As `DbtNode.as_model` has a node with no version, before its table has a name."""
    unset = dict.fromkeys(("source_name", "version", "database", "schema"))
    return {"name": name, "resource_type": kind, "alias": name, "identifier": name, **unset}


def _filled(pattern: str, setting: str, name: str) -> str:
    return name.join(part.replace(_ANY_SETTING, setting) for part in pattern.split(_ANY_NAME))


def last_word(name: str | None) -> str:
    words = WORD.findall((name or "").lower())
    return words[-1] if words else ""
