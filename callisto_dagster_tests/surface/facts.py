"""A surface maps each subject, such as `command trace`, to facts such as `--column takes a value`.

Facts name JSON fields by their path, never by a class, so renaming a class changes none of them.
"""

import json

# Most facts may be added but not lost. For one that starts with this word, it is the other way round.
REQUIRES = "requires "
# The keys of these objects are users' names, not our fields.
_MAPS = (".records_read", ".columnLineage.fields")


def losses(released, current):
    """What worked in the released surface and no longer does, one line each."""
    lines = []
    for subject, facts in released.items():
        if subject not in current:
            lines.append(f"{subject}: is gone")
            continue
        then, now = set(facts), set(current[subject])
        lines += [f"{subject}: lost `{fact}`" for fact in then - now if not fact.startswith(REQUIRES)]
        lines += [f"{subject}: now {fact}" for fact in now - then if fact.startswith(REQUIRES)]
    return sorted(lines)


def default_of(name, value):
    """None, false and empty all mean "not given", so they are not recorded."""
    return [f"{name} defaults to {json.dumps(value, default=str)}"] if value else []


def value_facts(value, path=""):
    """The fields that a JSON value has, with the types of those that are not null."""
    if isinstance(value, dict):
        for key, item in value.items():
            field = f"{path}.*" if path.endswith(_MAPS) else f"{path}.{key}"
            yield field
            yield from value_facts(item, field)
    elif isinstance(value, list):
        for item in value:
            yield from value_facts(item, f"{path}[]")
    elif value is not None:
        kind = "boolean" if isinstance(value, bool) else "string" if isinstance(value, str) else "number"
        yield f"{path}: {kind}"


def schema_facts(schema, root, path="", seen=()):
    """The fields, types and choices that a JSON Schema allows. References are looked up in `root`."""
    if reference := schema.get("$ref"):
        if reference not in seen:
            yield from schema_facts(_resolved(schema, root), root, path, (*seen, reference))
        return
    if schema.get("type") not in (None, "null"):
        yield f"{path}: {schema['type']}"
    yield from (f"{path} may be {choice}" for choice in schema.get("enum", ()))
    parts = [(path, choice) for choice in schema.get("anyOf", ())]
    parts += [(f"{path}.{name}", field) for name, field in schema.get("properties", {}).items()]
    parts += [(f"{path}[{at}]", item) for at, item in enumerate(schema.get("prefixItems", ()))]
    parts += [(f"{path}[]", schema.get("items")), (f"{path}.*", schema.get("additionalProperties"))]
    for inner, part in parts:
        if isinstance(part, dict):
            yield from schema_facts(part, root, inner, seen)


def input_facts(schema, root=None):
    """For an object that users write: its schema's facts, and which fields are required or have defaults."""
    root = root or schema
    schema = _resolved(schema, root)
    yield from schema_facts(schema, root)
    yield from (f"{REQUIRES}.{name}" for name in schema.get("required", ()))
    for name, field in schema.get("properties", {}).items():
        yield from default_of(f".{name}", field.get("default"))


def _resolved(schema, root):
    if "$ref" not in schema:
        return schema
    for step in schema["$ref"].split("/")[1:]:
        root = root[step]
    return root
