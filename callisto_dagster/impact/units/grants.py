"""Finds the grants that a change takes away: by a REVOKE, by removing a GRANT, or by replacing the object."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import filterfalse

from callisto_dagster.impact.propagate.writer_index import BASE, HEAD, WriterIndex
from callisto_dagster.impact.units.grant_ledger import GrantLedger, Privilege
from callisto_dagster.impact.units.unit import CREATING_KINDS, LostGrant, Output, TableLookup, Unit
from callisto_dagster.model.code import SCRIPT_KINDS, Definition
from callisto_dagster.model.objects import is_run, object_kind, place_in, plain_name
from callisto_dagster.model.spelling import name_parts
from callisto_dagster.readers.part import grouped
from callisto_dagster.sql import Write
from callisto_dagster.sql.records import Grant, SchemaOrDatabase

_GRANTS = re.compile(r"grant|revoke")
_IN_BULK = re.compile(r"on\s++(?:all|future)\s")
_BULK_PRIVILEGE = re.compile(r"(.+) on (all|future) (.+)")
_PLURALS = {"table": "tables", "clone": "tables"}
# Past this many tables, a grant on their schema is reported on the schema alone.
_MOST_MEMBERS = 100


class GrantUnit(Unit):
    """The grants that one table or object loses. Its data stays as it is."""

    reruns = False

    def __init__(self, table: str, lost: list[LostGrant]) -> None:
        # Writers run in the order of their ids, and this one comes last.
        self.id, self.name, self.file = f"~grants {table}", "grants", lost[0].file
        self.writes, self._lost = (table,), tuple(lost)

    def run(self, lookup: TableLookup) -> list[Output]:
        return [Output(self, self.writes[0], lookup.relation(self.writes[0]), lost_grants=self._lost)]


def _drops_grants(write: Write, definition: Definition) -> bool:
    is_new_object = write.kind in CREATING_KINDS and (write.replaces or definition.kind == "migration")
    return write.relation.gone or (is_new_object and not (write.in_place or write.copies_grants))


class GrantReview:
    """Migrations run once and in order. Any other script is taken to run at each deployment, after them."""

    def __init__(self, repository: WriterIndex) -> None:
        self._repository, self._names = repository, repository.names
        self._edited = [
            list(filter(_is_snowflake, repository.differing_definitions(side))) for side in (BASE, HEAD)
        ]
        self._edited_ids = {one.id for side in self._edited for one in side}
        self._writes_by_table = cache(self._find_writes)
        self._created_at_base = cache(self._find_creations)
        events = [
            (side, one, *found)
            for side in (BASE, HEAD)
            for one in self._edited[side]
            for found in self._events(side, one)
        ]
        self._replaced = {
            table
            for side, one, table, event in events
            if side == HEAD and isinstance(event, Write) and self._replaces(table, event, one)
        }
        # The objects whose grants may differ.
        self._tables = self._replaced | {table for *_, table, event in events if isinstance(event, Grant)}

    def units(self) -> list[GrantUnit]:
        lost = list(self._lost()) if self._tables else []
        lost += [pair for table, one in lost for pair in self._of_members(table, one)]
        by_table = grouped(lost)
        return [GrantUnit(table, list(dict.fromkeys(found))) for table, found in sorted(by_table.items())]

    def _lost(self) -> Iterator[tuple[str, LostGrant]]:
        before, after = self._ledger(BASE), self._ledger(HEAD)
        for access, file in after.revoked:
            if access not in before.revoked:
                yield access.table, LostGrant(access.privilege, access.grantee, file)
                if object_kind(access.table) == "role" and access.grantee == Grant.EVERYONE:
                    role = f"role {plain_name(access.table)}"
                    held = (one for one, _ in before.held if one.grantee.endswith(role))
                    yield from ((one.table, LostGrant(one.privilege, one.grantee, file)) for one in held)
        for access, file in before.held:
            is_told = access in after.revoked and access not in before.revoked
            if not (is_told or access in after.held):
                replacer = after.replaced.get(access.table)
                yield (
                    access.table,
                    LostGrant(access.privilege, access.grantee, replacer or file, bool(replacer)),
                )
        for table in self._replaced & after.replaced.keys():
            for privilege, grantee in self._dropped(table, before, after):
                yield table, LostGrant(privilege, grantee, after.replaced[table], by_replacement=True)

    def _dropped(self, table: str, before: GrantLedger, after: GrantLedger) -> list[tuple[str, str]]:
        """The grants that a replaced object loses, beyond those in which the two ledgers differ."""
        dropped = [one for one in self._in_account(table) if not (one in before.held or one in after.held)]
        if not self._kept_grants_at_base(table):
            return [one[1:] for one in dropped]
        # It had COPY GRANTS or was altered in place, so no other script was relied on to grant them again.
        files = {one.file: one.kind for one in self._edited[HEAD]}
        again = [one for one, file in after.held.on(table).items() if file in files]
        again += [one for future, _ in after.future for one in self._spread(future, "future", [table])]
        held = before.held.on(table)
        if files[after.replaced[table]] != "migration":
            dropped += [one for one in held if not any(other.covers(one) for other in again)]
        return [one[1:] for one in dropped] if dropped or held or again else [("", "")]

    def _in_account(self, table: str) -> list[Privilege]:
        """The grants that the account has on it. Its owner stays its owner."""
        known = self._names.known(table)
        found = self._repository.catalog.grants(known) if known else []
        return [Privilege(table, what, f"role {role}") for what, role in found if what != "ownership"]

    def _ledger(self, side: int) -> GrantLedger:
        total, definitions = GrantLedger(), self._definitions(side)
        for one in sorted(filter(self._runs_once, definitions), key=self._order):
            self._apply(side, one, total)
        for one in filterfalse(self._runs_once, definitions):
            own = GrantLedger()
            self._apply(side, one, own)
            total.merge(own)
        return total

    def _order(self, definition: Definition) -> tuple[bool, bool, int]:
        """Applied migrations, then the repeatable ones that ran after them, then the new migrations."""
        return definition.id in self._edited_ids, definition.sequence is None, definition.sequence or 0

    def _runs_once(self, definition: Definition) -> bool:
        """A repeatable migration runs again only when it is edited."""
        is_repeatable = definition.file.rpartition("/")[2].upper().startswith("R__")
        return definition.kind == "migration" or (is_repeatable and definition.id not in self._edited_ids)

    def _apply(self, side: int, definition: Definition, ledger: GrantLedger) -> None:
        for table, event in self._events(side, definition):
            if isinstance(event, Grant):
                access = Privilege(table, event.privilege, event.grantee)
                accesses = [access, *self._spread(access, "all", self._tables)]
                if definition.kind != "migration" and not event.revokes:
                    accesses += self._spread(access, "future", self._tables)
                for one in accesses:
                    (ledger.revoke if event.revokes else ledger.grant)(one, definition.file)
            elif table in self._tables and _drops_grants(event, definition):
                for one in ledger.held.on(table):
                    ledger.held.remove(one)
                for future, file in ledger.future:
                    for one in self._spread(future, "future", [table]):
                        ledger.held.add(one, file)
                if side == HEAD and definition.id in self._edited_ids and not event.relation.gone:
                    ledger.replaced[table] = definition.file

    def _spread(self, access: Privilege, which: str, tables: Iterable[str]) -> list[Privilege]:
        """What a grant on `all` or on `future` objects of a schema gives on each of these tables."""
        bulk = _BULK_PRIVILEGE.fullmatch(access.privilege)
        if not bulk or bulk[2] != which:
            return []
        return [
            Privilege(one, bulk[1], access.grantee)
            for one in tables
            if self._is_among(one, access.table, bulk[3])
        ]

    def _is_among(self, table: str, container: str, plural: str) -> bool:
        is_inside = place_in(self._names.name(table), object_kind(container) or "", plain_name(container))
        return bool(is_inside) and self._plural(table) in (plural, None)

    def _of_members(self, container: str, lost: LostGrant) -> Iterator[tuple[str, LostGrant]]:
        """The tables that can no longer be read, once a grant on their schema or database is lost."""
        kind, bulk = object_kind(container), _BULK_PRIVILEGE.fullmatch(lost.privilege)
        is_reading = (
            bulk.group(1, 2) in (("select", "all"), ("all", "all"))
            if bulk
            else lost.privilege in ("usage", "all")
        )
        if kind not in ("schema", "database") or not is_reading:
            return
        side = self._repository.sides[BASE]
        names = side.members.known(SchemaOrDatabase(kind, plain_name(container)))
        reader = (self._edited[HEAD] or self._edited[BASE])[0]
        tables = {self._names.read(name, reader) for name in names if not object_kind(name)}
        for table in sorted(tables) if len(tables) <= _MOST_MEMBERS else ():
            if not bulk:
                yield table, LostGrant(f"{lost.privilege} on {kind}", lost.grantee, lost.file)
            elif self._is_among(table, container, bulk[3]):
                yield table, LostGrant(bulk[1], lost.grantee, lost.file)

    def _definitions(self, side: int) -> list[Definition]:
        """The scripts that may create the objects in question, or grant anything on them."""
        codebase = self._repository.sides[side].codebase
        names = list(map(self._names.name, self._tables))
        naming = {one.id: one for name in names for one in codebase.readers(name)}
        parts = {part for name in names for part in name_parts(name)[:-1]}
        around = {one.id: one for part in parts for one in codebase.readers(part)}
        found = [
            *self._edited[side],
            *(one for name in names for one in codebase.writers(name) if one.kind == "migration"),
            *(one for one in naming.values() if _GRANTS.search(codebase.text(one).lower())),
            *(one for one in around.values() if _IN_BULK.search(codebase.text(one).lower())),
        ]
        by_id = {one.id: one for one in found if _is_snowflake(one)}
        return [by_id[id] for id in sorted(by_id)]

    def _events(self, side: int, definition: Definition) -> Iterator[tuple[str, Grant | Write]]:
        """Its grants and its writes, in the order in which they run."""
        for statements in self._repository.sides[side].scripts(definition):
            bound = statements.without_bodies.schemaless
            events: list[tuple[int, int, Grant | Write]] = [
                (at, 1, one) for at, one in enumerate(bound.writes)
            ]
            events += [(one.writes_before, 0, one) for one in bound.grants]
            for *_, event in sorted(events, key=lambda found: found[:2]):
                yield self._names.written(event.name, definition), event

    def _replaces(self, table: str, write: Write, definition: Definition) -> bool:
        """Whether it replaces something that exists, and in a way that the base did not already."""
        if write.relation.gone or is_run(table) or not _drops_grants(write, definition):
            return False
        if definition.kind == "migration":
            return bool(self._created_at_base(table) or self._names.known(table))
        return self._kept_grants_at_base(table)

    def _find_creations(self, table: str) -> list[Write]:
        """The base's statements that create it, in order."""
        base = self._repository.sides[BASE]
        ids = {one.id for name in self._names.spellings(table) for _, one in base.writers(name)}
        found = (one for one in base.codebase.writers(self._names.name(table)) if one.id in ids)
        return [
            write
            for definition in filter(_is_snowflake, found)
            for write in self._writes_by_table(definition.id).get(table, ())
            if write.kind in CREATING_KINDS
        ]

    def _find_writes(self, id: str) -> dict[str, list[Write]]:
        events = self._events(BASE, self._repository.sides[BASE].codebase.definitions[id])
        return grouped((table, event) for table, event in events if isinstance(event, Write))

    def _kept_grants_at_base(self, table: str) -> bool:
        return any(
            one.copies_grants or (one.in_place and one.replaces) for one in self._created_at_base(table)[-1:]
        )

    def _plural(self, table: str) -> str | None:
        """What a grant in bulk calls objects of its kind. None if its kind is not known."""
        if kind := object_kind(table):
            return f"{kind}s"
        kinds = [one.kind for one in self._created_at_base(table)]
        return _PLURALS.get(kinds[-1], kinds[-1].replace("_", " ") + "s") if kinds else None


def _is_snowflake(definition: Definition) -> bool:
    return definition.kind in SCRIPT_KINDS and definition.dialect == "snowflake"
