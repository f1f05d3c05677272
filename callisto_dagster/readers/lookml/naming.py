"""Decides which views and explores are reported, and under what names, alike on both sides of a change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from callisto_dagster.readers.lookml.project.projects import Projects
from callisto_dagster.readers.lookml.project.scope import Key, ModelScope, Resolved
from callisto_dagster.readers.part import grouped

# The files that make up a view in some model. Models that refine it differently have different versions.
Version = tuple[str, ...]


@dataclass(frozen=True)
class NamedConsumer:
    name: str
    scope: ModelScope
    found: Resolved


class ConsumerNaming:
    """`sides` are the base and the head, or one tree."""

    def __init__(self, sides: Sequence[Projects]) -> None:
        self.consumers: list[list[NamedConsumer]] = [[] for _ in sides]
        self._names: dict[tuple[ModelScope, Key], str] = {}
        views, explores = (_by_name(sides, kind) for kind in ("view", "explore"))
        for name, scopes in views.items():
            for number, groups in enumerate(_versions(name, scopes)):
                self._add(("view", name), groups, is_alone=number == 0)
        for name, scopes in explores.items():
            by_model = _by_model(name, scopes)
            models = sorted({model for side in by_model for model in side}, key=lambda one: (not one, one))
            for model in models:
                is_alone = model == models[0] and not any(models[1:])
                self._add(("explore", name), [side[model][:1] for side in by_model], is_alone=is_alone)

    def name_of(self, scope: ModelScope, key: Key) -> str | None:
        return self._names.get((scope, key))

    def _add(self, key: Key, groups: Sequence[Sequence[ModelScope]], *, is_alone: bool) -> None:
        """`groups` has, for each side, the scopes that share this consumer."""
        first = next(scope for group in groups for scope in group)
        name = " ".join(key) if is_alone else f"{' '.join(key)} in {first.model or _stem(first.name)}"
        # Its fields are read in a scope that uses it, and in the same one on both sides if there is one.
        using = {scope.name for group in groups for scope in group if key[1] in scope.used_views}
        shared = set.intersection(*({scope.name for scope in group} for group in groups))
        for consumers, group in zip(self.consumers, groups, strict=True):
            self._names |= {(scope, key): name for scope in group}
            scope = max(group, key=lambda one: (one.name in shared, one.name in using), default=None)
            if scope and (found := scope.find(key)):
                consumers.append(NamedConsumer(name, scope, found))


def _stem(path: str) -> str:
    return path.removesuffix(".lkml").removesuffix(".view").replace("/", " ").replace(".", " ")


def _by_name(sides: Sequence[Projects], kind: str) -> dict[str, list[list[ModelScope]]]:
    """The scopes of each side that have each name. One that is only there to be extended is left out."""
    found: dict[str, list[list[ModelScope]]] = defaultdict(lambda: [[] for _ in sides])
    blocks = (block for side in sides for file in side.files.values() for block in file.all(kind))
    extended = {name for block in blocks for name in block.listed("extends")}
    for place, side in enumerate(sides):
        for scope in side.scopes:
            for name in scope.names(kind):
                resolved = scope.find((kind, name))
                if resolved and not (resolved.is_abstract and name in extended):
                    found[name][place].append(scope)
    return found


def _by_model(name: str, sides: list[list[ModelScope]]) -> list[dict[str, list[ModelScope]]]:
    """Looker knows an explore by its model. A file that a model includes on any side is that model's."""
    files = {scope: found.files[0] for side in sides for scope in side if (found := scope.explore(name))}
    included = {file for scope, file in files.items() if scope.model}
    return [
        grouped((one.model, one) for one in side if one.model or files[one] not in included) for side in sides
    ]


def _versions(name: str, sides: list[list[ModelScope]]) -> Iterator[list[list[ModelScope]]]:
    """Groups the scopes in which a view is the same, on every side. The plainest version comes first."""
    versions = [{scope.name: _version(scope, name) for scope in side} for side in sides]
    everywhere = [one for one in versions[0] if all(one in side for side in versions)]
    groups = sorted(
        {tuple(side[one] for side in versions) for one in everywhere}, key=lambda g: (len(g[0]), g)
    )
    # A version that only scopes of one side have, as after a file was moved, is paired with another such.
    left = [sorted(set(side.values()) - {group[at] for group in groups}) for at, side in enumerate(versions)]
    same = [one for one in left[0] if all(one in side for side in left)]
    groups += [tuple(one for _ in sides) for one in same]
    groups += zip_longest(*([one for one in side if one not in same] for side in left), fillvalue=())

    def group_of(scope: ModelScope, at: int) -> tuple[Version, ...]:
        if all(scope.name in side for side in versions):
            return tuple(side[scope.name] for side in versions)
        return next(group for group in groups if group[at] == versions[at][scope.name])

    members = [grouped((group_of(scope, at), scope) for scope in side) for at, side in enumerate(sides)]
    return ([side[group] for side in members] for group in groups)


def _version(scope: ModelScope, name: str) -> Version:
    view = scope.view(name)
    return view.files if view else ()
