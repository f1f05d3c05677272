"""What one model can see: the views and explores of its included files, refined and extended."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce

from callisto_dagster.readers.lookml.project.parameters import merged
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.patterns import nearness

MAX_EXTENDS = 100

# `view` or `explore`, and a name.
Key = tuple[str, str]

_CONSTANT = re.compile(r"@\{\s*(\w+)\s*\}")
_MAX_CONSTANT_CHARACTERS = 1_000_000


@dataclass(frozen=True, eq=False)
class Resolved:
    """A view or an explore with all that it inherits."""

    name: str
    block: LookmlParameter
    # The blocks that make it up: first its own definition and refinements, then those that it extends.
    parts: tuple[LookmlParameter, ...]
    # Part of it is in a project that we do not have.
    is_open: bool = False
    # The views or explores that it extends, though no file defines them.
    missing: tuple[str, ...] = ()

    @property
    def is_abstract(self) -> bool:
        own = (part for part in self.parts if part.value.lstrip("+") == self.name)
        return any(part.text("extension") == "required" for part in own)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.file for part in self.parts))


@dataclass(eq=False)
class LookmlProject:
    name: str
    folder: str
    # None if it has no manifest, so that we cannot tell whether a constant exists.
    constants: Mapping[str, str] | None = None
    # Each definition in its files, whether or not a model includes it.
    definitions: dict[Key, list[LookmlParameter]] = field(default_factory=dict)

    def with_constants(self, text: str, missing: list[str] | None = None) -> str:
        """A constant with no value is written as a parameter is, `__name__`, and added to `missing`."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in (self.constants or ()) and missing is not None:
                missing.append(found[1])
            return (self.constants or {}).get(found[1], f"__{found[1]}__")

        for _ in range(5):
            if "@{" in text and len(text) < _MAX_CONSTANT_CHARACTERS:
                text = _CONSTANT.sub(value, text)
        return text


@dataclass(eq=False)
class ModelScope:
    """A model, or else a file that no model includes, with the files that it includes in turn."""

    project: LookmlProject
    root: LookmlParameter
    # Every view and explore block, in the order in which refinements apply.
    blocks: Sequence[LookmlParameter]
    files: Sequence[str]
    # It includes files that we do not have, so a name that is not found may still exist.
    is_open: bool
    # It may use any view of its project, since its includes do not say which it means.
    sees_project: bool = False
    # The same scope at the base of the change.
    earlier: "ModelScope | None" = None
    _resolved: dict[Key, Resolved | None] = field(default_factory=dict)

    @property
    def model(self) -> str:
        """Empty for a file that no model includes."""
        name = self.root.file.rpartition("/")[2]
        return name[: -len(".model.lkml")] if name.lower().endswith(".model.lkml") else ""

    @property
    def name(self) -> str:
        return self.model or self.root.file

    @cached_property
    def _blocks(self) -> dict[Key, list[LookmlParameter]]:
        return dict(grouped(((block.key, block.value.lstrip("+")), block) for block in self.blocks))

    def names(self, kind: str) -> list[str]:
        return [name for key, name in self._blocks if key == kind]

    def view(self, name: str) -> Resolved | None:
        return self.find(("view", name))

    def explore(self, name: str) -> Resolved | None:
        return self.find(("explore", name))

    def find(self, key: Key, passed: tuple[Key, ...] = ()) -> Resolved | None:
        if key not in self._resolved:
            if key in passed or len(passed) > MAX_EXTENDS:
                return None
            self._resolved[key] = self._resolve(key, (*passed, key))
        return self._resolved[key]

    def elsewhere(self, key: Key) -> LookmlParameter | None:
        """The project's nearest definition, in a file that may not be included."""
        found = () if self.is_open else self.project.definitions.get(key, ())
        return max(found, key=lambda block: nearness(block.file, self.root.file), default=None)

    def _resolve(self, key: Key, passed: tuple[Key, ...]) -> Resolved | None:
        blocks = self._blocks.get(key, [])
        refinements = [block for block in blocks if block.value.startswith("+")]
        original = next((block for block in blocks if block not in refinements), None)
        original = original or (self.elsewhere(key) if self.sees_project else None)
        own = [original, *refinements] if original else refinements
        if not own:
            return None
        bases = {name: self.find((key[0], name), passed) for one in own for name in one.listed("extends")}
        found = list(filter(None, bases.values()))
        unknown = [name for name in bases if not bases[name]] + ([] if original else [key[1]])
        may_exist = self.is_open or not self.model
        return Resolved(
            key[1],
            _combined(*(base.block for base in found), *own),
            tuple(dict.fromkeys((*own, *(part for base in found for part in base.parts)))),
            bool(unknown) or any(base.is_open for base in found),
            (*(() if may_exist else unknown), *(name for base in found for name in base.missing)),
        )

    @cached_property
    def _aliases(self) -> dict[str, list[LookmlParameter]]:
        """The explores and joins, by the name that each gives its view."""
        explores = (one.block for name in self.names("explore") if (one := self.explore(name)))
        blocks = (block for explore in explores for block in (explore, *explore.all("join")))
        return dict(grouped((alias_of(block), block) for block in blocks))

    def is_alias(self, name: str) -> bool:
        """Whether an explore gives this name to a view, and not simply has a view of this name."""
        return any(view_of(block) != name for block in self._aliases.get(name, ()))

    def view_behind(self, alias: str) -> str | None:
        """The one view that explores know by this other name."""
        views = {view_of(block) for block in self._aliases.get(alias, ())}
        return views.pop() if len(views) == 1 else None

    @cached_property
    def used_views(self) -> set[str]:
        return {view_of(block) for blocks in self._aliases.values() for block in blocks}

    @cached_property
    def joined_by_sql(self) -> set[str]:
        """The views that a join brings in with its own SQL, as for an UNNEST. They have no table."""
        joins = (block for blocks in self._aliases.values() for block in blocks)
        return {view_of(join) for join in joins if join.get("sql") or join.get("sql_table_name")}

    def datagroups(self) -> Iterator[LookmlParameter]:
        return (block for block in self.blocks if block.key == "datagroup")


@lru_cache(maxsize=16_384)
def _combined(*blocks: LookmlParameter) -> LookmlParameter:
    block, name = reduce(merged, blocks), blocks[-1].value.lstrip("+")
    return block if block.value == name else replace(block, value=name)


def alias_of(block: LookmlParameter) -> str:
    """The name by which an explore or a join makes its view known."""
    return block.text("view_name") if block.key == "explore" and block.get("view_name") else block.value


def view_of(block: LookmlParameter) -> str:
    return block.text("from") or block.text("view_name") or block.value
