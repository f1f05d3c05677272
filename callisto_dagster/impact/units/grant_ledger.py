"""Who holds which privilege after some GRANT and REVOKE statements have run."""

from dataclasses import dataclass, field
from typing import NamedTuple

from callisto_dagster.model.spelling import ends_with
from callisto_dagster.sql.records import Grant


class Access(NamedTuple):
    table: str
    privilege: str
    grantee: str


@dataclass
class GrantLedger:
    """The grants after some statements have run in order, each with the file that last touched it."""

    held: dict[Access, str] = field(default_factory=dict)
    revoked: dict[Access, str] = field(default_factory=dict)
    # The tables that an edited file has replaced, which drops their grants.
    replaced: dict[str, str] = field(default_factory=dict)

    def grant(self, access: Access, file: str) -> None:
        self.held[access] = file
        self.revoked = {one: by for one, by in self.revoked.items() if not covers(access, one)}

    def revoke(self, access: Access, file: str) -> None:
        self.held = {one: by for one, by in self.held.items() if not covers(access, one)}
        self.revoked[access] = file

    def has(self, access: Access) -> bool:
        return access in self.held or any(covers(one, access) for one in self.held)


def covers(wide: Access, narrow: Access) -> bool:
    if wide.grantee not in (narrow.grantee, Grant.EVERYONE):
        return False
    verb, _, scope = wide.privilege.partition(" ")
    is_all = (
        verb == "all" and narrow.privilege.endswith(scope) and (" on " in narrow.privilege) == bool(scope)
    )
    is_same = ends_with(wide.table, narrow.table) or ends_with(narrow.table, wide.table)
    return is_same and (is_all or wide.privilege == narrow.privilege)
