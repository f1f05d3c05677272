"""The asset spec of each of the user's datasets.

A changed spec forces a reload of the location, so specs hold no run times. The sensor reports those.
"""

import re
from collections import Counter, defaultdict
from typing import Any

import dagster as dg
from xxhash import xxh32_hexdigest

from callisto_dagster.defs.metadata import as_text, image
from callisto_dagster.model.graph import VIEW_LIKE_KINDS
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.units import plural
from callisto_dagster.render.pictures.svg import Mark, column_graph
from callisto_dagster.render.pictures.svg_cards import MAX_FOCUS_ROWS, CardLink
from callisto_dagster.services.questions.asset_graph import AssetGraph, Member

# The UI fetches every description to draw the asset graph, and metadata only for the asset in view.
_INLINE_PICTURE_BYTES = 3_000_000
_DESCRIPTION_WIDTH = 900
# Up to this many assets, the UI draws one flat group more legibly than one group per schema.
_ONE_GROUP_UP_TO = 60
_BELOW_PICTURE = "`callisto trace` follows a column further."
_EMAIL = re.compile(r"[\w.+-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,7}", re.ASCII)

# OpenLineage writes an owner with its kind, as in `user:jdoe`.
_PEOPLE, _TEAMS = ("user", "person"), ("team", "group")
_IN_A_SCHEMA = ("table", "stage", "object", "alert", "search_service", *VIEW_LIKE_KINDS)


def asset_keys(graph: AssetGraph) -> dict[Dataset, dg.AssetKey]:
    """Such as snowflake/acme-prod/analytics/mart/orders. Two datasets never share a key."""
    paths = {member.row.dataset: _path(member) for member in graph.members}
    uses = Counter(paths.values())
    return {
        dataset: dg.AssetKey([*path[:-1], f"{path[-1]}~{_short_hash(dataset)}"] if uses[path] > 1 else path)
        for dataset, path in paths.items()
    }


def _path(member: Member) -> tuple[str, ...]:
    row = member.row
    in_name = r"/" if "/" in row.name or row.kind not in _IN_A_SCHEMA else r"\."
    parts = [*row.namespace.replace("://", "/").split("/"), *re.split(in_name, row.name)]
    # These would end or escape the asset's address in a browser.
    path = [re.sub(r"[\x00-\x1f#?%\\]|^\.+$", "_", part) for part in parts if part]
    # A key of one part could collide with one of Callisto's own assets.
    return tuple(path if len(path) > 1 else ["estate", *(path or "_")])


def _short_hash(dataset: Dataset) -> str:
    return xxh32_hexdigest(repr(dataset).encode())


def estate_specs(graph: AssetGraph) -> list[dg.AssetSpec]:
    keys, bytes_left = asset_keys(graph), _INLINE_PICTURE_BYTES
    specs = []
    for member in graph.members:
        row, picture = member.row, _picture(member)
        paragraphs, metadata = _paragraphs(member, graph.left_out), _metadata(member)
        bytes_left -= len(picture)
        if bytes_left >= 0:
            paragraphs += [picture, picture and _BELOW_PICTURE]
        elif picture:
            metadata["column graph"] = dg.MetadataValue.md(picture)
        specs.append(
            dg.AssetSpec(
                keys[row.dataset],
                deps=[keys[parent] for parent in member.parents],
                description="\n\n".join(filter(None, paragraphs)) or None,
                group_name=_group(member) if len(keys) > _ONE_GROUP_UP_TO else "estate",
                kinds={_identifier(row.platform), row.kind} - {"", "dataset"}
                | ({"dropped"} if row.ended_at else set()),
                owners=list(dict.fromkeys(filter(None, map(_owner, row.owners)))),
                tags=_tags(member),
                metadata=metadata,
            )
        )
    return specs


