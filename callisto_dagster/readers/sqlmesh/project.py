"""What all the files of one project share: its config, its macros and its external models."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from callisto_dagster.model.code import (
    ChosenDialect,
    ColumnsOf,
    DeclaredColumn,
    Definition,
    Kind,
    ReadOptions,
    Rendering,
    Unreadable,
)
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import name_parts, respell
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dialects import DEFAULT
from callisto_dagster.readers.lines import at_line
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.patterns import matcher
from callisto_dagster.readers.sqlmesh.config import SqlMeshConfig
from callisto_dagster.readers.sqlmesh.macros.builtins import MacroTables
from callisto_dagster.readers.sqlmesh.macros.expander import Expander
from callisto_dagster.readers.sqlmesh.macros.project_macros import ProjectMacros
from callisto_dagster.readers.sqlmesh.macros.variables import Variable, Variables
from callisto_dagster.readers.sqlmesh.tokens import SqlMeshError, SqlMeshToken, Tokens, text_of, tokenize
from callisto_dagster.sql import dialect_name


@dataclass
class SqlMeshProject:
    tree: Tree
    root: str  # with its closing slash
    paths: list[str]
    config: SqlMeshConfig
    macros: ProjectMacros
    options: ReadOptions
    base: "SqlMeshProject | None"  # the same project at the base of a change
    external_columns: dict[str, Sequence[DeclaredColumn]] = field(default_factory=dict)  # by table
    tables: set[str] = field(default_factory=set)  # all that it or its base builds or lists
    has_unread_audits: bool = False

    def files(self, folder: str, *suffixes: str) -> list[str]:
        is_ignored = matcher(self.config.ignore_patterns)
        inside = (
            path for path in self.paths if path.startswith(self.root + folder) and path.endswith(suffixes)
        )
        return [path for path in inside if not is_ignored(path.removeprefix(self.root))]

    @cached_property
    def dialect(self) -> ChosenDialect:
        written = self.config.model_defaults.get("dialect")
        return self.dialect_named(written) or (
            ChosenDialect(self.options.dialect, "option") if self.options.dialect else DEFAULT
        )

    def dialect_named(self, written: object) -> ChosenDialect | None:
        try:
            return ChosenDialect(dialect_name(str(written).partition(",")[0]), "profile") if written else None
        except InputError:
            return None

    @cached_property
    def variables(self) -> dict[str, object]:
        return self.config.variables | {name.lower(): value for name, value in self.options.variables.items()}

    def table(self, written: str, dialect: str) -> str:
        """Our spelling of a table's name, with the configured database if it gives none."""
        name = respell(written.replace("`", "") if dialect == "bigquery" else written, dialect)
        database = self.options.default_db
        return f"{respell(database, dialect)}.{name}" if database and len(name_parts(name)) == 2 else name

    def definition(
        self, id: str, kind: Kind, name: str, file: str, line: int, chosen: ChosenDialect
    ) -> Definition:
        database = self.options.default_db
        return Definition(
            id=id,
            kind=kind,
            name=name,
            file=file,
            line=line,
            fingerprint="",
            dialect=chosen.dialect,
            dialect_source=chosen.source,
            default_db=respell(database, chosen.dialect) if database else None,
        )

    def expander(
        self,
        dialect: str,
        local: Mapping[str, Tokens],
        columns_of: ColumnsOf = lambda _: None,
        forced: Mapping[str, bool] | None = None,
    ) -> Expander:
        def columns(name: Tokens) -> Sequence[DeclaredColumn] | None:
            table = self.table(text_of(name), dialect)
            found = self.external_columns.get(table) or columns_of(table)
            if found is None and table not in self.tables:
                raise LookupError(table)
            return found

        retired = frozenset(self.base.variables.keys() - self.variables.keys() if self.base else ())
        fixed = frozenset(map(str.lower, self.options.variables))
        given = ChainMap({name: Variable(tokens) for name, tokens in local.items()})
        variables = Variables(dialect, self.variables, fixed, retired, given)
        return Expander(variables, self.macros, MacroTables(dialect, columns), forced or {})

    def expanded(self, expander: Expander, statements: Iterable[Tokens]) -> list[list[SqlMeshToken]]:
        """The statements with their Jinja and their macros expanded. Those that give nothing are empty."""
        try:
            return [
                expander.expand(
                    self.macros.rendered(one[0], expander.variables, expander.skipped)
                    if one[0].kind == "jinja"
                    else one
                )
                for one in statements
            ]
        except RecursionError:
            raise SqlMeshError("its macros are nested too deeply", None, "Simplify them.") from None

    def context_of(self, text: str) -> str:
        """A hash of the variables, macros and external models that code with this text may use."""
        macros, logic = self.macros.used_by(set(WORD.findall(text)))
        words = set(WORD.findall(f"{text} {macros}".lower()))
        used = {name: self.variables[name] for name in sorted(words & self.variables.keys())}
        externals = self.external_columns.items() if not words.isdisjoint(("star", "union")) else ()
        listed = [
            (table, [one.name for one in columns])
            for table, columns in externals
            if name_parts(table)[-1] in words
        ]
        return repr_digest(logic, used, listed)


def tokens_at(sql: str, line: int, dialect: str) -> list[SqlMeshToken]:
    return tokenize(at_line(sql, line), dialect)


def failed(error: SqlMeshError, file: str, logic: str) -> Rendering:
    why = Unreadable(file, error.reason, error.remedy, error.line)
    return Rendering(broken=why, logic=logic) if error.is_refused else Rendering(unreadable=why, logic=logic)
