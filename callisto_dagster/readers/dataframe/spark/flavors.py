"""Where PySpark and Snowpark differ in how they spell columns."""

import re
from dataclasses import dataclass
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import Engine
from callisto_dagster.readers.dataframe.python.natives import plain_value
from callisto_dagster.readers.dataframe.python.values import CannotFollowError

_PART = re.compile(r"`((?:[^`]|``)*)`|([^.]+)")


@dataclass(frozen=True)
class Flavor:
    engine: Engine
    is_snowpark: bool

    def __str__(self) -> str:
        return self.engine.dialect

    def name(self, text: Any) -> str:
        """The name of a new column, which in Spark may hold dots."""
        text = plain_value(text)
        if self.is_snowpark and isinstance(text, str) and len(text) > 2 and text[0] == text[-1] == '"':
            return fragments.name(text[1:-1], exact=True)
        return fragments.name(text)

    def path(self, text: str) -> list[str]:
        """The parts of a reference: in Spark, dots lead through an alias and into structs."""
        parts = [text] if self.is_snowpark else [quoted or bare for quoted, bare in _PART.findall(text)]
        if not parts:
            raise CannotFollowError
        return parts


SPARK = Flavor(Engine("databricks", is_eager=True, sees_earlier_steps=True), is_snowpark=False)
SNOWPARK = Flavor(Engine("snowflake", is_eager=False, sees_earlier_steps=True), is_snowpark=True)
