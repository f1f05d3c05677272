"""What a job fetches from a DataFrame into Python: its rows and its schema."""

from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.python.natives import UnknownItems
from callisto_dagster.readers.dataframe.python.values import Unknown

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.spark.actions import DataFrame


class Rows(Unknown):
    """Rows that the job has fetched, or with `is_one`, the first of them."""

    def __init__(self, source: "DataFrame", *, is_one: bool) -> None:
        source.frame.is_run = True
        super().__init__(source.py, f"{source.frame}.{'first' if is_one else 'collect'}()", is_inert=True)
        self._source, self._is_one = source, is_one

    def get_item(self, key: Any) -> Any:
        source = self._source
        if not self._is_one:
            return Rows(source, is_one=True) if key == 0 else super().get_item(key)
        if isinstance(key, int) and source.names:
            key = source.names[key]
        if not isinstance(key, str) and key != 0:
            return super().get_item(key)
        column = "*" if key == 0 else self.py.place.mark + source.flavor.name(key)
        first = source.frame.select([column], "LIMIT 1")
        first.is_run = True
        return fragments.Scalar(self.py, f"(SELECT * FROM {first})")

    def get_attribute(self, name: str) -> Any:
        is_field = self._is_one and name not in ("asDict", "as_dict", "count", "index")
        return self.get_item(name) if is_field else super().get_attribute(name)


class _Field(Unknown):
    """One field of a schema, in a loop over all of them."""

    def __init__(self, name: EachName) -> None:
        super().__init__(name.py, f"the field of {name.text}", is_inert=True)
        self._name = name

    def get_attribute(self, name: str) -> Any:
        return self._name if name == "name" else super().get_attribute(name)


class Fields(UnknownItems):
    """The items of `df.schema.fields`, or with `as_pairs`, of `df.dtypes`."""

    def __init__(self, source: "DataFrame", *, as_pairs: bool = False) -> None:
        super().__init__(source.py, f"{source.frame}.{'dtypes' if as_pairs else 'schema'}", is_inert=True)
        self._source, self._as_pairs = source, as_pairs

    def looped(self) -> Any:
        name = EachName(self._source.frame).looped()
        return (name, _Field(name)) if self._as_pairs else _Field(name)


class SparkSchema(Unknown):
    def __init__(self, source: "DataFrame") -> None:
        super().__init__(source.py, f"{source.frame}.schema", is_inert=True)
        self._source = source

    def get_attribute(self, name: str) -> Any:
        if name == "fields":
            return [Fields(self._source)]
        return self._source.columns() if name == "names" else super().get_attribute(name)
