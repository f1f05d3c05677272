"""The order of a tree's migrations, and what their tool would say about a change to it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.traversal import postorder
from callisto_dagster.readers.orm.revisions import Revision
from callisto_dagster.readers.part import grouped

Key = tuple[str, str]


class Objection(NamedTuple):
    """Why the tool may stop before it applies anything."""

    why: Unreadable
    is_certain: bool = False


def _keys(revisions: Iterable[Revision]) -> set[Key]:
    """With those that a squashed migration stands for."""
    return {key for one in revisions for key in (one.key, *one.replaces)}


class OrmHistory:
    """The base's migrations are taken to have been applied. `new` are the others, in the order they run."""

    def __init__(self, revisions: Sequence[Revision], base: "OrmHistory | None") -> None:
        self.revisions, self._base = revisions, base
        self.by_key = {one.key: one for one in revisions}
        applied = _keys(base.revisions) if base else set()
        # A squashed migration runs only where those that it stands for are not at hand.
        at_hand = applied | self.by_key.keys()
        unused = {one.key for one in revisions if one.replaces and at_hand.issuperset(one.replaces)}
        waiting = self.by_key.keys() - applied - unused
        earlier = grouped((key, one.key) for one in revisions for key in one.before)
        replacing = {key: one.key for one in revisions for key in one.replaces if key not in self.by_key}

        def needs(key: Key) -> list[Key]:
            one = self.by_key.get(key)
            named = [*(one.replaces if key in unused else one.after), *earlier[key]] if one else []
            return [replacing.get(other, other) for other in named]

        self.new = [self.by_key[key] for key in postorder(sorted(waiting), needs) if key in waiting]

    def objections(self) -> Iterator[Objection]:
        if self._base:
            yield from self._missing(self._base)
            yield from self._twins(self._base)
            yield from self._forks(self._base)

    def _missing(self, base: "OrmHistory") -> Iterator[Objection]:
        present = _keys(self.revisions)
        scopes_before, scopes_now = ({one.scope for one in side.revisions} for side in (base, self))
        for one in self.revisions:
            for scope, name in (key for key in one.after if key not in present):
                is_deleted = (scope, name) in base.by_key
                # Django has the name `__first__`, and apps that are installed from elsewhere.
                is_misnamed = one in self.new and scope in scopes_before and not name.startswith("__")
                if is_deleted or is_misnamed:
                    reason = f"it follows {code(name)}, which is not there"
                    yield Objection(Unreadable(one.path, reason, "Name a migration that exists."), is_deleted)
        for one in base.revisions:
            if one.key not in present and not one.replaces and one.scope in scopes_now:
                reason = "it was already applied, and deleting it undoes nothing"
                yield Objection(Unreadable(one.path, reason, "Restore it, and undo it in a new migration."))

    def _twins(self, base: "OrmHistory") -> Iterator[Objection]:
        old_paths = {one.path for one in base.revisions}
        for (_, name), twins in grouped((one.key, one.path) for one in self.revisions).items():
            for path in sorted(set(twins) - old_paths) if len(twins) > 1 else ():
                yield Objection(
                    Unreadable(path, f"another migration is called {code(name)} too", "Rename one.")
                )

    def _forks(self, base: "OrmHistory") -> Iterator[Objection]:
        """Django refuses an app with two latest migrations. Alembic does unless it is told `heads`."""
        for scope, added in grouped((one.scope, one) for one in self.new).items():
            latest, one = self._latest(scope), added[-1]
            is_meant = not one.after or any(other.is_labelled for other in added)
            if len(latest) > max(len(base._latest(scope)), 1) and not is_meant:
                other = code(min(latest - {one.name}))
                reason = f"neither it nor {other} follows the other, so {one.tool} finds no latest one"
                why = Unreadable(one.path, reason, "Add a migration that merges the two.")
                yield Objection(why, one.tool == "Django")

    def _latest(self, scope: str) -> set[str]:
        """The migrations of one scope that no other follows. A squashed one takes the place of its own."""
        own = [one for one in self.revisions if one.scope == scope]
        squashed = {key: one.key for one in own for key in one.replaces}
        edges = ((squashed.get(key, key), squashed.get(one.key, one.key)) for one in own for key in one.after)
        followed = {earlier for earlier, later in edges if earlier != later}
        return {one.name for one in own if not (one.key in squashed or one.key in followed or one.before)}
