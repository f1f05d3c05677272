"""The semantic layer in one form, whichever spelling of its YAML defines it."""

from dataclasses import dataclass, field

from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.yaml_file import Entry


@dataclass(frozen=True, eq=False)
class YamlPlace:
    """The YAML entry that defines something, with the keys in it whose effect is not known."""

    package: Package
    path: str
    entry: Entry
    unknown: list[tuple[str, object, int]] = field(default_factory=list)  # each key, its value and its line

    @property
    def file(self) -> str:
        return self.package.label + self.path


@dataclass(frozen=True)
class SemanticElement:
    """An entity or a dimension."""

    name: str
    expr: str
    type: str  # primary, unique, natural or foreign; time or categorical
    line: int
    granularity: str = ""
    validity: str = ""  # whether it starts or ends the time for which a row of a changing dimension holds


@dataclass(frozen=True)
class Measure:
    name: str
    agg: str
    expr: str
    line: int
    time_dimension: str = ""
    percentile: float = 0.5
    is_discrete: bool = False
    is_approximate: bool = False
    # For a measure that does not add up over time: that dimension, `min` or `max`, and the entities.
    non_additive: tuple[str, ...] = ()


@dataclass(eq=False)
class SemanticModel:
    name: str
    place: YamlPlace
    key: str  # of the `ref` to its model
    primary_entity: str = ""
    entities: dict[str, SemanticElement] = field(default_factory=dict)
    dimensions: dict[str, SemanticElement] = field(default_factory=dict)
    measures: dict[str, Measure] = field(default_factory=dict)


@dataclass(frozen=True)
class MetricInput:
    """A measure or a metric, as another metric uses it."""

    name: str
    is_measure: bool
    filters: tuple[str, ...] = ()
    alias: str = ""
    offset: str = ""
    fills_nulls_with: str = ""
    joins_time_spine: bool = False


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    place: YamlPlace
    type: str
    inputs: tuple[MetricInput, ...]
    filters: tuple[str, ...] = ()
    expr: str = ""
    parameters: str = ""  # those of a cumulative or a conversion metric that name no column
    # For a conversion: what the base event and the conversion must share, as each of them calls it.
    shared: tuple[tuple[str, str], ...] = ()
    settings: str = ""  # what bears only on how it is queried
    model: SemanticModel | None = None  # if the metric is a measure of that model


@dataclass(frozen=True)
class Export:
    alias: str
    schema: str
    database: str
    is_view: bool
    line: int


@dataclass(frozen=True, eq=False)
class SavedQuery:
    name: str
    place: YamlPlace
    metrics: tuple[str, ...]
    group_by: tuple[str, ...]
    filters: tuple[str, ...]
    limit: str  # with the order, which matters only under a limit
    exports: tuple[Export, ...]
