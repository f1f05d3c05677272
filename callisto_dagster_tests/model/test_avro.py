"""Schemas as columns, and what a change does to their readers."""

import io
import json

import fastavro
import pytest

from callisto_dagster.model.avro.changes import changes_between, compatibility
from callisto_dagster.model.avro.schema import MAX_FIELDS, SchemaFiles
from callisto_dagster.model.errors import InputError


def record(name, **fields):
    """A field is its type, or a (type, further attributes) pair."""
    pairs = {key: value if isinstance(value, tuple) else (value, {}) for key, value in fields.items()}
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind, **more} for key, (kind, more) in pairs.items()],
    }


def read(schema, **others):
    return SchemaFiles({path: json.dumps(value) for path, value in {"main": schema, **others}.items()}).read(
        "main"
    )


def logical(name, base="long", **more):
    return {"type": base, "logicalType": name, **more}


def enum(*symbols, **more):
    return {"type": "enum", "name": "E", "symbols": symbols, **more}


def test_nested_fields_are_dotted_and_references_cross_files():
    order = record(
        "shop.Order",
        buyer=["null", "Customer"],
        lines={
            "type": "array",
            "items": record("Line", price=logical("decimal", "bytes", precision=9, scale=2)),
        },
        parent=["Order", "null"],
        at=logical("timestamp-micros"),
        odd=logical("date", "string"),
        **{"a-b": ["int", "string"]},
    )
    schema = read(
        order, customer=record("shop.Customer", Name="string"), unrelated=record("crm.Customer", x="int")
    )
    assert [(f.name, f.type, f.nullable, f.sql_type) for f in schema.fields] == [
        ("buyer", "record", True, "variant"),
        ("buyer.Name", "string", True, "varchar"),
        ("lines", "array<record>", False, "variant"),
        ("lines.price", "decimal(9,2)", False, "decimal(9,2)"),
        ("parent", "record", True, "variant"),
        ("at", "timestamp-micros", False, "timestamp"),
        ("odd", "string", False, "varchar"),
        ("a-b", "int|string", False, "variant"),
    ]
    assert (schema.records, schema.uses, schema.gaps) == (["shop.Order"], ["customer"], [])
    assert read(order).gaps == ["no file defines the type `shop.Customer`"]


