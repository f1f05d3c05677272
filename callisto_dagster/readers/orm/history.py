"""The order of a tree's migrations, and what their tool would say about a change to it."""

from collections.abc import Iterator, Sequence

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.traversal import postorder
from callisto_dagster.readers.orm.revisions import Revision
from callisto_dagster.readers.part import grouped

Key = tuple[str, str]


class History:
    """The base's migrations are taken to have been applied, so `order` starts with them, as they were."""

    def __init__(self, revisions: Sequence[Revision], base: "History | None") -> None:
        self.revisions, self._base = revisions, base
        self.by_key = {one.key: one for one in revisions}
        self.applied: list[Revision] = base.order if base else []
        known = {
            key
            for one in (*self.applied, *(base.revisions if base else ()))
            for key in (one.key, *one.replaces)
        }
        # A squashed migration stands for others, and runs only where they are not at hand.
        self.squashed = [
            one for one in revisions if one.replaces and known.union(self.by_key).issuperset(one.replaces)
        ]
        waiting = {
            key: one for key, one in self.by_key.items() if key not in known and one not in self.squashed
        }
        earlier = grouped((key, one.key) for one in revisions for key in one.before)
        replacing = {key: one.key for one in revisions for key in one.replaces if key not in self.by_key}

        def needs(key: Key) -> list[Key]:
            one = self.by_key.get(key)
            named = [*(one.replaces if one in self.squashed else one.after), *earlier[key]] if one else []
            return [replacing.get(other, other) for other in named]

        self.new = [waiting[key] for key in postorder(sorted(waiting), needs) if key in waiting]
        self.order = [*self.applied, *self.new]

    def _last(self, scope: str) -> set[str]:
        """The migrations of one scope that no other follows."""
        own = [one for one in self.revisions if one.scope == scope]
        stands_for = {key: one.key for one in own for key in one.replaces}
        current = [one for one in own if one.key not in stands_for]
        followed = {
            stands_for.get(key, key)
            for one in own
            for key in one.after
            if stands_for.get(key, key) != stands_for.get(one.key, one.key)
        }
        return {one.name for one in current if one.key not in followed and not one.before}

    def objections(self) -> Iterator[tuple[Unreadable, bool]]:
        """Why the tool may stop before it applies anything, each with whether that is certain."""
        base = self._base
        if base is None:
            return
        present = {key for one in self.revisions for key in (one.key, *one.replaces)}
        for one in self.revisions:
            for key in (key for key in one.after if key not in present):
                is_deleted = key in base.by_key
                if is_deleted or (
                    one in self.new
                    and any(other.scope == key[0] for other in base.revisions)
                    and key[1][:2] != "__"
                ):
                    yield (
                        Unreadable(
                            one.path,
                            f"it follows {code(key[1])}, which is not there",
                            "Name a migration that exists.",
                        ),
                        is_deleted,
                    )
            if (twin := self.by_key[one.key]) is not one and {one.path, twin.path} - {
                other.path for other in base.revisions
            }:
                added = twin if one in base.revisions else one
                yield (
                    Unreadable(
                        added.path,
                        f"another migration is called {code(one.name)} too",
                        "Give it an id of its own.",
                    ),
                    False,
                )
        for one in base.revisions:
            if (
                one.key not in present
                and not one.replaces
                and one.scope in {other.scope for other in self.revisions}
            ):
                yield (
                    Unreadable(
                        one.path,
                        "it was already applied, and deleting it undoes nothing",
                        "Restore it, and undo it in a new migration.",
                    ),
                    False,
                )
        for scope, added in grouped((one.scope, one) for one in self.new).items():
            last, one = self._last(scope), added[-1]
            if (
                len(last) > max(len(base._last(scope)), 1)
                and not any(other.is_labelled for other in added)
                and one.after
            ):
                other = min(last - {one.name})
                reason = f"neither it nor {code(other)} follows the other, so {one.tool} finds no latest one"
                yield (
                    Unreadable(one.path, reason, "Add a migration that merges the two."),
                    one.tool == "Django",
                )
