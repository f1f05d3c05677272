"""Runs a project's `generate_*_name` macros, and finds out whether they keep the names that they get."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject, quoting
from callisto_dagster.readers.dbt.templates.blocks import builtin_macros
from callisto_dagster.readers.dbt.templates.usage import STRING, jinja_of
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.messages import Failure, Name

NAMING_MACROS = ("generate_database_name", "generate_schema_name", "generate_alias_name")
_SEPARATOR = "\x1f"
_SETTINGS = ("database", "schema", "alias")
# The attributes and keys that code reads of anything but `target`.
_FIELD = re.compile(r"""(?:(?<!target)\.\s*|['"])(\w+)""")
# Code that looks at more of a node than its name, or that takes the name apart by a pattern.
_UNPREDICTABLE = re.compile(
    r"""[.'"](?:unique_id|resource_type|package_name|fqn|path|original_file_path|config|unrendered_config"""
    r"""|tags|meta|columns|description)\b|\bmodules\b"""
)
_ODD_NAMES = ("Ab__c_1", "a", "a_" * 40)
_PUNCTUATED = "a-b c.d$e"


class RelationNaming:
    def __init__(self, project: DbtProject) -> None:
        self._project = project
        self._stopped: Failure | None = None
        self._own_code = cache(self._find_own_code)
        self._fields = cache(
            lambda macro: set(_FIELD.findall(" ".join(map(jinja_of, self._own_code(macro)))))
        )

    def name(self, node: DbtNode) -> Name | Failure:
        parts, model = [], node.as_model()
        for macro, setting in zip(NAMING_MACROS, _SETTINGS, strict=True):
            part = self._part(macro, node.config.get(setting), model)
            if isinstance(part, Failure):
                return part
            parts.append(part)
        return self.named(node, *parts)

    def _part(self, macro: str, setting: object, model: dict[str, Any]) -> str | Failure:
        """A macro gets only those fields of the node that it names, so that most nodes share a reply."""
        if self._stopped:  # It would cost every node as much again.
            return self._stopped
        fields = {"resource_type", *self._fields(macro)}
        if macro == "generate_alias_name":
            if not (self._own_code(macro) or model["version"]):
                return str(setting or model["name"]).strip()
            fields |= {"name", "version"}
        job = {"setting": setting, "node": {key: model[key] for key in model if key in fields}}
        reply = self._project.parse(f"{{{{ {macro}(model.setting, model.node) }}}}", self._project.name, job)
        if reply.failure and reply.failure.stopped:
            self._stopped = reply.failure
        return reply.failure or reply.text.strip()

    def _find_own_code(self, macro: str) -> list[str]:
        """The project's own macros and variables that have a say in the macro's result."""
        builtin = {f"dbt {text}" for text in builtin_macros("dbt").values()}
        return [
            text for text in self._project.symbols.reached_by(f"{{{{ {macro} }}}}") if text not in builtin
        ]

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
        if (names := self._telling_names("generate_alias_name")) is None:
            return False
        names.append(_PUNCTUATED)
        trials = [*_with_settings(names), *((None, name) for name in names)]
        expected = [(alias or name).lower() for alias, name in trials]
        return self._tried("generate_alias_name", trials) == expected

    @cached_property
    def keeps_schemas(self) -> bool:
        """Whether a model's `schema` setting stands in the name of its schema, between underscores."""
        if (names := self._telling_names("generate_schema_name")) is None:
            return False
        trials = _with_settings(names)
        results = self._tried("generate_schema_name", trials)
        return len(results) == len(trials) and all(
            f"_{setting.lower()}_" in f"_{last_word(result)}_"
            for (setting, _), result in zip(trials, results, strict=True)
        )

    def _telling_names(self, macro: str) -> list[str] | None:
        """The names to try the macro on. None if trying would prove too little.

        A macro can treat a name in a special way only by its length, or by a string that the macro or a
        variable holds. So these names are, start with, end with and hold each such string, and one has all.
        """
        own = self._own_code(macro)
        if any(_UNPREDICTABLE.search(jinja_of(text)) for text in own):
            return None
        written = (
            " ".join(re.findall(STRING, jinja_of(text))) if "{% macro" in text else text for text in own
        )
        words = sorted({word for text in written for word in WORD.findall(text)})
        around = (name for word in words for name in (word, f"{word}_x", f"x_{word}", f"x_{word}_x"))
        return [*_ODD_NAMES, "_".join(["x", *words]), *around]

    def _tried(self, macro: str, trials: Sequence[tuple[str | None, str]]) -> list[str]:
        """The result in lower case for each setting and model's name. Empty if the macro fails."""
        call = f"{macro}(setting, {{'name': name}})"
        template = f"{{% for setting, name in model.trials %}}{{{{ {call} }}}}{_SEPARATOR}{{% endfor %}}"
        text = self._project.parse(template, self._project.name, {"trials": trials}).text
        return [result.strip().lower() for result in text.split(_SEPARATOR)[:-1]]


def _with_settings(names: list[str]) -> list[tuple[str, str]]:
    """Each name as a setting, and as the name of a model that has a setting."""
    return [pair for name in names for pair in ((name, "other"), ("other", name))]


def last_word(name: str | None) -> str:
    words = WORD.findall((name or "").lower())
    return words[-1] if words else ""
