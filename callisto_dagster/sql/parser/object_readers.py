"""The readers of statements that sqlglot has no tree for. The first to return True has taken a statement."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from callisto_dagster.sql.objects.policies.reading import read_policy
from callisto_dagster.sql.objects.reading import read_object
from callisto_dagster.sql.parser.pipelines import read_pipeline
from callisto_dagster.sql.parser.tokens import Tokens
from callisto_dagster.sql.routines.reading import read_routine

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

READERS: list[Callable[[Tokens, "ScriptParser"], bool]] = [
    read_policy,
    read_pipeline,
    read_object,
    read_routine,
]
