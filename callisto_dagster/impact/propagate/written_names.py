"""The name under which a repository writes a table, and what the parts of such names can tell."""

from dataclasses import dataclass, field

from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.model.code import Definition
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.spelling import ends_with, name_parts
from callisto_dagster.readers.scripts.holes import PARAMETER

DEFAULT_SCHEMAS = ("public", "dbo")
APPLICATION_DATABASES = ("postgres", "mysql", "mariadb", "sqlserver", "mssql", "oracle", "cockroach")


@dataclass
class WrittenName:
    """A table that the repository writes: its name as written, its completed name, and its key."""

    written: str
    writers: dict[tuple[CodeIndex, str], Definition] = field(default_factory=dict)
    # Set if files in several folders have this name, each for a table of its own.
    folder: str | None = None
    full: str = ""
    key: str = ""
    # Those of its writers.
    files: set[str] = field(default_factory=set)

    @property
    def first(self) -> Definition:
        return next(iter(self.writers.values()))

    @property
    def stem(self) -> str:
        return without_parameters(self.written)

    @property
    def is_of_application(self) -> bool:
        """Whether an ORM's migration writes it."""
        return self.first.kind == "migration" and self.first.file.endswith(".py")

    @property
    def is_derived(self) -> bool:
        """Whether a query fills it from other tables."""
        return not self.is_of_application and any(side.reads(one) for (side, _), one in self.writers.items())

    def may_be_another(self, datasets: list[Dataset]) -> bool:
        """Whether only a word such as `users` ties an application's table to one in some other schema."""
        is_plain = "." not in self.written and "_" not in self.written
        is_own = schema_of(self.full) in DEFAULT_SCHEMAS or any(
            d.namespace.startswith(APPLICATION_DATABASES) for d in datasets
        )
        return self.is_of_application and is_plain and not is_own

    def may_fill(self, name: str) -> bool:
        """Whether a parameterised name can mean this table: not with another parameter, nor if upstream."""
        own, other = (f"_{schema_of(one).strip('_')}" for one in (self.full, name))
        if PARAMETER.search(self.full) and not (own.endswith(other) or other.endswith(own)):
            return False
        return not any(name in side.upstream(found) for (side, _), found in self.writers.items())

    def is_filed_under(self, name: str) -> bool:
        """Whether the name's schema is one of the folders above the file."""
        parts = name_parts(name)
        return len(parts) > 1 and any(parts[-2] in file.lower().split("/")[:-1] for file in self.files)


def without_parameters(name: str) -> str:
    """The end of a name, after the last database or schema that is a parameter.

    >>> tuple(map(without_parameters, ["__db__.raw.orders", "db.__schema__.orders", "raw.__x__"]))
    ('raw.orders', 'orders', 'raw.__x__')
    """
    if "__" not in name:
        return name
    parts = name_parts(name)
    unknown = [place for place, part in enumerate(parts[:-1]) if PARAMETER.search(part)]
    return ".".join(parts[max(unknown, default=-1) + 1 :])


def is_stage(name: str) -> bool:
    """A stage's files and a table often have one name."""
    return name.startswith("@")


def schema_of(name: str) -> str:
    return ".".join(name_parts(name)[-2:-1])


def may_be_same(one: str, other: str) -> bool:
    return ends_with(one, other) or ends_with(other, one)
