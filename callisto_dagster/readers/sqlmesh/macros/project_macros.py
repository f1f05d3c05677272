"""The macros under a project's `macros/` folder."""

import re
from collections.abc import Iterable
from functools import cached_property

from callisto_dagster.model.code import Skipped, Unreadable, Variant
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.traversal import reachable
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.templates.blocks import macros_in
from callisto_dagster.readers.part import WORD, UnreadableError, read_text, skim
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.messages import HOLE, HOLE_END, HOLE_START, SET_VARIABLE, ScriptJob
from callisto_dagster.readers.sqlmesh.macros.python_macros import PythonMacros
from callisto_dagster.readers.sqlmesh.macros.variables import RUN_TIME, Variables
from callisto_dagster.readers.sqlmesh.tokens import SqlMeshError, SqlMeshToken, Tokens, name_of, tokenize

_FUNCTIONS = (
    "{% set var = project_variables.get %}{% set blueprint_var = blueprint_variables.get %}"
    "{% macro gateway() %}{{ var('gateway') }}{% endmacro %}"
)
_WHOLE_STRING = re.compile(f"'{HOLE.pattern}'")


class ProjectMacros:
    def __init__(self, tree: Tree, paths: list[str], sandbox: Sandbox, base: "ProjectMacros | None") -> None:
        self._tree, self._paths, self._sandbox, self._base = tree, paths, sandbox, base
        self.problems: list[Unreadable] = []
        self.python = PythonMacros(tree, [path for path in paths if path.endswith(".py")], self.problems)
        self._jinja: dict[str, str] = {}
        for path in (path for path in paths if path.endswith(".sql")):
            try:
                self._jinja |= macros_in(read_text(tree, path))
            except UnreadableError as error:
                self.problems.append(error.unreadable)
            except ValueError as error:
                self.problems.append(Unreadable(path, str(error), "Close it."))

    def defines(self, name: str) -> bool:
        return name in self.python.files

    def used_by(self, words: Iterable[str]) -> tuple[str, str]:
        """For code with these words: the text of the macros that it may call, and a hash of their logic."""
        named = sorted(words)
        jinja = self._jinja_used_by(named)
        python = [name for name in map(str.lower, named) if self.defines(name)]
        texts = [*jinja, *(skim(self._tree, self.python.files[name]) for name in python)]
        return "\n".join(texts), repr_digest(jinja, list(map(self.python.logic, python)))

    def _jinja_used_by(self, words: Iterable[str]) -> list[str]:
        def called(name: str) -> list[str]:
            return [word for word in WORD.findall(self._jinja[name]) if word in self._jinja]

        return [
            self._jinja[name]
            for name in sorted(reachable((one for one in words if one in self._jinja), called))
        ]

    def call(
        self,
        name: str,
        args: list[Tokens],
        keywords: dict[str, Tokens],
        variables: Variables,
        skipped: list[Skipped],
        line: int,
    ) -> list[str]:
        """The SQL that a macro in Python gives."""
        if not self.defines(name):
            is_retired = name in self._retired
            remedy = "Restore it." if is_retired else "Review it yourself."
            raise SqlMeshError(
                f"the macro {code('@' + name)} is not defined", line, remedy, is_refused=is_retired
            )
        start = len(variables.reads)
        results = self.python.call(name, args, keywords, variables, line)
        if settings := variables.reads[start:]:
            what = f"what {code('@' + name)} does for another {code(settings[0])}"
            skipped.append(Skipped(what=what, digest=self.python.logic(name), line=line, remedy=SET_VARIABLE))
        return results

    @cached_property
    def _retired(self) -> set[str]:
        """The base's macros whose names the head's macro files no longer hold."""
        words = {word.lower() for path in self._paths for word in WORD.findall(skim(self._tree, path))}
        return (
            {name.lower() for name in (*self._base.python.files, *self._base._jinja)} - words
            if self._base
            else set()
        )

    def rendered(
        self, block: SqlMeshToken, variables: Variables, skipped: list[Skipped]
    ) -> list[SqlMeshToken]:
        """The tokens of what stands between JINJA_QUERY_BEGIN or JINJA_STATEMENT_BEGIN, and JINJA_END."""
        if not block.text.upper().endswith("JINJA_END"):
            raise SqlMeshError("its Jinja block has no JINJA_END", block.line, "Add one.")
        opening, _, body = block.text[: -len("JINJA_END")].partition(";")
        prelude = _FUNCTIONS + "".join(self._jinja_used_by(WORD.findall(body)))
        local = {name: name_of(one.tokens) for name, one in variables.local.items()}
        configured = {
            spelled: value for name, value in variables.configured.items() for spelled in (name, name.upper())
        }
        values = (
            {name: f"{HOLE_START}{name}{HOLE_END}" for name in RUN_TIME} | dict(variables.configured) | local
        )
        values |= {"project_variables": configured, "blueprint_variables": local}
        fixed = frozenset({*variables.fixed, *local, "blueprint_variables"})
        job = ScriptJob(text=prelude + body, variables=values, fixed_variables=fixed)
        reply = self._sandbox.run(job)

        def file_line(line: int | None) -> int:
            return block.line + opening.count("\n") + max((line or 1) - 1 - prelude.count("\n"), 0)

        if failure := reply.failure:
            raise SqlMeshError(failure.reason, file_line(failure.line), is_refused=failure.certain)
        for name in (*HOLE.findall(reply.text), *reply.undecided):
            if name not in RUN_TIME:
                is_retired = name.partition("(")[0].lower() in self._retired
                reason = f"its template uses {code(name.partition('(')[0])}, which is not defined"
                raise SqlMeshError(reason, block.line, is_refused=is_retired)
        what = "a branch of the template that other variables would take"
        for branch in reply.untaken:
            code_digest = repr_digest(
                branch.key, branch.value, branch.code, self._jinja_used_by(branch.code.split())
            )
            skipped.append(
                Skipped(what=what, digest=code_digest, line=file_line(branch.line), remedy=SET_VARIABLE)
            )
        sql = HOLE.sub(r"@\1", _WHOLE_STRING.sub(r"@\1", reply.text))
        return tokenize(Variant("full", sql, tuple(map(file_line, reply.lines))), variables.dialect)
