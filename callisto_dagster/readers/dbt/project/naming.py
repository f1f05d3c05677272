"""Runs a project's `generate_*_name` macros, and finds out whether they keep the names that they get."""

import re
from functools import cached_property

from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject, quoting
from callisto_dagster.readers.dbt.templates.blocks import builtin_macros
from callisto_dagster.readers.dbt.templates.usage import STRING, jinja_of
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.messages import Failure, Name

NAMING_MACROS = ("generate_database_name", "generate_schema_name", "generate_alias_name")
_SEPARATOR = "\x1f"
_NAME = _SEPARATOR.join(
    f"{{{{ {macro}(model.config.{setting}, model) }}}}"
    for macro, setting in zip(NAMING_MACROS, ("database", "schema", "alias"), strict=True)
)
# Code that looks at more of a node than its name, or that takes the name apart by a pattern.
_UNPREDICTABLE = re.compile(
    r"""[.'"](?:unique_id|resource_type|package_name|fqn|path|original_file_path|config|unrendered_config"""
    r"""|tags|meta|columns|description)\b|\bmodules\b"""
)
_ODD_NAMES = ("Ab__c_1", "a", "a_" * 40)


class Naming:
    def __init__(self, project: DbtProject) -> None:
        self._project = project
        self._stopped: Failure | None = None

    def name(self, node: DbtNode) -> Name | Failure:
        """Macros that had to be stopped once are not run again."""
        if not self._stopped:
            reply = self._project.parse(_NAME, self._project.name, node.as_model())
            parts = [part.strip() for part in reply.text.split(_SEPARATOR)]
            if len(parts) == len(NAMING_MACROS):
                return self.named(node, *parts)
            if not (reply.failure and reply.failure.stopped):
                return reply.failure or Failure("its name is not valid", "Fix the macro.")
            self._stopped = reply.failure
        return self._stopped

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
        calls = ("generate_alias_name(name, {'name': 'other'})", "generate_alias_name(none, {'name': name})")
        results = map(self._tried, calls)
        return all(found is not None and all(given == name for given, name in found) for found in results)

    @cached_property
    def keeps_schemas(self) -> bool:
        """Whether a model's `schema` setting stands in the name of its schema, between underscores."""
        found = self._tried("generate_schema_name(name, {'name': 'other'})")
        return found is not None and all(f"_{given}_" in f"_{last_word(name)}_" for given, name in found)

    def _tried(self, call: str) -> list[tuple[str, str]] | None:
        """Each name that the call was tried on, with its result. None if trying would prove too little.

        A macro can treat a name in a special way only by its length, or by a string that the macro or a
        variable holds. So it is tried on names that are, start with, end with and hold each such string.
        """
        builtin = {f"dbt {text}" for text in builtin_macros("dbt").values()}
        own = [text for text in self._project.symbols.reached_by(f"{{{{ {call} }}}}") if text not in builtin]
        if any(_UNPREDICTABLE.search(jinja_of(text)) for text in own):
            return None
        written = (
            " ".join(re.findall(STRING, jinja_of(text))) if "{% macro" in text else text for text in own
        )
        words = sorted({word for text in written for word in WORD.findall(text)})
        names = [
            *_ODD_NAMES,
            *(name for word in words for name in (word, f"{word}_x", f"x_{word}", f"x_{word}_x")),
        ]
        template = f"{{% for name in model.names %}}{{{{ {call} }}}}{_SEPARATOR}{{% endfor %}}"
        results = self._project.parse(template, self._project.name, {"names": names}).text.split(_SEPARATOR)[
            :-1
        ]
        if len(results) != len(names):
            return None
        return [(name.lower(), result.strip().lower()) for name, result in zip(names, results, strict=True)]


def last_word(name: str | None) -> str:
    words = WORD.findall((name or "").lower())
    return words[-1] if words else ""
