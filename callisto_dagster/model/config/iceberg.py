"""`[iceberg]`: a catalog to publish the snapshot to."""

from msgspec import field

from callisto_dagster.model.config.section import Section


class Iceberg(Section, frozen=True):
    # A catalog of pyiceberg's own settings: .pyiceberg.yaml, or PYICEBERG_CATALOG__<NAME>__... variables.
    catalog: str = "default"
    namespace: str = "callisto"
    # More of that catalog's properties, such as `uri` and `warehouse`. Credentials belong in the variables.
    properties: dict[str, str] = field(default_factory=dict)
