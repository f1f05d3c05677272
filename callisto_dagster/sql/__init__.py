"""The binder: SQL and known schemas to columns, their sources, fingerprints and errors.

    script = parse(text, "snowflake")                    # once; never raises on bad SQL
    script.tables(database="db", schema="s")             # Tables(reads, writes), to order scripts
    bound = bind(script, known.get, database="db", schema="s", target=None, explain=False)
    known |= bound.relations                             # what it wrote, for the next script

A lookup returns `declare(...)`, a bound relation, `gone(name)`, or None for a table it does not know.
`target` names the table that a bare SELECT fills, as in dbt. `explain` adds expression texts, clauses
and references, and `word_sources` the text on each source's route; both are slower.
An `Excerpts` that is passed with `explain` can write the clauses and columns later, with literals.
`parse(..., first_line=n)` shifts every line reported.
`dialect_name` checks a user's dialect name and raises InputError.
`detect_dialect` tells the dialect from the SQL itself. The records are in `records`.
"""

# ruff: noqa: F401
from callisto_dagster.sql.dialects import dialect_name
from callisto_dagster.sql.expressions.excerpts import Excerpts
from callisto_dagster.sql.parser.detection import detect_dialect
from callisto_dagster.sql.records import (
    Bound,
    Clause,
    Column,
    Location,
    Lookup,
    Reference,
    Relation,
    Source,
    SqlProblem,
    Tables,
    UnlistedColumns,
    Write,
    WriteKind,
)
from callisto_dagster.sql.records.declare import declare, gone
from callisto_dagster.sql.script import Script, bind, parse
