"""The parts of the standard library, and of a few small packages, that jobs use to get their settings."""

import ast
import copy
import itertools
import json
import posixpath
import re
import textwrap
import tomllib
from functools import partial
from typing import TYPE_CHECKING, Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.dataframe.python import imports, natives, operators, strings
from callisto_dagster.readers.dataframe.python.builtins import builtin, listed
from callisto_dagster.readers.dataframe.python.control import Raised
from callisto_dagster.readers.dataframe.python.files import FilePath, OpenFile
from callisto_dagster.readers.dataframe.python.libraries import Library
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.objects import Class, Deferred, Partial, PythonNamespace
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    Builtin,
    CannotFollowError,
    PythonValue,
    Text,
    Unknown,
    describe,
    operation,
)
from callisto_dagster.readers.part import UnreadableError
from callisto_dagster.readers.yaml_file import read_yaml

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator


def _builtin(py: "Evaluator", dotted: str) -> Any:
    module, _, name = dotted.partition(".")
    return builtin(py, name, PythonNamespace(py.place.file)) if module == "builtins" and name else MISSING


LIBRARY = Library(other=_builtin)
_CREDENTIAL = re.compile(r"(?i)pass(?:word|wd)?$|secret|token|key$")
# A pattern with no group, no counted repeat and one quantifier cannot take long.
_QUICK_PATTERN = re.compile(r"(?:\[[^\]]*\]|\\.|[^(){}*+?\[\\]){0,60}[*+?]?")


class Settings(PythonValue):
    """Values that the job is given by name: its environment, its parsed arguments, its widgets."""

    def __init__(self, py: "Evaluator", source: str, defaults: dict[str, Any] | None = None) -> None:
        super().__init__(py)
        self.source, self.defaults = source, defaults if defaults is not None else {}

    @operation()
    def get(self, key: Any, default: Any = None) -> Any:
        default = self.defaults.get(key, default)
        is_secret = isinstance(key, str) and _CREDENTIAL.search(key)
        if is_secret and default:  # Reports never show it, and an edit to it still counts.
            default = Unknown(self.py, digest(describe(default)))
        return self.py.setting(self.source, key, default)

    def get_item(self, key: Any) -> Any:
        return self.get(key)

    def other_attribute(self, name: str) -> Any:
        return super().other_attribute(name) if self.source == "env" else self.get(name)

    def truth(self) -> bool | None:
        return None


LIBRARY.values["os.environ"] = lambda py: Settings(py, "env")
LIBRARY.functions["os.getenv"] = lambda py, key, default=None: Settings(py, "env").get(key, default)
LIBRARY.values["sys.argv"] = lambda py: Unknown(py, "argv", label="argument", is_inert=True)
LIBRARY.values["typing.TYPE_CHECKING"] = lambda py: False
LIBRARY.values["os.sep"] = lambda py: "/"


@LIBRARY.function("argparse.ArgumentParser")
class ArgumentParser(PythonValue):
    def __init__(self, py: "Evaluator", *args: Any, **descriptions: Any) -> None:
        super().__init__(py)
        self.defaults: dict[str, Any] = {}

    @operation()
    def add_argument(self, *flags: str, dest: str = "", default: Any = None, **options: Any) -> None:
        name = dest or max(flags, key=len).lstrip("-").replace("-", "_")
        action = {key: options[key] for key in ("action", "const") if key in options}
        if action.get("action", "store_true") != "store_true" or "const" in action:
            default = Unknown(self.py, describe([action, default]))
        self.defaults[name] = default
        parsing = [options.get("type", self.py.external("builtins.str")), options.get("nargs")]
        self.py.note_detail(f"the type of argument {code(name)}", describe(parsing))

    @operation("add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser")
    def part(self, *args: Any, **options: Any) -> "ArgumentParser":
        return self

    @operation()
    def parse_args(self, args: Any = None) -> Settings:
        if args and natives.is_known(args):
            self.py.effect("a list of arguments", describe(args))
        return Settings(self.py, "args", self.defaults)

    @operation()
    def parse_known_args(self, args: Any = None) -> tuple[Settings, Any]:
        return self.parse_args(args), self.py.external("sys.argv")


@LIBRARY.function("sys.exit", "os._exit")
def _exit(py: "Evaluator", *status: Any) -> None:
    raise Raised("SystemExit")


@LIBRARY.function("functools.reduce")
def _reduce(py: "Evaluator", function: Any, values: Any, *start: Any) -> Any:
    result, *others = [*start, *listed(py, values)]
    for item in others:
        result = py.call(function, [result, item])
    return result


@LIBRARY.function("functools.partial")
def _partial(py: "Evaluator", function: Any, /, *args: Any, **keywords: Any) -> Partial:
    return Partial(py, function, args, keywords)


@LIBRARY.function("functools.cached_property")
def _cached_property(py: "Evaluator", function: Any) -> Any:
    return py.call(py.external("builtins.property"), [function])