def _owner(written: str) -> str | None:
    """Dagster knows a person only by an address, so one without it is named in the metadata alone."""
    kind, _, rest = written.partition(":")
    kind, name = (kind.lower(), rest.strip()) if kind.lower() in (*_PEOPLE, *_TEAMS) else ("", written)
    if _EMAIL.fullmatch(name):
        return name
    is_person = kind in _PEOPLE or (name.startswith("@") and "/" not in name)
    return f"team:{name}" if name and not is_person else None


def _identifier(text: str) -> str:
    """Text in the few characters that Dagster allows in groups, kinds and tags."""
    return re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")[:63]


def _group(member: Member) -> str:
    """A table's schema, else `consumers`, else the platform."""
    row = member.row
    schema = row.name.split(".")[-2:-1] if row.kind in _IN_A_SCHEMA else []
    name = (
        "consumers"
        if member.consumer
        else _identifier("".join(schema)) or _identifier(row.platform) or "other"
    )
    return f"estate/{name}"


def _tags(member: Member) -> dict[str, str]:
    words = [_identifier(tag.tag) for tag in member.tags]
    words += ["stale"] * member.row.stale + ["not_yet_mapped"] * (not member.mapped)
    words += ["dropped"] * bool(member.row.ended_at)
    # The catalog's filter offers tags as one types, and an asset's key has slashes in place of the dots.
    names = {"name": member.row.name, "job": member.writers[0].name if member.writers else ""}
    values = {key: re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-63:] for key, name in names.items() if name}
    return dict.fromkeys(filter(None, words), "") | values


def _paragraphs(member: Member, left_out: int) -> list[str]:
    row = member.row
    paragraphs = [as_text(row.description or "")]
    if row.ended_at:
        paragraphs.insert(0, f"**Dropped** on {row.ended_at:%Y-%m-%d}.")
    elif row.stale:
        paragraphs.append("**Stale:** what writes it has been silent for much longer than usual.")
    if not member.mapped:
        paragraphs.append(
            "**Not yet mapped:** `callisto coverage` prints the config lines that would map it."
        )
    if left_out:
        paragraphs.append(f"Not shown: {plural(left_out, 'dataset')} past `[dagster] estate_max_assets`.")
    return paragraphs


def _picture(member: Member) -> str:
    if not member.edges:
        return ""
    namespace, name = member.row.namespace, member.row.name
    links = [CardLink(edge.from_, edge.to, edge.evidence, edge.type) for edge in member.edges]
    linked = {node for link in links for node in (link.source, link.target)}
    nodes = [Node(namespace, name, column.column) for column in member.columns]
    # Where a table is too wide to draw whole, the columns with edges are the ones to keep.
    focus = [
        Node(namespace, name),
        *(node for node in nodes if node in linked or len(nodes) <= MAX_FOCUS_ROWS),
    ]
    marks = {
        Node(namespace, name, tag.column): Mark("warn", tag.tag[:20]) for tag in member.tags if tag.column
    }
    svg = column_graph(links, focus, marks | {focus[0]: Mark("focus")}, page_width=_DESCRIPTION_WIDTH)
    return image(svg, "Column graph")


def _metadata(member: Member) -> dict[str, Any]:
    row = member.row
    metadata: dict[str, Any] = {"namespace": row.namespace, "dagster/table_name": row.name}
    if member.columns:
        tags: dict[str | None, dict[str, str]] = defaultdict(dict)
        for tag in member.tags:
            tags[tag.column][_identifier(tag.tag) or "tagged"] = _identifier(tag.value or "")
        metadata["dagster/column_schema"] = dg.TableSchema(
            [
                dg.TableColumn(
                    c.column, c.type or "unknown", as_text(c.description or "") or None, tags=tags[c.column]
                )
                for c in member.columns
            ]
        )
        metadata["all columns known"] = row.schema_closed
    if not all(map(_owner, row.owners)):
        metadata["owners"] = ", ".join(row.owners)
    if row.aliases:
        metadata["also known as"] = ", ".join(f"{alias.namespace}/{alias.name}" for alias in row.aliases)
    url = member.consumer.url if member.consumer else None
    if url and url.startswith(("https://", "http://")):
        metadata["open"] = dg.MetadataValue.url(url)
    return metadata
