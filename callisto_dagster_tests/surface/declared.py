"""The part of the surface that the code declares. Each function yields subjects with their facts."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import msgspec
import polars as pl

import callisto_dagster
from callisto_dagster.api import connect
from callisto_dagster.chat import tools
from callisto_dagster.cli.main import build_command
from callisto_dagster.model import tables as table_modules
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.server.access import tokens_for
from callisto_dagster.server.app import build_app
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.store.frames import schema_of
from callisto_dagster_tests.surface.facts import REQUIRES, default_of, input_facts, schema_facts

_PACKAGE = Path(callisto_dagster.__file__).parent
_PYTHON_NAMES = (
    "api.connect",
    "model.errors.CallistoError",
    "defs.build.build_definitions",
    "defs.resources.CallistoResource",
    "definitions.defs",
    "defs.estate.location.estate",
)


def commands():
    group = build_command()
    for name, command in {"callisto": group, **group.commands}.items():
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        facts = []
        for parameter in command.params:
            if parameter in arguments:
                facts += _parameter(f"argument {arguments.index(parameter) + 1}", parameter)
            else:
                for spelling in (*parameter.opts, *parameter.secondary_opts):
                    facts += _parameter(spelling, parameter)
        yield f"command {name}", facts


def _parameter(name, parameter):
    yield f"{name} is a flag" if getattr(parameter, "is_flag", False) else f"{name} takes a value"
    yield from (f"{name} may be {choice}" for choice in parameter.type_descriptor.choices or ())
    yield from default_of(name, parameter.default)
    if parameter.multiple or parameter.nargs == -1:
        yield f"{name} may be repeated"
    if parameter.required:
        yield REQUIRES + name


def routes():
    """The explorer's own routes under /views are left out: they may change with it."""
    app = build_app(open_workspace(), tokens_for("127.0.0.1"))
    document = app.openapi()
    for route in app.routes:
        if (path := getattr(route, "path", "")) and not path.startswith("/views"):
            yield from ((f"route {method} {path}", []) for method in getattr(route, "methods", None) or ["*"])
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            given = operation.get("parameters", ())
            query = {
                "properties": {one["name"]: one["schema"] for one in given},
                "required": [one["name"] for one in given if one.get("required")],
            }
            answer = operation["responses"]["200"].get("content", {}).get("application/json", {})
            facts = [
                *input_facts(query, document),
                *schema_facts(answer.get("schema", {}), document, "answer"),
            ]
            yield f"route {method.upper()} {path}", facts


def rpc_messages():
    proto = next(_PACKAGE.rglob("lineage.proto")).read_text()
    yield "rpc methods", re.findall(r"rpc (.*);", proto)
    for name, body in re.findall(r"message (\w+) \{(.*?)\}", proto, re.DOTALL):
        yield f"rpc message {name}", re.findall(r"\w[^;{\n]* = \d+", body)


def config():
    schema = msgspec.json.schema(Config)
    yield "config keys", [fact for fact in schema_facts(schema, schema) if "(file)" not in fact]
    source = "".join(file.read_text() for file in _PACKAGE.rglob("*.py"))
    yield "environment variables", re.findall(r"CALLISTO_[A-Z_]+", source)


def tables():
    for found in pkgutil.iter_modules(table_modules.__path__):
        for table in vars(import_module(f"{table_modules.__name__}.{found.name}")).values():
            if isinstance(table, Table):
                columns = _columns("", pl.Struct(schema_of(table)))
                yield f"table {table.name}", [f"key is {', '.join(table.key)}", *columns]


def _columns(path, kind):
    if isinstance(kind, pl.Struct):
        for field in kind.fields:
            yield from _columns(f"{path}.{field.name}", field.dtype)
    elif isinstance(kind, pl.List):
        yield from _columns(f"{path}[]", kind.inner)
    else:
        yield f"{path}: {kind.base_type()}"


def chat_tools():
    for name, tool in tools.offered(remote=True).items():
        yield f"chat tool {name}", input_facts(tools.schema(tool))


def python_names():
    for dotted in _PYTHON_NAMES:
        module, _, name = f"callisto_dagster.{dotted}".rpartition(".")
        found = getattr(import_module(module), name)
        facts = _signature(found) if inspect.isfunction(found) else getattr(found, "model_fields", ())
        yield f"python {dotted}", facts
    connection = connect()
    for name, method in inspect.getmembers(connection, callable):
        if not name.startswith("_"):
            answer = msgspec.inspect.type_info(inspect.signature(method, eval_str=True).return_annotation)
            yield f"python connect().{name}", [*_signature(method), *_attributes(answer, "answer")]


def _signature(function):
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items(), 1):
        yield f"takes {name}"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} is in position {position}"
        if parameter.default is parameter.empty:
            yield REQUIRES + name
        else:
            yield from default_of(name, parameter.default)


def _attributes(kind, path, seen=()):
    """An answer's fields by their Python names, such as `from_`, which can differ from those in JSON."""
    if isinstance(kind, msgspec.inspect.Metadata):
        yield from _attributes(kind.type, path, seen)
    for choice in getattr(kind, "types", ()):
        yield from _attributes(choice, path, seen)
    if hasattr(kind, "item_type"):
        yield from _attributes(kind.item_type, f"{path}[]", seen)
    if hasattr(kind, "fields") and kind.cls not in seen:
        for field in kind.fields:
            yield f"{path}.{field.name}"
            yield from _attributes(field.type, f"{path}.{field.name}", (*seen, kind.cls))


def dagster_names():
    """With the optional assets switched on. Dagster keeps history and switches under these names."""
    from callisto_dagster.defs.build import build_definitions
    from callisto_dagster.defs.resources import CallistoResource

    Path("optional.toml").write_text("[dagster]\nshards = 2\n[iceberg]\n")
    definitions = build_definitions(CallistoResource(config_file="optional.toml"))
    repository = definitions.get_repository_def()
    graph = repository.asset_graph
    yield "dagster assets", [key.to_user_string() for key in graph.get_all_asset_keys()]
    yield "dagster checks", [key.to_user_string() for key in graph.asset_check_keys]
    yield "dagster partitions", [one.name for one in graph.all_partitions_defs]
    yield "dagster jobs", [job.name for job in definitions.jobs]
    yield "dagster schedules", [schedule.name for schedule in repository.schedule_defs]
    yield "dagster sensors", [sensor.name for sensor in repository.sensor_defs]
    yield "dagster resources", list(definitions.resources)


PARTS = (commands, routes, rpc_messages, config, tables, chat_tools, python_names, dagster_names)
