"""Who holds which privilege after some GRANT and REVOKE statements have run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from callisto_dagster.model.spelling import ends_with, last_part
from callisto_dagster.sql.records import Grant


class Privilege(NamedTuple):
    table: str
    privilege: str
    grantee: str

    def covers(self, other: "Privilege") -> bool:
        """Whether granting or revoking this also grants or revokes the other."""
        if self.grantee not in (other.grantee, Grant.EVERYONE):
            return False
        verb, _, scope = self.privilege.partition(" ")
        is_all = (
            verb == "all"
            and other.privilege.endswith(scope)
            and (" on " in other.privilege) == (" on " in self.privilege)
        )
        is_same = ends_with(self.table, other.table) or ends_with(other.table, self.table)
        return is_same and (is_all or self.privilege == other.privilege)


class Privileges:
    """A set of them, each with the file that put it there. They are grouped by the table's own name."""

    def __init__(self) -> None:
        self._groups: dict[str, dict[Privilege, str]] = defaultdict(dict)

    def __iter__(self) -> Iterator[tuple[Privilege, str]]:
        return (pair for group in list(self._groups.values()) for pair in group.items())

    def __contains__(self, access: Privilege) -> bool:
        return any(one.covers(access) for one in self._groups[last_part(access.table)])

    def on(self, table: str) -> dict[Privilege, str]:
        return {one: file for one, file in self._groups[last_part(table)].items() if one.table == table}

    def add(self, access: Privilege, file: str) -> None:
        self._groups[last_part(access.table)][access] = file

    def remove(self, access: Privilege) -> None:
        """Takes out all that it covers."""
        group = self._groups[last_part(access.table)]
        for one in list(filter(access.covers, group)):
            del group[one]


@dataclass
class GrantLedger:
    held: Privileges = field(default_factory=Privileges)
    revoked: Privileges = field(default_factory=Privileges)
    # The grants on a schema's future objects, which are among `held` too.
    future: Privileges = field(default_factory=Privileges)
    # The tables that an edited file has replaced, which drops their grants, with that file.
    replaced: dict[str, str] = field(default_factory=dict)

    def grant(self, access: Privilege, file: str) -> None:
        self.held.add(access, file)
        self.revoked.remove(access)
        if " on future " in access.privilege:
            self.future.add(access, file)

    def revoke(self, access: Privilege, file: str) -> None:
        self.held.remove(access)
        self.future.remove(access)
        self.revoked.add(access, file)

    def merge(self, other: "GrantLedger") -> None:
        """Adds the ledger of a script that may run before or after these."""
        for ours, theirs in (
            (self.held, other.held),
            (self.revoked, other.revoked),
            (self.future, other.future),
        ):
            for access, file in theirs:
                ours.add(access, file)
        self.replaced |= other.replaced
