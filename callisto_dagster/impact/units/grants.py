"""Finds the grants that a change takes away: by a REVOKE, by removing a GRANT, or by replacing the object."""

import re
from collections.abc import Iterator
from functools import cache

from callisto_dagster.impact.propagate.writer_index import BASE, HEAD, WriterIndex
from callisto_dagster.impact.units.grant_ledger import Access, GrantLedger, covers
from callisto_dagster.impact.units.unit import CREATING_KINDS, LostGrant, Output, TableLookup, Unit
from callisto_dagster.model.code import SCRIPT_KINDS, Definition
from callisto_dagster.model.objects import is_run, object_kind, place_in, plain_name
from callisto_dagster.model.spelling import name_parts
from callisto_dagster.readers.part import grouped
from callisto_dagster.sql import Write
from callisto_dagster.sql.records import Grant, SchemaOrDatabase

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
        self._plural = cache(self._find_plural)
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
        revoked = {access: file for access, file in after.revoked.items() if access not in before.revoked}
        for access, file in revoked.items():
            yield access.table, LostGrant(access.privilege, access.grantee, file)
        told = set()
        for access, file in before.held.items():
            if not (after.has(access) or any(covers(one, access) for one in revoked)):
                told.add(access.table)
                replacer = after.replaced.get(access.table)
                yield (
                    access.table,
                    LostGrant(access.privilege, access.grantee, replacer or file, bool(replacer)),
                )
        for table, file in after.replaced.items():
            unseen = [one for one in self._in_account(table) if not (before.has(one) or after.has(one))]
            yield from ((table, LostGrant(one.privilege, one.grantee, file, True)) for one in unseen)
            if table not in told and not unseen and self._kept_grants_at_base(table):
                yield from self._no_longer_kept(table, file, before, after)

    def _in_account(self, table: str) -> list[Access]:
        """The grants that the account has on what the change replaces. Its owner stays its owner."""
        known = self._names.known(table) if table in self._replaced else None
        found = self._repository.catalog.grants(known) if known else []
        return [Access(table, what, f"role {role}") for what, role in found if what != "ownership"]

    def _no_longer_kept(
        self, table: str, file: str, before: GrantLedger, after: GrantLedger
    ) -> Iterator[tuple[str, LostGrant]]:
        """It had COPY GRANTS or was altered in place, so nothing else was relied on to grant them again."""
        given_again = [
            one for one, by in after.held.items() if one.table == table and by in self._edited_files
        ]
        held = [one for one in before.held if one.table == table]
        for access in held if self._is_declared(file) else ():
            if not any(covers(one, access) for one in given_again) and not self._is_future(access, after):
                yield table, LostGrant(access.privilege, access.grantee, file, by_replacement=True)
        if not (held or given_again):
            yield table, LostGrant("", "", file, by_replacement=True)

    @property
    def _edited_files(self) -> set[str]:
        return {one.file for one in self._edited[HEAD]}

    def _is_declared(self, file: str) -> bool:
        return any(one.file == file and one.kind != "migration" for one in self._edited[HEAD])

    def _is_future(self, access: Access, ledger: GrantLedger) -> bool:
        return any(access in self._spread(one, "future") for one in ledger.held)

    def _ledger(self, side: int) -> GrantLedger:
        migrated, total = GrantLedger(), GrantLedger()
        definitions = self._definitions(side)
        for one in sorted(filter(self._runs_once, definitions), key=self._order):
            self._apply(side, one, migrated)
        ledgers = [migrated]
        for one in definitions:
            if not self._runs_once(one):
                ledgers.append(GrantLedger())
                self._apply(side, one, ledgers[-1])
        for ledger in ledgers:
            total.held |= ledger.held
            total.revoked |= ledger.revoked
            total.replaced |= ledger.replaced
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
                access = Access(table, event.privilege, event.grantee)
                is_due = definition.kind != "migration" and not event.revokes
                for one in (
                    access,
                    *self._spread(access, "all"),
                    *(self._spread(access, "future") if is_due else ()),
                ):
                    (ledger.revoke if event.revokes else ledger.grant)(one, definition.file)
            elif table in self._tables and _drops_grants(event, definition):
                ledger.held = {one: by for one, by in ledger.held.items() if one.table != table}
                for future, by in list(ledger.held.items()):
                    ledger.held |= {one: by for one in self._spread(future, "future") if one.table == table}
                if side == HEAD and definition.id in self._edited_ids and not event.relation.gone:
                    ledger.replaced[table] = definition.file

    def _spread(self, access: Access, which: str) -> Iterator[Access]:
        """What a grant on `all` or on `future` objects of a schema gives on each table in question."""
        bulk = _BULK_PRIVILEGE.fullmatch(access.privilege)
        for table in self._tables if bulk and bulk[2] == which else ():
            if bulk and self._is_among(table, access.table, bulk[3]):
                yield Access(table, bulk[1], access.grantee)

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
                yield table, LostGrant(f"{lost.privilege} of its {kind}", lost.grantee, lost.file)
            elif self._is_among(table, container, bulk[3]):
                yield table, LostGrant(bulk[1], lost.grantee, lost.file)

    def _definitions(self, side: int) -> list[Definition]:
        """The scripts that may create the objects in question, or grant anything on them."""
        codebase = self._repository.sides[side].codebase
        found = {one.id: one for one in self._edited[side]}
        for name in map(self._names.name, self._tables):
            found |= {one.id: one for one in codebase.readers(name) if _names_grants(codebase.text(one))}
            found |= {one.id: one for one in codebase.writers(name) if one.kind == "migration"}
            around = (one for part in name_parts(name)[:-1] for one in codebase.readers(part))
            found |= {
                one.id: one
                for one in around
                if one.id not in found and _IN_BULK.search(codebase.text(one).lower())
            }
        return [found[id] for id in sorted(found) if _is_snowflake(found[id])]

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
            return bool(self._writes_at_base(table) or self._names.known(table))
        return self._kept_grants_at_base(table)

    def _writes_at_base(self, table: str) -> list[Write]:
        """The statements that create it, in order."""
        found = self._repository.sides[BASE].codebase.writers(self._names.name(table))
        events = (pair for one in filter(_is_snowflake, found) for pair in self._events(BASE, one))
        return [
            one
            for key, one in events
            if key == table and isinstance(one, Write) and one.kind in CREATING_KINDS
        ]

    def _kept_grants_at_base(self, table: str) -> bool:
        return any(
            one.copies_grants or (one.in_place and one.replaces) for one in self._writes_at_base(table)[-1:]
        )

    def _find_plural(self, table: str) -> str | None:
        """What a grant in bulk calls objects of its kind. None if its kind is not known."""
        if kind := object_kind(table):
            return f"{kind}s"
        kinds = [one.kind for one in self._writes_at_base(table)]
        return _PLURALS.get(kinds[-1], kinds[-1].replace("_", " ") + "s") if kinds else None


def _is_snowflake(definition: Definition) -> bool:
    return definition.kind in SCRIPT_KINDS and definition.dialect == "snowflake"


def _names_grants(text: str) -> bool:
    return any(word in text.lower() for word in ("grant", "revoke"))