@LIBRARY.function(
    "dataclasses.dataclass", "attrs.define", "attrs.frozen", "attr.s", "pydantic.dataclasses.dataclass"
)
def _dataclass(py: "Evaluator", decorated: Class | None = None, **options: Any) -> Any:
    if decorated is None:
        return Builtin(py, "dataclass", partial(_dataclass, py))
    decorated.is_record = True
    return decorated


@LIBRARY.function("dataclasses.field", "attrs.field", "pydantic.Field")
def _field(py: "Evaluator", default: Any = MISSING, default_factory: Any = None, **options: Any) -> Any:
    if default_factory:
        return Deferred(lambda: py.call(default_factory))
    return MISSING if default is Ellipsis else default


@LIBRARY.function("collections.namedtuple")
def _namedtuple(py: "Evaluator", name: str, fields: Any) -> Class:
    made = Class(py, name, [], {})
    made.fields = fields.replace(",", " ").split() if isinstance(fields, str) else listed(py, fields)
    made.is_record = True
    return made


@LIBRARY.function("itertools.product")
def _product(py: "Evaluator", *values: Any) -> list[tuple[Any, ...]]:
    size, lists = 1, [listed(py, value) for value in values]
    for items in lists:
        size *= len(items)
        check_size(size, is_text=False)
    py.spend(size // 50)
    return list(itertools.product(*lists))


def _chained(py: "Evaluator", values: Any) -> list[Any]:
    chained: list[Any] = []
    for value in listed(py, values):
        chained += listed(py, value)
        check_size(len(chained), is_text=False)
    return chained


def _copied(py: "Evaluator", value: Any) -> Any:
    if isinstance(value, PythonValue):
        return py.call(py.get_attribute(value, "copy"))
    return copy.copy(value) if isinstance(value, list | dict | set) else value


@LIBRARY.function("copy.deepcopy")
def _deep_copy(py: "Evaluator", value: Any) -> Any:
    py.spend()
    if isinstance(value, dict):
        return {key: _deep_copy(py, item) for key, item in value.items()}
    return [_deep_copy(py, item) for item in value] if isinstance(value, list) else _copied(py, value)


@LIBRARY.function("re.sub")
def _substitute(py: "Evaluator", pattern: str, repl: str, string: str) -> str:
    if not (natives.is_known([pattern, repl, string]) and _QUICK_PATTERN.fullmatch(pattern)):
        raise CannotFollowError
    if len(string) > 1000 or len(repl) > 100 or "\\" in repl:
        raise CannotFollowError
    try:
        return re.sub(pattern, repl, string)
    except re.error as error:
        raise CannotFollowError from error


def _content(source: Any) -> str:
    text = source.text if isinstance(source, OpenFile) else source
    if not (isinstance(text, str) and natives.is_known(text)):
        raise CannotFollowError
    return text


@LIBRARY.function("yaml.safe_load", "yaml.load", "yaml.full_load")
def _yaml(py: "Evaluator", source: Any, *loader: Any, **options: Any) -> Any:
    text = _content(source)
    if not isinstance(text, Text) or text != py.sources.text(text.places[0].file):
        raise CannotFollowError
    try:
        return _deep_copy(py, read_yaml(py.sources.tree, text.places[0].file))
    except UnreadableError as error:
        raise CannotFollowError from error


def _on_text(function: Any) -> Any:
    return lambda py, *texts: function(*(strings.shown(py, text) for text in texts))


LIBRARY.functions |= {
    "itertools.chain": lambda py, *values: _chained(py, values),
    "itertools.chain.from_iterable": _chained,
    "copy.copy": _copied,
    "collections.OrderedDict": lambda py, *args, **named: py.call(py.external("builtins.dict"), args, named),
    "typing.cast": lambda py, kind, value: value,
    "tqdm.tqdm": lambda py, values, **options: values,
    "importlib.import_module": lambda py, name: imports.load(py, _content(name), py.place.file),
    "pathlib.Path": FilePath,
    "os.path.join": _on_text(posixpath.join),
    "os.path.dirname": _on_text(posixpath.dirname),
    **dict.fromkeys(("os.path.abspath", "os.path.realpath", "os.fspath"), _on_text(lambda path: path)),
    **dict.fromkeys(("json.load", "json.loads"), lambda py, source: json.loads(_content(source))),
    **dict.fromkeys(("tomllib.load", "tomllib.loads", "toml.load"), lambda py, s: tomllib.loads(_content(s))),
    **dict.fromkeys(
        ("textwrap.dedent", "inspect.cleandoc"), lambda py, text: strings.derived(text, textwrap.dedent(text))
    ),
}
for _name, _operator in {
    "add": ast.Add(), "sub": ast.Sub(), "mul": ast.Mult(), "truediv": ast.Div(), "and_": ast.BitAnd(),
    "or_": ast.BitOr(),
}.items():  # fmt: skip
    LIBRARY.functions[f"operator.{_name}"] = partial(
        lambda op, py, left, right: operators.binary(py, op, left, right), _operator
    )
