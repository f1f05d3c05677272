"""Words for an object's options that differ, and for the grants that it loses."""

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.propagate.replaced import replacement
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.units.unit import LostGrant
from callisto_dagster.model.objects import (
    AFTER,
    DEPENDENTS_ENABLED,
    EXECUTED,
    KEYS_OF,
    RELATIONSHIP,
    RESUMED,
    STATE,
    STREAMS,
    SUSPENDED,
    TRIGGER,
    WHEN,
    is_run,
    object_kind,
)

_UNTOLD = (DEPENDENTS_ENABLED, STREAMS, TRIGGER)
_WORDS = {AFTER: "the tasks that it follows change", WHEN: "its WHEN condition changes"}


def differing_options(pair: TablePair) -> list[str]:
    before, after = dict(pair.base.relation.options), dict(pair.head.relation.options)
    names = [name for name in sorted(before | after) if before.get(name, "") != after.get(name, "")]
    # A semantic view can do all that it did if it only gains a key or a relationship.
    return [
        name
        for name in names
        if name not in _UNTOLD and (name in before or not name.startswith((KEYS_OF, RELATIONSHIP)))
    ]


def changed_options(pair: TablePair) -> str | None:
    """Such as "its `schedule` changes". A task's state is told by its run, which its root also decides."""
    if pair.is_new or pair.base.relation.gone or pair.head.relation.gone:
        return None
    names = differing_options(pair)
    if is_run(pair.table):
        names = [name for name in names if name == STATE]
    elif object_kind(pair.table) and pair.head.relation.definitions:
        names = [name for name in names if name != STATE]
    said = [_of_option(name, pair) for name in names]
    if any("stream" in one.kinds for one in pair.base.outputs) and _is_newly_replaced(pair):
        said.append("is created again, which drops the changes that nothing has consumed yet")
    return "; ".join(said[:3]) or None


def _is_newly_replaced(pair: TablePair) -> bool:
    replacer = replacement(pair.base, pair.head)
    was_rerun = any(one.recreates and one.unit.sequence is None for one in pair.base.outputs)
    return replacer is not None and not was_rerun


def _of_option(name: str, pair: TablePair) -> str:
    before, after = (state.relation.option(name) for state in (pair.base, pair.head))
    if name == STATE:
        is_stopped = after == SUSPENDED or before == RESUMED
        return (
            "is suspended" if after == SUSPENDED else "is no longer resumed" if is_stopped else "is resumed"
        )
    if name == EXECUTED:
        return "is run by hand" if after else "is no longer run by hand"
    verb = "is set" if not before else "changes" if after else "is removed"
    return _WORDS.get(name, f"its {words.code(name)} {verb}")


def lost_grants(pair: TablePair) -> list[LostGrant]:
    return [lost for output in pair.head.outputs for lost in output.lost_grants]


def of_lost_grants(lost: list[LostGrant]) -> str | None:
    def listed(found: list[LostGrant]) -> str:
        return words.listed(
            [f"{words.code(one.privilege)} from {words.code(one.grantee)}" for one in found], 5
        )

    revoked = [one for one in lost if not one.by_replacement]
    dropped = [one for one in lost if one.by_replacement]
    said = [f"withdraws {listed(revoked)}"] if revoked else []
    if dropped:
        what = listed(dropped) if dropped[0].privilege else "all its grants"
        said.append(f"is replaced without COPY GRANTS, which withdraws {what}")
    return "; ".join(said) or None
