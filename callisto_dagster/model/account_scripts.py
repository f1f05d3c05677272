"""An object of a warehouse account as SQL, which is how both the catalog and a review take it in."""

from msgspec import Struct

from callisto_dagster.model.names import Dataset
from callisto_dagster.model.spelling import split_name

# The kind of a script that sets a policy on a table or a tag. Its `dataset` is that table or tag.
ATTACHMENT = "attachment"
# The catalog gives a masked column this tag, with the policy's name as its value.
MASKING_TAG = "masking_policy"


class AccountScript(Struct, frozen=True, kw_only=True):
    # An object that is no table has its kind in its name: see `model.objects`.
    dataset: Dataset
    # Such as task, stream or masking policy.
    kind: str
    # What tells it from other scripts for the same dataset: a signature, or a column and a policy.
    part: str = ""
    # None where the account hides the definition.
    sql: str | None
    # The defaults for short names in the SQL.
    database: str | None
    schema: str | None
    owner: str | None = None
    suspended: bool = False
    # For an attachment: the policy's name, with its kind, and the masked column.
    policy: str | None = None
    column: str | None = None
    by_tag: bool = False


def in_sql(name: str) -> str:
    """A name in our spelling, as Snowflake's SQL can always write it.

    >>> in_sql('shop.raw."Big Orders"')
    '"SHOP"."RAW"."Big Orders"'
    """
    return ".".join(_quoted(text if quoted else text.upper()) for text, quoted in split_name(name))


def column_in_sql(name: str) -> str:
    """The same for a column, whose spelling has quotes only if its stored name is all in lower case."""
    return name if name.startswith('"') else _quoted(name.upper() if name == name.lower() else name)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
