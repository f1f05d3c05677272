"""Model-labelled cases: `target: direct sources ~ indirect ones`, with `rows` for those of every row."""

import pytest

from callisto_dagster_tests.sql.estate import bound, cases


def listed(sources, kind):
    names = {
        f"{s.table}.{s.column}{s.path and ':' + s.path}{'?' * s.guessed}" for s in sources if s.type == kind
    }
    return " ".join(sorted(names))


def summary(result):
    parts = []
    for relation in (*result.relations.values(), *result.results):
        prefix = relation.name and f"{relation.name}."
        for column in relation.columns:
            direct, indirect = listed(column.sources, "DIRECT"), listed(column.sources, "INDIRECT")
            if direct or indirect or not prefix:
                parts.append(
                    " ".join(filter(None, [f"{prefix}{column.name}:", direct, indirect and f"~ {indirect}"]))
                )
        parts += [f"{prefix}*: {rest.table}.*" for rest in relation.unlisted if rest.table]
        if relation.row_sources:
            parts.append(f"{prefix}rows: {listed(relation.row_sources, 'INDIRECT')}")
    return "; ".join(parts)


@pytest.mark.parametrize(("dialect", "sql", "expected"), [*cases("queries"), *cases("statements")])
def test_sources(dialect, sql, expected):
    result = bound(sql, dialect, explain=True)
    assert (result.errors, result.blind_spots) == ([], [])
    assert summary(result) == expected
