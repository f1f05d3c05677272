"""Trees written out in a test, and short ways to read them."""

from textwrap import dedent

from callisto_dagster.model.code import DeclaredColumn, ReadOptions
from callisto_dagster.readers.reader import RepositoryReader

PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": "shop:\n  outputs:\n    prod: {type: snowflake, database: analytics, schema: core}\n",
    "models/sources.yml": "sources:\n  - {name: raw, tables: [{name: orders}, {name: refunds}]}\n",
    "models/orders.sql": "select id, amount from {{ source('raw', 'orders') }}\n",
}


class Files:
    def __init__(self, *layers):
        """Later layers replace files of earlier ones; None deletes."""
        merged = {path: content for layer in layers for path, content in layer.items()}
        self._content = {
            path: content if isinstance(content, bytes) else dedent(content).encode()
            for path, content in merged.items()
            if content is not None
        }
        self.files = {path: str(hash(content)) for path, content in self._content.items()}

    def read(self, path):
        return self._content[path]


def render_all(tree, columns=None, **options):
    """Each definition and its rendering, by id. `columns` lists the names of the relations that are known."""

    def columns_of(relation):
        names = (columns or {}).get(relation)
        return names and [DeclaredColumn(name) for name in names]

    with RepositoryReader(ReadOptions(**options)) as reader:
        code = reader.read(tree)
        return {id: (found, code.render(found, columns_of)) for id, found in code.definitions.items()}


def sql_of(rendering, at=0):
    assert rendering.variants, rendering
    return " ".join(rendering.variants[at].sql.split())


def compare(base, edits, **options):
    with RepositoryReader(ReadOptions(**options)) as reader:
        return reader.compare(Files(base), Files(base, edits))