def test_a_bundle_is_its_outermost_record_and_a_registry_reference_names_its_version():
    assert read([record("Part", x="int"), record("Whole", part="Part")]).records == ["Whole"]

    def export(version, schema, **more):
        return {"subject": schema["name"], "version": version, "schema": json.dumps(schema), **more}

    whole = export(
        1, record("Whole", part="Part"), references=[{"name": "Part", "subject": "Part", "version": 1}]
    )
    schema = read(whole, v1=export(1, record("Part", old="int")), v2=export(2, record("Part", new="int")))
    assert [field.name for field in schema.fields] == ["part", "part.old"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"type": "record",', "line 1, column 19"),
        ('{"protocol": "P"}', "protocol"),
        ('{"schema": "syntax = proto3;", "schemaType": "PROTOBUF"}', "PROTOBUF"),
        ('{"type": "record", "name": "R", "fields": [{"name": "a"}]}', "`a` has no usable `type`"),
        ('{"type": "array"}', "`items`"),
        ("42", "not an Avro schema"),
        ("[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_a_schema_says_why(text, cause):
    with pytest.raises(InputError, match=f"^a.avsc: .*{cause}"):
        SchemaFiles({"a.avsc": text}).read("a.avsc")


def test_a_schema_that_doubles_at_each_level_stops_at_the_limit():
    inner = record("R0", x="int")
    for level in range(1, 30):
        inner = record(f"R{level}", a=inner, b=f"R{level - 1}")
    schema = read(inner)
    assert len(schema.fields) == MAX_FIELDS and "left out" in schema.gaps[0]
    assert [field.name for field in schema.fields if "." not in field.name] == ["a", "b"]
    assert changes_between(schema, read(inner)) == []


DEFAULT = {"default": 0}
# The old fields, the new ones, the kinds of change, the compatibility, and a datum of each side.
CHANGES = [
    ({"a": "int", "b": "int"}, {"b": ("int", {"doc": "new"}), "a": "int"}, [], "full",
     {"a": 1, "b": 1}, {"a": 1, "b": 1}),
    ({}, {"a": "int"}, ["added"], "forward", {}, {"a": 1}),
    ({}, {"a": ("int", DEFAULT)}, ["added"], "full", {}, {"a": 1}),
    ({"a": "int"}, {}, ["removed"], "backward", {"a": 1}, {}),
    ({"a": "int"}, {"b": "int"}, ["removed", "added"], "none", {"a": 1}, {"b": 1}),
    ({"a": "int"}, {"b": ("int", {"aliases": ["a"]})}, ["renamed"], "backward", {"a": 1}, {"b": 1}),
    ({"a": "int"}, {"a": "long"}, ["retyped"], "backward", {"a": 1}, {"a": 1}),
    ({"a": "string"}, {"a": "bytes"}, ["retyped"], "full", {"a": "x"}, {"a": b"x"}),
    ({"a": "int"}, {"a": "string"}, ["retyped"], "none", {"a": 1}, {"a": "x"}),
    ({"a": "int"}, {"a": ["null", "int"]}, ["nullability"], "backward", {"a": 1}, {"a": None}),
    ({"a": ["null", "int"]}, {"a": ["int", "null"]}, [], "full", {"a": None}, {"a": 1}),
    ({"a": ["int"]}, {"a": ["int", "string"]}, ["retyped"], "backward", {"a": 1}, {"a": "x"}),
    ({"a": enum("X")}, {"a": enum("X", "Y")}, ["symbols"], "backward", {"a": "X"}, {"a": "Y"}),
    ({"a": enum("X", default="X")}, {"a": enum("X", "Y")}, ["symbols"], "full", {"a": "X"}, {"a": "Y"}),
    ({"a": record("P")}, {"a": record("Q")}, ["type_name"], "none", {"a": {}}, {"a": {}}),
    ({"a": record("x.P")}, {"a": record("y.P")}, [], "full", {"a": {}}, {"a": {}}),
    ({"a": logical("timestamp-millis")}, {"a": logical("timestamp-micros")}, ["retyped"], "full",
     {"a": 1}, {"a": 1}),
    ({"a": {"type": "map", "values": "long"}}, {"a": {"type": "map", "values": "int"}}, ["retyped"],
     "forward", {"a": {"k": 1}}, {"a": {"k": 1}}),
]  # fmt: skip


def fastavro_reads(reader, writer, datum):
    data = io.BytesIO()
    fastavro.schemaless_writer(data, writer, datum)
    try:
        fastavro.schemaless_reader(io.BytesIO(data.getvalue()), writer, reader)
    except fastavro.read.SchemaResolutionError:
        return False
    return True


@pytest.mark.parametrize(("old", "new", "kinds", "expected", "old_datum", "new_datum"), CHANGES)
def test_compatibility_agrees_with_a_real_reader(old, new, kinds, expected, old_datum, new_datum):
    old, new = (json.loads(json.dumps(record("R", **fields))) for fields in (old, new))
    changes = changes_between(read(old), read(new))
    assert ([change.kind for change in changes], compatibility(changes)) == (kinds, expected)
    assert fastavro_reads(new, old, old_datum) == (expected in ("backward", "full"))
    assert fastavro_reads(old, new, new_datum) == (expected in ("forward", "full"))


FIXED = {"type": "fixed", "name": "F", "size": 2}
# A type, a default that fits it, and some that do not.
DEFAULTS = [
    ("int", -5, [None, "0", 1.5, True, 2**31]),
    (logical("timestamp-millis"), 2**40, ["1970-01-01", 2**63]),
    ("double", 1, ["none", False]),
    ("boolean", False, [0, "false"]),
    ("string", "", [None, 0]),
    (logical("decimal", "bytes", precision=4), "\u00ff", [0, "\u20ac"]),
    (FIXED, "ab", ["a"]),
    (enum("X", "Y"), "Y", ["Z", 0, []]),
    (["null", "string"], None, [0, []]),
    ({"type": "array", "items": ["null", "int"]}, [None, 1], [None, ["1"], {}]),
    ({"type": "map", "values": "int"}, {"k": 1}, [{"k": None}, []]),
    (record("P", x="int", y=("int", DEFAULT)), {"x": 1}, [{}, {"x": "1"}, None]),
]


@pytest.mark.parametrize(("kind", "good", "bad"), DEFAULTS)
def test_a_default_counts_only_if_it_fits_its_type(kind, good, bad):
    def with_default(value):
        return record("R", a=(kind, {"default": value}))

    fastavro.parse_schema(json.loads(json.dumps(with_default(good))))
    empty, fitting = read(record("R")), read(with_default(good))
    assert compatibility(changes_between(empty, fitting)) == "full"
    for unfit in (read(with_default(value)) for value in bad):
        assert compatibility(changes_between(empty, unfit)) == "forward"
        assert compatibility(changes_between(fitting, unfit)) == "forward"
        assert compatibility(changes_between(unfit, empty)) == "backward"
        assert changes_between(unfit, unfit) == []


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ({"a": (["null", "int"], {"default": None})}, {"a": ("int", {"default": None})}, "a"),
        ({"a": ("string", {"default": "\u20ac"})}, {"a": ("bytes", {"default": "\u20ac"})}, "a"),
        ({"a": enum("X", "Y", default="Y")}, {"a": enum("X", default="Y")}, "a"),
        ({}, {"a": (["null", record("P", x=("string", DEFAULT))], {"default": None})}, "a.x"),
    ],
)
def test_an_edit_elsewhere_can_leave_a_default_unfit(old, new, field):
    changes = changes_between(read(record("R", **old)), read(record("R", **new)))
    assert [change.field for change in changes if change.kind == "bad_default"] == [field]
    assert compatibility(changes) in ("forward", "none")


def test_a_default_of_a_unions_later_type_is_compatible_with_a_note():
    changes = changes_between(read(record("R")), read(record("R", a=(["int", "null"], {"default": None}))))
    assert compatibility(changes) == "full" and "before 1.12" in changes[0].detail


def test_a_deep_default_of_a_union_of_records_is_checked_at_once():
    value = "neither"
    for _ in range(60):
        value = {"next": value}
    either = [record("A", next=["A", record("B", next=["A", "B"])]), "B"]
    changes = changes_between(read(record("R")), read(record("R", a=(either, {"default": value}))))
    assert compatibility(changes) == "forward"


def test_a_change_in_another_file_is_named_at_each_place_that_uses_it():
    order = record("Order", net="Money", gross="Money")
    old = read(order, money=record("Money", cents=logical("decimal", "bytes", precision=9)))
    new = read(
        order,
        money=record("Money", amount=(logical("decimal", "bytes", precision=12), {"aliases": ["cents"]})),
    )
    changes = changes_between(old, new)
    assert [(change.field, change.renamed_to or change.detail) for change in changes] == [
        ("net.cents", "net.amount"),
        ("net.cents", "changes from decimal(9,0) to decimal(12,0)"),
        ("gross.cents", "gross.amount"),
        ("gross.cents", "changes from decimal(9,0) to decimal(12,0)"),
    ]
    assert compatibility(changes) == "none"
