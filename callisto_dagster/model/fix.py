"""The patch that mends the readers of what a change renames, in the shape that `--format json` prints."""

from msgspec import Struct

from callisto_dagster.model.names import Dataset


class Rename(Struct, frozen=True, kw_only=True):
    """A column or a table that the change gives another name."""

    dataset: Dataset
    # None where the table itself is renamed.
    column: str | None
    to: str


class MendedFile(Struct, frozen=True):
    file: str
    # A new migration, which takes the place of an edit to an applied one.
    is_new: bool = False


class LeftReader(Struct, frozen=True, kw_only=True):
    """Something that the patch does not mend."""

    # None for a reader whose code is not known.
    file: str | None
    reason: str
    line: int | None = None
    # Set if the file is in another repository.
    repository: str | None = None
    dataset: Dataset | None = None
    owners: tuple[str, ...] = ()


class Fix(Struct, frozen=True, kw_only=True):
    # For `git apply`, on top of the head. Empty if there is nothing to mend.
    patch: str = ""
    fixed: tuple[MendedFile, ...] = ()
    left: tuple[LeftReader, ...] = ()
    renames: tuple[Rename, ...] = ()
    # If anything is left: how to keep each old name beside the new one, a sentence each.
    alternatives: tuple[str, ...] = ()
    # What to know before applying it, such as a full refresh that deployment needs.
    warnings: tuple[str, ...] = ()
    # In a report, the patch is left out if it is very long, or shows a credential or an e-mail address.
    is_withheld: bool = False
