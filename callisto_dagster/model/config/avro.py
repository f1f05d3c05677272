"""`[[avro]]`: a bucket prefix or folder that holds Avro files."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from callisto_dagster.model.config.section import Section
from callisto_dagster.model.names import Dataset


class AvroSource(Section, frozen=True):
    # An s3:// prefix or a folder. Without it, the entry only maps a repository's schema files.
    path: str | None = None
    # For a folder: the bucket that it stands for.
    namespace: str | None = None
    # Maps a schema file (the end of its path; `*` is allowed) to the prefix or topic that it describes.
    schemas: dict[str, str] = {}
    # How many objects of one dataset are listed, at most, in one refresh.
    max_objects: int = 100_000

    def __post_init__(self) -> None:
        if not (self.path or self.schemas):
            raise ValueError('it needs a path, such as path = "s3://acme-lake/topics"')
        if self.namespace and self.path and "://" in self.path:
            raise ValueError("`namespace` is only for a folder; a URL names its own bucket")
        if self.max_objects < 1:
            raise ValueError("`max_objects` must be at least 1")
        for pattern, url in self.schemas.items():
            if not (PurePosixPath(pattern).parts and "://" in url and dataset_at(url).name):
                example = '"order.avsc" = "s3://acme-lake/topics/orders" or "kafka://events/orders"'
                raise ValueError(f"`{pattern}` must be tied to a prefix or topic, such as {example}")


def dataset_at(url: str) -> Dataset:
    """
    >>> dataset_at("s3a://lake/topics/orders/")
    Dataset(namespace='s3://lake', name='topics/orders')
    """
    scheme, _, rest = url.strip().partition("://")
    host, _, path = rest.partition("/")
    scheme = "s3" if scheme.lower() in ("s3", "s3a", "s3n") else scheme.lower()
    return Dataset(f"{scheme}://{host}", path.strip("/"))


def mapped_dataset(sources: Iterable[AvroSource], path: str) -> Dataset | None:
    """The prefix or topic that config maps a schema file to, whether in a bucket or a repository."""
    pairs = (pair for source in sources for pair in source.schemas.items())
    return next((dataset_at(url) for pattern, url in pairs if PurePosixPath(path).match(pattern)), None)
