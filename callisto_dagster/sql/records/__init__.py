"""What the binder takes and gives. Every record can be serialised with msgspec.

Names are in the spelling of `model.spelling`. Lines and columns count from 1.
"""

# ruff: noqa: F401
from callisto_dagster.sql.records.relations import (
    BORROWED_NAMES,
    GENERATED,
    Attachment,
    CoarseType,
    Column,
    Constraints,
    Lookup,
    Mask,
    Members,
    ObjectDefinition,
    Relation,
    Source,
    Subtype,
    UnlistedColumns,
)
from callisto_dagster.sql.records.results import (
    BLIND_NOTES,
    Bound,
    Clause,
    ClauseKind,
    ConstantCall,
    ErrorKind,
    Grant,
    Location,
    NoteKind,
    Reference,
    RestsOn,
    SchemaOrDatabase,
    SqlProblem,
    TableAccess,
    Tables,
    Write,
    WriteKind,
)
